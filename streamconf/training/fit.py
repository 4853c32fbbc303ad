"""One fit of a threshold table: partitions first, then their thresholds."""

from collections.abc import Sequence
from math import floor

import numpy as np
from msgspec.structs import replace

from streamconf.evaluation.curves import Bools, Floats, Ints, curve
from streamconf.model.table import Discrete, Node, Partition, Table
from streamconf.training.continuous import split_continuous
from streamconf.training.discrete import split_discrete
from streamconf.training.options import Options
from streamconf.training.parts import Part
from streamconf.training.rows import Categories, Rows
from streamconf.training.search import price, search


def budget_of(rows: Rows, options: Options) -> Ints:
    """Each row's budget: those of the named states in order, then the general one."""
    states = sorted(options.state_max_fa)
    return rows.states.lookup({state: index for index, state in enumerate(states)}, len(states))


def allowance(rate: float, results: int) -> int:
    """The false accepts that a rate allows. The nudge keeps 0.29 of 100 from rounding down to 28."""
    return floor(rate * results + 1e-9)


class Fit:
    """A table fitted to the `chosen` rows, partitioned `by` these features, with one rate of FA for each budget.

    With no features it is the best single threshold: one for each kind of result and each budget. Partitions only
    ever divide those, and the search is exact, so on its own rows a table is never worse than that.
    """

    def __init__(self, rows: Rows, chosen: Ints, by: Sequence[str], rates: Sequence[float], options: Options) -> None:
        self._rows = rows
        self._sizes = np.bincount(budget_of(rows, options)[chosen], minlength=len(rates)).tolist()
        self.roots = _roots(rows, rows.ranked(chosen), sorted(options.state_max_fa))
        self.set_thresholds(rates)
        for depth, name in enumerate(by, 1):
            # Each feature leaves room for those inside it.
            most = max(round(options.max_partitions ** (depth / len(by))), min(2, options.max_partitions))
            values = rows.columns[name]
            if isinstance(values, Categories):
                split_discrete(self.leaves(), name, values, rows, most, options.min_partition)
            else:
                split_continuous(self.leaves(), name, values, rows, most, options.min_partition)
            self.set_thresholds(rates)

    def leaves(self, budget: int | None = None) -> list[Part]:
        """The partitions that have training rows, under one budget or all."""
        found = [leaf for root in self.roots.values() for leaf in root.leaves() if len(leaf.rows)]
        return [leaf for leaf in found if budget is None or leaf.budget == budget]

    def set_thresholds(self, rates: Sequence[float]) -> None:
        """Search anew, on the same partitions."""
        rows = self._rows
        for budget, (rate, size) in enumerate(zip(rates, self._sizes, strict=True)):
            leaves, allowed = self.leaves(budget), allowance(rate, size)
            curves = [curve(rows.scores[leaf.rows], rows.right[leaf.rows]) for leaf in leaves]
            cost = price(curves, allowed) if curves else 0.0
            for leaf, points, pick in zip(leaves, curves, search(curves, allowed), strict=True):
                leaf.threshold, leaf.allowed, leaf.price = float(points.thresholds[pick]), allowed, cost
        for root in self.roots.values():
            strictest = max(leaf.threshold for leaf in root.leaves() if len(leaf.rows))
            for leaf in root.leaves():
                if not len(leaf.rows):
                    leaf.threshold = strictest

    def set_confirm_band(self, rate: float) -> None:
        """Below the thresholds, confirm as many right answers as `rate` of wrong ones, over all results, allows."""
        rows, leaves = self._rows, self.leaves()
        refused = [leaf.rows[rows.scores[leaf.rows] < leaf.threshold] for leaf in leaves]
        curves = [curve(rows.scores[below], rows.right[below]) for below in refused]
        for leaf, points, pick in zip(leaves, curves, search(curves, allowance(rate, sum(self._sizes))), strict=True):
            leaf.confirm = float(points.thresholds[pick])

    def assign(self, chosen: Ints) -> list[tuple[Part, Ints]]:
        """Each partition, with those of the `chosen` rows that fall in it. Rows of an untrained kind fall in none."""
        kinds = self._rows.kinds
        return [
            pair
            for kind, root in self.roots.items()
            for pair in root.assign(self._rows, chosen[kinds.codes[chosen] == kinds.names.index(kind)])
        ]

    def per_row(self, chosen: Ints, attribute: str = "threshold") -> Floats:
        """An attribute of each row's partition: infinite for rows that are not `chosen` or have none."""
        values = np.full(len(self._rows), np.inf)
        for leaf, share in self.assign(chosen):
            values[share] = getattr(leaf, attribute)
        return values

    def accepts(self, chosen: Ints) -> Bools:
        """Which of all rows are among the `chosen` and accepted."""
        return self._rows.scores >= self.per_row(chosen)

    def table(self) -> Table:
        rows, index = self._rows, {}
        partitions: list[Partition] = []
        for leaf, share in self.assign(np.arange(len(rows))):
            right = rows.right[share[rows.scores[share] >= leaf.threshold]]
            limits = [None if limit == np.inf else limit for limit in (leaf.threshold, leaf.confirm)]
            index[leaf] = len(partitions)
            partitions.append(
                Partition(leaf.name, limits[0], limits[1], len(share), int(right.sum()), int(np.sum(~right)))
            )

        def node(part: Part) -> Node:
            return index[part] if part.split is None else replace(part.split, branches=list(map(node, part.children)))

        return Table({kind: node(root) for kind, root in self.roots.items()}, partitions)


def _roots(rows: Rows, scored: Ints, states: list[str]) -> dict[str, Part]:
    roots = {}
    codes = np.flatnonzero(np.bincount(rows.kinds.codes[scored])).tolist()
    for code in codes:
        kind = rows.kinds.names[code]
        root = Part([f"mode = {kind}"] if len(codes) > 1 else [], scored[rows.kinds.codes[scored] == code], len(states))
        if states:
            split = Discrete("state", {state: index for index, state in enumerate(states)}, [], len(states))
            root.divide(split, [*(f"state = {state}" for state in states), "other states"], rows)
            for budget, child in enumerate(root.children):
                child.budget = budget
        roots[kind] = root
    return roots
