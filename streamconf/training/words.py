"""Training word confidences: which word measure to use, and the curve that makes it a probability."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from streamconf.evaluation.truth import word_marks
from streamconf.evaluation.words import best_threshold
from streamconf.events import MODES, Mode, Result
from streamconf.measures import MEASURES, Measure
from streamconf.model.words import PROBABILITIES, WordScorer, evidence
from streamconf.training.logistic import expit, fit_logistic, log_losses
from streamconf.training.measures import SCALES, answered
from streamconf.training.options import Options

_RESULTS = 1500  # plenty for a scale, a slope and a bias
_LEAST_WORDS = 10  # right and wrong each


def fit_word_scorers(sample: Sequence[Result], options: Options) -> dict[Mode, WordScorer]:
    """For each mode with transcripts: the measure that was asked for if it tells words apart, else the best one."""
    scorers = {}
    for mode in MODES:
        results = [
            result
            for result in answered(sample, "text")
            if (result.mode or "si") == mode and result.label is not None and result.label.text is not None
        ]
        results = results[:: 1 + len(results) // _RESULTS]
        marks = [word_marks(r.text, (r.label and r.label.text) or "", options.spellings) for r in results]
        usual = [*PROBABILITIES, Measure("llr")]
        asked = [Measure(name) for name in MEASURES if name == options.score]
        for measures in (asked, usual):
            fits = [fit for measure in measures if (fit := _best_scale(measure, results, marks))]
            if fits:
                scorers[mode] = min(fits, key=lambda fit: fit[0])[1]
                break
    return scorers


def _best_scale(
    measure: Measure, results: Sequence[Result], marks: list[list[bool]]
) -> tuple[float, WordScorer] | None:
    """Lower the scale for as long as that helps."""
    best = _fit(measure, results, marks)
    if measure.name in ("posterior", "lattice"):
        for scale in sorted((scale for scale in SCALES if scale < 1), reverse=True):
            other = best and _fit(replace(measure, scale=scale), results, marks)
            if best is None or other is None or other[0] > best[0]:
                break
            best = other
    return best


def _fit(measure: Measure, results: Sequence[Result], marks: list[list[bool]]) -> tuple[float, WordScorer] | None:
    """The mean log loss and the scorer, where most results have the measure."""
    pairs = [(found, own) for result, own in zip(results, marks, strict=True) if (found := evidence(measure, result))]
    values = np.fromiter(chain.from_iterable(found for found, _ in pairs), dtype=np.float64)
    right = np.fromiter(chain.from_iterable(own for _, own in pairs), dtype=bool)
    if 2 * len(pairs) <= len(results) or min(right.sum(), np.sum(~right)) < _LEAST_WORDS:
        return None
    slope, bias = fit_logistic(values, right)
    log_odds = slope * values + bias
    threshold = best_threshold(expit(log_odds).tolist(), right.tolist())
    return float(log_losses(log_odds, right).mean()), WordScorer(measure, slope, bias, threshold)
