"""The labelled results as arrays: all that fitting a threshold table needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamconf.context.features import category
from streamconf.evaluation.curves import Bools, Floats, Ints
from streamconf.events import Value


@dataclass(frozen=True)
class Categories:
    """A discrete feature: each row's index into `names`, or -1 where it has no value."""

    codes: Ints
    names: list[str]

    @classmethod
    def of(cls, values: Sequence[Value | None]) -> "Categories":
        texts = list(map(category, values))
        names = sorted(text for text in set(texts) if text is not None)
        index: dict[str | None, int] = {name: code for code, name in enumerate(names)}
        return cls(np.array([index.get(text, -1) for text in texts], dtype=np.int64), names)

    def lookup(self, table: dict[str, int], default: int) -> Ints:
        """Each row's entry in `table`."""
        return np.array([*(table.get(name, default) for name in self.names), default])[self.codes]


Column = Categories | Floats  # a continuous feature is NaN where it has no value


def column(values: Sequence[Value | None]) -> Column:
    """Numbers make a continuous feature; a string or boolean among them makes it discrete."""
    if set(map(type, values)) & {str, bool}:
        return Categories.of(values)
    return np.array(values, dtype=np.float64)


@dataclass(frozen=True)
class Rows:
    """One row for each labelled result. `scores` is NaN for one that cannot be accepted."""

    scores: Floats
    right: Bools
    callers: Ints  # calls stand in for callers who have no id
    secret: Bools
    kinds: Categories
    states: Categories
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, chosen: Bools) -> "Rows":
        def of(values: Categories) -> Categories:
            return Categories(values.codes[chosen], values.names)

        columns = {name: of(own) if isinstance(own, Categories) else own[chosen] for name, own in self.columns.items()}
        arrays = self.scores[chosen], self.right[chosen], self.callers[chosen], self.secret[chosen]
        return Rows(*arrays, of(self.kinds), of(self.states), columns)

    @cached_property
    def scored(self) -> Bools:
        return ~np.isnan(self.scores)

    def ranked(self, chosen: Ints) -> Ints:
        """Those of the `chosen` that have a score, the highest first."""
        is_chosen = np.zeros(len(self), dtype=bool)
        is_chosen[chosen] = True
        return self._ranking[is_chosen[self._ranking]]

    @cached_property
    def _ranking(self) -> Ints:
        """Sorted once, for the hundreds of fits that cross-validation makes."""
        return np.argsort(-self.scores, kind="stable")[: np.count_nonzero(self.scored)]


def folds(callers: Ints, count: int = 5, seed: int = 0) -> Ints:
    """Each row's fold, numbered from 0. No caller is split, and folds are about equal in size."""
    _, which, sizes = np.unique(callers, return_inverse=True, return_counts=True)
    count = min(count, len(sizes))
    random = np.random.default_rng(seed)
    # Callers of like size are dealt one to each fold.
    dealt = np.concatenate([random.permutation(count) for _ in range(0, len(sizes), count)])[: len(sizes)]
    fold_of = np.empty_like(dealt)
    fold_of[np.argsort(-sizes, kind="stable")] = dealt
    return np.asarray(fold_of[which], dtype=np.int64)
