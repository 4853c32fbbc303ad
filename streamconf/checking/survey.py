"""What a stream of results holds: its calls, its scores, and how its answers differ from its labels."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from typing import Generic, TypeVar

from msgspec import Struct

from streamconf.checking.inputs import NEEDS, settings
from streamconf.context.answers import has_answer
from streamconf.context.calls import Call
from streamconf.evaluation.spelling import Spellings
from streamconf.evaluation.truth import is_labelled, is_right
from streamconf.events import TARGETS, Result, Target
from streamconf.formats.turns import weakest
from streamconf.measures import MEASURES, Measure

_SHOWN = 15
_KEPT = 10_000  # distinct values in a tally
_MOST_CALLERS = 100_000
_CONSTANT_FROM = 20  # answers; fewer may well all be certain
_MUCH_SILENCE, _FEW_RIGHT = 1 / 3, 0.1  # shares at which a fault in the log is likelier than such a line
_LONGEST = 80  # characters of a difference; a longer one is no matter of spelling
_FEW_CALLERS = 10  # two for each fold of the cross-validation

_Key = TypeVar("_Key", bound=Hashable)


class Score(Struct):
    """How many `answers` have this score. It is `usable` if most do, and it varies. `settings` would turn it on."""

    needs: str
    answers: int = 0
    lowest: float | None = None
    highest: float | None = None
    usable: bool = False
    settings: list[str] = []


class Labelled(Struct):
    """The results that can be judged for one target, and in how many the recognizer's first answer is right."""

    results: int = 0
    right: int = 0


class Difference(Struct):
    """Words that the recognizer gave where the label has others. Either may be empty."""

    answer: str
    label: str
    count: int


class Contents(Struct):
    """`answers` are the results that could be accepted. `callers` stops at 100,000; tallies hold their commonest."""

    results: int
    answers: int
    sensitive: int
    calls: int
    callers: int
    tallies: dict[str, dict[str, int]]
    scores: dict[str, Score]
    labels: dict[Target, Labelled]
    differences: list[Difference]

    def warnings(self) -> Iterator[str]:
        """What would keep these results from giving a good model."""
        if not self.results:
            yield "The logs hold no results."
        elif not self.answers:
            yield "No result has an answer: give `nbest` with a `text`, or `meanings`. Unknown fields are ignored."
        elif self.answers >= _CONSTANT_FROM and not any(score.usable for score in self.scores.values()):
            yield "No score is both there for most answers and varying, so only context could tell right from wrong."
        own = self.scores["recognizer"]
        if own.answers >= _CONSTANT_FROM and own.lowest == own.highest:
            yield (
                f"The recognizer's confidence is always {own.lowest:g}, which says nothing. Some recognizers and "
                "gateways, such as UniMRCP, fill in a constant where there is no score."
            )
        if (silent := self.tallies["status"].get("no_input", 0)) > max(_CONSTANT_FROM, _MUCH_SILENCE * self.results):
            yield (
                f"{silent / self.results:.0%} of the results are silence, which counts in FA/all. If the dialog will "
                "not send such results, the limit will be too loose: leave them out, as `convert --skip-silence` does."
            )
        best = max(self.labels.values(), key=lambda one: one.right)
        if best.results >= _CONSTANT_FROM and best.right < _FEW_RIGHT * best.results:
            yield (
                f"Only {best.right:,} of {best.results:,} labelled answers are right: are the labels those of other "
                "turns, or spelled another way?"
            )

    def notes(self) -> Iterator[str]:
        """What is no fault, and worth knowing before training."""
        if self.results and not any(one.results for one in self.labels.values()):
            yield "No result has a label. `streamconf sheet` draws a sample to transcribe."
        if 0 < self.calls < _FEW_CALLERS <= self.results:
            yield "Training needs many calls. If these are unrelated utterances, convert with --separate-calls."
        if any(one.answer.replace(" ", "") == one.label.replace(" ", "") for one in self.differences):
            yield "Some differences are only of spacing. List equal spellings in a file, and pass it with --spellings."


class Survey:
    """Takes results one by one, in bounded memory. Nothing that was said in a sensitive turn is kept."""

    def __init__(self, spellings: Spellings) -> None:
        self._spellings = spellings
        self._counts = Counter[str]()
        self._callers: set[int] = set()
        self._tallies = {name: _Tally[str]() for name in ("status", "mode", "recognizer", "state", "features")}
        self._measures: dict[str, Callable[[Result], float | None]] = {name: Measure(name) for name in MEASURES}
        self._measures["word confidence"] = _weakest_word
        self._scores = {name: Score(NEEDS[name]) for name in self._measures}
        self._labels = {target: Labelled() for target in TARGETS}
        self._differences = _Tally[tuple[str, str]]()

    def add(self, result: Result, call: Call) -> None:
        """Count a result, given its call as it stood before. A faulty lattice raises `EventError`."""
        heard = result.ok
        if heard and any(has_answer(result, target) for target in TARGETS):
            self._add_scores(result)
            self._counts["answers"] += 1
        self._counts["results"] += 1
        self._counts["sensitive"] += bool(result.sensitive)
        self._counts["calls"] += not call.results
        if call.speaker and len(self._callers) < _MOST_CALLERS:
            self._callers.add(hash(call.speaker))
        values = result.status or "ok", result.mode or "si", result.recognizer, result.state
        for tally, value in zip(self._tallies.values(), values, strict=False):
            if value is not None:
                tally.add(value)
        for name in result.features or ():
            self._tallies["features"].add(name)
        if result.label is not None:
            self._add_label(result, heard)

    def contents(self) -> Contents:
        counts = self._counts
        tallies = {name: dict(tally.commonest()) for name, tally in self._tallies.items()}
        for name, score in self._scores.items():
            score.usable = 2 * score.answers > counts["answers"] and score.lowest != score.highest
            score.settings = [] if score.usable else settings(name, tallies["recognizer"])
        return Contents(
            results=counts["results"],
            answers=counts["answers"],
            sensitive=counts["sensitive"],
            calls=counts["calls"],
            callers=len(self._callers),
            tallies=tallies,
            scores=self._scores,
            labels=self._labels,
            differences=[Difference(*pair, count) for pair, count in self._differences.commonest()],
        )

    def _add_scores(self, result: Result) -> None:
        values = [measure(result) for measure in self._measures.values()]  # all first, as one may raise
        for score, value in zip(self._scores.values(), values, strict=True):
            if value is not None and math.isfinite(value):
                score.answers += 1
                if score.lowest is None or value < score.lowest:
                    score.lowest = value
                if score.highest is None or value > score.highest:
                    score.highest = value

    def _add_label(self, result: Result, heard: bool) -> None:
        for target, labelled in self._labels.items():
            if is_labelled(result, target):
                labelled.results += 1
                labelled.right += heard and has_answer(result, target) and is_right(result, target, 0, self._spellings)
        if heard and result.text and result.label and result.label.text is not None and not result.sensitive:
            for answer, label in self._spellings.differences(result.text, result.label.text):
                if len(answer) + len(label) <= _LONGEST:
                    self._differences.add((answer, label))


class _Tally(Generic[_Key]):
    """Counts that forget their rarest values when there are too many, so that a late value's may be too low."""

    def __init__(self) -> None:
        self._counts = Counter[_Key]()

    def add(self, key: _Key) -> None:
        self._counts[key] += 1
        if len(self._counts) > 2 * _KEPT:
            self._counts = Counter(dict(self._counts.most_common(_KEPT)))

    def commonest(self) -> list[tuple[_Key, int]]:
        return self._counts.most_common(_SHOWN)


def _weakest_word(result: Result) -> float | None:
    return weakest(word.confidence for word in result.words) if result.words else None
