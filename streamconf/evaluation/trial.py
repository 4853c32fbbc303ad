"""One pass over labelled calls, for a model, its baseline and any model that it is set against."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from streamconf.context.answers import has_answer
from streamconf.context.callers import Callers
from streamconf.context.calls import Call
from streamconf.context.recorded import Decided
from streamconf.engine import Engine
from streamconf.errors import InputError, ModelError
from streamconf.evaluation.examples import Shortlist
from streamconf.evaluation.outcomes import Recorder
from streamconf.evaluation.spelling import Spellings
from streamconf.evaluation.truth import is_labelled, is_right
from streamconf.events import Decision, Event, Result
from streamconf.lookahead import with_hindsight
from streamconf.model import Model

# Told of each result with its decision, labelled or not.
Observer = Callable[[Result, Decision], None]


class Trial:
    """Records each labelled result once, however often it is retried. Unlabelled ones only feed the context."""

    def __init__(
        self, model: Model, against: Model | None, spellings: Spellings, examples: int, observer: Observer | None
    ) -> None:
        if against is not None and against.target != model.target:
            raise ModelError(
                f"one model judges {model.target}s and the other {against.target}s, so their answers cannot be "
                "compared: train both with the same --target"
            )
        self.model, self.baseline, self.against = model, model.baseline(), against
        self.own, self.plain, self.other = Recorder(spellings), Recorder(spellings), Recorder(spellings)
        self.false_accepts, self.changed = Shortlist(examples), Shortlist(examples)
        self.callers: dict[str, int] = {}
        self.results = 0
        self._spellings = spellings
        self._observer = observer
        self._rival: Decision | None = None

    def run(self, events: Iterable[Event | Mapping[str, Any]], words: bool, ignore_callers: Sequence[str]) -> None:
        engine = Engine(self.model, words=words, callers=Callers.offline(ignore_callers), live=False)
        engine.watchers.append(self._watch)
        # Whether a model reprompts or rejects hangs on its own earlier refusals, which only an engine counts. The
        # baseline's acceptances are all that matter, so it shares the model's calls.
        rival = self.against and Engine(self.against, callers=Callers.offline(ignore_callers), live=False)
        # A model ignores features that it was not trained on, so the fuller hindsight serves both.
        other = self.against.hindsight if self.against else None
        for event in with_hindsight(events, other if other == "operator" else self.model.hindsight or other):
            if rival:
                self._rival = rival.handle(event)
            engine.handle(event)
        if not self.results:
            raise InputError("the logs hold no results")
        if not self.callers:
            raise InputError(
                f"none of the {self.results:,} results has a `label` for the model's target, {self.model.target}. "
                "`streamconf sheet` draws a sample to transcribe, and --labels joins it to the logs"
            )

    def _watch(self, result: Result, call: Call, decision: Decision) -> None:
        self.results += 1
        if self._observer is not None:
            self._observer(result, decision)
        # A journal's sensitive turn keeps the decision that it had, which is not this model's.
        if not is_labelled(result, decision.target) or isinstance(result, Decided):
            return
        caller = self.callers.setdefault(call.speaker or result.call, len(self.callers))
        right, accepted = self._is_right(result, decision), decision.action == "accept"
        self.own.add(result, decision, caller, right)
        if accepted and not right:
            self.false_accepts.offer((decision.confidence or 0.0,), result, (decision, right))
        # Comparing texts is the dearest step, and the models mostly judge the same answer.
        if self.baseline is not None:
            plain = self.baseline.decide(result, call, decision.turn, decision.attempt)
            was_right = right if plain.rank == decision.rank else self._is_right(result, plain)
            self.plain.add(result, plain, caller, was_right)
        if (rival := self._rival) is not None:
            was_right = right if rival.rank == decision.rank else self._is_right(result, rival)
            self.other.add(result, rival, caller, was_right)
            if (rival.action, was_right) != (decision.action, right):
                was_accepted = rival.action == "accept"
                # New false accepts come first, then right answers lost, then what improved.
                harms = accepted and not right, was_accepted and was_right, accepted or was_accepted
                self.changed.offer(harms, result, (decision, right), (rival, was_right))

    def _is_right(self, result: Result, decision: Decision) -> bool:
        answered = result.ok and (decision.rank > 0 or has_answer(result, decision.target))
        return answered and is_right(result, decision.target, decision.rank, self._spellings)
