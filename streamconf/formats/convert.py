"""Files of any format that we read, as one stream of results."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streamconf.errors import EventError, InputError
from streamconf.events import Hypothesis, Lattice, Result
from streamconf.formats import documents, kaldi
from streamconf.formats.ctm import read_ctm
from streamconf.formats.payloads import complete, parse
from streamconf.formats.rows import read_rows
from streamconf.formats.slf import NodeTimes, read_slf
from streamconf.formats.stm import References
from streamconf.formats.turns import Segment, TurnJoiner, checked
from streamconf.formats.vendors import RecognizerError
from streamconf.formats.vendors.node import Scale

PAUSE = 1.0  # seconds: above the silence at which recognizers settle a segment, below a prompt between two answers

_OVERLAP = 0.25  # seconds by which a segment may begin before the last one ended, and still be of the same stream
_STALE = 60.0  # seconds after which an open turn is over; held longer, it would leave the log out of time order
_XML_ROOTS = {"nlsml": "result", "emma": "emma"}


@dataclass(kw_only=True)
class Converter:
    """Reads files of one format. Each option is that of `streamconf convert`; bad input raises `InputError`."""

    format: str
    pause: float | None = None
    segments: bool = False
    separate_calls: bool = False
    skip_silence: bool = False
    confidence_scale: Scale | None = None
    stm: Path | None = None
    words: Path | None = None
    frame_shift: float | None = None
    node_times: NodeTimes | None = None
    acoustic_scale: float | None = None
    language_scale: float | None = None
    word_penalty: float | None = None
    note: Callable[[str], None] = lambda line: None
    """Takes remarks on what was left out or assumed."""
    skipped: Counter[str] = field(default_factory=Counter, init=False)
    """How many payloads gave no result, by the reason."""

    def read(self, paths: Sequence[Path]) -> Iterator[Result]:
        """The results in these files, in their order and in constant memory."""
        by_format = {"csv": self._tables, "ctm": self._ctm, "slf": self._slf, "kaldi": self._kaldi}
        for number, result in enumerate(by_format.get(self.format, self._payload_files)(_named(paths)), 1):
            if self.skip_silence and result.status == "no_input":
                self.skipped["silent"] += 1
                continue
            if self.separate_calls:
                result.call = f"{result.call[:230]}-{number}"
            yield result

    def _tables(self, files: list[tuple[Path, str]]) -> Iterator[Result]:
        for path, name in files:
            yield from read_rows(path, name, self.confidence_scale, self.note)

    def _ctm(self, files: list[tuple[Path, str]]) -> Iterator[Result]:
        pause = PAUSE if self.pause is None else self.pause
        with closing(References(self.stm)) if self.stm else nullcontext() as references:
            unlabelled = 0
            for path, _ in files:
                for result in read_ctm(path, pause=pause, scale=self.confidence_scale, references=references):
                    unlabelled += result.label is None
                    yield result
            if references:
                matched, total = references.coverage()
                if not matched:
                    raise InputError(f"{self.stm}: none of its files and channels is in the CTM")
                if matched < total:
                    self.note(f"{self.stm}: left out {total - matched:,} channels that the CTM has no words for")
                if unlabelled:
                    self.note(f"{self.stm}: no reference for {unlabelled:,} results, which have no label")

    def _slf(self, files: list[tuple[Path, str]]) -> Iterator[Result]:
        for path, name in files:
            lattice = read_slf(path, node_times=self.node_times)
            with _at(str(path)):
                yield self._decode(name, lattice)

    def _kaldi(self, files: list[tuple[Path, str]]) -> Iterator[Result]:
        symbols = kaldi.read_symbols(self.words) if self.words else None
        numbered = False
        for path, _ in files:
            for key, lattice in kaldi.read_kaldi(
                path, symbols=symbols, frame_shift=self.frame_shift or kaldi.FRAME_SHIFT
            ):
                with _at(f"{path}, utterance {key[:60]}"):
                    result = self._decode(key, lattice) if lattice else checked(Result(call=key, status="no_match"))
                numbered |= not symbols and result.text.replace(" ", "").isdecimal()
                yield result
        if numbered:
            self.note("The words are Kaldi's numbers; to spell them, give the symbol table with --words words.txt")
        if self.acoustic_scale is None:
            self.note(f"Assumed --acoustic-scale {kaldi.ACOUSTIC_SCALE}; a chain model needs 1, and --frame-shift 0.03")

    def _decode(self, call: str, lattice: Lattice) -> Result:
        """A result whose answer is the lattice's best path."""
        from streamconf.measures.lattice import best_path  # which loads numpy

        for weight in ("acoustic_scale", "language_scale", "word_penalty"):
            if (value := getattr(self, weight)) is not None:
                setattr(lattice, weight, value)
        words = best_path(lattice)
        result = Result(call=call, lattice=lattice, status=None if words else "no_input", words=words or None)
        result.nbest = [Hypothesis(" ".join(word.word for word in words))] if words else None
        result.duration = round(max(lattice.times) - min(lattice.times), 6) if lattice.times else None
        return checked(result)

    def _payload_files(self, files: list[tuple[Path, str]]) -> Iterator[Result]:
        count, failure = 0, None
        for path, name in files:
            joiner, line = TurnJoiner(self._apart), 0
            for line, payload in documents.payloads(path, _XML_ROOTS.get(self.format)):
                try:
                    turns = list(self._turns(payload, name, joiner))
                except RecognizerError as error:
                    if failure is None:
                        failure = RecognizerError(f"{path}, line {line}: {error}")
                        self.note(f"Skipped {failure}")
                    turns = []
                    self.skipped["failed"] += 1
                except (InputError, EventError) as error:
                    raise InputError(f"{path}, line {line}: {error}") from None
                count += len(turns)
                yield from turns
            if not line:
                raise InputError(f"{path}: the file holds no payload")
            with _at(f"{path}, line {line}"):
                turns = joiner.flush()
            count += len(turns)
            yield from turns
        if failure and not count:
            raise failure

    def _turns(self, payload: object, name: str, joiner: TurnJoiner) -> Iterator[Result]:
        fields: dict[str, Any] = {}
        if isinstance(payload, dict) and "payload" in payload:  # with the user's own fields around it
            fields = {key: value for key, value in payload.items() if key != "type" and value is not None}
            payload = fields.pop("payload", None)
        segments = parse(self.format, payload, self.confidence_scale)
        if not segments:
            self.skipped["interim or housekeeping"] += 1
        for segment in segments:
            call = fields.get("call") or (segment.result and segment.result.call) or name
            call = str(call) if isinstance(call, int) else call
            if not isinstance(call, str):
                raise InputError("call is not text")
            complete(segment, fields | {"call": call})
            try:
                if segment.result and segment.result.time:
                    yield from joiner.flush_before(segment.result.time - _STALE)
                yield from joiner.add(call, segment)
            except InputError as error:
                raise InputError(f"{error}; cut a long recording into turns with --pause") from None

    def _apart(self, earlier: Segment, later: Segment) -> bool:
        """Whether a turn ends between two segments, although the vendor did not say so."""
        if earlier.result and later.result and _asked(earlier.result, later.result):
            return True
        unmarked = earlier.ends_turn is None
        if self.segments or earlier.end is None or later.start is None:
            return self.segments or unmarked
        gap = later.start - earlier.end
        if gap < -_OVERLAP and later.start <= (earlier.start or 0):  # the clock starts again
            return True
        if self.pause is not None:
            return gap >= self.pause
        return unmarked and not -_OVERLAP <= gap < PAUSE


def _asked(earlier: Result, later: Result) -> bool:
    """Whether the user's own fields show that the dialog has moved on between the two."""
    pairs = (earlier.turn, later.turn), (earlier.state, later.state)
    return any(None not in pair and pair[0] != pair[1] for pair in pairs)


def _named(paths: Sequence[Path]) -> list[tuple[Path, str]]:
    """Each file with a name for its call: its own, and as much of its folders' as tells it from the others."""
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    common = os.path.commonpath([path.parent for path in absolute])
    names = [Path(str(path.relative_to(common)).removesuffix(".gz")).with_suffix("") for path in absolute]
    return [(path, name.as_posix()[-230:]) for path, name in zip(paths, names, strict=True)]


@contextmanager
def _at(place: str) -> Iterator[None]:
    """Names the place in whatever goes wrong."""
    try:
        yield
    except (InputError, EventError) as error:
        raise InputError(f"{place}: {error}") from None
