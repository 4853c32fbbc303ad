"""Azure Speech: the REST and SDK results, simple or detailed, and batch and fast transcriptions."""

import json
from typing import Literal

from streamconf.events import Hypothesis, Word
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import ForeignError, failure, heard
from streamconf.formats.vendors.node import Node

SIGNS = "'RecognitionStatus', 'recognizedPhrases' or 'combinedPhrases'"

_TICKS = 10_000_000  # in a second
_ECHO = 0.1  # seconds
_NUMBERED = {"0": "Success", "1": "NoMatch", "2": "InitialSilenceTimeout", "3": "BabbleTimeout", "5": "EndOfDictation"}
_STATUS: dict[str | None, Literal["no_input", "no_match"] | None] = {
    None: None, "Success": None, "NoMatch": "no_match", "BabbleTimeout": "no_match", "InitialSilenceTimeout": "no_input"
}  # fmt: skip


def read(payload: Node) -> list[Segment]:
    # The SDK's event holds a result, which holds the service's JSON as text.
    if isinstance(text := (payload["result"] or payload)["json"].value, str):
        try:
            payload = Node(json.loads(text))
        except ValueError:
            raise failure((payload["result"] or payload)["reason"]) from None
    if payload["recognition_status"]:
        return _phrase(payload)
    if payload["combined_recognized_phrases"] or payload["recognized_phrases"] or payload["combined_phrases"]:
        return _recording((payload["recognized_phrases"] or payload["phrases"]).each())
    if payload["text"] and payload["offset"]:  # a hypothesis
        return []
    raise ForeignError


def _recording(phrases: list[Node]) -> list[Segment]:
    stereo = len({phrase["channel"].name() for phrase in phrases}) > 1
    found = (segment for phrase in phrases for segment in _phrase(phrase, stereo))
    segments: list[Segment] = []
    for segment in sorted(found, key=lambda segment: segment.start or 0):
        if not (segments and _same_speech(segments[-1], segment)):
            segments.append(segment)
        elif (segment.channel or "") < (segments[-1].channel or ""):
            segments[-1] = segment
    return segments or [heard([], ends_turn=True, recognizer="azure")]


def _same_speech(earlier: Segment, later: Segment) -> bool:
    """A mono recording saved as stereo is recognized twice over, with slightly different times."""
    if not (earlier.result and later.result) or earlier.start is None or later.start is None:
        return False
    same_words = earlier.result.text == later.result.text
    return earlier.channel != later.channel and same_words and later.start - earlier.start < _ECHO


def _phrase(phrase: Node, stereo: bool = False) -> list[Segment]:
    status = phrase["recognition_status"].name()
    status = _NUMBERED.get(status or "", status)
    if status == "EndOfDictation":
        return [Segment(None, ends_turn=True)]
    if status not in _STATUS:
        raise failure(phrase["recognition_status"])
    alternatives = phrase["n_best"].each() or [phrase]
    nbest = [
        Hypothesis((one["lexical"] or one["display_text"] or one["text"]).text(), None, one["confidence"].confidence())
        for one in alternatives
    ]
    words = [
        Word((one["word"] or one["text"]).text(), *_span(one), confidence=one["confidence"].confidence())
        for one in alternatives[0]["words"].each()
    ]
    if not any(word.confidence for word in words):  # some models fill in 0.0 throughout
        words = [Word(word.word, word.start, word.end) for word in words]
    start, end = _span(phrase)
    speaker = (phrase["speaker"] or phrase["speaker_id"]).name()
    channel = phrase["channel"].name() if stereo else None
    return [
        heard(
            nbest,
            words,
            start=start,
            end=end,
            status=_STATUS[status],
            channel=channel,
            speaker=speaker,
            recognizer="azure",
            snr=phrase["SNR"].number(),
        )
    ]


def _span(holder: Node) -> tuple[float | None, float | None]:
    for suffix, unit in (("_in_ticks", _TICKS), ("_milliseconds", 1000), ("", _TICKS)):
        if (offset := holder[f"offset{suffix}"].number()) is not None:
            duration = holder[f"duration{suffix}"].number()
            return offset / unit, None if duration is None else (offset + duration) / unit
    return None, None
