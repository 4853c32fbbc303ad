"""NIST's CTM: a line for each recognized word. Pauses cut it into turns, or the stretches of an STM reference do."""

import math
from collections.abc import Iterator
from typing import cast

from streamconf.errors import InputError
from streamconf.events import Hypothesis, Label, Result, Word
from streamconf.files import PathLike
from streamconf.formats.stm import Reference, References, call_of, records, untagged
from streamconf.formats.tokens import spoken
from streamconf.formats.turns import checked
from streamconf.formats.vendors import heard
from streamconf.formats.vendors.node import Scale, rescale

_MAX_WORDS = 5000  # of a result


def read_ctm(
    path: PathLike, *, pause: float, scale: Scale | None = None, references: References | None = None
) -> Iterator[Result]:
    """The turns of each recording's channels. A recording's lines must stand together, each channel's in time order."""
    channels: dict[str, _Channel] = {}
    recording, number = None, 0
    try:
        for number, fields in _first_alternatives(path):  # noqa: B007 (an error names the line)
            word = _word(fields, scale)
            if fields[0] != recording:
                yield from _finish(channels)
                recording = fields[0]
            if (call := call_of(fields)) not in channels:
                channels[call] = _Channel(call, pause, references)
            yield from channels[call].add(word)
        yield from _finish(channels)
    except ValueError as error:
        raise InputError(f"{path}, line {number}: {error}") from None
    if recording is None:
        raise InputError(f"{path}: not CTM: it has no words")


def _first_alternatives(path: PathLike) -> Iterator[tuple[int, list[str]]]:
    skipping = False
    for number, fields in records(path):
        if fields[2:3] == ["*"] and fields[4:5] in (["<ALT_BEGIN>"], ["<ALT>"], ["<ALT_END>"]):
            skipping = fields[4] == "<ALT>"
        elif not skipping:
            yield number, fields


def _word(fields: list[str], scale: Scale | None) -> Word:
    try:
        start, duration, token = float(fields[2]), float(fields[3]), untagged(fields[4])
    except (ValueError, IndexError):
        raise ValueError("not CTM, which is: file channel start duration word [confidence]") from None
    if not (0 <= start < math.inf and 0 <= duration < math.inf):
        raise ValueError("the start and the duration must be seconds, and not negative")
    given = fields[5] if fields[5:] and fields[5].upper() not in ("NA", "<NA>", "-") else None
    try:
        value = None if given is None else float(given)
    except ValueError:
        value = math.nan
    if value is not None and not math.isfinite(value):
        raise ValueError(f"the confidence {fields[5][:40]!r} is not a number")
    try:
        score, confidence = rescale(value, scale)
    except ValueError as error:
        raise ValueError(f"the confidence {given} {error}") from None
    if token.startswith("(") and token.endswith(")"):
        token = token[1:-1]
    return Word("" if token == "@" else spoken(token), start, round(start + duration, 6), None, confidence, score)


def _finish(channels: dict[str, "_Channel"]) -> Iterator[Result]:
    for channel in channels.values():
        yield from channel.finish()
    channels.clear()


class _Channel:
    """The turn in progress on one channel of a recording. Faults raise `ValueError`."""

    def __init__(self, call: str, pause: float, references: References | None) -> None:
        self._call, self._pause = call, pause
        self._words: list[Word] = []
        self._last = Word("", 0, 0)
        ahead = references.take(call) if references else iter(())
        if ahead is None:
            raise ValueError(f"{call} comes up again; sort the file with: sort -k1,2 -k3,3g")
        self._ahead = ahead
        self._reference, self._next = next(ahead, None), next(ahead, None)

    def add(self, word: Word) -> Iterator[Result]:
        start, end = cast(float, word.start), cast(float, word.end)
        if end < cast(float, self._last.start):
            raise ValueError("the time runs backwards; sort the file with: sort -k1,2 -k3,3g")
        if not word.word:
            return
        # As in sclite, a word belongs to the first stretch that has not ended by its middle, or else to the last.
        while self._reference and self._next and (start + end) / 2 >= self._reference.end:
            yield from self._close()
        if not self._reference and self._words and start - cast(float, self._last.end) >= self._pause:
            yield from self._close()
        self._last = word
        if not (self._reference and self._reference.ignored):
            self._words.append(word)
        if len(self._words) > _MAX_WORDS:
            raise ValueError(f"a turn runs past {_MAX_WORDS:,} words; cut it with a shorter --pause or with --stm")

    def finish(self) -> Iterator[Result]:
        yield from self._close()
        while self._reference:
            yield from self._close()

    def _close(self) -> Iterator[Result]:
        words, reference = self._words, self._reference
        self._words, self._reference, self._next = [], self._next, next(self._ahead, None)
        if not (reference and reference.ignored):
            yield self._result(words, reference)

    def _result(self, words: list[Word], reference: Reference | None) -> Result:
        texts = [word.word for word in words]
        start, end = (reference.start, reference.end) if reference else (None, None)
        result = cast(Result, heard([Hypothesis(" ".join(texts))], words, start=start, end=end).result)
        result.call = self._call
        if reference:
            result.caller, result.label = reference.speaker, Label(text=reference.closest(texts))
        try:
            return checked(result)
        except InputError as error:
            raise ValueError(str(error)) from None
