"""How each of a model's decisions came out, kept as 34 bytes a result so that logs of any length fit."""

import struct
from array import array
from collections import defaultdict
from dataclasses import dataclass
from itertools import count
from math import nan
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from streamconf.evaluation.curves import Bools, Floats, Ints
from streamconf.evaluation.spelling import Spellings
from streamconf.evaluation.truth import word_marks
from streamconf.events import ACTIONS, Action, Decision, Result

Column = Literal["state", "mode", "partition", "action", "reason"]

_NUMBERED = ("caller", "state", "mode", "partition", "action", "reason")
_ROW = np.dtype([("confidence", "=f8"), *((name, "=i4") for name in _NUMBERED), ("right", "?"), ("oov", "?")])
_pack = struct.Struct("=d6i??").pack


@dataclass(frozen=True)
class Outcomes:
    """One or more labelled results, as one model decided them."""

    rows: NDArray[Any]
    names: list[str | None]  # what the numbers in a `Column` stand for

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Bools | Ints) -> "Outcomes":
        return Outcomes(self.rows[chosen], self.names)

    @property
    def confidence(self) -> Floats:
        """NaN where there is none."""
        return self.rows["confidence"]

    @property
    def right(self) -> Bools:
        """Whether the answer that was judged is right, accepted or not."""
        return self.rows["right"]

    @property
    def oov(self) -> Bools:
        return self.rows["oov"]

    @property
    def callers(self) -> Ints:
        """Each result's caller, numbered from 0 without gaps. A call stands in for a caller who has no id."""
        return np.unique(self.rows["caller"], return_inverse=True)[1]

    def where(self, column: Column, *values: str | None) -> Bools:
        return np.isin(self.rows[column], [self.names.index(value) for value in values if value in self.names])

    def took(self, action: Action) -> Bools:
        return self.where("action", action)

    def by(self, column: Column) -> dict[str | None, "Outcomes"]:
        """The outcomes under each value, the largest group first."""
        order = np.argsort(self.rows[column], kind="stable")
        values, starts = np.unique(self.rows[column][order], return_index=True)
        groups = sorted(zip(values, np.split(order, starts[1:]), strict=True), key=lambda group: -len(group[1]))
        return {self.names[value]: self[members] for value, members in groups}


class Recorder:
    """Records one model's decisions as they are made. `words` has, by mode, each word's confidence and mark."""

    def __init__(self, spellings: Spellings) -> None:
        self._spellings = spellings
        self._rows = bytearray()
        self._numbers: dict[str | None, int] = defaultdict(count().__next__)
        for action in ACTIONS:  # first, so that they are quick to find
            self._numbers[action]
        self.words: dict[str, tuple[array[float], bytearray]] = defaultdict(lambda: (array("d"), bytearray()))

    def add(self, result: Result, decision: Decision, caller: int, right: bool) -> None:
        """Record the decision for a labelled result."""
        label, mode, numbers = result.label, result.mode or "si", self._numbers
        assert label is not None
        self._rows += _pack(
            nan if decision.confidence is None else decision.confidence,
            caller,
            numbers[result.state],
            numbers[mode],
            numbers[decision.partition],
            numbers[decision.action],
            numbers[decision.reason],
            right,
            label.oov,
        )
        if decision.words and label.text is not None:
            confidences, marks = self.words[mode]
            confidences.extend([word.confidence for word in decision.words])
            marks.extend(word_marks(decision.text, label.text, self._spellings))

    def outcomes(self) -> Outcomes:
        return Outcomes(np.frombuffer(self._rows, _ROW), list(self._numbers))
