"""Google Cloud Speech-to-Text v1 and v2: recognize, long-running, batch and streaming responses."""

from collections.abc import Mapping
from datetime import timedelta

from streamconf.events import Hypothesis, Word
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import ForeignError, failure, heard, one_turn
from streamconf.formats.vendors.node import Node

SIGNS = "a list of 'results', each with 'alternatives'"


def read(payload: Node) -> list[Segment]:
    if payload["error"]["code"].value:
        raise failure(payload["error"]["message"])
    if payload["response"]:  # a long-running operation
        return read(payload["response"])
    results = payload["results"]
    if isinstance(results.value, Mapping):
        return _files(results.value)
    if payload["alternatives"] and not payload["results"]:  # one result, taken out of its response
        return _results([payload], payload)
    if results or payload["speech_event_type"]:
        return _results(results.each(), payload)
    # JSON leaves out an empty list, so that all that remains of silence is the bill, if that.
    if payload.value == {} or payload["total_billed_time"] or payload["metadata"]["total_billed_duration"]:
        return _whole([])
    raise ForeignError


def _files(by_address: Mapping[str, object]) -> list[Segment]:
    """A v2 batch response holds a transcript for each audio file."""
    files = [Node(file, name=f"results[{address!r}]") for address, file in by_address.items()]
    transcripts = [file["inline_result"]["transcript"] or file["transcript"] for file in files]
    if not transcripts or not all(transcripts):
        raise ForeignError
    return [segment for transcript in transcripts for segment in _results(transcript["results"].each(), transcript)]


def _results(results: list[Node], response: Node) -> list[Segment]:
    signs = ("alternatives", "result_end_time", "result_end_offset", "language_code", "is_final")
    for result in results:
        if result.value != {} and not any(result[sign] for sign in signs):
            raise ForeignError
        if any(one["text"] or one["items"] for one in result["alternatives"].each()):
            raise ForeignError
    # JSON also leaves out `isFinal: false`, so that an interim result is known by its stability.
    if response["speech_event_type"] or any(result["is_final"] or result["stability"] for result in results):
        return [_segment(result, None) for result in results if result["is_final"].flag()]
    segments: list[Segment] = []
    reached: dict[str | None, float | None] = {}
    for result in results:
        segment = _segment(result, reached.get(_channel(result), 0.0))
        reached[segment.channel] = segment.end
        # Silent ones include the last result under diarization, which only repeats every word with its speaker.
        if segment.result and segment.result.nbest:
            segments.append(segment)
    return _whole(segments)


def _whole(segments: list[Segment]) -> list[Segment]:
    """A stability of 0 is left out too. Then only a confidence, which no interim result has, shows a whole response."""
    unscored = not any(segment.result and segment.result.confidence for segment in segments)
    segments = one_turn(segments)
    for segment in segments:
        segment.interim_if_streamed = unscored
    return segments


def _segment(result: Node, start: float | None) -> Segment:
    alternatives = result["alternatives"].each()
    nbest = [Hypothesis(one["transcript"].text(), confidence=_confidence(one)) for one in alternatives]
    words = [
        Word(one["word"].text(), *_span(one), confidence=_confidence(one))
        for one in (alternatives[0]["words"].each() if alternatives else ())
    ]
    end = _seconds(result["result_end_time"] or result["result_end_offset"]) or None
    if words and words[-1].end:
        start = end = None  # the words' own times leave out the silence around them
    return heard(nbest, words, start=start, end=end, channel=_channel(result), recognizer="google")


def _channel(result: Node) -> str | None:
    return result["channel_tag"].name() if result["channel_tag"].number() else None


def _confidence(holder: Node) -> float | None:
    return holder["confidence"].confidence() or None  # 0.0 is Google's sign for "not set"


def _span(word: Node) -> tuple[float | None, float | None]:
    end = _seconds(word["end_time"] or word["end_offset"])
    return (_seconds(word["start_time"] or word["start_offset"]) or 0.0, end) if end else (None, None)


def _seconds(duration: Node) -> float | None:
    """A duration is "1.5s" in JSON, {seconds, nanos} from Node.js, and a timedelta in Python."""
    if isinstance(duration.value, timedelta):
        return duration.value.total_seconds()
    if isinstance(duration.value, str):
        duration.value = duration.value.removesuffix("s")
    elif duration["seconds"] or duration["nanos"]:
        return (duration["seconds"].number() or 0) + (duration["nanos"].number(1e9) or 0)
    return None if duration.value == {} else duration.number()
