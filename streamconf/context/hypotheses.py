"""A result's distinct hypotheses, with what the list and the call say of each. No label is behind any of it."""

from functools import lru_cache
from itertools import islice, pairwise, repeat
from math import log, log1p

from msgspec import Struct
from msgspec.structs import replace

from streamconf.context.answers import meaning_key
from streamconf.context.calls import Call
from streamconf.events import Result, Target
from streamconf.measures import recognizer
from streamconf.measures.nbest import shares
from streamconf.odds import logit
from streamconf.text import fold

# The names of `Candidate.traits` and of `Hearing.shape`.
TRAITS = (
    *("is_first", "own_confidence", "list_rank", "list_share", "list_lead", "list_word_support"),
    *("length", "pace", "echoes_prompt", "repeats_words", "repeats_answer"),
)
SHAPE = ("list_first_share", "list_size", "list_entropy", "list_margin", "list_margin_per_second", "list_best_score")
NAN = float("nan")

# What a model may know an answer by. WHOLE is the whole of it; PARTS is that and its words, or its intent and slots;
# ALL is those and their pairs, with "<" and ">" for the ends.
Items = tuple[list[str], list[str], list[str]]
WHOLE, PARTS, ALL = range(3)

_LISTED = 20  # hypotheses that are read, unless any could be chosen
_RECENT = 4  # turns in which a repeat is looked for
_PROMPT_END = 200  # characters; callers echo what they heard last
_FAINT = 1e-5  # of a share, below which one is like another
_UNLIKELY = 0.02  # a share under which a rival is not worth its time, unless it could be chosen
_LEAST_LETTERS, _LEAST_SECONDS = 8, 0.3  # added for a pace, since even the shortest answer takes a moment

_ZEROS = repeat(0.0)
_SECRET: Items = [], [], []

_Offer = tuple[str, float, list[str], list[str]]  # a key, its share, and what `take_apart` makes of it


class Candidate(Struct, gc=False):
    """One distinct text or meaning. `key` is empty if it says nothing. A sensitive one has no `items`."""

    key: str
    items: Items
    traits: list[float]


class Hearing(Struct, gc=False):
    """The candidates in the recognizer's order. `support` is the share of the N-best list that holds each word."""

    candidates: list[Candidate]
    shape: list[float]
    support: dict[str, float]
    text: str


def hear(result: Result, call: Call, target: Target, scale: float, usual_pace: float, most: int | None) -> Hearing:
    """The first candidate and its likely rivals, `most` in all; or without that limit, every candidate.

    `scale` multiplies N-best scores before they become shares. A result without a duration is taken to have been said
    at the `usual_pace`.
    """
    if most is not None and result.nbest and len(result.nbest) > _LISTED:
        result = replace(result, nbest=result.nbest[:_LISTED])
    texts = shares(result, scale) or _by_confidence(result)
    offers = _likely(texts, "text", most)
    text, support = next(iter(texts), ""), _support(offers)
    if target == "meaning":
        offers = _likely(_meanings(result), target, most)

    said, meant = [], []
    for turn in islice(reversed(call.turns.values()), _RECENT):
        if turn.text is not None:
            said.append(turn.text)
            meant.append(turn.meaning)
    earlier = said if target == "text" else meant
    repeated = set(" ".join(said).split())
    prompted = _prompt_words(result.prompt[-_PROMPT_END:] if result.prompt and not result.sensitive else "")
    confidence, duration = recognizer(result), result.duration
    own = 0.0 if confidence is None else logit(confidence)
    seconds = log(len(text) + _LEAST_LETTERS) - usual_pace if duration is None else log(duration + _LEAST_SECONDS)

    candidates: list[Candidate] = []
    for rank, (key, share, parts, words) in enumerate(offers):
        traits = [
            0.0 if rank else 1.0,
            0.0 if rank else own,
            log1p(rank),
            log(share + _FAINT),
            -log(1 + _FAINT - share if share < 1 else _FAINT),
            min(map(support.get, words, _ZEROS)) if words else 1.0,
            log1p(len(parts)),
            log(len(key) + _LEAST_LETTERS) - seconds,
            0.0 if prompted.isdisjoint(words) else log1p(len(prompted.intersection(words))),
            0.0 if repeated.isdisjoint(words) else log1p(len(repeated.intersection(words))),
            1.0 if key in earlier else 0.0,
        ]
        candidates.append(Candidate(key, _SECRET if result.sensitive else items_of(key, parts), traits))
    return Hearing(candidates, _shape(result, texts, scale), support, text)


def take_apart(key: str, target: Target) -> tuple[list[str], list[str]]:
    """An answer's parts, and the words that were spoken for it: a text's own, or those of a meaning's values."""
    if target == "text":
        words = key.split()
        return words, words
    intent, *slots = key.split("|")
    parts, words = [intent] if intent else [], []
    for slot in slots:
        name, _, value = slot.partition("=")
        parts += f"{name}=", slot  # a value never seen still has its slot
        words += fold(value).split()
    return parts, words


def items_of(key: str, parts: list[str]) -> Items:
    whole = f'"{key}"'
    return [whole], [whole, *parts], [whole, *parts, *map("\t".join, pairwise(["<", *parts, ">"]))]


def pace(result: Result) -> float | None:
    """The log of the answer's letters a second. An answer that is too short for its audio has left something out."""
    if result.duration is None:
        return None
    return log(len(fold(result.text)) + _LEAST_LETTERS) - log(result.duration + _LEAST_SECONDS)


def ranks(result: Result, target: Target) -> dict[str, int]:
    """Where each candidate's key first stands in the result's own list."""
    keys = [fold(h.text) for h in result.nbest or ()] if target == "text" else map(meaning_key, result.meanings or ())
    found: dict[str, int] = {}
    for rank, key in enumerate(keys):
        found.setdefault(key, rank)
    return found


def _by_confidence(result: Result) -> dict[str, float]:
    """Shares for a list without scores: from its confidences, or else falling by halves."""
    texts: dict[str, float] = {}
    for rank, hypothesis in enumerate(result.nbest or ()):
        own = hypothesis.confidence
        texts.setdefault(fold(hypothesis.text), 0.5 ** (rank + 1) if own is None else own)
    return texts


def _meanings(result: Result) -> dict[str, float]:
    masses: dict[str, float] = {}
    for rank, meaning in enumerate(result.meanings or ()):
        key, own = meaning_key(meaning), meaning.confidence
        masses[key] = masses.get(key, 0.0) + (0.5 ** (rank + 1) if own is None else own)
    return masses


def _likely(offered: dict[str, float], target: Target, most: int | None) -> list[_Offer]:
    kept: list[_Offer] = []
    for key, share in islice(offered.items(), most):
        if share > _UNLIKELY or not kept or most is None:
            parts, words = take_apart(key, target)
            kept.append((key, share, parts, words))
    return kept


def _support(texts: list[_Offer]) -> dict[str, float]:
    support: dict[str, float] = {}
    for _, share, _, words in texts:
        if not support:
            support = dict.fromkeys(words, share)
            continue
        for word in dict.fromkeys(words):
            support[word] = support[word] + share if word in support else share
    return support


def _shape(result: Result, texts: dict[str, float], scale: float) -> list[float]:
    entropy = 0.0
    for share in texts.values():
        entropy -= share * log(share + _FAINT)
    nbest = result.nbest or ()
    first, second = (nbest[0].score if nbest else None), (nbest[1].score if len(nbest) > 1 else None)
    # From the scores themselves, since shares round off to 1 long before a margin stops mattering.
    margin = NAN if first is None or second is None else scale * (first - second)
    per_second = NAN if result.duration is None else margin / (result.duration + 0.1)
    lead = logit(next(iter(texts.values()), 0.0))
    return [lead, float(len(texts)), entropy, margin, per_second, NAN if first is None else first]


@lru_cache(512)
def _prompt_words(prompt: str) -> frozenset[str]:
    return frozenset(fold(prompt).split())
