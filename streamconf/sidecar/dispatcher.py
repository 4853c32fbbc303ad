"""The dispatcher: what lies between any transport and the engine.

It stamps arrival, counts what is lost, and keeps each call's events in order while some of them wait for a
caller's history or for a large lattice. Nearly every event waits for neither, and is answered before `submit` returns.
"""

import asyncio
import logging
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from streamconf.engine import Engine
from streamconf.errors import EventError
from streamconf.events import Ack, Decision, End, Error, Event, Ping, Reply, Result
from streamconf.model import Model
from streamconf.sidecar.sequences import Sequences
from streamconf.sidecar.storage.histories import SAVE_EVERY, Histories
from streamconf.sidecar.storage.journal import Journal
from streamconf.sidecar.unpacking import Unfinished

Answer = Callable[[Reply], None]

COUNTS = {
    "lost": "Events that a source numbered and that never arrived",
    "duplicates": "Events that came again under the same `seq`",
    "source_restarts": "Times that a source began to count anew",
    "unheard": "Numbers that a source had used before it was first heard: lost, unless an earlier run took them",
    "hurried": "Events answered without waiting for history, because too many were waiting",
    "store_errors": "Exchanges with the caller store that failed",
    "store_timeouts": "Calls that began without their caller's history, because the store was slow",
    "observations_dropped": "Updates of caller history that could never be saved",
    "journal_errors": "Writes to the journal that failed",
    "journal_dropped": "Events left out of the journal, because its disk was full or slow",
}

# Past this weight of waiting events, nothing more waits: memory comes before history, and before other calls' latency.
_MAX_WAITING = 400_000  # a link counts 1, at some 150 bytes
_EVENT_WEIGHT = 40
_LINK_BYTES = 28  # on the wire
_QUICK_LINKS = 300  # a lattice of this size takes under a millisecond
_ACK = Ack()

_log = logging.getLogger("streamconf")


@dataclass(slots=True)
class _Waiting:
    event: Event
    answer: Answer
    weight: int
    decoding: Iterator[None] | None  # of its lattice
    refusal: EventError | None = None

    def decode(self) -> Iterator[None]:
        try:
            yield from self.decoding or ()
        except EventError as error:
            self.refusal = error


@dataclass(eq=False)
class _Lane:
    """Events that wait, in order, and the calls and callers whose further events must queue behind them."""

    events: deque[_Waiting] = field(default_factory=deque)
    calls: list[str] = field(default_factory=list)
    callers: list[str] = field(default_factory=list)
    caller: str | None = None  # of the latest result


class Dispatcher:
    """Gives each event exactly one reply. Make it in a running loop, and `close` it.

    `on_decision` hears every decision, whoever asked. `counts` holds what went wrong, under the names in `COUNTS`.
    Large lattices are also made ready for the models in `also_prepare`, such as a shadow.
    """

    def __init__(
        self,
        engine: Engine,
        counts: Counter[str] | None = None,
        sequences: Sequences | None = None,
        histories: Histories | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.engine, self.histories, self.journal = engine, histories, journal
        self.counts = Counter[str]() if counts is None else counts
        self.errors = Counter[str]()  # by code
        self.on_decision: Callable[[Decision], None] = lambda decision: None
        self.also_prepare: list[Model] = []
        self._sequences = sequences or Sequences(self.counts)
        self._by_call: dict[str, _Lane] = {}
        self._by_caller: dict[str, _Lane] = {}
        self._waiting = 0
        self._one_slice = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        if journal is not None:
            engine.watchers.append(journal.watch)
        self._tick()

    def expect(self, events: Iterable[object]) -> None:
        """Be told of events that are about to be submitted, so that one exchange with the store serves them all."""
        if self.histories is not None:
            live = self.engine.calls.live
            opening = {event.caller: event for event in events if type(event) is Result and event.call not in live}
            if len(opening) > 1:
                self.histories.fetch(filter(None, map(self._unfetched, opening.values())))

    def submit(self, event: Event, answer: Answer, unfinished: Unfinished | None = None) -> None:
        """Take an event. `answer` is given the reply, at once or later."""
        if event.time is None:
            event.time = time.time()
        if event.seq is not None:
            self._sequences.note(event.source or "", event.seq)
        lane = self._lane_of(event) if self._by_call else None
        if lane is None:
            if type(event) is not Result or not (unfinished or self._must_wait(event)):
                answer(self._handle(event))
                return
            lane = _Lane()
            task = self._loop.create_task(self._work_off(lane))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        weight = _weight(event) + (unfinished.size // _LINK_BYTES if unfinished else 0)
        self._queue(lane, _Waiting(event, answer, weight, unfinished.steps if unfinished else None))

    async def handle(self, event: Event) -> Reply:
        """The reply to an event."""
        replied: asyncio.Future[Reply] = self._loop.create_future()
        self.submit(event, lambda reply: None if replied.done() else replied.set_result(reply))
        return await replied

    def refuse(self, error: EventError, call: str | None = None) -> Error:
        """The reply to an event that cannot be taken, counted."""
        self.errors[error.code] += 1
        return Error(error.code, str(error), call)

    def troubles(self) -> list[str]:
        """What is failing now, in plain words."""
        troubles = []
        if self.histories is not None and (trouble := self.histories.trouble):
            troubles.append(f"caller history {trouble}")
        if self.journal is not None and (trouble := self.journal.trouble):
            troubles.append(f"the journal is not being written: {trouble}")
        return troubles

    async def close(self) -> None:
        """Answer what is waiting, save caller history and finish the journal."""
        while self._tasks:
            await asyncio.wait(self._tasks)
        self._timer.cancel()
        await asyncio.gather(*(kept.close() for kept in (self.histories, self.journal) if kept is not None))

    def _tick(self) -> None:
        self._timer = self._loop.call_later(SAVE_EVERY, self._tick)
        self.engine.expire(time.monotonic())
        if self.histories is not None:
            self.histories.tick()
        if self.journal is not None:
            self.journal.tick()

    def _handle(self, event: Event) -> Reply:
        try:
            decision = self.engine.handle(event)
        except EventError as error:
            return self.refuse(error, event.call)
        except Exception as error:  # a fault of ours must not cost other calls their decisions
            # Where, and not why: an exception's message may quote what the caller said.
            _log.error("%s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            return self.refuse(EventError("internal", f"streamconf failed: {type(error).__name__}"), event.call)
        if decision is None:
            if type(event) is Ping:
                return Ack(event.call)
            if self.journal is not None:
                self.journal.add(event)
            return _ACK
        self.on_decision(decision)
        return decision

    def _must_wait(self, result: Result) -> bool:
        if result.lattice is not None and self._is_slow(result):
            return True
        if self.histories is None or (digest := self._unfetched(result)) is None:
            return False
        self.histories.fetch([digest])
        return self.histories.lacks(digest)

    def _is_slow(self, result: Result) -> bool:
        """Whether it has a large lattice that will be scored. A client that grew impatient sends it again."""
        engine, call = self.engine, self.engine.calls.live.get(result.call)
        if _links(result) <= _QUICK_LINKS or (call is not None and result.turn in call.turns):
            return False
        return engine.words or any(model.reads_lattices for model in (engine.model, *self.also_prepare))

    def _unfetched(self, result: Result) -> str | None:
        """The caller's hashed id, if this result will read a history that is not in memory."""
        call = self.engine.calls.live.get(result.call)
        if self.histories is None or result.caller is None or (call is not None and call.caller == result.caller):
            return None
        identity = self.engine.callers.identify(result.caller)
        if identity is None or (call is not None and call.identity == identity):
            return None
        return identity[0] if self.histories.lacks(identity[0]) else None

    def _lane_of(self, event: Event) -> _Lane | None:
        lane = self._by_call.get(event.call)
        if lane is None and type(event) is Result and event.caller is not None:
            return self._by_caller.get(event.caller)
        return lane

    def _queue(self, lane: _Lane, waiting: _Waiting) -> None:
        event = waiting.event
        lane.events.append(waiting)
        self._waiting += waiting.weight
        self._sequences.waiting += event.seq is not None
        if event.call not in self._by_call:
            self._by_call[event.call] = lane
            lane.calls.append(event.call)
        if type(event) is Result:
            lane.caller = event.caller or lane.caller
        elif type(event) is End and lane.caller and self.engine.callers.identify(lane.caller):
            # The caller's next call must find the history that this one leaves. Calls that overlap need not wait.
            self._by_caller[lane.caller] = lane
            lane.callers.append(lane.caller)
        if self._waiting > _MAX_WAITING:
            self.counts["hurried"] += len(lane.events)
            while lane.events:
                self._release(lane)

    def _release(self, lane: _Lane) -> None:
        waiting = lane.events.popleft()
        self._waiting -= waiting.weight
        self._sequences.waiting -= waiting.event.seq is not None
        deque(waiting.decode(), 0)  # if it was hurried
        waiting.answer(
            self.refuse(waiting.refusal, waiting.event.call) if waiting.refusal else self._handle(waiting.event)
        )

    async def _work_off(self, lane: _Lane) -> None:
        try:
            while lane.events:
                first = lane.events[0]
                if first.decoding is not None:
                    await self._step_through(first.decode())
                if type(first.event) is Result and self._must_wait(first.event):
                    await self._get_ready(first.event)
                if lane.events and lane.events[0] is first:
                    self._release(lane)
        finally:
            for call in lane.calls:
                del self._by_call[call]
            for caller in lane.callers:
                if self._by_caller.get(caller) is lane:
                    del self._by_caller[caller]

    async def _get_ready(self, result: Result) -> None:
        if self.histories is not None and (digest := self._unfetched(result)) is not None:
            await self.histories.arrival(digest)
        if self._is_slow(result):
            for model in (self.engine.model, *self.also_prepare):
                with suppress(Exception):  # the engine meets it again, and it is answered there
                    await self._step_through(model.prepare(result, words=self.engine.words))

    async def _step_through(self, slices: Iterator[None]) -> None:
        """Lattices take turns, one slice between two looks at the sockets: a slice of each would add up to a stall."""
        more = True
        while more:
            async with self._one_slice:
                more = next(slices, False) is None
                for _ in range(2):  # in the next turn of the loop, tasks go before the sockets that it finds ready
                    await asyncio.sleep(0)


def _weight(event: Event) -> int:
    if type(event) is not Result:
        return _EVENT_WEIGHT
    return _EVENT_WEIGHT + _links(event) + len(event.nbest or ()) + len(event.words or ()) + len(event.meanings or ())


def _links(result: Result) -> int:
    return len(result.lattice.word) if result.lattice else 0
