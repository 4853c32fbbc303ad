"""Fitting the ranker: a softmax over each result's candidates and "none of them", with sparse weights."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from itertools import count

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from streamconf.context.groups import group
from streamconf.context.hypotheses import TRAITS
from streamconf.evaluation.curves import Bools, Floats, Ints
from streamconf.evaluation.truth import spells_out
from streamconf.events import Target
from streamconf.model.ranker import PRIORS, Labels, Ranker, crossings
from streamconf.training.context.examples import Example
from streamconf.training.context.labels import count_labels
from streamconf.training.privacy import MIN_CALLERS, may_keep

_RIDGES = (100.0, 20.0, 6.0, 2.0)  # on sparse weights, tried in turn for as long as cross-validation improves
_DENSE_RIDGE = 2.0
_ITERATIONS = 40
_CUE = "\0"  # the context under which cues are numbered


def fit_rankers(
    examples: Sequence[Example],
    folds: Ints,
    target: Target,
    without: Collection[str],
    progress: Callable[[float], None],
) -> tuple[Ranker, list[Ranker]]:
    """The ranker fitted to all examples, and for each fold one that has seen none of its labels."""
    numbers = range(int(folds.max()) + 1)
    labels = [count_labels((e for e, fold in zip(examples, folds, strict=True) if fold != n), target) for n in numbers]
    # Even to fit the final weights, each example's priors come from others' labels: a new caller's will.
    design = _Design(examples, [labels[fold] for fold in folds], target, without)
    best: tuple[float, float, list[Floats]] | None = None
    weights = [np.zeros(design.width) for _ in numbers]
    for step, ridge in enumerate(_RIDGES):
        progress(step / (len(_RIDGES) + 1))
        weights = [design.fit(folds != fold, ridge, weights[fold]) for fold in numbers]
        loss = sum(design.loss(folds == fold, weights[fold]) for fold in numbers)
        if best is not None and loss > best[0]:
            break
        best = loss, ridge, weights
    assert best is not None
    final = design.fit(np.ones(len(folds), dtype=bool), best[1], np.mean(best[2], axis=0))
    return design.ranker(final, count_labels(examples, target)), list(map(design.ranker, best[2], labels))


class _Design:
    """One row for each candidate: a constant, its standardized traits and priors, then its cues and crossed items."""

    def __init__(
        self, examples: Sequence[Example], labels: Sequence[Labels], target: Target, without: Collection[str]
    ) -> None:
        sizes = [len(example.right) for example in examples]
        self._owner = np.repeat(np.arange(len(examples)), sizes)
        dense = np.array(
            [
                candidate.traits + own.priors(candidate.items, example.result.state)
                for example, own in zip(examples, labels, strict=True)
                for candidate in example.hearing.candidates
            ]
        )
        self._centres = dense.mean(axis=0)
        used = [group(name) not in without for name in TRAITS + PRIORS]
        self._spreads = np.where(used & (dense.std(axis=0) > 1e-9), dense.std(axis=0), np.inf)
        terms, self._names = _sparse_terms(examples, self._owner, target, without)
        standard = np.column_stack([np.ones(len(dense)), (dense - self._centres) / self._spreads])
        self._matrix = sparse.hstack([sparse.csr_array(standard), terms], format="csr")
        self.width = self._matrix.shape[1]

        # A bare "wrong" rules out the first candidate, and leaves all else open.
        vague = [not spells_out(e.result.label, target) and not any(e.right) for e in examples]
        self._possible = np.array(
            [
                right or (unknown and place > 0)
                for e, unknown in zip(examples, vague, strict=True)
                for place, right in enumerate(e.right)
            ]
        )
        self._none_possible = np.array([not any(example.right) for example in examples])

    def fit(self, chosen: Bools, ridge: float, start: Floats) -> Floats:
        matrix = self._matrix[chosen[self._owner]]
        penalty = np.full(self.width, ridge)
        penalty[: 1 + len(self._centres)] = _DENSE_RIDGE
        # About the inverse root of each weight's curvature, which saves L-BFGS most of its steps.
        step = 1 / np.sqrt(0.05 * matrix.power(2).sum(axis=0) + penalty)

        def objective(scaled: Floats) -> tuple[float, Floats]:
            weights = scaled * step
            loss, slopes = self._surprise(matrix @ weights, chosen)
            return loss + float(np.sum(penalty * weights**2)) / 2, (slopes @ matrix + penalty * weights) * step

        found = minimize(objective, start / step, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS})
        return np.asarray(found.x * step)

    def loss(self, chosen: Bools, weights: Floats) -> float:
        return self._surprise(self._matrix[chosen[self._owner]] @ weights, chosen)[0]

    def _surprise(self, scores: Floats, chosen: Bools) -> tuple[float, Floats]:
        """The negative log probability of what the labels leave possible, and its slope by each score."""
        rows = chosen[self._owner]
        owner, odds = self._owner[rows], np.exp(np.clip(scores, -60, 60))
        possible = odds * self._possible[rows]
        total = 1 + np.bincount(owner, odds, len(chosen))
        allowed = (self._none_possible | ~chosen) + np.bincount(owner, possible, len(chosen))
        return float(np.log(total / allowed).sum()), odds / total[owner] - possible / allowed[owner]

    def ranker(self, weights: Floats, labels: Labels) -> Ranker:
        dense = weights[1 : 1 + len(self._centres)] / self._spreads
        crossed = defaultdict[str, dict[str, float]](dict)
        for (context, item), weight in zip(self._names, weights[1 + len(dense) :].tolist(), strict=True):
            crossed[context][item] = weight
        bias = float(weights[0] - np.sum(dense * self._centres))
        labels = labels if dense[len(TRAITS) :].any() else Labels()
        return Ranker(labels, bias, dense.tolist(), self._centres.tolist(), crossed.pop(_CUE, {}), dict(crossed))


def _sparse_terms(
    examples: Sequence[Example], owner: Ints, target: Target, without: Collection[str]
) -> tuple[sparse.csr_array, list[tuple[str, str]]]:
    """The strength of each item in each context, for those pairs that a model may keep, and their names."""
    numbering = count().__next__
    tables = defaultdict[str, dict[str, int]](lambda: defaultdict(numbering))
    columns, strengths, ends = array("i"), array("d"), array("q", [0])
    for example in examples:
        cues = [tables[_CUE][cue] for cue in example.cues if group(cue) not in without]
        crossed = [] if "words" in without else crossings(example.result, example.hearing, target)
        for candidate in example.hearing.candidates:
            columns.extend(cues)
            strengths.extend([1.0] * len(cues))
            items = candidate.items
            for context, strength, how_far in crossed:
                columns.extend(map(tables[context].__getitem__, items[how_far]))
                strengths.extend([strength] * len(items[how_far]))
            ends.append(len(columns))
    matrix = sparse.csr_array((strengths, columns, ends), shape=(len(owner), numbering()))

    callers = np.array([example.caller for example in examples])[owner]
    public = np.array([not example.result.sensitive for example in examples], dtype=float)[owner]
    by_caller = sparse.csr_array((public, (callers, np.arange(len(owner))))) @ matrix
    witnesses = np.asarray((by_caller > 0).sum(axis=0)).tolist()
    kept = {
        column: (context, item)
        for context, table in tables.items()
        if may_keep(context, MIN_CALLERS)
        for item, column in table.items()
        if may_keep(item, MIN_CALLERS if item == "sensitive" and context == _CUE else witnesses[column])
    }
    return matrix[:, list(kept)], list(kept.values())
