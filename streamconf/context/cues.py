"""The circumstances of a result, as the context model takes them: named cues, and numbers."""

from collections.abc import Callable, Mapping
from math import floor, log, log10
from typing import Literal

from streamconf.context.callers import SD_MEASURES, sd_measures
from streamconf.context.calls import Call
from streamconf.context.features import category, feature
from streamconf.context.hypotheses import NAN
from streamconf.events import Result
from streamconf.measures import Measure
from streamconf.odds import logit
from streamconf.text import fold

# What a tag, or one of the user's features, has turned out to hold.
Kind = Literal["presence", "number", "category", "text"]
Number = Callable[[Result, Call], float]  # NaN where there is no value

_MEANS = ("count", *(f"{measure}_lift" for measure in SD_MEASURES))
SPEAKER = (
    "caller_answer_share",
    *(f"{scope}_{name}" for scope in ("call", "caller", "caller_answer") for name in _MEANS),
)
# A mean's count only says whether it has settled. Counted further, it would tell how long the line has been running.
_SETTLED = 4
_TEXT_WORDS = 20  # of a text's first, which become cues
_PROBABILITIES = (
    *("recognizer", "meaning_confidence", "weakest_word", "mean_word"),
    *("posterior", "posterior_word", "lattice", "lattice_string"),
)


def cues(result: Result, call: Call, tags: Mapping[str, Kind], features: Mapping[str, Kind]) -> list[str]:
    """What is true of this turn, such as "state=menu". Only the listed tags and features count."""
    found = [f"state={result.state}"] if result.state is not None else []
    if result.sensitive:
        found.append("sensitive")
    for name, (value, _, results_before) in call.tags.items():
        kind = tags.get(name)
        if kind is not None:
            if results_before == call.results:
                found.append(f"tag.{name} in this turn")
            if kind == "category":
                found.append(f"tag.{name}={category(value)}")
            elif kind == "text":
                found += _word_cues(f"tag.{name}", value)
    for name, own in (result.features or {}).items():
        kind = features.get(name)
        if own is not None and (isinstance(own, bool) or not result.sensitive):
            if kind == "category" or kind == "presence":
                found.append(f"features.{name}={category(own)}")
            elif kind == "text":
                found += _word_cues(f"features.{name}", own)
    return found


def _word_cues(name: str, value: object) -> list[str]:
    return [f"{name} has {word}" for word in fold(str(value)[:400]).split()[:_TEXT_WORDS]]


def speaker(result: Result, call: Call) -> list[float]:
    """The values of `SPEAKER`: each speaker-dependent measure less its running means, which needs no labels."""
    own, answers = sd_measures(result), call.history.answers
    of_answer = answers.get(call.phrase(result.text)) if answers else None
    # Speech outside the vocabulary tends to land on one phrase, which then has more than its share.
    said, even = (of_answer[0] or 0) if of_answer else 0, 1 / (len(answers or ()) + 1)
    values = [log((said + _SETTLED * even) / (call.history.answered() + _SETTLED) / even)]
    for means in (call.measures, call.history.measures, of_answer):
        count, *usual = means or (0, *[None] * len(own))
        values.append(min(count or 0, _SETTLED))
        values += [NAN if now is None or mean is None else now - mean for now, mean in zip(own, usual, strict=True)]
    return values


def number(name: str, tuned: Mapping[str, Measure]) -> Number:
    """A feature by name, or `since.TAG` for the time since a tag, on a scale that suits a linear model."""
    kind, _, key = name.partition(".")
    if kind == "since":
        return _since(key)
    value_of = feature(name, tuned)
    spread = logit if name in _PROBABILITIES else _log if name == "variance" else _blunt if key else float

    def value(result: Result, call: Call) -> float:
        found = value_of(result, call)
        return NAN if found is None or isinstance(found, str) else spread(found)

    return value


def _since(name: str) -> Number:
    """In log seconds; where times are missing, a turn counts as five."""

    def value(result: Result, call: Call) -> float:
        if name not in call.tags:
            return NAN
        _, time, results_before = call.tags[name]
        if time is None or result.time is None:
            return log(1 + 5 * (1 + call.results - results_before))
        return log(1 + (result.time - time)) if result.time > time else 0.0

    return value


def _log(value: float) -> float:
    return log(value) if value > 0 else value


def _blunt(value: float) -> float:
    """A large number of the user's may be a PIN or an account, and a tree would keep it as a boundary."""
    return float(value) if -1000 < value < 1000 else float(round(value, 1 - floor(log10(abs(value)))))
