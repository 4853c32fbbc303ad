"""One module a recognizer, each a `Reader`, and here what they share."""

from collections.abc import Iterable, Sequence
from typing import Literal, Protocol

from streamconf.errors import InputError
from streamconf.events import Hypothesis, Meaning, Result, Value, Word
from streamconf.formats.turns import Segment, weakest
from streamconf.formats.vendors.node import Node
from streamconf.text import fold


class ForeignError(InputError):
    """The payload is of some other format."""


class RecognizerError(InputError):
    """The payload is in order, and says that the recognizer failed."""


class Reader(Protocol):
    SIGNS: str
    """What marks this format, for the message to someone who chose it by mistake."""

    def read(self, payload: Node) -> list[Segment]:
        """The final segments in a payload. Their results have no call yet, unless the vendor names it."""


def heard(
    nbest: Sequence[Hypothesis],
    words: Iterable[Word] = (),
    *,
    start: float | None = None,
    end: float | None = None,
    ends_turn: bool | None = None,
    meanings: Sequence[Meaning] = (),
    status: Literal["no_input", "no_match"] | None = None,
    channel: str | None = None,
    speaker: str | None = None,
    recognizer: str | None = None,
    **features: Value | None,
) -> Segment:
    """A segment from a vendor's ranked list and the words of its first entry.

    Punctuation is no word. Without a confidence of its own, the answer takes its weakest word's. An empty answer
    has no confidence, whatever the vendor wrote: Vosk gives silence 1.0.
    """
    spoken = [one for one in words if one.word.isalpha() or fold(one.word)]
    if spoken:
        start, end = spoken[0].start if start is None else start, spoken[-1].end if end is None else end
    has_text = any(hypothesis.text for hypothesis in nbest)
    if not status and not (nbest and nbest[0].text) and not meanings:
        status = "no_match" if has_text else "no_input"
    confidence = nbest[0].confidence if nbest else None
    if confidence is None:
        confidence = weakest(one.confidence for one in spoken)
    features |= {"channel": channel, "speaker": speaker}
    result = Result(
        call="",
        status=status,
        confidence=None if status else confidence,
        nbest=list(nbest) if has_text else None,
        words=spoken if spoken and not status else None,
        meanings=list(meanings) or None,
        duration=None if start is None or end is None else round(max(end - start, 0.0), 6),
        features={name: value for name, value in features.items() if value is not None} or None,
        recognizer=recognizer,
    )
    return Segment(result, ends_turn, start, end, channel, speaker)


def one_turn(segments: list[Segment]) -> list[Segment]:
    """The segments of a recording that was recognized whole: each channel's last one ends the turn."""
    last = {segment.channel: segment for segment in segments}
    for segment in segments:
        segment.ends_turn = segment is last[segment.channel]
    return segments or [heard([], ends_turn=True)]


def failure(*reasons: Node) -> RecognizerError:
    """The error for a payload that reports a failure, in the first of these fields that is there."""
    reason = next((str(node.value) for node in reasons if node), "no reason given")
    return RecognizerError(f"the recognizer reports a failure: {reason[:200]!r}")
