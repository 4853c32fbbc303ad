"""Partitioning by a continuous feature: greedy splits where the slopes of the two CA/FA curves differ most."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil, log2

import numpy as np

from streamconf.evaluation.curves import Floats, Ints
from streamconf.model.table import Continuous
from streamconf.training.logistic import expit, fit_logistic
from streamconf.training.parts import Part
from streamconf.training.rows import Rows

_CELLS = 4096  # of the grid, between the feature's 1st and 99th percentiles
_PLENTY = 50_000  # results to fit a slope and a bias on
_CANDIDATES = 64  # boundaries tried, at quantiles
_NEAR = 0.25  # of a partition's results, by rank on each side of its threshold, that give the local slope
# Standard errors by which slopes must differ. Well above 2, because the best of many boundaries is taken.
_SIGNIFICANT = 2.75


def split_continuous(parts: Sequence[Part], name: str, values: Floats, rows: Rows, most: int, least: int) -> None:
    """Split the largest untried interval of any part, again and again.

    It stops at `most` partitions in all, where a side would have under `least` results, and where no boundary
    makes a significant difference.
    """
    known = values[rows.scored & np.isfinite(values)]
    if not len(known):
        return
    step, candidates = _grid(np.sort(known))  # quantiles of sorted values are quick to find
    cells = np.searchsorted(candidates, values, side="right")
    boundaries: list[list[float]] = [[] for _ in parts]
    untried = [(index, part.rows[~np.isnan(values[part.rows])]) for index, part in enumerate(parts)]
    count = len(parts)
    while untried and count < most:
        index, active = untried.pop(max(range(len(untried)), key=lambda at: len(untried[at][1])))
        boundary = _best_boundary(cells[active], active, rows, parts[index].threshold, candidates, least)
        if boundary is not None:
            boundaries[index].append(boundary)
            below = values[active] < boundary
            untried += [(index, active[below]), (index, active[~below])]
            count += 1

    for part, edges in zip(parts, map(sorted, boundaries), strict=True):
        if not edges:
            continue
        names = [f"{name} < {edges[0]:.4g}"]
        names += [f"{low:.4g} <= {name} < {high:.4g}" for low, high in pairwise(edges)]
        names += [f"{name} >= {edges[-1]:.4g}"]
        own = values[part.rows]
        missing = int(np.isnan(own).sum())
        if not missing or (missing >= least and count < most):
            count += missing > 0
            default = len(names)
            names.append(f"no {name}")
        else:
            default = int(np.bincount(np.searchsorted(edges, own[~np.isnan(own)], side="right")).argmax())
            names[default] += " or none"
        part.divide(Continuous(name, step, edges, [], default), names, rows)


def _grid(values: Floats) -> tuple[float, Floats]:
    """A step that is a power of two, and the multiples of it that are worth trying."""
    low, high = np.quantile(values, [0.01, 0.99])
    # The second term keeps multiples of the step exact where values are large and close together.
    finest = max((high - low) / _CELLS, max(abs(low), abs(high)) / 2**40, 1e-200)
    step = 2.0 ** ceil(log2(finest))
    quantiles = np.clip(np.quantile(values, np.linspace(0, 1, _CANDIDATES + 1)[1:], method="higher"), low, high)
    return step, np.unique(np.floor(quantiles / step)) * step


def _best_boundary(
    cells: Ints, active: Ints, rows: Rows, threshold: float, candidates: Floats, least: int
) -> float | None:
    """The slope of a CA/FA curve at a threshold is the odds that an answer scored there is right.

    So fit those odds against rank near the threshold, and ask by how many standard errors the two sides of each
    boundary depart from that fit in opposite ways. Raw slopes would favour the noise of small partitions.
    `cells` counts, for each of the `active` rows, the `candidates` at or below its value.
    """
    if len(active) < 2 * least:
        return None
    scores = rows.scores[active]
    runs = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1], True])  # of ties, which share their middle rank
    ranks = np.repeat((runs[:-1] + runs[1:]) / 2, np.diff(runs))
    distance = (np.count_nonzero(scores >= threshold) - ranks) / len(scores)
    near = np.abs(distance) <= max(_NEAR, np.abs(distance).min())
    right = rows.right[active][near]
    every = 1 + len(right) // _PLENTY
    slope, bias = fit_logistic(distance[near][::every], right[::every])
    expected = expit(slope * distance[near] + bias)

    def below_each(which: Ints, weights: Floats | None = None) -> tuple[Floats, Floats]:
        running = np.cumsum(np.bincount(which, weights, len(candidates) + 1), dtype=np.float64)
        return running[:-1], running[-1] - running[:-1]

    sizes = below_each(cells)
    surplus = below_each(cells[near], right - expected)
    weight = [side + 1 for side in below_each(cells[near], expected * (1 - expected))]  # 1 tames a bare side
    difference = np.abs(surplus[0] / weight[0] - surplus[1] / weight[1])  # of log slopes
    goodness = np.where(np.minimum(*sizes) >= least, difference / np.sqrt(1 / weight[0] + 1 / weight[1]), 0)
    return float(candidates[goodness.argmax()]) if goodness.max() >= _SIGNIFICANT else None
