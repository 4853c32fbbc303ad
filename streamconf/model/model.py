"""The model: a scorer, a threshold table and a policy, all plain data."""

from collections.abc import Callable, Iterator
from functools import cached_property

from msgspec import Struct

from streamconf.context.answers import answer
from streamconf.context.calls import Call
from streamconf.context.groups import Hindsight
from streamconf.errors import ModelError
from streamconf.events import MODES, Decision, Hypothesis, Lattice, Mode, Result, Target, WordConfidence
from streamconf.files import PathLike
from streamconf.measures import Measure
from streamconf.model import file
from streamconf.model.context import ContextScorer
from streamconf.model.policy import Policy
from streamconf.model.provenance import Provenance
from streamconf.model.reference import Reference
from streamconf.model.scorer import INPUTS, MeasureScorer
from streamconf.model.table import Lookup, Partition, Table
from streamconf.model.words import PROBABILITIES, WordScorer, word_confidences


class Model(Struct, dict=True, omit_defaults=True):
    """Everything that a decision needs besides the call. Treat it as immutable.

    `requires` lists, for each kind of result, the score inputs that every training result had. A model with
    `hindsight` reads what came after a result, and so is only for logs.
    """

    target: Target
    scorer: MeasureScorer | ContextScorer
    table: Table
    policy: Policy = Policy()
    requires: dict[str, list[str]] = {}
    words: dict[Mode, WordScorer] = {}
    provenance: Provenance | None = None
    reference: Reference | None = None
    hindsight: Hindsight | None = None

    @classmethod
    def load(cls, path: PathLike) -> "Model":
        """Read a model file. One that is missing, damaged or too new raises `ModelError`."""
        return file.load(path, cls, cls.check)

    @classmethod
    def fixed(cls, threshold: float, measure: Measure | None = None, target: Target = "text") -> "Model":
        """One threshold, by default on the recognizer's confidence: for a line that has no labels yet."""
        measure = measure or Measure("recognizer")
        table = Table({"si": 0, "sd": 0}, [Partition("all", float(threshold))])
        return cls(target, MeasureScorer({"si": measure, "sd": measure}), table)

    @classmethod
    def blank(cls) -> "Model":
        """It scores nothing and accepts nothing: for a pass over a log that wants only turns and their context."""
        return cls("text", MeasureScorer({}), Table({}, []))

    def save(self, path: PathLike) -> None:
        """Write the model file atomically. The same model always gives the same bytes."""
        file.save(path, self)

    def baseline(self) -> "Model | None":
        """The one threshold that this model was trained to beat, as a model of its own."""
        plain = self.provenance and self.provenance.baseline
        return Model(self.target, plain.scorer, plain.table, self.policy) if plain else None

    def check(self) -> None:
        """Build now what decisions will need. Raises `ValueError` if the parts do not fit together."""
        self.scorer.check()
        _ = self._kinds, self.id

    def check_live(self) -> None:
        """Raises `ModelError` if the model cannot decide a call that is still going on."""
        if self.hindsight is not None:
            raise ModelError(
                f"model {self.id} was trained with --hindsight {self.hindsight}: it reads what came after each result, "
                "which a live call does not have yet. It is for `harvest`; train another without --hindsight"
            )

    @cached_property
    def id(self) -> str:
        """The start of the model file's checksum."""
        return file.checksum(self)[:12]

    @cached_property
    def _kinds(self) -> dict[str, tuple[Lookup, list[Callable[[Result], bool]]]]:
        if unknown := {name for names in self.requires.values() for name in names} - INPUTS.keys():
            raise ValueError(f"it requires unknown inputs: {sorted(unknown)}")
        return {
            kind: (lookup, [INPUTS[name] for name in self.requires.get(kind, ())])
            for kind, lookup in self.table.lookups().items()
        }

    def lacking(self, result: Result) -> list[str]:
        """The score inputs that every training result had, and that this one has not."""
        return [name for name in self.requires.get(self.scorer.kind(result), ()) if not INPUTS[name](result)]

    def probability(self, result: Result, decision: Decision) -> float | None:
        """That a decision's answer is right, if training can tell. A measure is calibrated from its threshold up."""
        if self.reference is None or decision.confidence is None:
            return None
        if (known := self.reference.calibrations) is None:
            return decision.confidence
        calibration = known.get(decision.partition or "") or known.get(self.scorer.kind(result))
        return calibration(decision.confidence) if calibration and decision.action == "accept" else None

    def measures(self, mode: Mode, *, words: bool = False) -> list[Measure]:
        """All that are taken of a result in this mode, to decide it or to watch for drift."""
        signals = self.reference.signals.get(mode, ()) if self.reference else ()
        found = [*self.scorer.measured(mode), *self.table.measures.values(), *(signal.measure for signal in signals)]
        if words:
            found += [self.words[mode].measure] if mode in self.words else PROBABILITIES
        return found

    @cached_property
    def reads_lattices(self) -> bool:
        """Apart from word confidences."""
        return any(measure.name == "lattice" for mode in MODES for measure in self.measures(mode))

    def warm_up(self, *, words: bool = False) -> None:
        """Load the libraries that its measures need. Left to the first result, that would stall a sidecar."""
        result = Result(call="-", nbest=[Hypothesis("a", 0.0)], lattice=Lattice([0], [1], ["a"], [0.0]))
        for mode in MODES:
            for measure in self.measures(mode, words=words):
                measure(result)
                if words:
                    measure.words(result)

    def prepare(self, result: Result, *, words: bool = False) -> Iterator[None]:
        """Do the slow work for a large lattice in short slices, so that `decide` is quick."""
        for measure in self.measures(result.mode or "si", words=words):
            yield from measure.prepare(result)

    def decide(self, result: Result, call: Call, turn: int, attempt: int, *, words: bool = False) -> Decision:
        """The decision for a result, given its call as it stood before. Changes nothing. Doubt never accepts."""
        rank = confidence = partition = None
        if result.status is not None and result.status != "ok":
            doubt: str = result.status
        elif (trained := self._kinds.get(self.scorer.kind(result))) is None:
            doubt = "untrained_mode"
        else:
            rank, confidence = self.scorer.score(result, call, self.target)
            doubt = "no_answer" if rank is None else "no_score"
            lookup, inputs = trained
            for present in inputs:
                if not present(result):
                    confidence = None
            partition = lookup(result, call)

        if confidence is None or partition is None:
            action, reason = self.policy.refuse(doubt, attempt)
        else:
            action, reason = self.policy.act(confidence, partition, attempt)
        rank = rank or 0
        text, meaning = answer(result, self.target, rank)
        by_word: list[WordConfidence] | None = None
        if words and not (rank and self.target == "text"):
            by_word = word_confidences(result, self.words.get(result.mode or "si"))
        return Decision(
            call=result.call,
            turn=turn,
            action=action,
            reason=reason,
            confidence=confidence,
            threshold=partition.threshold if partition else None,
            partition=partition.name if partition else None,
            text=text,
            meaning=meaning,
            target=self.target,
            rank=rank,
            attempt=attempt,
            model=self.id,
            words=by_word,
            weakest=min(range(len(by_word)), key=[w.confidence for w in by_word].__getitem__) if by_word else None,
        )
