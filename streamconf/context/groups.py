"""The groups of evidence that the context model can be told to do without, and the hindsight that it can be given."""

from typing import Literal, get_args

# `later` is the rest of the automated dialog; `operator` is that, and what a human operator did.
Hindsight = Literal["later", "operator"]
HINDSIGHTS: tuple[Hindsight, ...] = get_args(Hindsight)

# How the names of each group's features and cues begin. The first that fits counts.
_BEGINNINGS = {
    "tags": ("tag.", "since."),
    "features": ("features.",),
    "labels": ("label_",),
    "caller": ("caller_", "confidence_lift"),
    "call": ("call_", "previous_", "state", "sensitive", "pause", "hour", "echoes_", "repeats_"),
    "nbest": ("list_", "posterior", "variance"),
    "words": ("word_count", "length", "pace"),
    "recognizer": ("",),
}
GROUPS = tuple(_BEGINNINGS)


def group(name: str) -> str:
    """The group of a feature or cue."""
    return next(group for group, beginnings in _BEGINNINGS.items() if name.startswith(beginnings))
