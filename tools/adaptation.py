"""Repeat the word-posterior paper's experiment: does unsupervised MLLR gain from choosing its utterances?

AUDIO holds recordings named as in the Free Spoken Digit Dataset, such as 7_theo_13.wav. Each speaker is adapted on one
half of their recordings, under the recognizer's own texts, and tested on the other half. The model that `harvest`
chooses with is trained on the other speakers.
"""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
from rapidfuzz.distance import Levenshtein
from scipy.stats import binomtest

from streamconf import StreamconfError, read_log, train
from streamconf.cli.output import note, percent, say, show_table
from streamconf.formats.log import write_log
from streamconf.harvest import harvest
from tools.mllr import Adapter

sys.path.append(str(Path(__file__).parents[1] / "examples" / "pocketsphinx"))

import record
from callers import find_callers, spoken_in
from recognizer import DIGITS, Recognizer, pronunciations, read_audio

NONE, EVERYTHING, HARVEST, ORACLE = "Nothing", "Every hypothesis", "What harvest keeps", "Just the right ones"
PAPER = {NONE: 0.4562, EVERYTHING: 0.3755, HARVEST: 0.3664}


class Outcome(NamedTuple):
    """How many utterances were adapted on, how many of them were wrong, and the word errors in each test recording."""

    adapted: int
    wrong: int
    errors: list[int]


def decode(audio: Path, work: Path, speaker: str) -> Path:
    """The speaker's labelled log, from the recognizer as it comes."""
    log = work / f"{speaker}.jsonl"
    if not log.exists():
        write_log(record.results(find_callers(audio, [speaker])), log)
    return log


def experiment(logs: list[Path], adapter: Adapter, share: float, own: Path) -> dict[str, Outcome]:
    results = list(read_log(own))
    heard, tests = results[: len(results) // 2], [Path(result.audio) for result in results[len(results) // 2 :]]
    model = train(read_log(*(log for log in logs if log != own)), target="text")
    outcomes = {NONE: Outcome(0, 0, [word_errors(r.text, Path(r.audio)) for r in results[len(heard) :]])}
    with tempfile.TemporaryDirectory() as scratch:
        kept, transform = Path(scratch, "kept"), Path(scratch, "mllr")
        harvest(heard, model, kept, share=share, ignore_labels=True)
        entries = map(json.loads, (kept / "manifest.jsonl").read_text().splitlines())
        everything = {Path(result.audio): result.text for result in heard if result.text}
        choices = {
            EVERYTHING: everything,
            HARVEST: {Path(entry["audio"]): entry["text"] for entry in entries},
            ORACLE: {path: text for path, text in everything.items() if text == spoken_in(path)},
        }
        for name, texts in choices.items():
            adapter.adapt([(read_audio(path), text) for path, text in texts.items()], transform)
            recognizer = Recognizer(mllr=transform)
            errors = [word_errors(recognizer.recognize(path, call="test").text, path) for path in tests]
            outcomes[name] = Outcome(len(texts), sum(text != spoken_in(path) for path, text in texts.items()), errors)
            note(f"{own.stem}: {sum(errors)} word errors after adapting on {name.lower()}")
    return outcomes


def word_errors(text: str, recording: Path) -> int:
    return Levenshtein.distance(text.split(), [spoken_in(recording)])


def show(by_speaker: dict[str, dict[str, Outcome]]) -> None:
    rows, errors = [], {}
    for name in (NONE, EVERYTHING, HARVEST, ORACLE):
        own = [outcomes[name] for outcomes in by_speaker.values()]
        tested = errors[name] = [count for outcome in own for count in outcome.errors]
        adapted = sum(outcome.adapted for outcome in own), sum(outcome.wrong for outcome in own)
        rates = percent(sum(tested) / len(tested)), percent(PAPER.get(name))
        rows.append([name, *adapted, sum(map(bool, tested)), *rates, *(sum(outcome.errors) for outcome in own)])
    show_table(["Adapted on", "Utterances", "Wrong", f"Wrong of {len(tested)}", "WER", "Paper", *by_speaker], rows)
    for name, other in ((EVERYTHING, NONE), (HARVEST, NONE), (HARVEST, EVERYTHING)):
        changes = [new - old for new, old in zip(errors[name], errors[other], strict=True) if new != old]
        better = sum(change < 0 for change in changes)
        chance = binomtest(better, len(changes)).pvalue if changes else 1
        say(f"{name} against {other.lower()}: {better} better, {len(changes) - better} worse; sign test p={chance:.2g}")


@click.command(help=__doc__)
@click.argument("audio", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--share", default=0.5, help="What `harvest` keeps of each speaker's first half.")
@click.option("--jobs", default=2, type=click.IntRange(1), help="Speakers at a time.")
@click.option("--work", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Keep and reuse logs here.")
def main(audio: Path, share: float, jobs: int, work: Path | None) -> None:
    speakers = sorted({path.stem[2:].rpartition("_")[0] for path in audio.rglob("[0-9]_*_*.wav")})
    if len(speakers) < 2:
        raise click.UsageError(f"{audio} must hold recordings such as 7_theo_13.wav, by at least two speakers")
    try:
        with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(jobs) as pool:
            adapter = Adapter(Path(scratch), pronunciations(DIGITS))
            logs = list(pool.map(partial(decode, audio, work or Path(scratch)), speakers))
            show(dict(zip(speakers, pool.map(partial(experiment, logs, adapter, share), logs), strict=True)))
    except StreamconfError as error:
        raise click.UsageError(str(error)) from None


if __name__ == "__main__":
    main()
