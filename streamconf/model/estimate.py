"""FA/all with no labels, as a model's own scores foretell it."""

from collections import deque

from streamconf.events import Decision, Result
from streamconf.model.model import Model
from streamconf.model.reference import STEP

_STEPS = 40  # 2,000 results, of which some 100 are expected to be false accepts


class Estimate:
    """The expected FA/all of a model's latest decisions: each accept counts as its chance of being wrong."""

    def __init__(self, model: Model) -> None:
        self._model, self._id = model, model.id
        self._steps: deque[float] = deque(maxlen=_STEPS)
        self._wrong, self._count = 0.0, 0

    def add(self, result: Result, decision: Decision) -> None:
        if decision.model != self._id:  # replayed from a journal: its confidence is on another model's scale
            return
        if decision.action == "accept" and (confidence := decision.confidence) is not None:
            right = self._model.probability(result, decision)
            # A partition in which training accepted nothing has no calibration, and its accepts must still count.
            self._wrong += 1 - (min(max(confidence, 0.0), 1.0) if right is None else right)
        self._count += 1
        if self._count == STEP:
            self._steps.append(self._wrong)
            self._wrong, self._count = 0.0, 0

    @property
    def results(self) -> int:
        return STEP * len(self._steps) + self._count

    @property
    def rate(self) -> float | None:
        return (sum(self._steps) + self._wrong) / self.results if self._model.reference and self.results else None
