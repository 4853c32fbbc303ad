"""The context model: the probability that an answer is right, from the result, the call and the caller."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import isnan
from typing import Annotated

from msgspec import Meta, Struct

from streamconf.context.answers import has_answer
from streamconf.context.calls import Call
from streamconf.context.cues import SPEAKER, Kind, cues, number, speaker
from streamconf.context.features import MEASURED
from streamconf.context.hypotheses import Hearing, hear, ranks
from streamconf.events import Mode, Number, Result, Target
from streamconf.measures import Measure, recognizer
from streamconf.model.classifier import Classifier
from streamconf.model.ranker import RANKED, Ranker, choose
from streamconf.model.scorer import INPUTS, Scored, inputs_of
from streamconf.odds import logit, sigmoid

RIVALS = 4  # candidates heard when only the first is judged; further ones cost time, and added next to nothing


class Senses(Struct, omit_defaults=True):
    """How results are turned into evidence: settings found from the training logs before anything is fitted."""

    rerank: bool = False
    scale: Annotated[float, Meta(gt=0, le=1e12)] = 1.0  # of N-best scores
    pace: Number = 0.0  # the usual one
    tags: dict[str, Kind] = {}
    features: dict[str, Kind] = {}
    measures: dict[str, Measure] = {}

    def hear(self, result: Result, call: Call, target: Target) -> Hearing:
        return hear(result, call, target, self.scale, self.pace, None if self.rerank else RIVALS)

    def cues(self, result: Result, call: Call) -> list[str]:
        return cues(result, call, self.tags, self.features)


class Judge(Struct, dict=True, omit_defaults=True):
    """The context model of one mode.

    The classifier reads the ranker's values for the judged candidate, if there is a ranker, then `SPEAKER` if
    `speaker` is set, then the features named in `numbers`. `product` holds a slope and bias where the paper's
    product with the recognizer's confidence won: they make that product a probability again.
    """

    method: str  # for people
    senses: Senses
    classifier: Classifier
    numbers: list[str]
    ranker: Ranker | None = None
    speaker: bool = False
    product: tuple[Number, Number] | None = None
    reliance: dict[str, Number] = {}  # the mean change in log odds that each source of evidence makes

    @cached_property
    def names(self) -> list[str]:
        """Of the classifier's values."""
        return [*(RANKED if self.ranker else ()), *(SPEAKER if self.speaker else ()), *self.numbers]

    @cached_property
    def _numbers(self) -> list[Callable[[Result, Call], float]]:
        try:
            return [number(name, self.senses.measures) for name in self.numbers]
        except KeyError as error:
            raise ValueError(f"it uses an unknown feature, {error}") from None

    @cached_property
    def _classify(self) -> Callable[[Sequence[float]], float]:
        return self.classifier.compile(len(self.names))

    def check(self) -> None:
        if self.ranker is not None:
            self.ranker.check()
        _ = self._numbers, self._classify

    def score(self, result: Result, call: Call, target: Target) -> Scored:
        rank, values = self.values(result, call, target)
        return rank, None if rank is None else self.confidence(values, result)

    def values(self, result: Result, call: Call, target: Target) -> tuple[int | None, list[float]]:
        """The rank of the answer to judge, or None if there is none, and what the classifier reads of it."""
        senses, rank = self.senses, 0
        if not senses.rerank and not has_answer(result, target):
            return None, []
        if self.ranker is None:
            return rank, self.circumstances(result, call)
        hearing = senses.hear(result, call, target)
        if not hearing.candidates:
            return None, []
        scores = self.ranker.scores(result, hearing, senses.cues(result, call), target)
        index = choose(scores, hearing.candidates) if senses.rerank else 0
        if index is None:
            return None, []
        if index:
            rank = ranks(result, target)[hearing.candidates[index].key]
        return rank, self.ranker.values(result, hearing, scores, index) + self.circumstances(result, call)

    def circumstances(self, result: Result, call: Call) -> list[float]:
        values = [value_of(result, call) for value_of in self._numbers]
        return speaker(result, call) + values if self.speaker else values

    def confidence(self, values: Sequence[float], result: Result) -> float | None:
        """A judge that rests on one measure has no score where that has none."""
        return None if self.ranker is None and isnan(values[0]) else self.probability(values, result)

    def probability(self, values: Sequence[float], result: Result) -> float:
        probability = sigmoid(self._classify(values))
        if self.product is None:
            return probability
        confidence = recognizer(result)
        return sigmoid(
            self.product[0] * logit(probability * (1 if confidence is None else confidence)) + self.product[1]
        )


class ContextScorer(Struct, tag="context"):
    """A judge for each mode that was trained. It stands wherever a `MeasureScorer` can."""

    judges: dict[Mode, Judge]

    def kind(self, result: Result) -> str:
        return result.mode or "si"

    def score(self, result: Result, call: Call, target: Target) -> Scored:
        judge = self.judges.get(result.mode or "si")
        return (0, None) if judge is None else judge.score(result, call, target)

    def inputs(self, kind: str) -> tuple[str, ...]:
        """Any input may have moved the probability, unless that rests on one measure alone."""
        judge = self.judges["sd" if kind == "sd" else "si"]
        return tuple(INPUTS) if judge.ranker else inputs_of(judge.numbers[0])

    def check(self) -> None:
        for judge in self.judges.values():
            judge.check()

    def measured(self, mode: Mode) -> list[Measure]:
        if (judge := self.judges.get(mode)) is None:
            return []
        return [judge.senses.measures.get(name, MEASURED[name]) for name in judge.numbers if name in MEASURED]

    def __str__(self) -> str:
        reranks = any(judge.senses.rerank for judge in self.judges.values())
        return "context, reranking" if reranks else "context"
