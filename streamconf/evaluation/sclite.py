"""The CTM and STM files from which NIST's sclite scores answers and their word confidences."""

import re
from collections.abc import Iterator
from math import nan

from streamconf.events import Decision, Result, WordConfidence
from streamconf.text import fold

_WORD_SECONDS = 0.3  # for a CTM of a result that has neither times nor a duration
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]|_(?=x)")


def decided_words(decision: Decision) -> list[WordConfidence]:
    """The answer's words, with NaN where it has no word confidences: sclite would count absent words as deleted."""
    return decision.words or [WordConfidence(word, nan) for word in fold(decision.text).split()]


def ctm_lines(result: Result, words: list[WordConfidence], turn: int | None = None) -> Iterator[str]:
    """The words as lines of a CTM file, without line ends. A sensitive turn gives none.

    Each turn is a "file" of its own, named `call_turn`; give `turn` where the result has none. Unless the result
    has times for these very words, they share its duration evenly. A confidence outside 0 to 1, which sclite does
    not allow, is left out.
    """
    if result.sensitive:
        return
    name = _file_name(result, turn)
    probable = all(0 <= word.confidence <= 1 for word in words)
    for word, (start, end) in zip(words, _spans(result, words), strict=True):
        line = f"{name} 1 {start:.3f} {end - start:.3f} {'_'.join(word.word.split())}"
        yield f"{line} {word.confidence:.9f}" if probable else line


def stm_lines(result: Result, turn: int | None = None) -> Iterator[str]:
    """The label's text as the STM line that sclite scores `ctm_lines` against; none if absent or sensitive."""
    if not result.sensitive and result.label is not None and result.label.text is not None:
        name = _file_name(result, turn)
        yield f"{name} 1 all 0.000 {_duration(result):.3f} {fold(result.label.text)}".rstrip()


def _file_name(result: Result, turn: int | None) -> str:
    """NIST allows letters, digits, "-" and "_". Any other character of the call's id is escaped: a space is _x20_."""
    call = _UNSAFE.sub(lambda unsafe: f"_x{ord(unsafe[0]):x}_", result.call)
    return f"{call}_{(result.turn or 0) if turn is None else turn:04d}"


def _duration(result: Result) -> float:
    spoken = max([word.end or 0.0 for word in result.words or ()], default=0.0)
    return max(result.duration or 0.0, spoken) or _WORD_SECONDS * max(len(fold(result.text).split()), 1)


def _spans(result: Result, words: list[WordConfidence]) -> list[tuple[float, float]]:
    """sclite orders words by time, so times that run backwards are not used."""
    timed: list[str] = []
    spans: list[tuple[float, float]] = []
    for word in result.words or ():
        if word.start is not None and word.end is not None and word.start <= word.end:
            parts = fold(word.word).split()
            timed += parts
            spans += _divide(word.start, word.end, len(parts))
    if timed == [fold(word.word) for word in words] and spans == sorted(spans):
        return spans
    return _divide(0.0, _duration(result), len(words))


def _divide(start: float, end: float, parts: int) -> list[tuple[float, float]]:
    return [(start + (end - start) * i / parts, start + (end - start) * (i + 1) / parts) for i in range(parts)]
