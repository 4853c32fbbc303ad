"""The tree of partitions while it grows."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from streamconf.evaluation.curves import Ints
from streamconf.model.table import Continuous, Discrete
from streamconf.training.rows import Categories, Rows


@dataclass(eq=False)
class Part:
    """A partition, with the scored training `rows` that fall in it, the highest first. Thresholds start infinite."""

    names: list[str]
    rows: Ints
    budget: int  # the index of the limit that it counts against
    threshold: float = np.inf
    confirm: float = np.inf
    allowed: int = 0  # false accepts under that limit, for all of its partitions
    price: float = 0.0  # of a false accept under that limit, in correct ones
    split: Discrete | Continuous | None = None  # its `branches` are left to `children`
    children: list["Part"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ", ".join(self.names) or "all"

    def divide(self, split: Discrete | Continuous, names: list[str], rows: Rows) -> None:
        self.split = split
        shares = route(split, rows, self.rows, len(names))
        self.children = [
            Part([*self.names, name], share, self.budget) for name, share in zip(names, shares, strict=True)
        ]

    def leaves(self) -> Iterator["Part"]:
        if self.split is None:
            yield self
        for child in self.children:
            yield from child.leaves()

    def assign(self, rows: Rows, chosen: Ints) -> Iterator[tuple["Part", Ints]]:
        """Each leaf, with those of the `chosen` rows that fall in it."""
        if self.split is None:
            yield self, chosen
            return
        for child, share in zip(self.children, route(self.split, rows, chosen, len(self.children)), strict=True):
            yield from child.assign(rows, share)


def route(split: Discrete | Continuous, rows: Rows, chosen: Ints, count: int) -> list[Ints]:
    """For each of a split's `count` branches, those of the `chosen` rows that it takes."""
    values = rows.states if split.feature == "state" else rows.columns[split.feature]
    if isinstance(split, Discrete):
        assert isinstance(values, Categories)
        branches = values.lookup(split.values, split.default)[chosen]
    else:
        assert not isinstance(values, Categories)
        own = values[chosen]
        branches = np.where(np.isnan(own), split.default, np.searchsorted(split.boundaries, own, side="right"))
    return deal(chosen, branches, count)


def deal(chosen: Ints, branches: Ints, count: int) -> list[Ints]:
    """For each of `count` branches, those of the `chosen` that go to it."""
    order = np.argsort(branches.astype(np.min_scalar_type(count)), kind="stable")  # small integers sort by radix
    return np.split(chosen[order], np.searchsorted(branches[order], np.arange(1, count)))
