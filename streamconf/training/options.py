"""What a user can ask of training."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite

from streamconf.context.groups import GROUPS, HINDSIGHTS, Hindsight
from streamconf.errors import TrainingError
from streamconf.evaluation.spelling import Spellings
from streamconf.events import Target
from streamconf.measures import MEASURES
from streamconf.measures.verification import Level

SCORES = ("context", "auto", *MEASURES)

# Told what training is doing, and what share of that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Options:
    """The options of `train`, each beside its default."""

    max_fa: float = 0.05  # false accepts over all results, apart from those of `state_max_fa`
    state_max_fa: Mapping[str, float] = field(default_factory=dict)  # states with a limit over their own results
    max_false_confirms: float | None = None  # turns the confirm band on: wrong answers put to the caller, over all
    certainty: float | None = 0.9  # that new calls keep the limits; None fits them exactly, with no margin
    target: Target | None = None  # meaning where results and labels have it, else text
    score: str = "context"
    level: Level | None = None  # for measures of words; see `Measure`
    rerank: bool = False
    hindsight: Hindsight | None = None  # also learn from what came after each result; such a model is for `harvest`
    without: Sequence[str] = ()  # GROUPS of evidence that the context model is to do without
    by: Sequence[str] = ()  # features to partition by, each inside the last; else whatever wins in cross-validation
    max_partitions: int = 8
    min_partition: int = 100  # scored results
    max_reprompts: int = 2
    reject_below: float | None = None
    ignore_callers: Sequence[str] = ()  # ids that stand for many people
    spellings: Spellings = field(default_factory=Spellings)
    progress: Progress = lambda step, done: None

    def __post_init__(self) -> None:
        limits = {"--max-fa": self.max_fa, "--max-false-confirms": self.max_false_confirms or 0.0}
        limits |= {f"--state-max-fa {state}": limit for state, limit in self.state_max_fa.items()}
        for name, limit in limits.items():
            _need(0 <= limit <= 1, f"{name} is a share from 0 to 1, such as 0.05 for 5%, not {limit}")
        _need(self.certainty is None or 0.5 <= self.certainty <= 0.999, "--certainty must be from 0.5 to 0.999")
        _need(self.score in SCORES, f"there is no score '{self.score}'; choose from {', '.join(SCORES)}")
        _need(self.target in (None, "text", "meaning"), f"--target is text or meaning, not '{self.target}'")
        _need(self.level in (None, "word", "string"), f"--level is word or string, not '{self.level}'")
        _need(self.score == "context" or not self.rerank, "--rerank needs --score context")
        _need(self.hindsight in (None, *HINDSIGHTS), f"--hindsight is later or operator, not '{self.hindsight}'")
        _need(self.score == "context" or not self.hindsight, "--hindsight needs --score context")
        _need(set(self.without) <= set(GROUPS), f"`without` is a list of some of {', '.join(GROUPS)}")
        _need(not isinstance(self.by, str), f"`by` is a list of features: write by=['{self.by}']")
        _need(min(self.max_partitions, self.min_partition) >= 1, "--max-partitions and --min-partition start at 1")
        _need(self.max_reprompts >= 0, "--max-reprompts cannot be negative")
        _need(isfinite(self.reject_below or 0), "--reject-below must be a number")


def _need(condition: bool, message: str) -> None:
    if not condition:
        raise TrainingError(message)
