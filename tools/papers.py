"""Repeat the comparisons of the papers behind the measures, and print their figures beside ours.

Usage: python -m tools.papers DATA

DATA holds digits-sd, digits-si and lattices. Rates are in percent.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from heapq import nlargest
from operator import itemgetter
from pathlib import Path

import click
import numpy as np

from streamconf.cli.output import say, show_table
from streamconf.errors import StreamconfError
from streamconf.evaluation.alignment import mark_words
from streamconf.evaluation.rejection import Rejection, rejection_rates
from streamconf.evaluation.words import best_threshold, word_figures
from streamconf.events import Hypothesis, Label, Lattice, Result, Word
from streamconf.formats.log import read_log
from streamconf.formats.slf import read_slf
from streamconf.measures.lattice import lattice_posteriors
from streamconf.measures.nbest import word_posteriors
from streamconf.measures.verification import cohort, filler, llr, variance, word_ratios
from streamconf.measures.wordgraph import WordGraph, finish

LIST_LENGTH = 100
FOLDS = 5
SCALES = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
ACOUSTIC_SCALE = 1 / 20  # PocketSphinx's own, for its posteriors

PAPER_SD = {"car": (28.5, 31.4, 40.7, 57.3, 62.6, 80.6), "office": (36.6, 39.1, 42.2, 53.2, 62.7, 80.5)}
PAPER_SI = {
    "cohort": (45.2, 57.0, 66.4, 77.5, 65.7, 75.3),
    "filler": (38.5, 50.1, 75.1, 80.1, 69.0, 75.0),
    "both": (54.1, 63.8, 78.5, 84.7, 75.1, 81.3),
}
PAPER_CER = {"baseline": 49.6, "acoustic": 33.4, "N-best": 18.4, "word graph": 18.8}


def percents(shares: Sequence[float | None]) -> list[str]:
    return ["-" if share is None else f"{100 * share:.1f}" for share in shares]


def speaker_sets(folder: Path) -> dict[str, list[Result]]:
    """Nothing is fitted in the verification comparisons, so the training speakers can be judged too."""
    train, dev = ([e for e in read_log(folder / f"{n}.jsonl.gz") if isinstance(e, Result)] for n in ("train", "dev"))
    return {"dev": dev, "train and dev": train + dev}


def rejected(results: list[Result], measure: Callable[[Result], float | None], *rates: float) -> list[Rejection]:
    scores = [measure(result) if result.text else None for result in results]
    correct = [result.text == result.label.text for result in results]
    return rejection_rates(scores, correct, [bool(result.label.oov) for result in results], rates)


def speaker_dependent(data: Path) -> None:
    say("Speaker-dependent: out-of-vocabulary results rejected, by false rejection rate")
    rates, measures = (0.005, 0.01, 0.03), {"filler": filler, "variance": variance}
    rows = [["paper", noise, *figures] for noise, figures in PAPER_SD.items()]
    for name, results in speaker_sets(data / "digits-sd").items():
        for noise in [*sorted({result.features["noise"] for result in results}), "all"]:
            heard = [result for result in results if noise in ("all", result.features["noise"])]
            shares = [point.oov for measure in measures.values() for point in rejected(heard, measure, *rates)]
            rows.append([name, noise, *percents(shares)])
    show_table(["Speakers", "Noise", *(f"{name} {rate:.1%}" for name in measures for rate in rates)], rows, labels=2)


def speaker_independent(data: Path) -> None:
    say("Speaker-independent: results rejected, by false rejection rate")
    rates, kinds = (0.05, 0.1), ("misrecognized", "oov", "wrong")
    rows = [["paper", "word", name, *figures] for name, figures in PAPER_SI.items()]
    for speakers, results in speaker_sets(data / "digits-si").items():
        for level in ("word", "string"):
            for name, measure in {"cohort": cohort, "filler": filler, "both": llr}.items():
                points = rejected(results, partial(measure, level=level), *rates)
                rows.append([speakers, level, name, *percents([getattr(p, kind) for kind in kinds for p in points])])
    headers = ["Speakers", "Level", "Against", *(f"{kind} {rate:.0%}" for kind in kinds for rate in rates)]
    show_table(headers, rows, labels=3)


def draw_nbest(lattice: Lattice, graph: WordGraph) -> list[Hypothesis]:
    """The best distinct texts, each with the score of its best path."""
    arriving = defaultdict(dict, {graph.start: {"": 0.0}})
    kept = {}
    for link, source, target, weight in zip(
        *(column.tolist() for column in (graph.link, graph.source, graph.target, graph.weight)), strict=True
    ):
        if source not in kept:
            kept[source] = nlargest(LIST_LENGTH, arriving[source].items(), key=itemgetter(1))
        texts, word = arriving[target], lattice.word[link]
        for before, score in kept[source]:
            text = f"{before} {word}" if word else before
            texts[text] = max(score + weight, texts.get(text, -math.inf))
    best = nlargest(LIST_LENGTH, arriving[graph.end].items(), key=itemgetter(1))
    return [Hypothesis(text.strip(), score) for text, score in best]


def decoded(folder: Path) -> list[Result]:
    """A result for each lattice whose weights can be rebuilt, with its best path as the answer."""
    unigrams = re.findall(r"^(\S+) (\S+) 0$", (folder / "digits.arpa").read_text("utf-8"), re.MULTILINE)
    prior = {word: float(log10) * math.log(10) for log10, word in unigrams}
    results = []
    for entry in map(json.loads, (folder / "index.jsonl").read_text("utf-8").splitlines()):
        if entry["search"] == "stock":  # these files lack their language scores
            continue
        lattice = read_slf(folder / entry["file"])
        lattice.acoustic_scale = ACOUSTIC_SCALE
        if entry["search"] == "unigram":
            lattice.language = [prior.get(word, 0.0) for word in lattice.word]
        graph, times = finish(WordGraph.build(lattice, 1.0)), lattice.times
        words = []
        for link in graph.link[finish(graph.best_path())].tolist():
            if lattice.word[link]:
                frames = max(round(100 * (times[lattice.target[link]] - times[lattice.source[link]])), 1)
                words.append(Word(lattice.word[link], frames=frames, score=lattice.acoustic[link]))
        answer = " ".join(word.word for word in words)
        results.append(
            Result(
                call=re.search(r"u(\d+)", entry["file"])[1],  # both searches decoded the same recordings
                recognizer=entry["search"],
                nbest=sorted(draw_nbest(lattice, graph), key=lambda hypothesis: hypothesis.text != answer),
                words=words,
                lattice=lattice,
                label=Label(entry["reference"]),
            )
        )
    return results


def cross_validated(by_scale: np.ndarray, marks: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, float]:
    """Each word's confidence, and the CER, with scale and threshold chosen on the other folds."""
    confidences, errors = np.empty(len(marks)), 0
    for fold in range(FOLDS):
        held = folds == fold
        thresholds = np.array([best_threshold(row[~held], marks[~held]) for row in by_scale])
        mistagged = (by_scale >= thresholds[:, None]) != marks
        chosen = mistagged[:, ~held].sum(axis=1).argmin()
        confidences[held] = by_scale[chosen, held]
        errors += mistagged[chosen, held].sum()
    return confidences, errors / len(marks)


def word_level(data: Path) -> None:
    say(f"Word confidences: scales and thresholds chosen by {FOLDS}-fold cross-validation over recordings")
    measures = {
        "acoustic": [partial(word_ratios, test="acoustic")],
        "N-best": [partial(word_posteriors, scale=scale) for scale in SCALES],
        "word graph": [partial(lattice_posteriors, scale=scale) for scale in SCALES],
    }
    rows = [["paper", name, None, PAPER_CER["baseline"], PAPER_CER[name], None, None] for name in measures]
    everything = decoded(data / "lattices")
    for search in ("jsgf", "unigram"):
        results = [result for result in everything if result.recognizer == search and result.text]
        marks = np.concatenate([mark_words(result.text.split(), result.label.text.split()) for result in results])
        folds = np.array([int(result.call) % FOLDS for result in results for _ in result.words])
        for name, settings in measures.items():
            by_scale = np.array([np.concatenate([measure(result) for result in results]) for measure in settings])
            confidences, cer = cross_validated(by_scale, marks, folds)
            figures = word_figures(confidences, marks, threshold=0.0)
            quality = ["-" if value is None else f"{value:.2f}" for value in (figures.figure_of_merit, figures.nce)]
            rows.append([search, name, figures.words, *percents([figures.baseline_cer, cer]), *quality])
    show_table(["Lattices", "Measure", "Words", "Baseline CER", "CER", "Figure of merit", "NCE"], rows, labels=2)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    try:
        speaker_dependent(data)
        speaker_independent(data)
        word_level(data)
    except (StreamconfError, OSError) as error:
        raise click.UsageError(str(error)) from None


if __name__ == "__main__":
    main()
