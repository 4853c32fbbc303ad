"""The protocol: what streamconf is told, and what it answers.

The types are the validation. Every number is bounded, which also keeps out NaN and infinity, and every
length is bounded far above real use, so that no single message can cost much time or memory.
Scores are natural logs, higher is better; times and durations are seconds; None means absent.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from streamconf.errors import EventError

MAX_MESSAGE_BYTES = 8 * 2**20  # holds a lattice of MAX_LINKS
MAX_LINKS = 200_000  # an unpruned large-vocabulary lattice of one turn has some 20,000

Name = Annotated[str, Meta(max_length=256)]
Identifier = Annotated[str, Meta(min_length=1, max_length=256)]
Text = Annotated[str, Meta(max_length=32_768)]  # half an hour of speech
Probability = Annotated[float, Meta(ge=0, le=1)]
Number = Annotated[float, Meta(ge=-1e38, le=1e38)]  # decoders write "impossible" as -1e10 or -1e30
Seconds = Annotated[float, Meta(ge=0, le=1e11)]  # as an epoch time, this refuses milliseconds
Count = Annotated[int, Meta(ge=0, le=2**53)]
Value = Text | bool | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Number
Values = Annotated[dict[Name, Value | None], Meta(max_length=256)]

Mode = Literal["si", "sd"]
Target = Literal["text", "meaning"]
Action = Literal["accept", "confirm", "reprompt", "reject"]
MODES: tuple[Mode, ...] = get_args(Mode)
TARGETS: tuple[Target, ...] = get_args(Target)
ACTIONS: tuple[Action, ...] = get_args(Action)


class Hypothesis(Struct, omit_defaults=True, gc=False):
    """One entry of the N-best list."""

    text: Text
    score: Number | None = None
    confidence: Probability | None = None


class Word(Struct, omit_defaults=True, gc=False):
    """One word of the answer. `score`, `filler` and `cohort` are each model's score over the word's frames."""

    word: Name
    start: Seconds | None = None
    end: Seconds | None = None
    frames: Count | None = None
    confidence: Probability | None = None
    score: Number | None = None
    filler: Number | None = None
    cohort: Number | None = None


class Meaning(Struct, omit_defaults=True, gc=False):
    """One interpretation of the utterance."""

    intent: Name | None = None
    slots: Values | None = None
    confidence: Probability | None = None


class Lattice(Struct, omit_defaults=True, dict=True):
    """A word graph as columns, one entry a link. Nodes are numbered from 0; an empty word is no word.

    A link's weight is `acoustic_scale * acoustic + language_scale * language`, plus `word_penalty` if it holds
    a word. `times` has one entry a node. Without `start` and `end`, they are the only node that no link enters
    and the only one that no link leaves.
    """

    source: Annotated[list[Count], Meta(max_length=MAX_LINKS)]
    target: Annotated[list[Count], Meta(max_length=MAX_LINKS)]
    word: Annotated[list[Name], Meta(max_length=MAX_LINKS)]
    acoustic: Annotated[list[Number], Meta(max_length=MAX_LINKS)]
    language: Annotated[list[Number], Meta(max_length=MAX_LINKS)] | None = None
    times: Annotated[list[Seconds], Meta(max_length=MAX_LINKS + 1)] | None = None
    start: Count | None = None
    end: Count | None = None
    acoustic_scale: Number | None = None
    language_scale: Number | None = None
    word_penalty: Number | None = None


class Label(Struct, omit_defaults=True, gc=False):
    """The truth about a result: what was said and meant, or only whether the recognizer's answer was right."""

    text: Text | None = None
    intent: Name | None = None
    slots: Values | None = None
    oov: bool | None = None
    correct: bool | None = None


class Event(Struct, tag_field="type", omit_defaults=True, kw_only=True, gc=False):
    """What every event has. `seq` counts the events of one `source`, so that gaps show."""

    call: Identifier
    time: Seconds | None = None
    source: Name | None = None
    seq: Count | None = None


class Result(Event, tag="result", kw_only=True):
    """What the recognizer made of one turn. The first of `nbest` and of `meanings` is its answer."""

    turn: Count | None = None
    caller: Name | None = None
    state: Name | None = None
    prompt: Text | None = None
    mode: Mode | None = None
    status: Literal["ok", "no_input", "no_match"] | None = None
    confidence: Probability | None = None
    nbest: Annotated[list[Hypothesis], Meta(max_length=500)] | None = None
    words: Annotated[list[Word], Meta(max_length=5000)] | None = None
    meanings: Annotated[list[Meaning], Meta(max_length=500)] | None = None
    duration: Seconds | None = None
    frames: Count | None = None
    filler: Number | None = None
    lattice: Lattice | None = None
    features: Values | None = None
    recognizer: Name | None = None
    audio: Annotated[str, Meta(max_length=4096)] | None = None
    sensitive: bool | None = None
    label: Label | None = None

    @property
    def text(self) -> str:
        """The recognizer's answer, or an empty string."""
        return self.nbest[0].text if self.nbest else ""

    @property
    def ok(self) -> bool:
        """Whether the recognizer reports neither silence nor a failure to match."""
        return self.status is None or self.status == "ok"


class Tag(Event, tag="tag", kw_only=True):
    """Anything that happened in the call. Without a value, that it happened is all there is to know."""

    name: Identifier
    value: Value | None = None
    by: Literal["system", "operator"] | None = None


class Feedback(Event, tag="feedback", kw_only=True):
    """The dialog learned, say from a confirmation, whether an earlier answer was right."""

    turn: Count
    correct: bool


class End(Event, tag="end", kw_only=True):
    """The call is over."""


class Ping(Event, tag="ping", kw_only=True):
    """Asks for an `Ack` and changes nothing: proof that messages flow both ways."""


class WordConfidence(Struct, frozen=True, gc=False):
    """How far one word of the answer can be trusted."""

    word: str
    confidence: float


class Decision(Struct, tag="decision", tag_field="type", frozen=True, kw_only=True, gc=False):
    """What the dialog should do with a result. `threshold` is None where nothing would have been accepted."""

    # Journals also hold these fields by position: add new ones at the end.
    call: str
    turn: int
    action: Action
    reason: str
    confidence: float | None = None
    threshold: float | None = None
    partition: str | None = None
    text: str = ""
    meaning: dict[str, Any] | None = None
    target: Target = "text"
    rank: int = 0
    attempt: int = 1
    model: str | None = None
    words: list[WordConfidence] | None = None
    weakest: int | None = None  # an index into `words`


class Ack(Struct, tag="ack", tag_field="type", frozen=True, omit_defaults=True):
    """The reply to an event that needs no decision. It carries `call` only for a `Ping`."""

    call: str | None = None


class Error(Struct, tag="error", tag_field="type", frozen=True, omit_defaults=True):
    """The reply to an event that was refused."""

    code: str
    message: str
    call: str | None = None


AnyEvent = Result | Tag | Feedback | End | Ping
Reply = Decision | Ack | Error

encode = msgspec.msgpack.Encoder().encode
_from_msgpack: Callable[[bytes], AnyEvent] = msgspec.msgpack.Decoder(AnyEvent).decode
_from_json: Callable[[bytes | str], AnyEvent] = msgspec.json.Decoder(AnyEvent).decode
_BY_TYPE = {kind.__struct_config__.tag: kind for kind in get_args(AnyEvent)}
_FAULTS = (msgspec.DecodeError, UnicodeError, RecursionError)


def decode(message: bytes) -> AnyEvent:
    """The event in a MessagePack message. Bad input raises `EventError` and nothing else."""
    if len(message) > MAX_MESSAGE_BYTES:
        raise too_large(len(message))
    try:
        return _from_msgpack(message)
    except _FAULTS as error:
        if message[:1] == b"{":  # to MessagePack, the number 123
            raise EventError("malformed", "the message is JSON, and must be MessagePack") from None
        raise _refusal(error) from None


def decode_json(line: bytes | str) -> AnyEvent:
    """The event in a JSON object. Bad input raises `EventError` and nothing else."""
    if len(line) > MAX_MESSAGE_BYTES:
        raise too_large(len(line))
    try:
        return _from_json(line)
    except _FAULTS as error:
        raise _refusal(error) from None


def as_event(event: Event | Mapping[str, Any]) -> Event:
    """An event as it is, or a dict validated into one. Bad input raises `EventError` and nothing else."""
    if isinstance(event, Event):
        return event
    name = event.get("type") if isinstance(event, dict) else None
    # A union is analysed anew at every call, which takes longer than deciding.
    kind: Any = _BY_TYPE.get(name, AnyEvent) if isinstance(name, str) else AnyEvent
    try:
        converted: Event = msgspec.convert(event, kind)
    except _FAULTS as error:
        raise _refusal(error) from None
    return converted


def too_large(size: int) -> EventError:
    return EventError("too_large", f"the event has {size:,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")


def _refusal(error: Exception) -> EventError:
    if isinstance(error, RecursionError):
        return EventError("malformed", "the event is nested too deeply")
    return EventError("invalid" if isinstance(error, msgspec.ValidationError) else "malformed", str(error)[:300])
