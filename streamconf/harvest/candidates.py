"""What one result offers to a harvest: all of its text, or its words one by one."""

from msgspec import Struct

from streamconf.evaluation.spelling import Spellings
from streamconf.evaluation.truth import is_labelled, is_right, word_marks
from streamconf.events import Decision, Result
from streamconf.harvest.stretches import Timed, levels, timed_words
from streamconf.model import Model
from streamconf.model.words import word_confidences
from streamconf.text import fold


class Piece(Struct, array_like=True, gc=False):
    """An utterance or a word. A harvest keeps it by its `level`: see `stretches.levels`.

    `probability` is that it is right, where the model can tell; `right` is the truth, where a label tells it.
    """

    confidence: float
    level: float
    probability: float | None
    right: bool | None


def utterance(result: Result, decision: Decision, model: Model, spellings: Spellings) -> list[Piece]:
    """The judged text as one piece, or none if it has no words or no score."""
    confidence = decision.confidence
    # A meaning from further down the list says that the first text is wrong, and not which is right.
    if confidence is None or not fold(decision.text) or (decision.rank and model.target == "meaning"):
        return []
    right = is_right(result, "text", decision.rank, spellings) if is_labelled(result, "text") else None
    probability = model.probability(result, decision) if model.target == "text" else None
    return [Piece(confidence, confidence, probability, right)]


def words(result: Result, model: Model, spellings: Spellings, min_seconds: float) -> tuple[list[Timed], list[Piece]]:
    """The recognizer's own answer, a piece for each word: only it has times. Nothing without times and confidences."""
    scorer = model.words.get(result.mode or "si")
    timed = timed_words(result) if result.ok else []
    rated = timed and word_confidences(result, scorer)
    if not rated:
        return [], []
    said = result.label.text if result.label else None
    marks = None if said is None else word_marks(result.text, said, spellings)
    confidences = [min(rated[part].confidence for part in word.parts) for word in timed]
    return timed, [
        Piece(own, level, own if scorer else None, all(marks[part] for part in word.parts) if marks else None)
        for word, own, level in zip(timed, confidences, levels(timed, confidences, min_seconds), strict=True)
    ]
