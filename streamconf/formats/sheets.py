"""Drawing a fair sample of results into a CSV sheet for transcribers."""

import csv
import heapq
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import msgspec

from streamconf.context.callers import Callers
from streamconf.context.features import category
from streamconf.engine import Engine
from streamconf.events import Event, Result, as_event
from streamconf.model import Model

# Consonants alone: no spreadsheet takes them for a number, a date or a word, or counts on from them.
_LETTERS = "bcdfghjkmnpqrstv"
_FROM_HEX = str.maketrans("0123456789abcdef", _LETTERS)
ROW_ID = re.compile(f"[{_LETTERS}]{{16}}")

_COLUMNS = (
    *("id", "call", "turn", "state", "prompt", "audio", "start", "end"),
    *("recognized", "recognized_intent", "recognized_slots", "correct", "label", "label_intent", "label_slots"),
)
# A cell also begins after a semicolon, where the sheet is opened in a locale that parts cells with those.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-=+@\uff0d\uff1d\uff0b\uff20])")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@dataclass(slots=True)
class Sample:
    """The sheet's `rows`, drawn from `results` results. `sensitive` more were never in the draw."""

    rows: list[dict[str, str]]
    results: int
    sensitive: int


def row_id(result: Result, turn: int) -> str:
    """A result's name in a sheet. It covers the content, as another log may use the same call and turn again."""
    content = result.call, turn, float(result.time or 0), result.audio, result.text, float(result.confidence or 0)
    return blake2b(msgspec.msgpack.encode(content), digest_size=8).hexdigest().translate(_FROM_HEX)


def numbered(events: Iterable[Event | Mapping[str, Any]]) -> Iterator[tuple[Event, int | None]]:
    """Each event, with the turn that the engine gives it if it is a result and not a retry."""
    engine = Engine(Model.blank(), callers=Callers(memory=2**20))  # no number depends on their histories
    for event in map(as_event, events):
        retries = engine.retries
        decision = engine.handle(event)
        yield event, decision.turn if decision and engine.retries == retries else None


def draw(
    events: Iterable[Event | Mapping[str, Any]], size: int, *, seed: int = 0, skip: int = 0, answers: bool = False
) -> Sample:
    """`size` results, each as likely as any other, in one pass. With `answers`, rows show the recognizer's.

    The seed shuffles all results, and the sample is the first of them after `skip`. So the top of a sheet is as
    fair as the whole, and a second sheet can go on where the first ended.
    """
    kept: list[tuple[int, int, dict[str, str]]] = []  # a heap, whose top is the next to lose its place
    results = sensitive = 0
    for result, turn in numbered(events):
        if turn is None or not isinstance(result, Result):
            continue
        if result.sensitive:
            sensitive += 1
            continue
        results += 1
        name = row_id(result, turn)
        lot = int.from_bytes(blake2b(f"{seed} {name}".encode(), digest_size=8).digest())
        if len(kept) < skip + size:
            heapq.heappush(kept, (lot, results, _row(name, result, turn, answers)))
        elif lot > kept[0][0]:
            heapq.heapreplace(kept, (lot, results, _row(name, result, turn, answers)))
    return Sample([row for _, _, row in sorted(kept, reverse=True)[skip:]], results, sensitive)


def as_csv(rows: Sequence[Mapping[str, str]]) -> str:
    """The sheet, in which no cell can run as a formula."""
    text = io.StringIO()
    used = {name for row in rows for name in row}
    writer = csv.DictWriter(text, sorted(used, key=_COLUMNS.index))
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _FORMULA.sub(r"\1'", _CONTROL.sub(" ", cell)) for name, cell in row.items()})
    return text.getvalue()


def _row(name: str, result: Result, turn: int, answers: bool) -> dict[str, str]:
    row = {"id": name, "call": result.call, "turn": str(turn), "state": result.state or ""}
    row |= {"prompt": result.prompt or "", "audio": result.audio or ""}
    if result.words and (start := result.words[0].start) is not None and (end := result.words[-1].end) is not None:
        row |= {"start": f"{start:.2f}", "end": f"{end:.2f}"}
    if answers:
        row["recognized"] = result.text
        if result.meanings:
            slots = (result.meanings[0].slots or {}).items()
            row["recognized_intent"] = result.meanings[0].intent or ""
            row["recognized_slots"] = "; ".join(f"{slot}={category(v)}" for slot, v in slots if v is not None)
        row["correct"] = ""
    row["label"] = ""
    if result.meanings:
        row |= {"label_intent": "", "label_slots": ""}
    return row
