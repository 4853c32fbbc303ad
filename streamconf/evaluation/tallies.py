"""Counting what became of results. Rates are shares of the labelled results, and intervals are 95%, by caller."""

from typing import Literal

import numpy as np
from msgspec import Struct

from streamconf.evaluation.curves import Bools, Ints, combined, curve
from streamconf.evaluation.intervals import rate_interval
from streamconf.evaluation.outcomes import Column, Outcomes
from streamconf.events import ACTIONS, Action
from streamconf.model import Model

Interval = tuple[float, float] | None  # None where callers are too few
Verdict = Literal["kept", "over", "broken"]

_CURVE_POINTS = 100


class Tally(Struct, omit_defaults=True):
    """What became of some results.

    `curve` has the (FA/all, CA/all) that other thresholds, one a partition, would have given on these very results.
    """

    results: int
    right: int  # answers, accepted or not
    ca: int
    fa: int
    false_confirms: int
    ca_rate: float
    fa_rate: float
    ca_interval: Interval
    fa_interval: Interval
    actions: dict[str, int]
    curve: list[tuple[float, float]] = []


class BudgetTally(Struct):
    """A limit that the model was trained to, on the wrong answers that get `action`, over the results that it covers.

    It is `broken` if the whole interval lies above it, and only `over` if the draw of callers could explain the excess.
    """

    state: str | None
    action: Action
    limit: float
    results: int
    errors: int
    rate: float
    interval: Interval
    verdict: Verdict


def tally(outcomes: Outcomes, *, with_curve: bool = False) -> Tally:
    callers, right, results = outcomes.callers, outcomes.right, len(outcomes)
    took = {action: outcomes.took(action) for action in ACTIONS}
    sizes = np.bincount(callers)
    ca, fa = by_caller(callers, took["accept"] & right), by_caller(callers, took["accept"] & ~right)
    return Tally(
        results=results,
        right=int(right.sum()),
        ca=int(ca.sum()),
        fa=int(fa.sum()),
        false_confirms=int(np.sum(took["confirm"] & ~right)),
        ca_rate=int(ca.sum()) / results,
        fa_rate=int(fa.sum()) / results,
        ca_interval=rate_interval(ca, sizes),
        fa_interval=rate_interval(fa, sizes),
        actions={action: int(marked.sum()) for action, marked in took.items()},
        curve=_sketch(outcomes) if with_curve else [],
    )


def tallies(outcomes: Outcomes, column: Column, *, with_curve: bool = False) -> dict[str, Tally]:
    """A tally for each value, the commonest first."""
    return {
        "(none)" if name is None else name: tally(own, with_curve=with_curve)
        for name, own in outcomes.by(column).items()
    }


def budget_tallies(outcomes: Outcomes, model: Model) -> list[BudgetTally]:
    """Each of the model's limits that covers any of these results."""
    if model.provenance is None:
        return []
    budgets = model.provenance.budgets
    named = outcomes.where("state", *(budget.state for budget in budgets if budget.state is not None))
    found = []
    for budget in budgets:
        covered = outcomes[~named if budget.state is None else outcomes.where("state", budget.state)]
        if len(covered):
            found.append(_budget(covered, budget.state, "accept", budget.max_fa))
    if model.provenance.max_false_confirms is not None:
        found.append(_budget(outcomes, None, "confirm", model.provenance.max_false_confirms))
    return found


def by_caller(callers: Ints, marked: Bools) -> Ints:
    """How many marked results each caller has."""
    return np.bincount(callers[marked], minlength=callers.max() + 1)


def _budget(outcomes: Outcomes, state: str | None, action: Action, limit: float) -> BudgetTally:
    callers = outcomes.callers
    errors = by_caller(callers, outcomes.took(action) & ~outcomes.right)
    rate, interval = int(errors.sum()) / len(outcomes), rate_interval(errors, np.bincount(callers))
    # Without an interval there is no ground for blaming chance.
    verdict: Verdict = "kept" if rate <= limit else "over" if interval and interval[0] <= limit else "broken"
    return BudgetTally(state, action, limit, len(outcomes), int(errors.sum()), rate, interval, verdict)


def _sketch(outcomes: Outcomes) -> list[tuple[float, float]]:
    """Enough of the curve's points to draw it, closest together at its steep start."""
    curves = [curve(own.confidence, own.right) for own in outcomes.by("partition").values()]
    curves = [each for each in curves if each.ca[-1]] or curves[:1]
    fa, ca = combined(curves) if len(curves) > 1 else (curves[0].fa, curves[0].ca)
    kept = np.unique(np.searchsorted(fa, fa[-1] * np.linspace(0, 1, _CURVE_POINTS) ** 2, side="right") - 1)
    return list(zip((fa[kept] / len(outcomes)).tolist(), (ca[kept] / len(outcomes)).tolist(), strict=True))
