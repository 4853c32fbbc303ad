"""Caller history: capped counts and decaying means, so that months of service look like the training log."""

import secrets
from collections import OrderedDict
from collections.abc import Iterable
from hashlib import blake2b
from math import log

from msgspec import Struct

from streamconf.events import Result
from streamconf.measures import acoustic, filler, posterior, recognizer, variance

SPAN = 32  # results that a mean remembers; older ones fade
ANSWER_SPAN = 256  # results that the means of all of a caller's answers remember between them
MAX_ANSWERS = 64  # enrolled phrases remembered for one caller

# A count, then the mean of each of SD_MEASURES; None for one never seen.
Means = tuple[float | None, ...]
SD_MEASURES = ("log_variance", "filler", "acoustic")


class Observation(Struct, array_like=True, gc=False):
    """What one result or one feedback says about its caller. Histories change only by these."""

    belief: float | None = None
    correct: bool | None = None
    measures: Means | None = None  # speaker-dependent results only
    answer: str | None = None  # hashed


class History(Struct, omit_defaults=True, gc=False):
    """How one caller has been recognized."""

    results: int = 0
    rate: float | None = None
    feedbacks: int = 0
    confirmed: float | None = None
    measures: Means | None = None
    answers: dict[str, Means] | None = None  # least recently said first

    def observe(self, seen: Observation) -> None:
        if seen.belief is not None:
            if self.results < SPAN:
                self.results += 1
            self.rate = seen.belief if self.rate is None else self.rate + (seen.belief - self.rate) / self.results
        if seen.correct is not None:
            count = self.feedbacks = min(self.feedbacks + 1, SPAN)
            self.confirmed = (self.confirmed or 0.0) + (seen.correct - (self.confirmed or 0.0)) / count
        if seen.measures is not None:
            self.measures = blend(self.measures, seen.measures)
            if seen.answer is not None:
                answers = self.answers = self.answers or {}
                answers[seen.answer] = blend(answers.pop(seen.answer, None), seen.measures, ANSWER_SPAN)
                if self.answered() > ANSWER_SPAN:  # all fade alike, so that their counts keep their proportions
                    answers.update({key: ((count or 0) / 2, *means) for key, (count, *means) in answers.items()})
                if len(answers) > MAX_ANSWERS:
                    del answers[next(iter(answers))]

    def answered(self) -> float:
        """The sum of the answers' counts."""
        return sum([means[0] or 0 for means in self.answers.values()]) if self.answers else 0

    def copy(self) -> "History":
        answers = self.answers and dict(self.answers)
        return History(self.results, self.rate, self.feedbacks, self.confirmed, self.measures, answers)

    @property
    def size(self) -> int:
        """Bytes in memory, a little overstated."""
        return 600 + 300 * len(self.answers) if self.answers else 400


def blend(means: Means | None, values: Means, span: int = SPAN) -> Means:
    """Running means after one more set of values."""
    if means is None:
        return (1, *values)
    count = min((means[0] or 0) + 1, span)
    pairs = zip(means[1:], values, strict=True)
    return (count, *[new if old is None else old if new is None else old + (new - old) / count for old, new in pairs])


def belief(result: Result) -> float | None:
    """How well a result went by its raw scores alone, from 0 to 1. Silence says nothing of the caller's speech."""
    if not result.ok:
        return 0.0 if result.status == "no_match" else None
    confidence = recognizer(result)
    return posterior(result) if confidence is None else confidence


def sd_measures(result: Result) -> Means:
    """The SD_MEASURES of a result: those whose usual level differs from speaker to speaker, and phrase to phrase."""
    spread = variance(result) if len(result.nbest or ()) > 1 else None
    return log(spread) if spread and spread > 0 else None, filler(result), acoustic(result)


class Callers:
    """The histories held in memory, under hashed ids. Past `memory` bytes, the longest unheard is dropped.

    `key` makes the hashes; boxes that share a store must share it. `ignored` lists ids that stand for many people,
    such as a trunk. While `unsaved` is a list, every observation is also added to it, for a store to take.
    """

    def __init__(self, key: bytes | None = None, ignored: Iterable[str] = (), memory: int = 20 * 2**20) -> None:
        self._hasher = blake2b(key=key or secrets.token_bytes(32), digest_size=32)
        self._ignored = {"", "anonymous", *(caller.strip().lower() for caller in ignored)}
        self._histories: OrderedDict[str, History] = OrderedDict()
        self._room = memory
        self.unsaved: list[tuple[str, Observation]] | None = None
        self.changed: set[str] = set()  # at least the callers in `unsaved`
        self.evicted = 0

    @classmethod
    def offline(cls, ignored: Iterable[str] = ()) -> "Callers":
        """With room for millions, so that training and evaluation remember what a sidecar with a store would."""
        return cls(ignored=ignored, memory=2**30)

    def __len__(self) -> int:
        return len(self._histories)

    def __contains__(self, digest: str) -> bool:
        return digest in self._histories

    def identify(self, caller: str | None) -> tuple[str, str] | None:
        """A caller's hashed id, and the salt for hashing their phrases. None for one who has no history."""
        if caller is None or caller.strip().lower() in self._ignored:
            return None
        hasher = self._hasher.copy()
        hasher.update(caller.encode(errors="replace"))
        digest = hasher.hexdigest()
        return digest[:32], digest[32:]

    def recall(self, digest: str) -> History:
        """A copy of a caller's history, for a call that is beginning."""
        history = self._histories.get(digest)
        return History() if history is None else history.copy()

    def put(self, digest: str, history: History) -> None:
        """Hold a history, such as one fetched from a store."""
        self.forget(digest)
        self._histories[digest] = history
        self._room -= history.size
        while self._room < 0 and len(self._histories) > 1:
            self.forget(next(iter(self._histories)))
            self.evicted += 1

    def forget(self, digest: str) -> None:
        if (history := self._histories.pop(digest, None)) is not None:
            self._room += history.size

    def observe(self, digest: str, seen: Observation) -> None:
        if self.unsaved is not None:
            self.unsaved.append((digest, seen))
            self.changed.add(digest)
        history = self._histories.get(digest)
        if history is not None and seen.answer is None:  # its size will not change
            self._histories.move_to_end(digest)
            history.observe(seen)
        elif history is not None or self.unsaved is None:  # with a store, a new history would hide the stored one
            self.forget(digest)
            history = history or History()
            history.observe(seen)
            self.put(digest, history)
