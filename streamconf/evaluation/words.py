"""How well word confidences tell right words from wrong ones."""

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

_LEAST_PROBABILITY = 1e-7  # as in sclite: a word that was certain and wrong costs much, but not everything


class WordFigures(Struct, frozen=True):
    """The quality of word confidences. Rates are shares of the recognized words, and None if there are none.

    The figure of merit and NCE are None unless there are both right and wrong words.
    """

    words: int
    threshold: float
    baseline_cer: float | None  # the confidence error rate of tagging every word as right
    cer: float | None  # the words tagged wrongly at the threshold
    figure_of_merit: float | None  # the area under the ROC curve: 0.5 is chance, 1 is perfect
    nce: float | None  # normalized cross entropy; also None where the confidences are not probabilities


def best_threshold(confidences: ArrayLike, marks: ArrayLike) -> float:
    """The threshold with the least confidence error rate, where a word at or above it is tagged as right.

    Choose it on other data than it is judged on. It lies midway between two confidences, and is the lowest of
    equals. Where tagging all words alike is best, it is the lowest confidence or just above the highest; without
    words it is 0.
    """
    values, right, wrong = _tally(confidences, marks)
    if not len(values):
        return 0.0
    rejected = int(np.argmin(np.concatenate(([0], np.cumsum(right - wrong)))))
    if rejected == 0:
        return float(values[0])
    below, above = values[rejected - 1], values[min(rejected, len(values) - 1)]
    return float(max((below + above) / 2, np.nextafter(below, np.inf)))


def word_figures(confidences: ArrayLike, marks: ArrayLike, threshold: float) -> WordFigures:
    """The figures of words with these confidences and marks, tagged as right at or above `threshold`."""
    values, right, wrong = _tally(confidences, marks)
    rights, wrongs = int(right.sum()), int(wrong.sum())
    words = rights + wrongs
    if not words:
        return WordFigures(0, threshold, None, None, None, None)
    cer = int(np.where(values >= threshold, wrong, right).sum()) / words
    merit = nce = None
    if rights and wrongs:
        merit = float(right @ (np.cumsum(wrong) - wrong / 2)) / (rights * wrongs)
        if values[0] >= 0 and values[-1] <= 1:
            p = np.clip(values, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
            prior = rights * np.log(rights / words) + wrongs * np.log(wrongs / words)
            nce = float(1 - (right @ np.log(p) + wrong @ np.log1p(-p)) / prior)
    return WordFigures(words, threshold, wrongs / words, cer, merit, nce)


def _tally(
    confidences: ArrayLike, marks: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """The distinct confidences, rising, and how many right and wrong words have each."""
    values, place = np.unique(np.asarray(confidences, float), return_inverse=True)
    right = np.asarray(marks, bool)
    return values, np.bincount(place[right], minlength=len(values)), np.bincount(place[~right], minlength=len(values))
