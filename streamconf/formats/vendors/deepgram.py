"""Deepgram: streaming, prerecorded and Flux."""

from streamconf.events import Hypothesis, Word
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import ForeignError, failure, heard
from streamconf.formats.vendors.node import Node

SIGNS = "'channel.alternatives', 'results.channels' or the type 'TurnInfo'"

_HOUSEKEEPING = ("Metadata", "SpeechStarted", "Connected", "ConfigureSuccess", "ConfigureFailure", "Warning")


def read(payload: Node) -> list[Segment]:
    kind = payload["type"].value
    if payload["channel"]["alternatives"]:
        return _streaming(payload)
    if payload["results"]["channels"]:
        return _prerecorded(payload)
    if kind == "TurnInfo":
        return _flux(payload)
    if kind == "UtteranceEnd":
        return [Segment(None, ends_turn=True, channel=_channel(payload["channel"]))]
    if kind in _HOUSEKEEPING:
        return []
    if payload["err_code"] or (kind == "Error" and payload["description"]):
        raise failure(payload["err_msg"], payload["description"])
    raise ForeignError


def _streaming(payload: Node) -> list[Segment]:
    if not payload["is_final"].flag():
        return []
    start, duration = payload["start"].number(), payload["duration"].number()
    return [
        heard(
            *_answer(payload["channel"]["alternatives"].each()),
            start=start,
            end=None if start is None or duration is None else start + duration,
            ends_turn=payload["speech_final"].flag() or payload["from_finalize"].flag(),
            channel=_channel(payload["channel_index"]),
            recognizer=_recognizer(payload["metadata"]["model_info"]),
        )
    ]


def _prerecorded(payload: Node) -> list[Segment]:
    channels = payload["results"]["channels"].each()
    models = payload["metadata"]["model_info"].value
    recognizer = _recognizer(Node(next(iter(models.values()), None) if isinstance(models, dict) else None))
    utterances = [
        heard(
            *_answer([one]),
            start=one["start"].number(),
            end=one["end"].number(),
            ends_turn=True,
            channel=one["channel"].name() if len(channels) > 1 else None,
            speaker=one["speaker"].name(),
            recognizer=recognizer,
        )
        for one in payload["results"]["utterances"].each()
    ]
    return utterances or [
        heard(
            *_answer(one["alternatives"].each()),
            ends_turn=True,
            channel=str(index) if len(channels) > 1 else None,
            recognizer=recognizer,
        )
        for index, one in enumerate(channels)
    ]


def _flux(payload: Node) -> list[Segment]:
    if payload["event"].value != "EndOfTurn":  # an EagerEndOfTurn can still be withdrawn
        return []
    return [
        heard(
            *_answer([payload]),
            start=payload["audio_window_start"].number(),
            end=payload["audio_window_end"].number(),
            ends_turn=True,
            recognizer="deepgram flux",
            end_of_turn_confidence=payload["end_of_turn_confidence"].number(),
        )
    ]


def _answer(alternatives: list[Node]) -> tuple[list[Hypothesis], list[Word]]:
    nbest = [Hypothesis(one["transcript"].text(), confidence=one["confidence"].confidence()) for one in alternatives]
    words = [
        Word(one["word"].text(), one["start"].number(), one["end"].number(), confidence=one["confidence"].confidence())
        for one in (alternatives[0]["words"].each() if alternatives else ())
    ]
    return nbest, words


def _channel(index_and_count: Node) -> str | None:
    pair = [one.number() or 0 for one in index_and_count.each()]
    return f"{pair[0]:g}" if len(pair) == 2 and pair[1] > 1 else None


def _recognizer(model: Node) -> str:
    return " ".join(filter(None, ("deepgram", model["name"].text(), model["version"].text())))
