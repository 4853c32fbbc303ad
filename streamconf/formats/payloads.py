"""A recognizer's own messages, as they arrive, turned into results."""

import importlib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any, cast

import msgspec

from streamconf.errors import InputError
from streamconf.events import Result
from streamconf.formats.turns import Segment, TurnJoiner, checked
from streamconf.formats.vendors import ForeignError, Reader, RecognizerError
from streamconf.formats.vendors.node import Node, Scale

__all__ = ["PAYLOAD_FORMATS", "RecognizerError", "TurnReader", "read_payload", "read_segments"]

PAYLOAD_FORMATS = (
    "amazon", "assemblyai", "azure", "deepgram", "emma", "google", "nlsml", "pocketsphinx", "twilio", "vosk", "whisper",
)  # fmt: skip

_FIELDS = frozenset(Result.__struct_fields__)


def read_payload(
    format: str, payload: object, *, call: str, confidence_scale: Scale | None = None, **fields: Any
) -> list[Result]:
    """A result for each final segment in one message of a recognizer; none for an interim or housekeeping message.

    `payload` is bytes, text, parsed JSON or an object of the vendor's SDK. `fields` are further fields of the results,
    such as `state` or `caller`. `confidence_scale` is the value that stands for certainty in NLSML, or "log".

    A payload that is not of this format raises `InputError`; one in which the recognizer reports its own failure,
    the subclass `RecognizerError`.
    """
    segments = read_segments(format, payload, call=call, confidence_scale=confidence_scale, **fields)
    return [segment.result for segment in segments if segment.result is not None]


def read_segments(
    format: str, payload: object, *, call: str, confidence_scale: Scale | None = None, **fields: Any
) -> list[Segment]:
    """As `read_payload`, with what the vendor says of each segment's place: above all, whether it `ends_turn`."""
    segments = parse(format, payload, confidence_scale)
    for segment in segments:
        complete(segment, {"call": call, **fields})
    return segments


class TurnReader:
    """Takes the messages of a streaming recognizer, and gives back whole turns.

    Where the vendor does not mark the end of a turn, call `flush` when your own endpointing finds it.
    """

    def __init__(self, format: str, *, confidence_scale: Scale | None = None) -> None:
        _reader(format)
        self._format, self._scale, self._joiner = format, confidence_scale, TurnJoiner()

    def feed(self, payload: object, *, call: str, **fields: Any) -> list[Result]:
        """The turns that this message ends, most often none. It raises what `read_payload` does."""
        segments = read_segments(self._format, payload, call=call, confidence_scale=self._scale, **fields)
        settled = (segment for segment in segments if not segment.interim_if_streamed)
        return [turn for segment in settled for turn in self._joiner.add(call, segment)]

    def flush(self, call: str | None = None) -> list[Result]:
        """End the open turns of one call, or of all."""
        return self._joiner.flush(call)


def parse(format: str, payload: object, scale: Scale | None) -> list[Segment]:
    """A payload's segments, whose results are still to be `complete`d."""
    reader = _reader(format)
    try:
        messages = list(_messages(payload))
        try:
            return [segment for message in messages for segment in reader.read(Node(message, scale=scale))]
        except ForeignError:
            raise InputError(f"not {format}, which has {reader.SIGNS}{_likely(messages[0], format)}") from None
    except RecursionError:
        raise InputError("the payload is nested too deeply") from None


def complete(segment: Segment, fields: dict[str, Any]) -> None:
    """Give a segment's result the user's own fields, which overrule the vendor's, and check it."""
    if segment.result is None:
        return
    if unknown := fields.keys() - _FIELDS:
        raise InputError(f"a result has no field {min(unknown)!r}; put your own under 'features'")
    if len(fields) == 1 and isinstance(fields["call"], str):
        segment.result.call = fields["call"]
    else:
        try:
            given = msgspec.convert(fields, Result)
        except msgspec.ValidationError as error:
            raise InputError(str(error)) from None
        given.features = {**(segment.result.features or {}), **(given.features or {})} or None
        for name in fields:
            if (value := getattr(given, name)) is not None:
                setattr(segment.result, name, value)
    checked(segment.result)


@cache
def _reader(format: str) -> Reader:
    if format not in PAYLOAD_FORMATS:
        raise InputError(f"unknown format {format[:40]!r}; choose from {', '.join(PAYLOAD_FORMATS)}")
    return cast(Reader, importlib.import_module(f"streamconf.formats.vendors.{format}"))


def _messages(payload: object) -> Iterator[object]:
    """JSON is parsed here; XML and forms are left to their readers, as XML names its own encoding."""
    if isinstance(payload, bytearray | memoryview):
        payload = bytes(payload)
    if isinstance(payload, str | bytes):
        raw = payload.encode(errors="replace") if isinstance(payload, str) else payload
        if raw.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"[")):
            try:
                payload = json.loads(raw)
            except ValueError as error:
                raise InputError(f"not valid JSON: {error}") from None
    yield from payload if isinstance(payload, list) else [payload]


def _likely(message: object, tried: str) -> str:
    """Vendors share some messages, such as the one that says that speech has started."""
    readers = []
    for format in PAYLOAD_FORMATS:
        with suppress(InputError):
            if format != tried:
                _reader(format).read(Node(message))
                readers.append(format)
    return f"; it looks like {' or '.join(readers)}" if readers else ""
