"""CA/FA curves: what each threshold would accept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


class Curve(NamedTuple):
    """The thresholds worth choosing, strictest first, with the right and wrong answers that each accepts.

    Both counts rise from one point to the next. A threshold of infinity accepts nothing.
    """

    thresholds: Floats
    ca: Ints
    fa: Ints

    def best(self, allowed: float) -> int:
        """The index of the best point with at most `allowed` false accepts."""
        return int(np.searchsorted(self.fa, allowed, side="right")) - 1


def curve(scores: Floats, right: Bools) -> Curve:
    """The curve of these scores. NaN is no score, and never accepted; tied scores stand or fall together."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]  # quick on sorted scores
    ranked = scores[order]
    ends = np.flatnonzero(np.append(ranked[1:] != ranked[:-1], len(ranked) > 0))
    ca = np.append(0, np.cumsum(right[order])[ends])
    fa = np.append(0, ends + 1) - ca
    gains = np.flatnonzero(np.append(True, np.diff(ca) > 0))
    kept = gains[np.append(np.diff(fa[gains]) > 0, True)]
    return Curve(np.append(np.inf, ranked[ends])[kept], ca[kept], fa[kept])


def combined(curves: Sequence[Curve]) -> tuple[Ints, Ints]:
    """The false and correct accepts of partitions that each have a threshold, lowering whichever pays best next."""
    steps = np.concatenate([np.diff(_hull(each), axis=0) for each in curves])
    steepest_first = np.argsort(steps[:, 0] / steps[:, 1], kind="stable")
    start = [0, sum(int(each.ca[0]) for each in curves)]
    fa, ca = np.cumsum(np.vstack((start, steps[steepest_first])), axis=0).T
    return fa, ca


def _hull(points: Curve) -> Ints:
    """The (FA, CA) corners of the curve's upper hull, along which the slope only falls."""
    corners: list[tuple[int, int]] = []
    for fa, ca in zip(points.fa.tolist(), points.ca.tolist(), strict=True):
        while len(corners) > 1:
            (fa0, ca0), (fa1, ca1) = corners[-2:]
            if (ca1 - ca0) * (fa - fa1) > (ca - ca1) * (fa1 - fa0):
                break
            corners.pop()
        corners.append((fa, ca))
    return np.array(corners)
