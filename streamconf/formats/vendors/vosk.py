"""Vosk: what `Result()`, `FinalResult()` and `PartialResult()` return, and its servers send."""

from streamconf.events import Hypothesis, Word
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import ForeignError, heard
from streamconf.formats.vendors.node import Node

SIGNS = "'text' with 'result', 'alternatives' or 'partial'"

# Other vendors also have a `text`, but never with only Vosk's fields beside it.
_FOREIGN = (
    "words",
    "segments",
    "confidence",
    "status",
    "language",
    "usage",
    "logprobs",
    "avg_logprob",
    "offset",
    "start",
    "type",
)


def read(payload: Node) -> list[Segment]:
    if payload["partial"]:
        return []
    alternatives = payload["alternatives"].each() or [payload]
    if not alternatives[0]["text"] or payload.has_any(_FOREIGN):
        raise ForeignError
    # What Vosk calls an alternative's confidence is an unbounded log score.
    nbest = [Hypothesis(one["text"].text(), one["confidence"].number()) for one in alternatives]
    words = [
        Word(one["word"].text(), one["start"].number(), one["end"].number(), confidence=one["conf"].confidence())
        for one in alternatives[0]["result"].each()
    ]
    # A grammar's "[unk]" stands for speech outside it.
    unknown = set(nbest[0].text.split()) == {"[unk]"}
    return [heard(nbest, words, status="no_match" if unknown else None, recognizer="vosk")]
