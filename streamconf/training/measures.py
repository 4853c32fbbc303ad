"""Choosing a measure for each mode, and training its settings."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from streamconf.context.answers import has_answer
from streamconf.errors import EventError, InputError
from streamconf.evaluation.curves import Floats, curve
from streamconf.evaluation.truth import is_right
from streamconf.events import Mode, Result, Target
from streamconf.measures import MEASURES, Measure
from streamconf.measures.measure import MeasureName
from streamconf.model.scorer import MeasureScorer
from streamconf.training.options import Options

_PREFERRED: dict[Mode, tuple[MeasureName, ...]] = {
    "sd": ("variance", "recognizer", "filler", "posterior", "lattice", "acoustic"),
    "si": ("llr", "recognizer", "posterior", "lattice", "acoustic"),
}
_CLEAR_GAIN = 1.01  # by which another setting must beat the usual one; less is likely noise
SCALES = [2.0**power for power in range(-10, 3, 2)]


def answered(sample: Sequence[Result], target: Target) -> list[Result]:
    """The results that have something to accept."""
    return [result for result in sample if result.ok and has_answer(result, target)]


def values_of(measure: Measure, results: Sequence[Result]) -> Floats:
    """The measure of each result, NaN where there is none."""
    values = []
    for result in results:
        try:
            values.append(measure(result))
        except EventError as error:
            raise InputError(f"call {result.call}, turn {result.turn}: {error}") from None
    return np.array(values, dtype=np.float64)


def fit_measures(sample: Sequence[Result], target: Target, options: Options) -> MeasureScorer:
    """The measure that `options.score` names, or else the usual one for what each mode's results hold."""
    measures = {}
    for mode, preferred in _PREFERRED.items():
        results = [result for result in answered(sample, target) if (result.mode or "si") == mode]
        names = [name for name in MEASURES if name == options.score] or _usable(preferred, results)
        if names:
            measures[mode] = tune(Measure(names[0], options.level), results, target, options)
    return MeasureScorer(measures)


def _usable(names: Sequence[MeasureName], results: Sequence[Result]) -> list[MeasureName]:
    """The first measure that most results have and that varies; failing that, the first that any has."""
    present = []
    for name in names:
        values = values_of(Measure(name), results)
        known = values[~np.isnan(values)]
        if 2 * len(known) > len(values) and known.min() < known.max():
            return [name]
        present += [name] * bool(len(known))
    return present


def tune(measure: Measure, results: Sequence[Result], target: Target, options: Options) -> Measure:
    """The setting under which the measure accepts most right answers, on average up to twice the budget."""
    others = list(_settings(measure, results))
    if not others or np.isnan(values := values_of(measure, results)).all():
        return measure
    right = np.array([is_right(result, target, 0, options.spellings) for result in results])
    budgets = np.linspace(0, 2 * max(options.max_fa, 0.02) * len(results), 50)

    def merit(scores: Floats) -> float:
        points = curve(scores, right)
        return float(np.mean([points.ca[points.best(allowed)] for allowed in budgets]))

    merits = [merit(values_of(other, results)) for other in others]
    return others[int(np.argmax(merits))] if max(merits) > _CLEAR_GAIN * merit(values) else measure


def _settings(measure: Measure, results: Sequence[Result]) -> Iterator[Measure]:
    if measure.name == "variance":
        yield from (replace(measure, n=n) for n in (2, 4, 5, 7, 10))
    elif measure.name in ("posterior", "lattice"):
        yield from (replace(measure, scale=scale) for scale in SCALES if scale != measure.scale)
    elif measure.name == "llr":
        gaps = values_of(Measure("cohort"), results) - values_of(Measure("filler"), results)
        gaps = gaps[~np.isnan(gaps)]
        if len(gaps):  # these weights run from the cohort seldom deciding to its mostly doing so
            yield from (
                replace(measure, cohort_weight=float(gap)) for gap in np.quantile(gaps, [0.02, 0.1, 0.25, 0.5, 0.75])
            )
