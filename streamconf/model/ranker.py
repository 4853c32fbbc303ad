"""The context model's first stage: how likely each hypothesis is, against the others and against none of them.

It is one sparse linear score for each, from its words, its traits and the turn's cues, under a softmax.
"""

from functools import cached_property
from itertools import repeat
from math import exp, log
from operator import mul

from msgspec import Struct

from streamconf.context.hypotheses import ALL, PARTS, SHAPE, TRAITS, WHOLE, Candidate, Hearing, Items
from streamconf.events import Number, Result, Target

PRIORS = ("label_frequency", "label_frequency_in_state", "label_bigrams")
OUTPUTS = ("ranker", "ranker_score", "ranker_rivals")
RANKED = OUTPUTS + TRAITS + PRIORS + SHAPE

# A context, how strongly it holds, and which of a candidate's items it is crossed with.
Crossing = tuple[str, float, int]

Weights = dict[str, Number]
_ZEROS = repeat(0.0)
_EMPTY: Weights = {}
_HEARD = 0.02  # the least support at which a word is crossed with meanings
_MOST_HEARD = 40


class Labels(Struct, omit_defaults=True):
    """What callers really say, from the training labels. Each table gives log odds over something never seen.

    `bigrams` is a backed-off bigram model, laid out so that a candidate's score is a sum over its items.
    """

    wholes: Weights = {}
    by_state: dict[str, Weights] = {}
    bigrams: Weights = {}
    unseen: Number = 0.0  # the log probability of a word never seen
    ends: Number = 0.0  # what starting and ending add to any log probability

    def priors(self, items: Items, state: str | None) -> list[float]:
        """The values of `PRIORS`."""
        whole, parts, every = items
        if not whole:
            return [0.0, 0.0, 0.0]
        return [
            self.wholes.get(whole[0], 0.0),
            self.by_state.get(state or "", _EMPTY).get(whole[0], 0.0),
            sum(map(self.bigrams.get, every, _ZEROS)) + self.unseen * (len(parts) - 1) + self.ends,
        ]


def crossings(result: Result, hearing: Hearing, target: Target) -> list[Crossing]:
    """The contexts in which a candidate's items have weights of their own."""
    if result.sensitive:
        return []
    found = [("", 1.0, ALL), (f"first={hearing.candidates[0].key}", 1.0, WHOLE)]
    if result.state is not None:
        found.append((f"state={result.state}", 1.0, PARTS))
    if target == "meaning":
        found.append((f"text={hearing.text}", 1.0, WHOLE))
        heard = [(f"heard={word}", share, PARTS) for word, share in hearing.support.items() if share > _HEARD]
        found += heard[:_MOST_HEARD]
    return found


class Ranker(Struct, dict=True):
    """`dense` weighs a candidate's `TRAITS` and `PRIORS`, whose usual values are `centres`."""

    labels: Labels
    bias: Number
    dense: list[Number]
    centres: list[Number]
    cues: Weights
    crossed: dict[str, Weights]

    def check(self) -> None:
        if not len(self.dense) == len(self.centres) == len(TRAITS) + len(PRIORS):
            raise ValueError("the ranker has the wrong number of weights")
        _ = self._with_labels

    def scores(self, result: Result, hearing: Hearing, cues: list[str], target: Target) -> list[float]:
        """Each candidate's log odds against none of them.

        The `PRIORS` are sums over items, as the crossed weights are. So they are not worked out for each candidate:
        their tables join the others.
        """
        dense, labels, crossed = self.dense, self.labels, self._with_labels
        shared, each_item, tables = sum(map(self.cues.get, cues, _ZEROS), self.bias), 0.0, []
        if not result.sensitive:
            _, in_state, bigrams = dense[len(TRAITS) :]
            shared, each_item = shared + bigrams * (labels.ends - labels.unseen), bigrams * labels.unseen
            tables.append((labels.by_state.get(result.state or "", _EMPTY), in_state, WHOLE))
        for context, strength, how_far in crossings(result, hearing, target):
            if context in crossed:
                tables.append((crossed[context], strength, how_far))
        scores = []
        for candidate in hearing.candidates:
            items = candidate.items
            score = sum(map(mul, dense, candidate.traits), shared + each_item * len(items[PARTS]))
            for table, strength, how_far in tables:
                score += strength * sum(map(table.get, items[how_far], _ZEROS))
            scores.append(score)
        return scores

    @cached_property
    def _with_labels(self) -> dict[str, Weights]:
        """`crossed`, with what the labels say of an item in any state added to its weight in no context."""
        everywhere = dict(self.crossed.get("", _EMPTY))
        frequency, _, bigrams = self.dense[len(TRAITS) :]
        for table, weight in ((self.labels.wholes, frequency), (self.labels.bigrams, bigrams)):
            for item, value in table.items():
                everywhere[item] = everywhere.get(item, 0.0) + weight * value
        return self.crossed | {"": everywhere}

    def values(self, result: Result, hearing: Hearing, scores: list[float], index: int) -> list[float]:
        """The values of `RANKED` for one candidate."""
        candidate = hearing.candidates[index]
        priors = self.labels.priors(candidate.items, result.state)
        return [*outputs(scores, index), *candidate.traits, *priors, *hearing.shape]


def choose(scores: list[float], candidates: list[Candidate]) -> int | None:
    """The index of the likeliest candidate that says something."""
    speaking = [index for index, candidate in enumerate(candidates) if candidate.key]
    return max(speaking, key=scores.__getitem__, default=None)


def outputs(scores: list[float], index: int) -> list[float]:
    """The values of `OUTPUTS` for one candidate: its log odds, and the two sides of them."""
    others = scores.copy()
    others[index] = 0.0  # none of them
    best, total = max(others), 0.0
    for score in others:
        total += exp(score - best)
    rivals = best + log(total)
    return [scores[index] - rivals, scores[index], rivals]
