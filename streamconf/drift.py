"""Drift, with no labels: whether recent results still look like those that the model was trained on."""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Literal, get_args

from msgspec import Struct

from streamconf.context.calls import Call
from streamconf.events import Decision, Mode, Result
from streamconf.measures import Measure, recognizer
from streamconf.model import Model
from streamconf.model.estimate import Estimate
from streamconf.model.reference import STEP, STEPS, WINDOW, Names, Signal, angle, heard, mark, reading, stride
from streamconf.model.scorer import MeasureScorer
from streamconf.plural import counted

Kind = Literal["new_recognizer", "unseen_state", "unseen_mode", "score_missing", "score_constant", "score_shifted"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_LACKING = 0.5  # of a step's results
_CLEARS = 0.8  # of its limit, below which an alarm clears; the gap keeps one at the limit from flapping
_MOST_RAISED = 100
_SHOWN = 3

_UNSEEN: dict[str, Kind] = {"recognizer": "new_recognizer", "state": "unseen_state", "mode": "unseen_mode"}


class Alarm(Struct, frozen=True):
    """`kind` is one of `KINDS`, and `message` says what changed. `after` counts the results seen when it was raised."""

    kind: Kind
    message: str
    after: int


class DriftReport(Struct, frozen=True):
    """`raised` holds the latest alarms, cleared or not, and `counts` how many of each kind there have ever been.

    `estimated_fa` is FA/all over the last `estimated_over` results, as the model's own scores foretell it. It is no
    measurement, and while an alarm is active those scores are in doubt. It is None for a model that was not trained.
    """

    results: int
    active: list[Alarm]
    raised: list[Alarm]
    counts: dict[Kind, int]
    estimated_fa: float | None
    estimated_over: int
    lacking: dict[str, int] = {}  # by input that the model insists on, the results that came without it

    def lacks(self) -> list[str]:
        """A sentence on each input that is `lacking`."""
        return [
            f"{counted(count, 'result')} could not be accepted for lack of {name}, which every training result had."
            for name, count in self.lacking.items()
        ]


class DriftMonitor:
    """Append `watch` to `Engine.watchers`. A new model needs a new monitor.

    `on_change` is called with an alarm and True when it is raised, and with the same alarm and False when it clears.
    A model that was not trained has nothing to compare with; its monitor still notices a score that goes missing or
    constant, and a recognizer other than those of the first window.
    """

    def __init__(self, model: Model, on_change: Callable[[Alarm, bool], None] | None = None) -> None:
        self.on_change = on_change
        measures = model.scorer.measures if isinstance(model.scorer, MeasureScorer) else {}
        if (reference := model.reference) is not None:
            signals, names = reference.signals, reference.names
        else:
            signals = {mode: [Signal(measure, 0.5, 2 * STEP)] for mode, measure in measures.items()}
            names = {"recognizer": Names([""], 0.0)}
        self._modes = {
            mode: _Mode(own, measures.get(mode), model.id, f" in {mode} mode" if len(signals) > 1 else "")
            for mode, own in signals.items()
        }
        self._fields = {field: _Field(field, names[field]) for field in _UNSEEN if field in names}
        self._model, self._estimate, self._lacking = model, Estimate(model), Counter[str]()
        self._lacked: set[str] = set()
        self._ever_lacking = Counter[str]()
        self._step: list[tuple[str | None, str | None, Mode]] = []
        self._results = 0
        self._active: dict[tuple[Kind, str], Alarm] = {}
        self._raised: deque[Alarm] = deque(maxlen=_MOST_RAISED)
        self._counts = dict.fromkeys(KINDS, 0)

    def watch(self, result: Result, call: Call, decision: Decision) -> None:
        self._results += 1
        self._estimate.add(result, decision)
        mode = result.mode or "si"
        if (own := self._modes.get(mode)) is not None and heard(result) and own.add(result, call, decision):
            for score in own.scores:
                for kind, message in score.check(own.callers):
                    self._set(kind, score.name, message)
        if decision.reason == "no_score":
            self._lacking.update(lacking := self._model.lacking(result))
            self._ever_lacking.update(lacking)
        self._step.append((result.recognizer, result.state, mode))
        if len(self._step) == STEP:
            self._check_inputs()
            step, self._step = self._step, []
            for field, names in zip(_UNSEEN, zip(*step, strict=True), strict=True):
                if field in self._fields:
                    self._set(_UNSEEN[field], field, self._fields[field].check(names))

    def report(self) -> DriftReport:
        return DriftReport(
            results=self._results,
            active=list(self._active.values()),
            raised=list(self._raised),
            counts=dict(self._counts),
            estimated_fa=self._estimate.rate,
            estimated_over=self._estimate.results,
            lacking=dict(self._ever_lacking),
        )

    def _check_inputs(self) -> None:
        """The context model insists on more inputs than the scores that are watched, and accepts nothing without."""
        now = {name for name, count in self._lacking.items() if count > STEP * _LACKING}
        # For two steps in a row, by when a watched score that is missing has raised its own alarm.
        lacking, self._lacked = sorted(now & self._lacked), now
        self._lacking.clear()
        told = any(kind == "score_missing" and subject != "inputs" for kind, subject in self._active)
        message = f"Most recent results lack {', '.join(lacking)}, which every training result had: none is accepted."
        self._set("score_missing", "inputs", message if lacking and not told else None)

    def _set(self, kind: Kind, subject: str, message: str | None) -> None:
        if (message is not None) == ((kind, subject) in self._active):
            return
        if message is None:
            alarm = self._active.pop((kind, subject))
        else:
            alarm = self._active[kind, subject] = Alarm(kind, message, self._results)
            self._raised.append(alarm)
            self._counts[kind] += 1
        if self.on_change is not None:
            self.on_change(alarm, message is not None)


class _Field:
    """Watches one field for names that training never saw."""

    def __init__(self, field: str, names: Names) -> None:
        self._field, self._limit = field, names.limit
        self._known, self._marks = set(names.known), set(names.marks)
        # Logs often leave the recognizer out. Then what the line starts with is all that there is to go by.
        self._learns = field == "recognizer" and not self._marks and self._known <= {""}
        if field == "recognizer":
            self._known.add("")
        self._window: deque[list[str]] = deque(maxlen=STEPS)
        self._over = False

    def check(self, step: tuple[str | None, ...]) -> str | None:
        new = {name for name in set(step) if (name or "") not in self._known and mark(name or "") not in self._marks}
        if self._learns and len(self._window) < STEPS:
            self._known.update(name or "" for name in new)
            new = set()
        self._window.append([name or "" for name in step if name in new] if new else [])
        count = sum(map(len, self._window))
        self._over = count > self._limit * WINDOW * (_CLEARS if self._over else 1)
        if not self._over:
            return None
        commonest = Counter(chain(*self._window)).most_common(_SHOWN)
        shown = ", ".join(repr(name[:60]) if name else "none given" for name, _ in commonest)
        unlike = "the line did not start with" if self._learns else "the model was not trained on"
        return f"{count} of the last {STEP * len(self._window)} results have a {self._field} that {unlike}: {shown}."


class _Mode:
    """The window of one mode's results. Modes have scores on scales of their own, so their mix does not matter."""

    def __init__(self, signals: list[Signal], deciding: Measure | None, model: str, where: str) -> None:
        self.scores = [_Score(signal, where, signal.measure == deciding) for signal in signals]
        self._model = model
        self.callers: deque[int] = deque(maxlen=WINDOW)
        self._place = 0

    def add(self, result: Result, call: Call, decision: Decision) -> bool:
        """Whether this result completes a step."""
        self.callers.append(hash(call.identity or result.call))
        for score in self.scores:
            if not self._place % score.stride:
                known = decision.confidence if score.decides and decision.model == self._model else None
                score.step.append(score.measure(result) if known is None else known)
        self._place = (self._place + 1) % STEP
        return not self._place


class _Score:
    """Watches one raw score. If it is the one that `decides`, a decision already holds its value."""

    def __init__(self, signal: Signal, where: str, decides: bool) -> None:
        self.decides = decides
        own = signal.measure.name == "recognizer"
        self.name = ("The recognizer's confidence" if own else f"The {signal.measure.name} score") + where
        self.measure: Callable[[Result], float | None] = recognizer if own else partial(reading, signal.measure)
        self.stride = stride(signal.measure)
        self.step: list[float | None] = []
        self._signal = signal
        self._angles = [angle(share) for share in signal.below]
        self._absent: deque[int] = deque(maxlen=STEPS)
        self._window: deque[list[int]] = deque(maxlen=STEPS)  # for each step, its values below each edge, and in all
        self._run, self._last = 0, 0.0
        self._missing = self._shifted = False

    def check(self, callers: deque[int]) -> Iterator[tuple[Kind, str | None]]:
        """Close the step, and give each kind of alarm its message, or None if all is well."""
        taken, values = len(self.step), sorted([value for value in self.step if value is not None])
        self.step.clear()
        yield "score_missing", self._check_missing(taken - len(values), taken)
        constant = self._check_constant(values)
        yield "score_constant", constant
        self._window.append([*(bisect_left(values, edge) for edge in self._signal.edges), len(values)])
        if constant:  # one fault, one alarm: these values must not pass for a shift, now or once it is mended
            self._window.clear()
        yield "score_shifted", self._check_shift(taken, callers)

    def _check_missing(self, absent: int, taken: int) -> str | None:
        self._absent.append(absent)
        absent = sum(self._absent)
        self._missing = absent > self._signal.missing * taken * STEPS * (_CLEARS if self._missing else 1)
        if not self._missing:
            return None
        steps = len(self._absent)
        return f"{self.name} is missing from {absent / (taken * steps):.0%} of the last {STEP * steps} answers."

    def _check_constant(self, values: list[float]) -> str | None:
        if values:
            run = self._run if values[0] == self._last else 0
            self._run, self._last = run + len(values) if values[0] == values[-1] else 0, values[0]
        if self._run < self._signal.run:
            return None
        return f"{self.name} has been {self._last:g} for the last {self._run * self.stride} answers or so."

    def _check_shift(self, taken: int, callers: deque[int]) -> str | None:
        signal = self._signal
        was, self._shifted = self._shifted, False
        if len(self._window) < STEPS or not signal.edges:
            return None
        *counts, size = map(sum, zip(*self._window, strict=True))
        if 2 * size <= taken * STEPS:
            return None
        gaps = [abs(angle(count / size) - then) for count, then in zip(counts, self._angles, strict=True)]
        if max(gaps) <= signal.shift * (_CLEARS if was else 1):
            return None
        speakers = len(callers) ** 2 / sum(count * count for count in Counter(callers).values())
        excess = [gap / limit for gap, limit in zip(gaps, signal.allowed_shifts(size, speakers), strict=True)]
        if not was and max(excess) <= 1:
            return None
        self._shifted, at = True, excess.index(max(excess))
        now, then = counts[at] / size, signal.below[at]
        return (
            f"{self.name} has {'fallen' if now > then else 'risen'}: it was below {signal.edges[at]:.3g} "
            f"in {now:.0%} of the last {WINDOW} answers, against {then:.0%} in training."
        )
