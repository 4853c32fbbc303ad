"""Fitting one mode's judge, or falling back on a calibrated measure where the labels will not bear more."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamconf.context.cues import SPEAKER
from streamconf.context.groups import group
from streamconf.errors import TrainingError
from streamconf.evaluation.curves import Floats
from streamconf.evaluation.intervals import MIN_CALLERS
from streamconf.events import Target
from streamconf.measures import recognizer
from streamconf.model.classifier import Classifier
from streamconf.model.context import Judge, Senses
from streamconf.model.ranker import RANKED, Ranker, choose
from streamconf.model.scorer import Scored
from streamconf.training.context import selection
from streamconf.training.context.examples import Example
from streamconf.training.context.learners import Blend, Linear
from streamconf.training.context.ranker import fit_rankers
from streamconf.training.logistic import expit
from streamconf.training.options import Options
from streamconf.training.rows import folds

_LEAST = 10  # right answers, and wrong ones, outside every fold
_MEASURE_COST, _FEATURE_COST = 0.01, 0.0005  # see `selection.Data.costs`


class Fitted(NamedTuple):
    """`scored` has an entry for each example: out of fold, unless the judge is only a curve through one measure."""

    judge: Judge
    scored: list[Scored]


class Lesson(NamedTuple):
    """What one mode's judge learns from. `numbers` names the examples' circumstances."""

    examples: Sequence[Example]
    senses: Senses
    numbers: list[str]
    measure: str | None  # the usual one for these results
    target: Target
    list_size: float  # of N-best lists, on average


def fit_judge(lesson: Lesson, options: Options) -> Fitted:
    examples = lesson.examples
    callers = np.array([example.caller for example in examples])
    fold_of = folds(callers)
    answered = np.array([bool(example.hearing.candidates[0].key) for example in examples])
    right = np.array([example.right[0] for example in examples])
    outside = [answered & (fold_of != fold) for fold in np.unique(fold_of)]
    if len(np.unique(callers[answered])) < MIN_CALLERS:
        return _measure_alone(lesson, f"the labels come from fewer than {MIN_CALLERS} callers")
    if min(min(np.sum(own & right), np.sum(own & ~right)) for own in outside) < _LEAST:
        return _measure_alone(lesson, "there are too few right or wrong answers to learn from")

    ranker, by_fold = fit_rankers(
        examples, fold_of, lesson.target, options.without, lambda done: options.progress("Learning words", done)
    )
    indices, values, reranks = _judged(lesson, [by_fold[fold] for fold in fold_of])
    lesson = lesson._replace(senses=replace(lesson.senses, rerank=reranks))
    judged = np.array([index is not None for index in indices])
    names = [*RANKED, *lesson.numbers]
    offered = [
        column
        for column, name in enumerate(names)
        if column and group(name) not in options.without and len(np.unique(values[:, column])) > 1
    ]
    data = selection.Data(
        values,
        np.array([e.right[index] for e, index in zip(examples, indices, strict=True) if index is not None]),
        callers[judged],
        fold_of[judged],
        0,
        np.array(offered, dtype=np.int64),
        np.array([recognizer(example.result) for example in examples], dtype=np.float64)[judged],
        np.array([_cost(name, lesson) for name in names]),
    )
    trial = selection.choose(data, lambda done: options.progress("Choosing features", done))
    if lesson.measure is not None and not reranks and not options.without:
        alone = selection.alone(data, names.index(lesson.measure))
        if not selection.beats(trial.log_odds, alone, data.right, data.callers):
            return _measure_alone(lesson, "nothing else clearly beat it in cross-validation")

    blend, columns = selection.fit(data, trial)
    method = "the ranker alone" if not trial.size else f"the ranker and {len(columns) - 1} features, in a linear model"
    method += " and boosted trees" * trial.trees + ", times the recognizer's confidence" * bool(trial.product)
    judge = _assemble(method, lesson, ranker, [names[column] for column in columns.tolist()])
    place = {column: judge.names.index(names[column]) for column in columns.tolist()}
    judge = replace(judge, classifier=blend.export(*trial.calibration, place), product=trial.product)
    chances = iter(expit(trial.log_odds).tolist())
    pairs = zip(examples, indices, strict=True)
    return Fitted(judge, [(None, None) if index is None else (e.ranks[index], next(chances)) for e, index in pairs])


def _cost(name: str, lesson: Lesson) -> float:
    """What the ranker has worked out is free. A measure of the whole list or lattice is dear."""
    if name in RANKED or name in SPEAKER or name in ("recognizer", lesson.measure):
        return 0.0
    if name.startswith(("posterior", "variance")):
        return _MEASURE_COST * max(1.0, lesson.list_size / 10)
    return _MEASURE_COST if name.startswith("lattice") else _FEATURE_COST


def _judged(lesson: Lesson, rankers: Sequence[Ranker]) -> tuple[list[int | None], Floats, bool]:
    """Each example's judged candidate, a row of values for each that has one, and whether reranking is worth it."""
    examples = lesson.examples
    scores = [r.scores(e.result, e.hearing, e.cues, lesson.target) for e, r in zip(examples, rankers, strict=True)]
    indices: list[int | None] = [0 if example.hearing.candidates[0].key else None for example in examples]

    def right(chosen: Sequence[int | None]) -> int:
        return sum([index is not None and e.right[index] for e, index in zip(examples, chosen, strict=True)])

    reranks = False
    if lesson.senses.rerank:
        best = [choose(own, example.hearing.candidates) for example, own in zip(examples, scores, strict=True)]
        reranks = right(best) > right(indices)
        indices = best if reranks else indices
    rows = [
        np.append(ranker.values(example.result, example.hearing, own, index), example.circumstances)
        for example, ranker, own, index in zip(examples, rankers, scores, indices, strict=True)
        if index is not None
    ]
    return indices, np.clip(rows, -1e30, 1e30), reranks


def _assemble(method: str, lesson: Lesson, ranker: Ranker | None, used: Sequence[str]) -> Judge:
    """A judge that works out the `used` values and no others that it can avoid. Its classifier is yet to be set."""
    numbers = [name for name in used if name in lesson.numbers and name not in SPEAKER]
    measures = {name: measure for name, measure in lesson.senses.measures.items() if name in numbers}
    senses = replace(lesson.senses, measures=measures) if ranker else Senses(measures=measures)
    return Judge(method, senses, Classifier(0.0), numbers, ranker, any(name in SPEAKER for name in used))


def _measure_alone(lesson: Lesson, why: str) -> Fitted:
    if lesson.measure is None:
        raise TrainingError(f"the results have no score to fall back on, and {why}. Label more of them")
    column = lesson.numbers.index(lesson.measure)
    values = np.clip([[example.circumstances[column]] for example in lesson.examples], -1e30, 1e30)
    answered = np.array([bool(example.hearing.candidates[0].key) for example in lesson.examples])
    right = np.array([example.right[0] for example in lesson.examples])[answered]
    # A right answer at the top and a wrong one at the bottom keep the curve rising, whatever the few labels say.
    ends = [[np.nanmax(values)], [np.nanmin(values)]]
    blend = Blend([Linear(np.vstack([values[answered], ends]), np.append(right, [True, False]), np.array([0]))])
    judge = _assemble(f"the {lesson.measure} measure alone, since {why}", lesson, None, [lesson.measure])
    judge = replace(judge, classifier=blend.export(1.0, 0.0, {0: 0}))
    pairs = zip(lesson.examples, values.tolist(), answered, strict=True)
    return Fitted(judge, [(0, judge.confidence(own, e.result)) if has else (None, None) for e, own, has in pairs])
