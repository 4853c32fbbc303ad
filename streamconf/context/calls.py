"""The rolling context of each live call, in bounded memory. None of it depends on the model."""

from collections import OrderedDict
from hashlib import blake2b

from msgspec import Struct

from streamconf.context.callers import History, Means
from streamconf.events import Tag, Value
from streamconf.text import fold

MAX_TURNS = 32  # a call's latest turns, which features see and retries reach
MAX_TAGS = 256  # a call's latest tag names
AFTER_END = 60.0  # seconds for which an ended call still answers retries
MAX_ENDED = 1000  # calls that do so: some eight seconds' worth at 1,000 results a second

# Bytes in memory, a little overstated, apart from the texts that vary.
_CALL_SIZE, _TURN_SIZE, _TAG_SIZE = 1000, 420, 220


class Turn(Struct, gc=False):
    """What a call keeps of a result. `text` is folded. A sensitive one leaves no `text` or `meaning`."""

    time: float | None
    state: str | None
    belief: float | None
    text: str | None
    meaning: str | None
    duration: float | None
    # For retries and the policy. No feature may read these: a log from another system would not have them.
    fingerprint: int
    decision: bytes
    failures: int  # results not accepted in a row in this state, up to this one
    correct: bool | None = None  # from feedback

    @property
    def size(self) -> int:
        return _TURN_SIZE + len(self.decision) + len(self.text or "") + len(self.meaning or "")


class Call(Struct, gc=False):
    """One call so far. `history` is the caller's as the call began, carried forward by this call alone."""

    history: History
    turns: dict[int, Turn]
    tags: dict[str, tuple[Value, float | None, int]]  # the latest value, its time, and the results before it
    seen: float
    last: Turn | None = None
    results: int = 0
    next_turn: int = 0
    started: float | None = None  # the first result's time
    caller: str | None = None  # as the producer gave it
    identity: tuple[str, str] | None = None  # see `Callers.identify`
    measures: Means | None = None
    size: int = _CALL_SIZE

    @property
    def speaker(self) -> str | None:
        """The caller's hashed id, if they have one."""
        return self.identity[0] if self.identity else None

    def phrase(self, text: str) -> str:
        """The hash under which this caller's history knows an answer."""
        salt = self.identity[1].encode() if self.identity else b""
        return blake2b(fold(text).encode(errors="replace"), key=salt, digest_size=8).hexdigest()


class Calls:
    """The live calls, and those that have just ended. Past `memory` bytes, ended and then longest idle calls go.

    Idleness is measured on the clock given to `expire`, never on the events' times, so that one producer's wrong
    clock cannot touch other calls.
    """

    def __init__(self, idle: float = 900.0, memory: int = 80 * 2**20) -> None:
        self.idle = idle
        self.live: OrderedDict[str, Call] = OrderedDict()
        self.ended: OrderedDict[str, Call] = OrderedDict()
        self.evicted = self.expired = 0
        self._room = memory
        self._now: float | None = None

    def touch(self, name: str) -> Call:
        """The live call of this name, begun now if need be."""
        call = self.live.get(name)
        if call is None:
            call = self.live[name] = Call(History(), {}, {}, self._now or 0.0)
            self._room -= call.size
            self.grow(call, len(name))
        else:
            call.seen = self._now or 0.0
            self.live.move_to_end(name)
        return call

    def add_turn(self, call: Call, number: int, turn: Turn) -> None:
        call.turns[number] = call.last = turn
        call.results += 1
        if number >= call.next_turn:
            call.next_turn = number + 1
        if call.started is None:
            call.started = turn.time
        freed = call.turns.pop(next(iter(call.turns))).size if len(call.turns) > MAX_TURNS else 0
        self.grow(call, turn.size - freed)

    def add_tag(self, tag: Tag) -> None:
        call = self.touch(tag.call)
        tags, name = call.tags, tag.name
        value = True if tag.value is None else tag.value
        replaced = name if name in tags or len(tags) < MAX_TAGS else next(iter(tags))
        old = tags.pop(replaced, None)
        tags[name] = value, tag.time, call.results
        if old is None:
            self.grow(call, _tag_size(name, value))
        elif old[0] != value or replaced != name:
            self.grow(call, _tag_size(name, value) - _tag_size(replaced, old[0]))

    def grow(self, call: Call, size: int) -> None:
        """Count `size` more bytes against the call that was touched last, and make room for them."""
        call.size += size
        self._room -= size
        while self._room < 0 and (self.ended or len(self.live) > 1):
            self.evicted += not self.ended
            self._room += (self.ended or self.live).popitem(last=False)[1].size

    def end(self, name: str) -> None:
        if (call := self.live.pop(name, None)) is None:
            return
        if not call.turns:
            self._room += call.size
            return
        if (earlier := self.ended.pop(name, None)) is not None:
            self._room += earlier.size
        call.seen = self._now or 0.0
        call.tags.clear()  # it is kept only for retries and feedback
        self.ended[name] = call
        if len(self.ended) > MAX_ENDED:
            self._room += self.ended.popitem(last=False)[1].size

    def expire(self, now: float) -> list[str]:
        """Advance the clock, which is any count of seconds, and end the calls that have been idle. Returns those."""
        if self._now is None:
            for call in (*self.live.values(), *self.ended.values()):
                call.seen = now
        self._now = now
        while self.ended and now - next(iter(self.ended.values())).seen > AFTER_END:
            self._room += self.ended.popitem(last=False)[1].size
        idle = []
        for name, call in self.live.items():
            if now - call.seen <= self.idle:
                break
            idle.append(name)
        for name in idle:
            self.end(name)
        self.expired += len(idle)
        return idle


def _tag_size(name: str, value: Value) -> int:
    return _TAG_SIZE + len(name) + (len(value) if type(value) is str else 0)
