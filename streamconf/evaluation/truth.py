"""Whether an answer is right, by its result's label."""

from streamconf.context.features import category
from streamconf.evaluation.alignment import mark_words
from streamconf.evaluation.spelling import Spellings
from streamconf.events import Label, Meaning, Result, Target
from streamconf.text import fold


def spells_out(label: Label | None, target: Target) -> bool:
    """Whether a label says what the right answer is, and not just whether the recognizer found it."""
    if label is None:
        return False
    return label.text is not None if target == "text" else label.intent is not None or label.slots is not None


def is_labelled(result: Result, target: Target) -> bool:
    """Whether the result can be judged. Only such results count in "all"."""
    label = result.label
    return label is not None and (spells_out(label, target) or label.correct is not None or bool(label.oov))


def is_right(result: Result, target: Target, rank: int, spellings: Spellings) -> bool:
    """Whether this rank of the target's list, which must exist, is the labelled answer.

    A bare `correct` speaks of the recognizer's first choice alone, so no other counts as right under it.
    """
    label = result.label
    if label is None or not spells_out(label, target):
        return rank == 0 and label is not None and bool(label.correct)
    if target == "text":
        return spellings.same((result.nbest or [])[rank].text, label.text or "")
    meaning = (result.meanings or [])[rank]
    if (meaning.intent or "").casefold() != (label.intent or "").casefold():  # spreadsheets capitalize what is typed
        return False
    heard, said = _slots(meaning), _slots(label)
    return heard.keys() == said.keys() and all(spellings.same(heard[name], said[name]) for name in said)


def word_marks(answer: str, said: str, spellings: Spellings) -> list[bool]:
    """Whether each word of the folded answer is right."""
    return mark_words(fold(answer).split(), spellings.respell(said, answer))


def _slots(holder: Meaning | Label) -> dict[str, str]:
    slots = holder.slots or {}
    return {name.casefold(): text for name, value in slots.items() if (text := category(value)) is not None}
