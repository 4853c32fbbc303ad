"""What the rest of a call says of a result: the third and fourth feature levels of the call-context paper.

These become the result's `features`, which the context model types and learns from like any others. They never rest
on a label, on one of our decisions or on a sensitive turn.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from msgspec import Struct
from rapidfuzz.distance import Indel

from streamconf.context.answers import meaning_key
from streamconf.context.callers import belief
from streamconf.context.calls import MAX_TAGS, MAX_TURNS
from streamconf.events import Feedback, Result, Tag, Value
from streamconf.text import fold

_SOON = 3  # turns in which a caller repeats or corrects an answer
_RIVALS = 10  # hypotheses
_LONGEST = 400  # characters of a text that are compared
_MOST_FEATURES = 256  # that a result may have

_Found = Iterator[tuple[str, Value | None]]


class Exchange(Struct, gc=False):
    """One result with its words folded, and what followed before the next. `result` has lost its lists and label."""

    result: Result
    belief: float | None
    texts: list[str]  # distinct, the answer first
    slots: dict[str, str]
    tags: dict[str, Value]
    correct: bool | None = None

    @classmethod
    def of(cls, result: Result) -> "Exchange":
        texts = dict.fromkeys(_folded(hypothesis.text) for hypothesis in (result.nbest or ())[:_RIVALS])
        meanings = result.meanings and result.meanings[:1]
        slots = (meanings[0].slots or {}) if meanings else {}
        light = Result(
            call=result.call,
            time=result.time,
            state=result.state,
            prompt=result.prompt and _folded(result.prompt),
            status=result.status,
            duration=result.duration,
            meanings=meanings,
        )
        values = {name: _folded(value) for name, value in slots.items() if value is not None}
        return cls(light, belief(result), list(texts) or [""], values, {})

    @property
    def meaning(self) -> str:
        return meaning_key(self.result.meanings[0]) if self.result.meanings else ""

    @property
    def intent(self) -> str | None:
        return self.result.meanings[0].intent if self.result.meanings else None


class Story:
    """A call from its earliest result that has not yet been `review`ed. Results are reviewed in their order."""

    def __init__(self) -> None:
        self._exchanges: dict[int, Exchange] = {}  # by turn
        self._latest: Exchange | None = None
        self._by_operator: dict[str, Value] = {}

    def add_result(self, result: Result, turn: int) -> None:
        """A sensitive result leaves nothing, and nor do the tags that answer it, which may read the secret back."""
        self._latest = None if result.sensitive else Exchange.of(result)
        if self._latest is not None:
            self._exchanges[turn] = self._latest

    def add_tag(self, tag: Tag) -> None:
        tags = self._by_operator if tag.by == "operator" else self._latest.tags if self._latest else {}
        if len(tags) < MAX_TAGS or tag.name in tags:
            tags[tag.name] = True if tag.value is None else tag.value

    def add_feedback(self, feedback: Feedback) -> None:
        if (exchange := self._exchanges.get(feedback.turn)) is not None and exchange.correct is None:
            exchange.correct = feedback.correct

    def review(self, result: Result, turn: int) -> dict[str, Value | None] | None:
        """The result's own features, and those of hindsight. The story then forgets it."""
        own = self._exchanges.pop(turn, None)
        if own is None:
            return result.features
        later = list(islice(self._exchanges.values(), MAX_TURNS))
        found = chain(_course(own, later), _repeats(own, later), _echoes(own, later), _tags(own, self._by_operator))
        features = dict(result.features or {})
        features.update(islice((pair for pair in found if pair[1] is not None), _MOST_FEATURES - len(features)))
        return features


def _course(own: Exchange, later: list[Exchange]) -> _Found:
    """Where the dialog went next, and how well the caller was heard there."""
    yield "later.feedback", own.correct
    yield "later.results", len(later)
    if not later:
        return
    after = later[0].result
    beliefs = [exchange.belief for exchange in later if exchange.belief is not None]
    yield "later.confidence", later[0].belief
    yield "later.call_confidence", sum(beliefs) / len(beliefs) if beliefs else None
    yield "later.status", after.status or "ok"
    yield "later.intent", later[0].intent
    yield "later.text", later[0].texts[0]
    yield "later.state", after.state
    if after.state is not None:
        yield "later.same_state", after.state == own.result.state
    if after.prompt:
        yield "later.same_prompt", after.prompt == own.result.prompt
    if after.time is not None and own.result.time is not None:
        yield "later.pause", after.time - own.result.time - (after.duration or 0.0)


def _repeats(own: Exchange, later: list[Exchange]) -> _Found:
    """Whether the caller said it again, and whether it was then heard alike."""
    if not later:
        return
    answer, rivals, soon = own.texts[0], set(own.texts[1:]) - {""}, later[:_SOON]
    answers = [exchange.texts[0] for exchange in later]
    yield "later.same_text", answer == answers[0]
    yield "later.times_said", answers.count(answer)
    yield "later.times_rival_said", sum(text in rivals for text in answers)
    yield "later.times_listed", sum(answer in exchange.texts[1:] for exchange in later)
    yield "later.likeness", Indel.normalized_similarity(answer, answers[0])
    near = [Indel.normalized_similarity(answer, text) for text in answers[:_SOON] if text != answer]
    yield "later.near_miss", max(near, default=0.0)
    if own.meaning:
        yield "later.same_intent", own.intent == later[0].intent
        yield "later.same_meaning", own.meaning == later[0].meaning
    if own.slots:
        pairs = [(value, one.slots[name]) for one in soon for name, value in own.slots.items() if name in one.slots]
        yield "later.slot_changed", any(value != new for value, new in pairs)
        yield "later.slot_repeated", any(value == new for value, new in pairs)
    yield from _support("later.said", own, answers)


def _echoes(own: Exchange, later: list[Exchange]) -> _Found:
    """Whether the system took the answer up, in its next prompts and tags."""
    prompts = [exchange.result.prompt for exchange in later[:_SOON] if exchange.result.prompt]
    tags = [value for exchange in (own, *later[: _SOON - 1]) for value in exchange.tags.values()]
    yield from _support("later.echoed", own, [*prompts, *_texts(tags)])


def _tags(own: Exchange, by_operator: dict[str, Value]) -> _Found:
    yield from _support("operator.echoed", own, _texts(by_operator.values()))
    for prefix, tags in (("operator", by_operator), ("later", own.tags)):
        for name, value in tags.items():
            yield f"{prefix}.tag.{name[:200]}", value


def _support(name: str, own: Exchange, texts: list[str]) -> _Found:
    """The shares of the answer's words and slot values that the texts hold, and of words that only its rivals have."""
    if not texts:
        return
    there = {word for text in texts for word in text.split()}
    answer, *rivals = [set(text.split()) for text in own.texts]
    slots = {word for value in own.slots.values() for word in value.split()}
    for part, words in (("words", answer), ("slots", slots), ("rival_words", set[str]().union(*rivals) - answer)):
        if words:
            yield f"{name}_{part}", len(words & there) / len(words)


def _texts(values: Iterable[Value]) -> list[str]:
    return [_folded(value) for value in values if not isinstance(value, bool)]


def _folded(value: Value) -> str:
    return fold(str(value)[:_LONGEST])
