"""The training logs, read once and then walked through the engine as often as training needs."""

import random
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import msgspec

from streamconf.context.callers import Callers
from streamconf.context.calls import Call
from streamconf.context.recorded import Decided, Opening
from streamconf.engine import Engine
from streamconf.errors import EventError, InputError, TrainingError
from streamconf.evaluation.truth import is_labelled, spells_out
from streamconf.events import TARGETS, AnyEvent, Decision, Event, Result, Target, as_event, encode
from streamconf.model import Model
from streamconf.training.options import Options

_CHUNK = 2000  # events packed together; packed, a million results take some 200 MB
_SAMPLE_RESULTS, _SAMPLE_LINKS = 10_000, 1_000_000  # plenty to tune a measure's one setting on
# In characters of hypotheses: some 50,000 results with 10-best lists, which the context model holds in under 1 GB.
_MOST_WORK, _WORK_OF_ANY = 20_000_000, 200
_LEAST_CALLERS = 50  # among whom that is shared


class _Named(msgspec.Struct, gc=False):
    call: str


_decode = msgspec.msgpack.Decoder(list[AnyEvent | Opening | Decided]).decode
_split, _name = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode, msgspec.msgpack.Decoder(list[_Named]).decode

# Given a labelled result, its call as it stood, and the number of its caller.
Visitor = Callable[[Result, Call, int], None]


@dataclass(slots=True)
class _Counts:
    """Labels have `spelled` out the right answer, or only `marked` the recognizer's as right or wrong."""

    results: int = 0
    with_meanings: int = 0  # of the labelled
    spelled: dict[Target, int] = field(default_factory=lambda: dict.fromkeys(TARGETS, 0))
    marked: dict[Target, int] = field(default_factory=lambda: dict.fromkeys(TARGETS, 0))

    def labelled(self, target: Target) -> int:
        return self.spelled[target] + self.marked[target]


class Corpus:
    """`target` is what will be judged, and `size` how many results are labelled for it. `sample` is a fair draw."""

    def __init__(self, events: Iterable[Event | Mapping[str, Any]], options: Options) -> None:
        self._options = options
        self._chunks: list[bytes] = []
        self._counts = _Counts()
        self._random = random.Random(0)
        self._stride = 1
        self._links = 0
        self._callers: dict[str, int] = {}
        self._work: dict[str, tuple[int, int]] = {}  # by call: its caller, and the size of its labelled results
        self.sample: list[Result] = []
        self.feature_keys = Counter[str]()

        engine = self._engine(self._survey)
        stream = self._handled(engine, events)
        while chunk := list(islice(stream, _CHUNK)):
            self._chunks.append(_pack(chunk))
            options.progress(f"Reading {self._counts.results:,} results", 0)

        counts = self._counts
        has_meanings = counts.with_meanings > 0 and 2 * counts.spelled["meaning"] > counts.labelled("text")
        self.target: Target = options.target or ("meaning" if has_meanings else "text")
        self.size = counts.labelled(self.target)
        self.sample = [result for result in self.sample if is_labelled(result, self.target)]
        if not counts.results:
            raise TrainingError("the logs hold no results")
        if not self.size:
            fields = "`text`" if self.target == "text" else "`intent` and `slots`"
            raise TrainingError(
                f"none of the {counts.results:,} results has a `label` with {fields} or `correct`. "
                "`streamconf sheet` draws a sample to transcribe; until then, `serve --threshold` needs no labels"
            )
        if options.rerank and not counts.spelled[self.target]:
            raise TrainingError(f"--rerank needs labels that give the right {self.target}, not just `correct`")

    def thinned(self) -> "Corpus":
        """For walking only: the calls of as many callers as a scorer has use and memory for, drawn fairly."""
        if sum(work for _, work in self._work.values()) <= _MOST_WORK:
            return self
        by_caller = defaultdict[int, list[str]](list)
        for name, (caller, _) in self._work.items():
            by_caller[caller].append(name)
        draw, chosen, total = random.Random(0), set(), 0
        for names in draw.sample(list(by_caller.values()), len(by_caller)):
            until = min(total + _MOST_WORK // _LEAST_CALLERS, _MOST_WORK)
            for name in draw.sample(names, len(names)):
                if total < until:
                    chosen.add(name)
                    total += self._work[name][1]
        thin = copy(self)
        thin._chunks = [_pack(_of_calls(chunk, chosen)) for chunk in self._chunks]
        return thin

    def walk(self, step: str, visit: Visitor, others: Visitor | None = None) -> None:
        """Visit each labelled result, always in the same order, with the context that the sidecar would have had.

        `others` is given the unlabelled results.
        """
        callers: dict[str, int] = {}

        def watch(result: Result, call: Call, decision: Decision) -> None:
            if (visitor := visit if is_labelled(result, self.target) else others) is not None:
                try:
                    visitor(result, call, callers.setdefault(call.speaker or result.call, len(callers)))
                except EventError as error:
                    raise InputError(f"call {result.call}, turn {decision.turn}: {error}") from None

        engine = self._engine(watch)
        for done, chunk in enumerate(self._chunks):
            self._options.progress(step, done / len(self._chunks))
            for event in _unpack(chunk):
                engine.handle(event)

    def _engine(self, watcher: Callable[[Result, Call, Decision], None]) -> Engine:
        engine = Engine(Model.blank(), callers=Callers.offline(self._options.ignore_callers))
        engine.watchers.append(watcher)
        return engine

    @staticmethod
    def _handled(engine: Engine, events: Iterable[Event | Mapping[str, Any]]) -> Iterator[Event]:
        for event in map(as_event, events):
            engine.handle(event)  # now, while the reader can still name the line of a conflict
            yield event

    def _survey(self, result: Result, call: Call, decision: Decision) -> None:
        counts = self._counts
        counts.results += 1
        if result.label is None:
            return
        for target in TARGETS:
            if spells_out(result.label, target):
                counts.spelled[target] += 1
            elif is_labelled(result, target):
                counts.marked[target] += 1
        counts.with_meanings += bool(result.meanings)
        caller = self._callers.setdefault(call.speaker or result.call, len(self._callers))
        work = _WORK_OF_ANY + sum([len(hypothesis.text) for hypothesis in result.nbest or ()]) + _links(result) // 10
        self._work[result.call] = caller, work + self._work.get(result.call, (0, 0))[1]
        for key in result.features or ():
            self.feature_keys[key] += 1
        if self._random.random() * self._stride < 1:
            self.sample.append(result)
            self._links += _links(result)
            if len(self.sample) > _SAMPLE_RESULTS or self._links > _SAMPLE_LINKS:
                self.sample = self._random.sample(self.sample, (len(self.sample) + 1) // 2)
                self._links = sum(map(_links, self.sample))
                self._stride *= 2


def _pack(events: Sequence[Event | msgspec.Raw]) -> bytes:
    return zlib.compress(encode(events), 1)


def _unpack(chunk: bytes) -> Sequence[Event]:
    return _decode(zlib.decompress(chunk))


def _of_calls(chunk: bytes, calls: set[str]) -> list[msgspec.Raw]:
    """The events of these calls, still packed. Of the others, nothing is decoded but the call."""
    packed = zlib.decompress(chunk)
    return [raw for raw, event in zip(_split(packed), _name(packed), strict=True) if event.call in calls]


def _links(result: Result) -> int:
    return len(result.lattice.word) if result.lattice else 0
