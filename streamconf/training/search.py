"""The exact threshold search: one point of each partition's curve, under a shared count of false accepts.

That is a multiple-choice knapsack. Putting a price on a false accept lets each partition choose alone, and bounds
what any choice can reach. A point far below its partition's best at that price cannot be in a choice near the
bound, so dynamic programming need only look at the few that are left.
"""

from collections.abc import Sequence
from math import floor

import numpy as np

from streamconf.evaluation.curves import Curve, Floats, Ints

_ROUNDING = 1e-6


def search(curves: Sequence[Curve], allowed: int) -> list[int]:
    """The index into each curve that gives most correct accepts within `allowed` false ones, and then fewest false."""
    if len(curves) <= 1:
        return [curve.best(allowed) for curve in curves]
    points = _Points(curves)
    cost = points.price(allowed)
    regrets = points.regrets(cost)
    favourites = points.favourites(regrets)
    bound = float(points.ca[favourites].sum() + cost * (allowed - points.fa[favourites].sum()))
    goal, step = floor(bound + _ROUNDING), 1
    while True:
        # Any choice that reaches the goal is made of these points alone.
        choice = points.best_among(np.flatnonzero(regrets <= bound - goal + _ROUNDING), allowed)
        reached = int(points.ca[choice].sum())
        if reached >= goal:
            return list(map(int, choice - points.firsts))
        goal, step = max(goal - step, reached), 2 * step


def price(curves: Sequence[Curve], allowed: int) -> float:
    """What one more false accept would buy in correct ones: the slope of the combined curve at the budget."""
    return _Points(curves).price(allowed)


class _Points:
    """The points of all curves, end to end. A choice is an array with the index of one point of each curve."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        self.ca = np.concatenate([curve.ca for curve in curves])
        self.fa = np.concatenate([curve.fa for curve in curves])
        self._sizes: Ints = np.array([len(curve.ca) for curve in curves])
        self._lasts = np.cumsum(self._sizes) - 1
        self.firsts: Ints = self._lasts - self._sizes + 1

    def regrets(self, cost: float) -> Floats:
        """How far each point is below its curve's best, where a false accept has this price."""
        worth = self.ca - cost * self.fa
        return np.asarray(np.repeat(np.maximum.reduceat(worth, self.firsts), self._sizes) - worth)

    def favourites(self, regrets: Floats) -> Ints:
        """The choice of each curve's strictest best point."""
        best = np.flatnonzero(regrets == 0)
        return best[np.searchsorted(best, self.firsts)]

    def price(self, allowed: int) -> float:
        def totals(choice: Ints) -> tuple[int, int]:
            return int(self.ca[choice].sum()), int(self.fa[choice].sum())

        within, over = totals(self.firsts), totals(self._lasts)
        if over[1] <= allowed:
            return 0.0
        while True:
            cost = (over[0] - within[0]) / (over[1] - within[1])
            found = totals(self.favourites(self.regrets(cost)))
            if found[0] - cost * found[1] <= within[0] - cost * within[1] + _ROUNDING:
                return cost
            within, over = (found, over) if found[1] <= allowed else (within, found)

    def best_among(self, kept: Ints, allowed: int) -> Ints:
        """The best choice among the `kept` points, which hold at least one choice within the budget."""
        starts = np.searchsorted(kept, self.firsts)
        choice: Ints = kept[starts]
        sizes = np.diff(starts, append=len(kept))
        room = allowed - int(self.fa[choice].sum())
        # What each point adds to the first that is kept of its curve.
        firsts = np.repeat(choice, sizes)
        steps = np.column_stack([self.fa[kept] - self.fa[firsts], self.ca[kept] - self.ca[firsts]]).tolist()

        best = np.zeros(1)  # the most correct accepts added, for each count of false ones added
        trail = []
        for curve in np.flatnonzero(sizes > 1).tolist():
            own = steps[starts[curve] : starts[curve] + sizes[curve]]
            merged = np.full(min(len(best) + own[-1][0], room + 1), -np.inf)
            merged[: len(best)] = best
            for fa, ca in own[1:]:
                window = merged[fa : fa + len(best)]
                np.maximum(window, best[: len(window)] + ca, out=window)
            trail.append((curve, own, best))
            best = merged

        spent = int(np.argmax(best))
        gained = best.item(spent)
        for curve, own, before in reversed(trail):
            for pick, (fa, ca) in enumerate(own):
                if 0 <= spent - fa < len(before) and before.item(spent - fa) + ca == gained:
                    choice[curve], spent, gained = kept[starts[curve] + pick], spent - fa, gained - ca
                    break
        return choice
