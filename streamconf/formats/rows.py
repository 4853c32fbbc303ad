"""Results from a CSV file, one a row."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from streamconf.errors import InputError
from streamconf.events import Hypothesis, Label, Meaning, Result, Value
from streamconf.files import PathLike
from streamconf.formats.tables import Row, read_table
from streamconf.formats.turns import checked
from streamconf.formats.vendors.node import Scale, rescale

_SYNONYMS = {
    "call": ("call_id", "callid", "call_sid", "callsid", "session", "session_id"),
    "caller": ("caller_id", "ani"),
    "time": ("timestamp",),
    "text": ("text_1", "hypothesis", "hyp", "recognized", "recognized_text", "transcript", "speechresult"),
    "confidence": ("confidence_1", "conf"),
    "score": ("score_1",),
    "label": ("label_text", "reference", "ref", "truth"),
    "correct": ("label_correct",),
    "oov": ("label_oov",),
}
_ALIASES = {alias: name for name, aliases in _SYNONYMS.items() for alias in aliases}
_TEXTS = ("caller", "state", "prompt", "recognizer", "audio")
_KNOWN = re.compile(
    "|".join((*_SYNONYMS, *_TEXTS, "turn|mode|status|intent|label_intent|duration|frames|filler|sensitive"))
    + r"|(?:text|score|confidence)_\d+|(?:slot|label_slot|feature)_.+"
)
_NUMBER = re.compile(r"[-+\u2212]?(?!0\d)[\d.,]*\d(?:[eE][-+]?\d+)?%?")  # "007" is a code, and stays text
_SPREADSHEET_DAYS = range(36_526, 73_051)  # the years 2000 to 2099


def read_rows(path: PathLike, name: str, scale: Scale | None, note: Callable[[str], None]) -> Iterator[Result]:
    """A result for each row. Without a `call` column, each is a call of its own, numbered after `name`."""
    count = 0
    for count, row in enumerate(read_table(path, ["text"], _ALIASES), 1):
        if count == 1 and (unknown := [column for column in row.cells if not _KNOWN.fullmatch(column)]):
            # Taken as features unasked, a column such as "wer" would hand the model the truth.
            note(f"{path}: ignored the columns {', '.join(unknown)}; to keep one, name it feature_NAME")
        if "call" in row.cells and not row.text("call"):
            raise row.error("call", "is empty; every row needs its call")
        result = _result(row, row.text("call") or f"{name}-{count}", scale)
        try:
            yield checked(result)
        except InputError as error:
            raise InputError(f"{path}, line {row.line}: {error}") from None
    if not count:
        raise InputError(f"{path}: no rows below the header")


def _result(row: Row, call: str, scale: Scale | None) -> Result:
    nbest = [_hypothesis(row, "", scale)]
    while row.text(f"text_{len(nbest) + 1}"):
        nbest.append(_hypothesis(row, f"_{len(nbest) + 1}", scale))
    meaning = Meaning(row.text("intent"), _group(row, "slot_") or None)
    label = Label(
        row.text("label"),
        row.text("label_intent"),
        _group(row, "label_slot_") or None,
        row.flag("oov"),
        row.flag("correct"),
    )
    answered = bool(nbest[0].text) or meaning != Meaning()
    fields: dict[str, Any] = {name: row.text(name) for name in _TEXTS}
    fields["mode"] = _choice(row, "mode", ("si", "sd"))
    fields["status"] = _choice(row, "status", ("ok", "no_input", "no_match")) or (None if answered else "no_input")
    return Result(
        call=call,
        turn=row.integer("turn"),
        time=_time(row),
        confidence=nbest[0].confidence if answered else None,
        nbest=nbest if nbest[0].text or len(nbest) > 1 else None,
        meanings=None if meaning == Meaning() else [meaning],
        duration=row.number("duration"),
        frames=row.integer("frames"),
        filler=row.number("filler"),
        features={name: _feature(row, f"feature_{name}") for name in _group(row, "feature_")} or None,
        sensitive=row.flag("sensitive"),
        label=None if label == Label() else label,
        **fields,
    )


def _hypothesis(row: Row, suffix: str, scale: Scale | None) -> Hypothesis:
    column = f"confidence{suffix}"
    try:
        score, confidence = rescale(row.number(column), 1 if row.cells.get(column, "").endswith("%") else scale)
    except ValueError as error:
        raise row.error(column, str(error)) from None
    given = row.number(f"score{suffix}")
    return Hypothesis(row.text(f"text{suffix}") or "", score if given is None else given, confidence)


def _group(row: Row, prefix: str) -> dict[str, Value | None]:
    return {
        column.removeprefix(prefix): cell for column, cell in row.cells.items() if cell and column.startswith(prefix)
    }


def _feature(row: Row, column: str) -> Value | None:
    cell = row.cells[column]
    if cell.lower() in ("true", "false"):
        return row.flag(column)
    return row.number(column) if _NUMBER.fullmatch(cell) and cell.count(".") < 2 else cell


def _choice(row: Row, column: str, choices: tuple[str, ...]) -> str | None:
    letters = re.sub(r"[\s_-]", "", row.cells.get(column, "").lower())
    choice = next((choice for choice in choices if choice.replace("_", "") == letters), None)
    if letters and not choice:
        raise row.error(column, f"is not one of {', '.join(choices)}")
    return choice


def _time(row: Row) -> float | None:
    cell = row.cells.get("time", "")
    if not re.search(r"\d[-/:]\d|\d\.\d+\.\d", cell):
        seconds = row.number("time")
        if seconds is not None and int(seconds) in _SPREADSHEET_DAYS:
            raise row.error("time", "looks like a spreadsheet's day number; save the column as 2026-03-01 14:05:00")
        return seconds
    try:
        moment = datetime.fromisoformat(cell.replace("/", "-"))
    except ValueError:
        raise row.error("time", "is neither epoch seconds nor an ISO date, such as 2026-03-01 14:05:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
