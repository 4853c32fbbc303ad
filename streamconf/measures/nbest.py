"""Posteriors from an N-best list: the share of the list's probability that agrees with the answer."""

from math import exp

from streamconf.events import Result
from streamconf.text import fold


def best_scores(result: Result) -> list[float]:
    """The best score of each distinct text, the answer's first. Empty if the answer has no score."""
    if not result.nbest or result.nbest[0].score is None:
        return []
    best: dict[str, float] = {}
    for hypothesis in result.nbest:
        score = hypothesis.score
        if score is not None:
            text = fold(hypothesis.text)
            if text not in best or score > best[text]:
                best[text] = score
    return list(best.values())


def shares(result: Result, scale: float = 1.0) -> dict[str, float]:
    """Each distinct folded text's share of the list's probability, in the recognizer's order.

    Scores are multiplied by `scale`, and a repeated text adds up. Empty if the answer has no score.
    """
    if not result.nbest or result.nbest[0].score is None:
        return {}
    best = result.nbest[0].score  # taken out first, so that no size of score overflows
    for hypothesis in result.nbest:
        if hypothesis.score is not None and hypothesis.score > best:
            best = hypothesis.score
    masses: dict[str, float] = {}
    for hypothesis in result.nbest:
        if hypothesis.score is not None:
            text = fold(hypothesis.text)
            masses[text] = masses.get(text, 0.0) + exp(scale * (hypothesis.score - best))
    total = sum(masses.values())
    for text, mass in masses.items():
        masses[text] = mass / total
    return masses


def posterior(result: Result, scale: float = 1.0) -> float | None:
    """The sentence posterior: the answer's share of the list's probability."""
    return next(iter(shares(result, scale).values()), None)


def word_posteriors(result: Result, scale: float = 1.0) -> list[float] | None:
    """For each word of the folded answer, the share of the list's probability that has it in the same place.

    Lists carry no times, so "the same place" is by alignment with the fewest word edits.
    """
    from rapidfuzz.distance import Levenshtein  # 3 MB that most sidecars never need

    listed = iter(shares(result, scale).items())
    text, own = next(listed, ("", 0.0))
    answer = text.split()
    against = [0.0] * len(answer)
    for rival, share in listed:
        for edit in Levenshtein.editops(answer, rival.split()).as_list():
            if edit[0] != "insert":
                against[edit[1]] += share
    return [max(1 - lost, own) for lost in against] or None
