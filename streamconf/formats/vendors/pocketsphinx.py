"""PocketSphinx 5: the JSON of its command line, or a Python `Decoder` after `end_utt()`."""

import itertools
import math
from typing import Any

from streamconf.events import Hypothesis, Word
from streamconf.formats.tokens import spoken
from streamconf.formats.turns import Segment
from streamconf.formats.vendors import ForeignError, heard
from streamconf.formats.vendors.node import Node

SIGNS = "'t', 'b' and 'd', or is a Decoder"

_SHIFT = 1024  # the decoder's path scores are shifted right by ten bits
_NBEST_TRIES = 100  # its list is endless, and mostly repeats
_NBEST = 10


def read(payload: Node) -> list[Segment]:
    if callable(payload["hyp"].value):
        return [_decoded(payload.value)]
    if not (payload["t"] and payload["b"] and payload["d"]):
        raise ForeignError
    words = [
        Word(spoken(one["t"].text()), *_span(one), confidence=one["p"].confidence()) for one in payload["w"].each()
    ]
    start, end = _span(payload)
    answer = Hypothesis(payload["t"].text(), confidence=payload["p"].confidence())
    return [heard([answer], words, start=start, end=end, ends_turn=True, recognizer="pocketsphinx")]


def _span(holder: Node) -> tuple[float | None, float | None]:
    start, duration = holder["b"].number(), holder["d"].number()
    return start, None if start is None or duration is None else round(start + duration, 6)


def _decoded(decoder: Any) -> Segment:
    best, rate = decoder.hyp(), decoder.config["frate"]
    if best is None or not best.hypstr:
        return heard([], ends_turn=True, recognizer="pocketsphinx")
    # Without the lattice pass every probability is 1, and the words' scores are left shifted.
    lattice_pass = decoder.config["bestpath"]
    shift = _SHIFT if decoder.config["allphone"] or not lattice_pass else 1
    words = [
        Word(
            spoken(one.word),
            start=one.start_frame / rate,
            end=(one.end_frame + 1) / rate,
            frames=one.end_frame + 1 - one.start_frame,
            confidence=min(one.prob, 1.0) if lattice_pass else None,
            score=_log(one.ascore, shift),
        )
        for one in decoder.seg()
        if one.word != "(NULL)"  # a grammar's empty transition
    ]
    nbest = _nbest(decoder, best.hypstr)
    nbest[0].confidence = min(best.prob, 1.0) if lattice_pass else None
    segment = heard(nbest, words, start=0, end=decoder.n_frames() / rate, ends_turn=True, recognizer="pocketsphinx")
    if segment.result:
        segment.result.frames = decoder.n_frames()
    return segment


def _nbest(decoder: Any, answer: str) -> list[Hypothesis]:
    """The answer, then the other texts by their best scores: the decoder's own list is in no order."""
    scores: dict[str, float] = {}
    for entry in itertools.islice(decoder.nbest() or (), _NBEST_TRIES):
        if entry is not None and entry.hypstr and (score := _log(entry.score, _SHIFT)) is not None:
            scores[entry.hypstr] = max(score, scores.get(entry.hypstr, score))
    # The score that comes with the answer is from another pass, and cannot be compared with the list's.
    first = Hypothesis(answer, scores.pop(answer, None))
    others = sorted(scores.items(), key=lambda entry: -entry[1])
    return [first, *(Hypothesis(text, score) for text, score in others[: _NBEST - 1])]


def _log(exponentiated: float, shift: int) -> float | None:
    return shift * math.log(exponentiated) if 0 < exponentiated < math.inf else None
