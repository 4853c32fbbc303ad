"""What raised or lowered one confidence of the context model.

Each piece of evidence is taken away in turn, or set to its usual value, and the answer is scored again.
"""

from collections.abc import Iterator
from math import isnan

from msgspec import Struct

from streamconf.context.calls import Call
from streamconf.context.hypotheses import TRAITS, Hearing
from streamconf.events import Result, Target
from streamconf.model.context import Judge
from streamconf.model.ranker import OUTPUTS, PRIORS, Ranker, choose, crossings, outputs
from streamconf.odds import logit


class Reason(Struct, frozen=True):
    """`effect` is in log odds: above 0, the evidence raised the confidence. `source` holds nothing a caller said."""

    source: str
    detail: str
    effect: float


def explain(judge: Judge, result: Result, call: Call, target: Target) -> list[Reason]:
    """The reasons behind a result's confidence, the weightiest first. A sensitive one's words are in none of them."""
    rank, values = judge.values(result, call, target)
    if rank is None or judge.confidence(values, result) is None:
        return []
    actual = logit(judge.probability(values, result))
    usual = {term.index: term.centre for term in judge.classifier.terms}
    changes: list[tuple[str, str, list[float]]] = []
    if judge.ranker is not None:
        changes += _through_ranker(judge, judge.ranker, result, call, target, values)
    for index in range(len(OUTPUTS + TRAITS + PRIORS) if judge.ranker else 0, len(values)):
        if index in usual:
            changed = [*values[:index], usual[index], *values[index + 1 :]]
            changes.append((judge.names[index], _shown(values[index]), changed))
    reasons = [
        Reason(name, detail, actual - logit(judge.probability(other, result))) for name, detail, other in changes
    ]
    return sorted((reason for reason in reasons if reason.effect), key=lambda reason: -abs(reason.effect))


def _through_ranker(
    judge: Judge, ranker: Ranker, result: Result, call: Call, target: Target, values: list[float]
) -> Iterator[tuple[str, str, list[float]]]:
    hearing, cues = judge.senses.hear(result, call, target), judge.senses.cues(result, call)
    scores = ranker.scores(result, hearing, cues, target)
    index = (choose(scores, hearing.candidates) if judge.senses.rerank else 0) or 0

    def without(own: float, everyone: float = 0.0) -> list[float]:
        less = [score - everyone - own * (place == index) for place, score in enumerate(scores)]
        return outputs(less, index) + values[len(OUTPUTS) :]

    for place, name in enumerate(TRAITS + PRIORS):
        value, centre = values[len(OUTPUTS) + place], ranker.centres[place]
        changed = without(ranker.dense[place] * (value - centre))
        changed[len(OUTPUTS) + place] = centre
        yield name, _shown(value), changed
    for cue in cues:
        if cue in ranker.cues:
            yield cue.partition("=")[0].partition(" ")[0], cue, without(0.0, ranker.cues[cue])
    for source, (detail, weight) in _crossed(ranker, result, hearing, index, target).items():
        yield source, detail, without(weight)
    if len(scores) > 1:
        yield "rivals", f"{len(scores) - 1} other hypotheses", outputs([scores[index]], 0) + values[len(OUTPUTS) :]


def _crossed(
    ranker: Ranker, result: Result, hearing: Hearing, index: int, target: Target
) -> dict[str, tuple[str, float]]:
    """The answer's weight in each kind of context, with the weightiest term as its detail."""
    sources = {
        "": "the answer's words",
        "first": "the first hypothesis",
        "state": "the answer in this state",
        "text": "the text behind the meaning",
        "heard": "the words behind the meaning",
    }
    terms: dict[str, list[tuple[float, str]]] = {}
    items = hearing.candidates[index].items
    for context, strength, how_far in crossings(result, hearing, target):
        table = ranker.crossed.get(context, {})
        found = [
            (strength * table[item], " ".join([*item.split(), context]).strip())
            for item in items[how_far]
            if item in table
        ]
        terms.setdefault(sources[context.partition("=")[0]], []).extend(found)
    return {
        source: (max(own, key=lambda term: abs(term[0]))[1], sum(weight for weight, _ in own))
        for source, own in terms.items()
        if own
    }


def _shown(value: float) -> str:
    return "none" if isnan(value) else f"{value:.3g}"
