"""Amazon Transcribe: streaming events and batch transcripts."""

from collections.abc import Iterator

from streamconf.events import Hypothesis, Word
from streamconf.formats.turns import Segment, weakest
from streamconf.formats.vendors import ForeignError, failure, heard, one_turn
from streamconf.formats.vendors.node import Node

SIGNS = "'Transcript.Results' or 'results.transcripts'"

_SENTENCE_ENDS = ".?!\u3002\uff1f\uff01"


def read(payload: Node) -> list[Segment]:
    stream = (payload["transcript_event"] or payload)["transcript"]["results"]
    if stream or payload["is_partial"]:
        results = stream.each() if stream else [payload]
        return [_ranked(one, one["channel_id"].name()) for one in results if not one["is_partial"].flag()]
    if payload["results"]["transcripts"]:
        return one_turn(_batch(payload["results"]))
    if payload["failure_reason"]:
        raise failure(payload["failure_reason"])
    raise ForeignError


def _batch(results: Node) -> list[Segment]:
    if channels := results["channel_labels"]["channels"].each():
        return [part for one in channels for part in _sentences(one["items"].each(), one["channel_label"].name())]
    if segments := results["segments"].each():
        return [_ranked(one, None) for one in segments]
    if items := results["items"].each():
        return list(_sentences(items, None))
    return [heard([Hypothesis(one["transcript"].text())], recognizer="amazon") for one in results["transcripts"].each()]


def _ranked(result: Node, channel: str | None) -> Segment:
    alternatives = result["alternatives"].each()
    words = [_words(one["items"].each()) for one in alternatives]
    nbest = [
        Hypothesis(one["transcript"].text(), confidence=weakest(word.confidence for word in its_words))
        for one, its_words in zip(alternatives, words, strict=True)
    ]
    start, end = result["start_time"].number(), result["end_time"].number()
    return heard(nbest, words[0] if words else (), start=start, end=end, channel=channel, recognizer="amazon")


def _sentences(items: list[Node], channel: str | None) -> Iterator[Segment]:
    """A batch transcript is one list of items, cut here wherever a turn could end."""
    first = 0
    for index, item in enumerate(items):
        speaker = items[first]["speaker_label"].name()
        if following := items[index + 1 : index + 2]:
            sentence_ends = _is_punctuation(item) and _best(item)["content"].text() in _SENTENCE_ENDS
            if _is_punctuation(following[0]) or not (sentence_ends or following[0]["speaker_label"].name() != speaker):
                continue
        sentence, first = items[first : index + 1], index + 1
        text = "".join(("" if _is_punctuation(one) else " ") + _best(one)["content"].text() for one in sentence)
        yield heard([Hypothesis(text.strip())], _words(sentence), channel=channel, speaker=speaker, recognizer="amazon")


def _words(items: list[Node]) -> list[Word]:
    return [
        Word(
            _best(item)["content"].text(),
            item["start_time"].number(),
            item["end_time"].number(),
            confidence=_best(item)["confidence"].confidence(),
        )
        for item in items
        if not _is_punctuation(item)  # which comes with a confidence of "0.0"
    ]


def _best(item: Node) -> Node:
    return (item["alternatives"].each() or [item])[0]


def _is_punctuation(item: Node) -> bool:
    return (item["type"] or item["item_type"]).text() == "punctuation"
