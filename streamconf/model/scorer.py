"""Scoring by one measure, and the score inputs that a model may insist on."""

from collections.abc import Callable

from msgspec import Struct

from streamconf.context.answers import has_answer
from streamconf.context.calls import Call
from streamconf.events import Mode, Result, Target
from streamconf.measures import Measure, recognizer
from streamconf.measures.nbest import best_scores

# A model that saw one of these in every training result has never learned what its absence means.
INPUTS: dict[str, Callable[[Result], bool]] = {
    "confidence": lambda r: recognizer(r) is not None,
    "nbest.score": lambda r: bool(r.nbest and r.nbest[0].score is not None),
    "meanings.confidence": lambda r: bool(r.meanings and r.meanings[0].confidence is not None),
    "words.confidence": lambda r: bool(r.words and r.words[0].confidence is not None),
    "words.score": lambda r: bool(r.words and r.words[0].score is not None),
    "words.filler": lambda r: bool(r.words and r.words[0].filler is not None),
    "words.cohort": lambda r: bool(r.words and r.words[0].cohort is not None),
    "filler": lambda r: r.filler is not None,
    "lattice": lambda r: r.lattice is not None,
}

# The rank of the answer that was judged, or None if there is no answer; and its confidence, if it has one.
Scored = tuple[int | None, float | None]


def inputs_of(measure: str) -> tuple[str, ...]:
    """The inputs whose absence would not leave a result without a score, but with one on another scale."""
    if measure == "llr":
        return "words.score", "words.filler", "words.cohort"
    return ("words.score",) if measure in ("filler", "acoustic") else ()


class MeasureScorer(Struct, tag="measure"):
    """Scores the recognizer's own answer with one measure for each mode."""

    measures: dict[Mode, Measure]

    def kind(self, result: Result) -> str:
        """Results of one kind have confidences on one scale, and can share a threshold."""
        mode = result.mode or "si"
        measure = self.measures.get(mode)
        if measure is not None and measure.name == "variance" and len(best_scores(result)) == 1:
            return f"{mode}, one model"
        return mode

    def score(self, result: Result, call: Call, target: Target) -> Scored:
        if not has_answer(result, target):
            return None, None
        measure = self.measures.get(result.mode or "si")
        return 0, None if measure is None else measure(result)

    def inputs(self, kind: str) -> tuple[str, ...]:
        return inputs_of(self.measures["sd" if kind.startswith("sd") else "si"].name)

    def check(self) -> None:
        """Its types leave nothing to check."""

    def measured(self, mode: Mode) -> list[Measure]:
        return [self.measures[mode]] if mode in self.measures else []

    def __str__(self) -> str:
        if len(set(self.measures.values())) == 1:
            return str(next(iter(self.measures.values())))
        return "; ".join(f"{mode}: {measure}" for mode, measure in self.measures.items())
