"""AssemblyAI: batch transcripts, streaming turns, and the older streaming messages."""

from streamconf.events import Hypothesis, Word
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import ForeignError, failure, heard
from streamconf.formats.vendors.node import Node

SIGNS = "'status' with 'text', the type 'Turn', or 'message_type'"

_MILLISECONDS = 1000
_HOUSEKEEPING = (
    "Begin", "Termination", "SpeechStarted", "Warning", "Heartbeat", "Silence", "SpeakerRevision", "LLMGatewayResponse",
    "PartialTranscript", "SessionBegins", "SessionInformation", "SessionTerminated", "queued", "processing",
)  # fmt: skip


def read(payload: Node) -> list[Segment]:
    kind = (payload["type"] or payload["message_type"] or payload["status"]).value
    if payload["end_of_turn"]:
        return _turn(payload) if payload["end_of_turn"].flag() else []
    if kind == "FinalTranscript":
        return [_segment(payload, ends_turn=None)]
    if kind == "completed" and (payload["text"] or payload["words"] or payload["audio_duration"]):
        return [_segment(one, ends_turn=True) for one in payload["utterances"].each() or [payload]]
    if kind in _HOUSEKEEPING:
        return []
    if kind in ("error", "Error") and payload["error"]:
        raise failure(payload["error"])
    raise ForeignError


def _turn(payload: Node) -> list[Segment]:
    segment = heard(
        [Hypothesis(payload["transcript"].text())],
        _words(payload),
        ends_turn=True,
        speaker=payload["speaker_label"].name(),
        recognizer="assemblyai",
        end_of_turn_confidence=payload["end_of_turn_confidence"].number(),
        language_confidence=payload["language_confidence"].number(),
    )
    # With format_turns, a turn ends twice: at once, and again when it has been formatted.
    order = payload["turn_order"].number()
    segment.order, segment.formatted = None if order is None else int(order), payload["turn_is_formatted"].flag()
    return [segment]


def _segment(holder: Node, ends_turn: bool | None) -> Segment:
    return heard(
        [Hypothesis(holder["text"].text(), confidence=holder["confidence"].confidence())],
        _words(holder),
        ends_turn=ends_turn,
        channel=holder["channel"].name(),
        speaker=holder["speaker"].name(),
        recognizer="assemblyai",
        language_confidence=holder["language_confidence"].number(),
    )


def _words(holder: Node) -> list[Word]:
    return [
        Word(
            one["text"].text(),
            one["start"].number(_MILLISECONDS),
            one["end"].number(_MILLISECONDS),
            confidence=one["confidence"].confidence(),
        )
        for one in holder["words"].each()
        if one["word_is_final"].value is not False  # an unsettled word is not in the transcript
    ]
