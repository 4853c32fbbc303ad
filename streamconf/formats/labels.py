"""Joining a transcribed sheet back to the results that it was drawn from."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from streamconf.errors import InputError
from streamconf.events import Event, Label, Result, Value
from streamconf.files import PathLike
from streamconf.formats.sheets import ROW_ID, numbered, row_id
from streamconf.formats.tables import Row, read_table
from streamconf.numerals import same_but_for_numerals
from streamconf.text import fold

# "text", "transcript" and "intent" are no aliases: to `convert` they are the recognizer's, which is always "right".
_ALIASES = dict.fromkeys(("label_text", "reference", "ref", "truth", "said", "transcription"), "label")
_ALIASES |= {"call_id": "call", "label_correct": "correct", "label_oov": "oov"}
_LABEL_COLUMNS = ("label", "label_intent", "label_slots", "correct", "oov")
_MARK = re.compile(r"\[[^\[\]]*\]")
_UNCLEAR = re.compile(r"\[\s*(?:unclear|inaudible|unintelligible|unk|\?+)\s*\]", re.IGNORECASE)
# What a spreadsheet makes of 4111111111111111, of 1/2 and of "+1 555".
_MANGLED = re.compile(
    r"\d(?:[.,]\d+)?E\+\d+|\d\d?-(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)"
    r"|#(?:NAME\?|N/A|[A-Z/0]{3,}!)|Err:\d+"
)
_NUMERAL, _LEADING_ZERO = re.compile(r"[0-9]+"), re.compile(r"0[0-9]")
_MOST_ZEROS = 4  # that a spreadsheet is suspected of having dropped
_LISTED = 5

_Key = str | tuple[str, int]  # a row's id, or else its call and turn


@dataclass(slots=True)
class _Entry:
    label: Label
    line: int


class Labels:
    """The filled rows of a sheet, and which of them have found their result. Any fault raises `InputError`."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self._entries: dict[_Key, _Entry] = {}
        self._matched: set[_Key] = set()
        self._shortened: list[int] = []  # lines
        for row in read_table(path, ["call", "turn"], _ALIASES):
            if (label := _label(row)) is not None:
                self._agree(self._entries.setdefault(_key(row), entry := _Entry(label, row.line)), entry)
        if not self._entries:
            raise InputError(f"{path}: no row is filled in; write what the caller said in the column 'label'")

    def __len__(self) -> int:
        return len(self._entries)

    def rewind(self) -> None:
        """Forget what has matched, before going through the results again."""
        self._matched.clear()
        self._shortened.clear()

    def attach(self, result: Result, turn: int) -> Result:
        """The result, or a copy of it with the sheet's label. Give each result once, and no retries."""
        keys = [key for key in (row_id(result, turn), (result.call, turn)) if key in self._entries]
        if not keys:
            return result
        entry = self._entries[keys[0]]
        self._agree(entry, self._entries[keys[-1]])
        if not self._matched.isdisjoint(keys):
            raise InputError(
                f"{self.path}, line {entry.line}: call {result.call!r} has turn {turn} more than once in the logs, and "
                "this label could be either's. Give each log once and each call a name of its own, or remove the row"
            )
        self._matched.update(keys)
        if _lacks_zeros(entry.label.text or "", result.text):
            self._shortened.append(entry.line)
        return replace(result, label=entry.label)

    def unmatched(self) -> list[int]:
        """The lines whose labels have found no result."""
        return [entry.line for key, entry in self._entries.items() if key not in self._matched]

    def complaints(self) -> list[str]:
        """A sentence on any labels that have found no result, and one on any that a spreadsheet may have shortened."""
        found = []
        if lines := self.unmatched():
            found.append(
                f"{self.path}: {len(lines):,} of {len(self):,} labels match no result ({_listed(lines)}); "
                "are these all the logs that the sheet was drawn from, unchanged?"
            )
        # Labels that have kept their zeros show that the column was text, and that it was the recognizer that erred.
        kept = sum(bool(_LEADING_ZERO.match(entry.label.text or "")) for entry in self._entries.values())
        if len(self._shortened) > kept:
            found.append(
                f"{self.path}, {_listed(sorted(self._shortened))}: the label is the recognizer's answer less its "
                "leading zeros, so the answer counts as wrong. If a spreadsheet dropped them, format the column as "
                "text and type them again"
            )
        return found

    def _agree(self, one: _Entry, other: _Entry) -> None:
        if one.label != other.label:
            raise InputError(f"{self.path}, lines {one.line} and {other.line}: two different labels for one result")


def with_labels(
    events: Iterable[Event | Mapping[str, Any]], path: PathLike, *, warn: Callable[[str], object] = warnings.warn
) -> Iterable[Event]:
    """The events, with the labels of the sheet at `path` in place of their own. It iterates as often as they do.

    `warn` is told once of labels that match no result, or that may have lost their leading zeros. If none matches, or
    one matches two, it raises `InputError`.
    """
    return _Labelled(events, Labels(path), warn)


@dataclass
class _Labelled:
    events: Iterable[Event | Mapping[str, Any]]
    labels: Labels
    warn: Callable[[str], object]
    warned: bool = False

    def __iter__(self) -> Iterator[Event]:
        labels = self.labels
        labels.rewind()
        for event, turn in numbered(self.events):
            yield labels.attach(event, turn) if turn is not None and isinstance(event, Result) else event
        complaints = labels.complaints()
        if len(labels.unmatched()) == len(labels):
            raise InputError(complaints[0])
        if not self.warned:
            self.warned = True
            for complaint in complaints:
                self.warn(complaint)


def _listed(lines: list[int]) -> str:
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:_LISTED]))}{', ...' if lines[_LISTED:] else ''}"


def _lacks_zeros(label: str, answer: str) -> bool:
    """Whether the label is what a spreadsheet would make of the answer, as 7 is of "double oh seven"."""
    padded = ("0" * zeros + label for zeros in range(1, _MOST_ZEROS + 1))
    return bool(_NUMERAL.fullmatch(label)) and any(same_but_for_numerals(fold(answer), one) for one in padded)


def _key(row: Row) -> _Key:
    """An id alone decides, since a spreadsheet may have turned the call 007 into 7, which is another's name."""
    name = (row.text("id") or "").lower()
    if ROW_ID.fullmatch(name):
        return name
    if "id" in row.cells:
        raise row.error("id", "is not an id that `sheet` wrote; restore it, or remove the column to join by call")
    call, turn = row.text("call"), row.integer("turn")
    if call is None or turn is None:
        raise row.error("call" if call is None else "turn", "is empty; a label needs its call and turn")
    if _MANGLED.fullmatch(call):
        raise row.error("call", "was changed by a spreadsheet; format the column as text and enter it again")
    return call.removeprefix("'"), turn


def _label(row: Row) -> Label | None:
    if row.cells.keys().isdisjoint(_LABEL_COLUMNS):
        raise InputError(f"{row.path}: no column named 'label'; give that name to the one with what the caller said")
    if any(_UNCLEAR.search(row.cells.get(column, "")) for column in _LABEL_COLUMNS):
        return Label(correct=False)  # leaving out the hardest turns would hide their false accepts
    label = Label(_words(row, "label"), _words(row, "label_intent"), _slots(row), row.flag("oov"), row.flag("correct"))
    if label.slots and label.intent is None and "label_intent" in row.cells:
        raise row.error("label_intent", "is empty beside slots; give the intent, or [nothing] if there is none")
    try:
        msgspec.convert(msgspec.to_builtins(label), Label)
    except msgspec.ValidationError as error:
        raise InputError(f"{row.path}, line {row.line}: {error}") from None
    return None if label == Label() else label


def _words(row: Row, column: str) -> str | None:
    """None for a blank cell, and empty for one that holds only marks, such as [nothing] or [cough]."""
    if (cell := row.text(column)) is None:
        return None
    if _MANGLED.fullmatch(cell):
        raise row.error(column, "was changed by a spreadsheet; format the column as text and type it again")
    words = " ".join(_MARK.sub(" ", cell.removeprefix("'")).split())
    if fold(words) and words.upper() not in ("N/A", "NULL"):
        return words
    if words or not _MARK.search(cell):
        raise row.error(column, "holds no word; write [nothing] for silence or [unclear], or leave it blank to skip it")
    return ""


def _slots(row: Row) -> dict[str, Value | None] | None:
    slots: dict[str, Value | None] = {}
    for pair in filter(str.strip, re.split(r"[;\n]|,(?=\s*[\w.]+\s*=)", _MARK.sub("", row.text("label_slots") or ""))):
        name, equals, value = map(str.strip, pair.partition("="))
        if not (name and equals) or name in slots:
            raise row.error("label_slots", "is not a list of different slots, such as: city=Boston; seats=2")
        slots[name] = value
    return dict(sorted(slots.items())) or None
