"""Whisper: openai-whisper, faster-whisper, whisper-timestamped, WhisperX and OpenAI's transcription API."""

import bisect
import math
import statistics

from streamconf.events import Hypothesis, Word
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import ForeignError, failure, heard, one_turn
from streamconf.formats.vendors.node import Node

SIGNS = "'segments', or 'text' with 'logprobs', 'usage' or 'language' (for scores, ask for verbose_json)"


def read(payload: Node) -> list[Segment]:
    if isinstance(payload.value, tuple) and len(payload.value) == 2:  # faster-whisper's segments and info
        payload = Node({"segments": payload.value[0]})
    if payload["segments"]:
        segments = payload["segments"].each()
        if not all(one["text"] for one in segments):
            raise ForeignError
        if segments or not payload["text"].text():
            return one_turn(list(map(_segment, segments, _words_by_segment(segments, payload["words"].each()))))
    if payload["text"] and (payload["avg_logprob"] or (payload["start"] and payload["end"])):  # a segment by itself
        return [_segment(payload, payload["words"].each())]
    signed = any(payload[sign] for sign in ("logprobs", "usage", "language", "task", "segments"))
    if payload["text"] and (signed or payload["type"].value == "transcript.text.done"):
        return one_turn([_segment(payload, payload["words"].each())])
    if payload["type"].value in ("transcript.text.delta", "transcript.text.segment"):
        return []
    if payload["error"]["message"]:
        raise failure(payload["error"]["message"])
    raise ForeignError


def _segment(segment: Node, word_nodes: list[Node]) -> Segment:
    words = [
        Word(
            (one["word"] or one["text"]).text(),
            one["start"].number(),
            one["end"].number(),
            confidence=(one["probability"] or one["confidence"] or one["score"]).confidence(),
        )
        for one in word_nodes
    ]
    tokens = [value for one in segment["logprobs"].each() if (value := one["logprob"].number()) is not None]
    average = statistics.fmean(tokens) if tokens else segment["avg_logprob"].number()
    confidence = segment["confidence"].confidence()
    if confidence is None and average is not None and all(word.confidence is None for word in words):
        confidence = math.exp(min(average, 0))
    whole = segment["duration"].number()
    return heard(
        [Hypothesis(segment["text"].text(), confidence=confidence)],
        words,
        start=segment["start"].number() if whole is None else 0.0,
        end=segment["end"].number() if whole is None else whole,
        speaker=segment["speaker"].name(),
        recognizer="whisper",
        avg_logprob=average,
        no_speech_prob=segment["no_speech_prob"].number(),
        compression_ratio=segment["compression_ratio"].number(),
        temperature=segment["temperature"].number(),
    )


def _words_by_segment(segments: list[Node], loose: list[Node]) -> list[list[Node]]:
    """Each segment's words. The hosted API lists them apart, and then they go by their times."""
    if not loose:
        return [segment["words"].each() for segment in segments]
    starts = [segment["start"].number() or 0 for segment in segments[1:]]
    groups: list[list[Node]] = [[] for _ in segments]
    for word in loose if segments else ():
        middle = ((word["start"].number() or 0) + (word["end"].number() or 0)) / 2
        groups[bisect.bisect(starts, middle)].append(word)
    return groups
