"""The engine: events in, decisions out, and no I/O. Serving, replay and training all go through it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from streamconf.context.answers import meaning_key
from streamconf.context.callers import Callers, Observation, belief, blend, sd_measures
from streamconf.context.calls import MAX_TURNS, Call, Calls, Turn
from streamconf.context.recorded import Decided, Opening, fingerprint, pack_decision, repeat
from streamconf.errors import EventError
from streamconf.events import Decision, End, Event, Feedback, Result, Tag, as_event
from streamconf.model import Model
from streamconf.text import fold

# Told of each result that is decided, with its call as it stood before. It must change neither.
Watcher = Callable[[Result, Call, Decision], None]


class Engine:
    """Decides results, and keeps the context of their calls and callers in bounded memory.

    `model` may be replaced between any two events: no context depends on it. With `words`, decisions carry each
    word's confidence. `calls` and `callers` set other limits than the default ones. A model with hindsight raises
    `ModelError`, unless `live` is false: the events must then come through `lookahead.with_hindsight`.
    """

    def __init__(
        self,
        model: Model,
        *,
        words: bool = False,
        calls: Calls | None = None,
        callers: Callers | None = None,
        live: bool = True,
    ) -> None:
        self._live = live
        self.model = model
        self.words = words
        self.calls = Calls() if calls is None else calls
        self.callers = Callers() if callers is None else callers
        self.watchers: list[Watcher] = []
        self.retries = 0
        self._resumed: Call | None = None

    @property
    def model(self) -> Model:
        return self._model

    @model.setter
    def model(self, model: Model) -> None:
        if self._live:
            model.check_live()
        self._model = model

    def handle(self, event: Event | Mapping[str, Any]) -> Decision | None:
        """Take one event, typed or as a dict. A result gives its decision; any other event gives None.

        A retried result gives its first decision again and changes nothing. An invalid event, or other content
        under a turn already decided, raises `EventError`.
        """
        if isinstance(event, Result):
            return self._result(event)
        if isinstance(event, Tag):
            if event.by != "operator":  # an operator's doings are hindsight, which only harvesting may use
                self.calls.add_tag(event)
        elif not isinstance(event, Event):
            return self.handle(as_event(event))
        elif isinstance(event, End):
            self.calls.end(event.call)
        elif isinstance(event, Feedback):
            self._feedback(event)
        elif isinstance(event, Opening):
            self._resume(event)
        return None

    def run(self, events: Iterable[Event | Mapping[str, Any]]) -> Iterator[Decision]:
        """The decisions for a stream of events."""
        return filter(None, map(self.handle, events))

    def expire(self, now: float) -> list[str]:
        """End the calls that have been idle, and name them. Call it now and then, with `time.monotonic()`."""
        return self.calls.expire(now)

    def _result(self, result: Result) -> Decision:
        calls, name, number = self.calls, result.call, result.turn
        call, content = calls.live.get(name), fingerprint(result)
        if call is not None and self._long_after(result, call) and call is not self._resumed:
            calls.end(name)  # a log has no clock to expire calls by, so a long gap also ends one
            call = None
        is_next = number is None or (call is not None and number >= call.next_turn > 0)
        if not is_next and (first := self._first_decision(result, number or 0, content, call)):
            self.retries += 1
            return first

        call = calls.touch(name)
        if result.caller != call.caller and result.caller is not None:
            self._open(call, result.caller)
        last = call.last
        attempt = 1 + last.failures if last is not None and last.state == result.state else 1
        if type(result) is Decided:
            decision = result.decision
            if result.label is not None:  # joined from a sheet; a masked turn is never a row to train or judge on
                result = replace(result, label=None)
        else:
            turn = call.next_turn if number is None else number
            decision = self._model.decide(result, call, turn, attempt, words=self.words)
        for watcher in self.watchers:
            watcher(result, call, decision)
        self._remember(result, call, decision, content)
        return decision

    def _long_after(self, event: Event, call: Call) -> bool:
        last = call.last
        if last is None or last.time is None or event.time is None:
            return False
        return event.time - last.time > self.calls.idle

    def _first_decision(self, result: Result, number: int, content: int, call: Call | None) -> Decision | None:
        """The decision that this result already had, if it is a retry."""
        if call is not None and call.turns:
            turn = call.turns.get(number)
            if turn is not None and (first := repeat(result, content, turn)):
                return first
            if turn is not None:
                raise EventError("turn_conflict", f"`turn` {number} of this call was decided with other content")
            if call.results > MAX_TURNS and number < min(call.turns):
                raise EventError("turn_conflict", f"`turn` {number} is older than the call's last {MAX_TURNS}")
            return None
        # After the end, the same content is a late retry, and anything else a new call under a reused name.
        ended = self.calls.ended.get(result.call)
        if ended is None or number not in ended.turns or self._long_after(result, ended):
            return None
        return repeat(result, content, ended.turns[number])

    def _open(self, call: Call, caller: str) -> None:
        identity = self.callers.identify(caller)
        if identity is not None and identity != call.identity:  # a restored call knows its caller by the hash alone
            history = self.callers.recall(identity[0])
            self.calls.grow(call, history.size - call.history.size)
            call.history = history
        call.caller, call.identity = caller, identity

    def _resume(self, opening: Opening) -> None:
        """Take the journal's word for how a call stands, whatever became of its earlier events."""
        calls, call = self.calls, opening.resumed()
        known = calls.touch(opening.call)
        if call.last and known.last and (known.results, known.last.time) == (call.results, call.last.time):
            call.last.failures = known.last.failures  # this model's run of refusals, not the recorded one's
        if (ended := calls.ended.get(opening.call)) is not None:
            ended.turns.clear()  # what follows was no retry
        size, call.size, call.seen = call.size, known.size, known.seen
        self._resumed = calls.live[opening.call] = call
        calls.grow(call, size - known.size)

    def _remember(self, result: Result, call: Call, decision: Decision, content: int) -> None:
        secret = result.sensitive
        seen = Observation(belief(result))
        if result.mode == "sd" and result.nbest:
            seen.measures = sd_measures(result)
            seen.answer = None if secret else call.phrase(result.text)
            call.measures = blend(call.measures, seen.measures)
            before = call.history.size
            self._observe(call, seen)
            self.calls.grow(call, call.history.size - before)
        else:
            self._observe(call, seen)
        turn = Turn(
            result.time,
            result.state,
            seen.belief,
            None if secret else fold(result.text),
            None if secret or not result.meanings else meaning_key(result.meanings[0]),
            result.duration,
            content,
            pack_decision(decision),
            0 if decision.action == "accept" else decision.attempt,
        )
        self.calls.add_turn(call, decision.turn, turn)

    def _feedback(self, feedback: Feedback) -> None:
        name = feedback.call
        call = self.calls.touch(name) if name in self.calls.live else self.calls.ended.get(name)
        turn = None if call is None else call.turns.get(feedback.turn)
        if call is not None and turn is not None and turn.correct is None:  # a retry must not count twice
            turn.correct = feedback.correct
            self._observe(call, Observation(correct=feedback.correct))

    def _observe(self, call: Call, seen: Observation) -> None:
        call.history.observe(seen)
        if call.identity is not None:
            self.callers.observe(call.identity[0], seen)
