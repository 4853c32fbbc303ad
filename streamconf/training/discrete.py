"""Partitioning by a discrete feature: rare values pooled, and values that want like thresholds merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from streamconf.evaluation.curves import Curve, Floats, Ints, curve
from streamconf.model.table import Discrete
from streamconf.training.parts import Part, deal
from streamconf.training.privacy import may_keep
from streamconf.training.rows import Categories, Rows
from streamconf.training.search import price

_LEVELS = 256  # thresholds, at quantiles of the scores, on which values are compared
_NOTHING = 1e-6  # a loss that is only rounding
_NAMED = 4  # values spelled out in a partition's name

# A part's common values and then its pool, with the index of each of its rows among them.
_Values = tuple[list[str | None], Ints]


@dataclass
class _Group:
    values: list[str | None]  # None stands for the pool: rare, unseen and missing values
    size: int
    worth: Floats  # correct accepts less the price of false ones, at each level


def split_discrete(parts: Sequence[Part], name: str, column: Categories, rows: Rows, most: int, least: int) -> None:
    """Give each value with `least` results a partition, then merge those that lose least by sharing a threshold.

    Merging goes on down to `most` partitions in all, and beyond that while it costs nothing.
    """
    common = {part: _common(part, column, rows, least) for part in parts}
    prices = _prices(common, rows)
    grouped = [_groups(part, *common[part], rows, prices[part.budget]) for part in parts]
    losses = [_losses(groups, least) for groups in grouped]
    while any(losses):
        cheapest = [min(loss, default=np.inf) for loss in losses]
        index = int(np.argmin(cheapest))
        if cheapest[index] > _NOTHING and sum(map(len, grouped)) <= most:
            break
        at = int(np.argmin(losses[index]))
        one, other = grouped[index][at : at + 2]
        grouped[index][at : at + 2] = [
            _Group(one.values + other.values, one.size + other.size, one.worth + other.worth)
        ]
        losses[index] = _losses(grouped[index], least)

    for part, groups in zip(parts, grouped, strict=True):
        if len(groups) < 2:
            continue
        listed = [group.values for group in groups]
        if not any(None in values for values in listed):
            listed.append([None])
        branch_of = {value: index for index, values in enumerate(listed) for value in values}
        known = {value: index for value, index in branch_of.items() if value is not None}
        part.divide(Discrete(name, known, [], branch_of[None]), [_title(name, values) for values in listed], rows)


def _common(part: Part, column: Categories, rows: Rows, least: int) -> _Values:
    codes = column.codes[part.rows]
    sizes = np.bincount(codes[codes >= 0])
    public = ~rows.secret[part.rows]

    def callers(code: int) -> int:
        return int(np.count_nonzero(np.bincount(rows.callers[part.rows[public & (codes == code)]])))

    common = [code for code in np.flatnonzero(sizes >= least).tolist() if may_keep(column.names[code], callers(code))]
    slot = np.full(len(column.names) + 1, len(common))
    slot[common] = np.arange(len(common))
    return [*(column.names[code] for code in common), None], slot[codes]


def _prices(common: dict[Part, _Values], rows: Rows) -> dict[int, float]:
    """For each budget, the price of a false accept if no values were merged. It can be far from the price before."""
    curves: dict[tuple[int, int], list[Curve]] = {}
    for part, (values, slots) in common.items():
        own = [curve(rows.scores[share], rows.right[share]) for share in deal(part.rows, slots, len(values))]
        curves.setdefault((part.budget, part.allowed), []).extend(own)
    return {budget: price(own, allowed) for (budget, allowed), own in curves.items()}


def _groups(part: Part, values: list[str | None], slots: Ints, rows: Rows, cost: float) -> list[_Group]:
    """One group for each common value and one for the pool, in order of the threshold that suits each best."""
    scores = rows.scores[part.rows]
    levels = np.unique(np.quantile(scores, np.linspace(0, 1, _LEVELS), method="lower"))
    gains = np.zeros((len(values), len(levels) + 1))  # the last level accepts nothing
    where = slots, np.searchsorted(levels, scores, side="right") - 1
    np.add.at(gains, where, np.where(rows.right[part.rows], 1.0, -cost))
    worth = np.cumsum(gains[:, ::-1], axis=1)[:, ::-1]
    counts = np.bincount(slots, minlength=len(values)).tolist()
    groups = [_Group([value], size, row) for value, size, row in zip(values, counts, worth, strict=True) if size]
    return sorted(groups, key=lambda group: int(group.worth.argmax()))


def _losses(groups: list[_Group], least: int) -> list[float]:
    """What merging each group with the next would lose. A pool too small to stand alone goes first."""
    return [
        float(one.worth.max() + other.worth.max() - (one.worth + other.worth).max())
        - 1e9 * (min(one.size, other.size) < least)
        for one, other in pairwise(groups)
    ]


def _title(name: str, values: list[str | None]) -> str:
    listed = sorted(value or '""' for value in values if value is not None)
    more = [f"({len(listed) - _NAMED} more)"] if len(listed) > _NAMED else []
    return f"{name} = " + " | ".join(listed[:_NAMED] + more + ["(other)"] * (None in values))
