"""The pass that gives a log's results hindsight, by holding each back until its call is over."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from streamconf.context.callers import Callers
from streamconf.context.calls import AFTER_END, Call, Calls
from streamconf.context.groups import Hindsight
from streamconf.context.hindsight import Story
from streamconf.engine import Engine
from streamconf.events import Decision, End, Event, Feedback, Result, Tag, as_event, encode
from streamconf.model import Model

MEMORY = 128 * 2**20  # some 25,000 results with 10-best lists: 15 minutes of 200 busy lines

_TICK = 0.05  # seconds that an event without a time is taken to last
_SWELLING, _LEAST = 5, 300  # a held event's bytes in memory: so many times its packed size, and so many more


def with_hindsight(
    events: Iterable[Event | Mapping[str, Any]], level: Hindsight | None, memory: int = MEMORY
) -> Iterator[Event]:
    """The events in their order, with `later.*` and `operator.*` features added to results, and without retries.

    Once `memory` bytes are held, the oldest result goes with what is known of it so far. Without a `level`, the
    events pass as they are.
    """
    typed = map(as_event, events)
    return typed if level is None else _Delay(level, memory).run(typed)


@dataclass(slots=True)
class _Held:
    """A call with results that are still held. `seen` is the log's clock at its latest event."""

    story: Story = field(default_factory=Story)
    results: int = 0
    seen: float = 0.0
    ended: bool = False


class _Delay:
    def __init__(self, level: Hindsight, memory: int) -> None:
        self._level, self._room = level, memory
        self._clock = 0.0
        self._calls: dict[str, _Held] = {}
        self._queue: deque[tuple[Event, int, _Held | None, int]] = deque()  # with its size, and a result's turn
        # An engine numbers turns, tells retries and reused names, and finds a conflict while its line is being read.
        self._scout = Engine(Model.blank(), calls=Calls(memory=16 * 2**20), callers=Callers(memory=0))
        self._scout.watchers.append(self._take_result)

    def run(self, events: Iterable[Event]) -> Iterator[Event]:
        queue = self._queue
        for event in events:
            self._clock = self._clock + _TICK if event.time is None else event.time
            if self._scout.handle(event) is None:
                self._take_other(event)
            while queue and (self._room < 0 or self._is_over(queue[0][2])):
                yield self._release()
        while queue:
            yield self._release()

    def _take_result(self, result: Result, call: Call, decision: Decision) -> None:
        held = self._calls.get(result.call)
        if held is None or not call.results:
            held = self._calls[result.call] = _Held()
        held.story.add_result(result, decision.turn)
        held.results += 1
        held.seen = self._clock
        self._hold(result, held, decision.turn)

    def _take_other(self, event: Event) -> None:
        """Feedback, and an operator's tags, may follow the end. Any other tag there begins a new call."""
        if (held := self._calls.get(event.call)) is not None:
            held.seen = self._clock
            if isinstance(event, End):
                held.ended = True
            elif isinstance(event, Feedback):
                held.story.add_feedback(event)
            elif isinstance(event, Tag) and (self._level == "operator" if event.by == "operator" else not held.ended):
                held.story.add_tag(event)
        self._hold(event, None, 0)

    def _hold(self, event: Event, held: _Held | None, turn: int) -> None:
        size = _SWELLING * len(encode(event)) + _LEAST
        self._room -= size
        self._queue.append((event, size, held, turn))

    def _is_over(self, held: _Held | None) -> bool:
        if held is None:
            return True
        # An operator's work may begin where the automated dialog ends. Logs laid end to end step back in time.
        patience = AFTER_END if held.ended and self._level == "later" else self._scout.calls.idle
        return abs(self._clock - held.seen) > patience

    def _release(self) -> Event:
        event, size, held, turn = self._queue.popleft()
        self._room += size
        if held is None or not isinstance(event, Result):
            return event
        held.results -= 1
        if not held.results and self._calls.get(event.call) is held:
            del self._calls[event.call]
        return replace(event, features=held.story.review(event, turn))
