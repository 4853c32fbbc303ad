"""What training looked like, and how far recent results may stray from it. No decision reads any of this."""

from bisect import bisect_right
from math import asin, sqrt
from typing import Annotated
from zlib import crc32

from msgspec import Meta, Struct

from streamconf.errors import EventError
from streamconf.events import Mode, Number, Probability, Result
from streamconf.measures import Measure

STEP = 50  # results between checks
STEPS = 9  # to a window: long enough to hold several callers, and short enough to show a change within 500 results
WINDOW = STEP * STEPS

# A few callers can differ from the rest by as much as a faulty recognizer does, so a window of few is given more room.
_STANDARD_ERRORS = 4.0


def angle(share: float) -> float:
    """The arcsine scale, on which every share of n results has a standard error of 1/sqrt(n), however near 0 or 1."""
    return 2 * asin(sqrt(share))


def heard(result: Result) -> bool:
    """Whether a result should have scores: silence and rejected speech need none."""
    return result.ok and bool(result.nbest or result.meanings)


def stride(measure: Measure) -> int:
    """Of how many results one is measured. Only the recognizer's own confidence costs nothing to read."""
    return 1 if measure.name == "recognizer" else 3


def reading(measure: Measure, result: Result) -> float | None:
    """The measure, or None where it cannot be taken. Watching a result must never get it refused."""
    try:
        return measure(result)
    except EventError:
        return None


def mark(name: str) -> int:
    """Eight bits of a name: enough to notice that it has changed, and too few to give its digits away."""
    return crc32(name.encode(errors="replace")) & 0xFF


class Signal(Struct, omit_defaults=True):
    """One raw score in training: the share of its values `below` each of the `edges`, and the limits of its alarms."""

    measure: Measure
    missing: Probability  # the share of a window that may lack it
    run: Annotated[int, Meta(ge=1)]  # so many equal values in a row mean that it has gone constant
    edges: list[Number] = []
    below: list[Probability] = []
    alike: list[Probability] = []  # at each edge, the correlation between two results of one caller
    shift: Number = 0.0  # the least gap in `angle`, between a window's share and `below`, that raises an alarm

    def __post_init__(self) -> None:
        if not len(self.edges) == len(self.below) == len(self.alike):
            raise ValueError("a signal needs one share and one correlation for each edge")

    def allowed_shifts(self, values: int, callers: float) -> list[float]:
        """The limit at each edge, for a window of so many values from so many callers of equal weight."""
        return [max(self.shift, _STANDARD_ERRORS * sqrt(alike / callers + 1 / values)) for alike in self.alike]


class Names(Struct, omit_defaults=True):
    """The values that a field had in training, with "" for none, and the share of a window that may have others.

    A name that looks like a secret, as a version with a year in it does, is kept only as its `mark`.
    """

    known: list[str]
    limit: Probability
    marks: list[int] = []


class Calibration(Struct):
    """A rising staircase: `right[i]` is how often an answer was right whose score had i `edges` at or below it."""

    edges: list[Number]
    right: list[Probability]

    def __post_init__(self) -> None:
        if len(self.right) != len(self.edges) + 1:
            raise ValueError("a calibration needs one more step than it has edges")

    def __call__(self, score: float) -> float:
        return self.right[bisect_right(self.edges, score)]


class Reference(Struct, omit_defaults=True):
    """`names` is by field: recognizer, state and mode.

    `calibrations` is by partition, or else by kind of result. It is None for a score that is already a probability.
    """

    results: int
    signals: dict[Mode, list[Signal]]
    names: dict[str, Names]
    calibrations: dict[str, Calibration] | None = None
