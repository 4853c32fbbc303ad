"""Two models on the same results. Pairing them by caller cancels what a hard caller does to both."""

import numpy as np
from msgspec import Struct

from streamconf.evaluation.curves import Bools, Ints
from streamconf.evaluation.examples import Example
from streamconf.evaluation.intervals import MIN_CALLERS, standard_error, t_quantile
from streamconf.evaluation.outcomes import Outcomes
from streamconf.evaluation.tallies import Interval, Tally, by_caller, tally
from streamconf.events import ACTIONS
from streamconf.model import Model

_FATES = [f"{action} {answer}" for action in ACTIONS for answer in ("wrong", "right")]


class Difference(Struct):
    """The model's count less the other's, that as a share of all results, and its paired 95% interval."""

    count: int
    rate: float
    interval: Interval

    @property
    def clear(self) -> bool:
        """Whether the draw of callers cannot explain it. Without an interval, there is no ground for blaming that."""
        return self.count != 0 and not (self.interval and self.interval[0] <= 0 <= self.interval[1])


class Change(Struct):
    """Results that met one fate under the other model and another under this one, such as "accept wrong"."""

    before: str
    after: str
    results: int


class Comparison(Struct):
    """How the other model did, and what this one gains on it."""

    model: str
    score: str
    overall: Tally
    ca: Difference
    fa: Difference
    changes: list[Change]
    examples: list[Example]


def compare(ours: Outcomes, theirs: Outcomes, other: Model, examples: list[Example]) -> Comparison:
    callers, accepted, they_accepted = ours.callers, ours.took("accept"), theirs.took("accept")
    pairs = np.bincount(_fates(theirs) * len(_FATES) + _fates(ours))
    changes = [
        Change(_FATES[before], _FATES[after], results)
        for pair, results in enumerate(pairs.tolist())
        for before, after in [divmod(pair, len(_FATES))]
        if results and before != after
    ]
    return Comparison(
        model=other.id,
        score=str(other.scorer),
        overall=tally(theirs, with_curve=True),
        ca=_difference(callers, accepted & ours.right, they_accepted & theirs.right),
        fa=_difference(callers, accepted & ~ours.right, they_accepted & ~theirs.right),
        changes=sorted(changes, key=lambda change: -change.results),
        examples=examples,
    )


def _fates(outcomes: Outcomes) -> Ints:
    """Indexes into `_FATES`."""
    actions: Ints = np.select([outcomes.took(action) for action in ACTIONS], range(len(ACTIONS)))
    return 2 * actions + outcomes.right


def _difference(callers: Ints, ours: Bools, theirs: Bools) -> Difference:
    gains, sizes = by_caller(callers, ours) - by_caller(callers, theirs), np.bincount(callers)
    count = int(gains.sum())
    rate = count / len(callers)
    if len(sizes) < MIN_CALLERS:
        return Difference(count, rate, None)
    spread = t_quantile(0.975, len(sizes) - 1) * standard_error(gains, sizes)
    return Difference(count, rate, (rate - spread, rate + spread))
