"""Harvesting from end to end: a log in, a manifest and a Kaldi data directory out."""

import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from functools import lru_cache, partial
from hashlib import blake2b
from math import inf
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from streamconf.context.callers import Callers
from streamconf.context.calls import Call
from streamconf.context.recorded import Decided
from streamconf.engine import Engine
from streamconf.errors import InputError, ModelError, SetupError
from streamconf.evaluation.truth import is_labelled
from streamconf.events import Decision, Event, Result
from streamconf.files import PathLike
from streamconf.harvest import candidates
from streamconf.harvest.candidates import Piece
from streamconf.harvest.folder import new_folder
from streamconf.harvest.kaldi import DataDirectory
from streamconf.harvest.manifest import stretch_entries, utterance_entry
from streamconf.harvest.options import Options
from streamconf.harvest.pool import Offer, Pool
from streamconf.harvest.stretches import timed_words
from streamconf.lookahead import with_hindsight
from streamconf.model import Model
from streamconf.text import fold

MANIFEST = "manifest.jsonl"


class Harvest(Struct):
    """What was kept. `offered`, `kept`, `checked` and `wrong` count utterances, or with `words`, words."""

    results: int = 0
    sensitive: int = 0  # results that were passed over for being so
    labelled: int = 0  # likewise
    offered: int = 0  # what a share is taken of, whether or not it had a score
    kept: int = 0
    entries: int = 0  # lines of the manifest
    seconds: float = 0.0  # of those whose length is known
    estimated_error: float | None = None  # from the model's probabilities, if all that was kept has one
    checked: int = 0  # kept, and labelled
    wrong: int = 0  # of those
    left_out: dict[str, int] = {}  # entries that the Kaldi files lack, by cause
    files: list[str] = []


def harvest(events: Iterable[Event | Mapping[str, Any]], model: Model, folder: PathLike, **options: Any) -> Harvest:
    """Write the most trustworthy speech of a log into a folder that is new or empty. See `Options` for the keywords.

    If nothing can be kept, `InputError` says why. After any error, the folder is as it was.
    """
    asked, report = Options(**options), Harvest()
    if asked.max_error is not None:
        _check_calibrated(model, asked)
    try:
        with new_folder(Path(folder)) as write, closing(Pool()) as pool, closing(DataDirectory()) as kaldi:
            scored = _Gatherer(model, asked, pool, report).run(events)
            best = pool.choose(inf if asked.share is None else round(asked.share * report.offered), asked.max_error)
            write(MANIFEST, _manifest(pool, kaldi, asked, report))
            if not report.kept:
                raise InputError(f"nothing to harvest: {_why_nothing(report, scored, best, asked)}")
            files = kaldi.files()
            for name, content in files.items():
                write(name, content)
    except sqlite3.OperationalError as error:
        raise SetupError(f"cannot keep a scratch file ({error}); set TMPDIR to a folder with room") from None
    report.left_out, report.files = dict(kaldi.left_out), [MANIFEST, *files]
    return report


class _Gatherer:
    def __init__(self, model: Model, options: Options, pool: Pool, report: Harvest) -> None:
        self._model, self._options, self._pool, self._report = model, options, pool, report
        self._hash = lru_cache(4096)(partial(_hash, options.key or secrets.token_bytes(32)))
        self._scored = 0

    def run(self, events: Iterable[Event | Mapping[str, Any]]) -> int:
        """Fill the pool, and count the results that went into it."""
        engine = Engine(self._model, callers=Callers.offline(self._options.ignore_callers), live=False)
        engine.watchers.append(self._watch)
        for event in with_hindsight(events, self._model.hindsight):
            engine.handle(event)
        return self._scored

    def _watch(self, result: Result, call: Call, decision: Decision) -> None:
        asked, model, report = self._options, self._model, self._report
        report.results += 1
        if not report.results % 1000:
            asked.progress(f"Scoring {report.results:,} results", 0)
        if audio := asked.recording(result, decision.turn):
            self._pool.note_recording(audio)
        if result.sensitive or isinstance(result, Decided):
            report.sensitive += 1
            return
        if is_labelled(result, "text") and not asked.ignore_labels:
            report.labelled += 1
            return

        if asked.words:
            words, pieces = candidates.words(result, model, asked.spellings, asked.min_seconds)
            text, rank, kind = "", 0, str(result.mode or "si")
            report.offered += len(pieces) or len(fold(result.text).split())
        else:
            words, pieces = timed_words(result), candidates.utterance(result, decision, model, asked.spellings)
            text, rank, kind = decision.text, decision.rank, model.scorer.kind(result)
            report.offered += 1
        if pieces:
            self._scored += 1
            of_call = self._hash("call", result.call)
            speaker = self._hash("caller", call.caller) if call.identity and call.caller else of_call
            # Parts of one width, so that utterances sort as their speakers do. A call's name may be used again.
            name = f"{speaker}-{of_call[:8]}-{report.results:09d}"
            offer = Offer(name, speaker, result.call, decision.turn, text, rank, audio, result.duration, words, pieces)
            self._pool.add(offer, kind)


def _hash(key: bytes, what: str, name: str) -> str:
    return blake2b(name.encode(errors="replace"), key=key, person=what.encode(), digest_size=8).hexdigest()


def _manifest(pool: Pool, kaldi: DataDirectory, options: Options, report: Harvest) -> Iterator[str]:
    """Its lines. Each entry also goes to `kaldi`, and is counted."""
    expected = 0.0
    for offer, level in pool.kept():
        expected += _count([piece for piece in offer.pieces if piece.level >= level], report)
        if options.words:
            entries = list(stretch_entries(offer, level))
        else:
            entries = [utterance_entry(offer, offer.audio is not None and pool.is_shared(offer.audio))]
        for entry in entries:
            kaldi.add(entry)
            report.entries += 1
            report.seconds += (offer.duration or 0.0) if entry.end is None else entry.end - (entry.start or 0.0)
            yield msgspec.json.encode(entry).decode() + "\n"
    report.estimated_error = expected / report.kept if report.kept and expected < inf else None


def _count(pieces: list[Piece], report: Harvest) -> float:
    """Gives how many of them are expected to be wrong; infinity if that is unknown."""
    report.kept += len(pieces)
    report.checked += sum(piece.right is not None for piece in pieces)
    report.wrong += sum(piece.right is False for piece in pieces)
    return sum(inf if piece.probability is None else 1 - piece.probability for piece in pieces)


def _check_calibrated(model: Model, options: Options) -> None:
    if options.words:
        lack = None if model.words else "has learned no word confidences: train on labels with `text`"
    elif model.target != "text":
        lack = "judges meanings, which are often right where the text is wrong: train with --target text"
    else:
        lack = None if model.reference else "was not trained on labels: train one"
    if lack:
        raise ModelError(f"--max-error needs the chance that a text is right, and this model {lack}, or use --share")


def _why_nothing(report: Harvest, scored: int, best: float | None, options: Options) -> str:
    if not report.results:
        return "the logs hold no results"
    if report.results == report.sensitive:
        return "every result is sensitive"
    if report.results == report.sensitive + report.labelled:
        return "the results have labels already; --ignore-labels harvests as if they had none, and checks the choice"
    if not scored and options.words:
        return "--words needs results whose `words` have `start`, `end` and some confidence; see `streamconf check`"
    if not scored:
        return "no result has a text and what this model needs to score it; see `streamconf check`"
    if options.max_error is not None and best is not None:
        return f"even the best has an estimated error of {best:.2%}, which is over --max-error"
    wanted = "raise --share" if options.share is not None else "use --share"
    return f"too little is good enough; {wanted}" + ", or lower --min-seconds" * options.words
