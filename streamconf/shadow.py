"""A candidate model that decides every result beside the live one, and is never obeyed."""

from collections import OrderedDict

from msgspec import Struct

from streamconf.context.calls import Call
from streamconf.events import ACTIONS, Action, Decision, Result
from streamconf.model import Model
from streamconf.model.estimate import Estimate

_MOST_CALLS = 20_000  # on which the two models' counts of attempts differ at one time


class ShadowReport(Struct, frozen=True):
    """`actions[live][candidate]` counts results. `changed_answers` are those that both accept, with other answers.

    `failures` counts the results on which the candidate raised, and `last_failure` names the latest error's type.
    `estimated_fa` is as in `DriftReport`, for the candidate.
    """

    model: str
    results: int
    actions: dict[Action, dict[Action, int]]
    changed_actions: int
    changed_answers: int
    failures: int
    last_failure: str | None
    estimated_fa: float | None
    estimated_over: int


class Shadow:
    """Append `watch` to `Engine.watchers`. The candidate sees the same call context, and counts its own attempts."""

    def __init__(self, model: Model) -> None:
        model.check_live()
        self.model = model
        self._estimate = Estimate(model)
        self._actions = {live: dict.fromkeys(ACTIONS, 0) for live in ACTIONS}
        self._changed_answers = self._failures = 0
        self._last_failure: str | None = None
        # By call, the turn after which the candidate's run of refusals was not the live model's, and its length.
        self._refusals: OrderedDict[int, tuple[int, int]] = OrderedDict()

    def watch(self, result: Result, call: Call, decision: Decision) -> None:
        """Never raises."""
        name, attempt = hash(result.call), decision.attempt
        turn, refusals = self._refusals.pop(name, (None, 0))
        if turn == call.results and call.last is not None and call.last.state == result.state:
            attempt = refusals + 1
        try:
            own = self.model.decide(result, call, decision.turn, attempt)
            self._estimate.add(result, own)
        except Exception as error:  # whatever is wrong with a candidate, the caller must not notice
            self._failures += 1
            self._last_failure = type(error).__name__  # its message could quote the result
            return
        self._actions[decision.action][own.action] += 1
        if own.action == decision.action == "accept":
            self._changed_answers += (own.text, own.meaning) != (decision.text, decision.meaning)
        elif _refusals(own) != _refusals(decision):
            self._refusals[name] = call.results + 1, _refusals(own)
            if len(self._refusals) > _MOST_CALLS:
                self._refusals.popitem(last=False)

    def report(self) -> ShadowReport:
        actions = {live: dict(row) for live, row in self._actions.items()}
        compared = sum(sum(row.values()) for row in actions.values())
        return ShadowReport(
            model=self.model.id,
            results=compared + self._failures,
            actions=actions,
            changed_actions=compared - sum(actions[action][action] for action in ACTIONS),
            changed_answers=self._changed_answers,
            failures=self._failures,
            last_failure=self._last_failure,
            estimated_fa=self._estimate.rate,
            estimated_over=self._estimate.results,
        )


def _refusals(decision: Decision) -> int:
    return 0 if decision.action == "accept" else decision.attempt
