"""CSV files as people and spreadsheets save them, read a row at a time."""

import csv
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from streamconf.errors import InputError
from streamconf.files import PathLike
from streamconf.formats.documents import lines

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50  # how far down the header may stand
_ABSENT = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "\\n"}
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(("0", "false", "f", "no", "n"), False)
_TIDY_NUMBER = str.maketrans("\u2212", "-", " \u00a0\u202f'\u2019")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


@dataclass(slots=True)
class Row:
    """One row's cells by column name, without the space around them. An empty or missing cell reads as None."""

    path: PathLike
    line: int
    cells: dict[str, str]
    delimiter: str = ","

    def text(self, column: str) -> str | None:
        return self.cells.get(column) or None

    def number(self, column: str) -> float | None:
        """A finite number, however it is written: 0.82, 0,82, 82% or 1,234.5."""
        cell = self.cells.get(column, "")
        if cell.lower() in _ABSENT:
            return None
        digits = cell.translate(_TIDY_NUMBER).removesuffix("%")
        if grouped := _GROUPED.fullmatch(digits):
            if digits.count(",") + digits.count(".") > 1:
                digits = digits.replace(grouped[1], "")
            elif grouped[1] == "," and self.delimiter != ";":  # semicolons are the sign of a decimal comma
                raise self.error(column, "could have a decimal comma or a thousands separator; write it with neither")
        try:
            value = float(digits.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(column, "is not a number")
        return round(value / 100, 15) if cell.endswith("%") else value

    def integer(self, column: str) -> int | None:
        """A whole number, which a spreadsheet may have saved as 3.0."""
        value = self.number(column)
        if value is not None and not value.is_integer():
            raise self.error(column, "is not a whole number")
        return None if value is None else int(value)

    def flag(self, column: str) -> bool | None:
        """True or false, yes or no, 1 or 0."""
        cell = self.cells.get(column, "").lower()
        if cell not in _FLAGS and cell not in _ABSENT:
            raise self.error(column, "is neither yes nor no; write yes, no, true, false, 1 or 0")
        return _FLAGS.get(cell)

    def error(self, column: str, problem: str) -> InputError:
        """An error to raise, naming the file, line, column and value, which `problem` goes on from."""
        value = self.cells.get(column, "")[:40]
        return InputError(f"{self.path}, line {self.line}, column {column}: {value!r} {problem}")


def read_table(path: PathLike, required: Collection[str], aliases: Mapping[str, str] | None = None) -> Iterator[Row]:
    """The rows below the first line that names all `required` columns. Any fault raises `InputError`.

    Commas, semicolons, tabs or bars part the cells. Titles above the header, repeats of it and empty rows are skipped.
    Column names are lowered, with "_" between their words ("Call ID" is "call_id"), and then looked up in `aliases`.
    """
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook; save its sheet as CSV, in UTF-8")
    source = lines(path)
    header_line, delimiter, columns = _find_header(path, source, required, aliases or {})
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells[len(columns) :]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {len(columns)} columns; "
                    f"put quotes around a value that holds {delimiter!r}"
                )
            named = {name: cell for name, cell in itertools.zip_longest(columns, cells, fillvalue="") if name}
            if any(named.values()) and cells != ["```"] and not _repeats_header(named, aliases or {}):
                yield Row(path, line, named, delimiter)
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: a quotation mark is unclosed or misplaced ({error})") from None


def _find_header(
    path: PathLike, source: Iterator[str], required: Collection[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    missing = set(required)
    for number, line in enumerate(itertools.islice(source, _TITLE_LINES), 1):
        # A line too long for the csv module is no header.
        splits = {
            mark: next(csv.reader([line[:65_536]], delimiter=mark, skipinitialspace=True)) for mark in _DELIMITERS
        }
        delimiter = max(splits, key=lambda mark: len({_column(cell, aliases) for cell in splits[mark]} & {*required}))
        columns = [_column(cell, aliases) for cell in splits[delimiter]]
        missing = min(missing, set(required).difference(columns), key=len)
        if missing:
            continue
        for name, count in Counter(filter(None, columns)).items():
            if count > 1:
                raise InputError(f"{path}, line {number}: {count} columns mean '{name}'; rename or remove all but one")
        return number, delimiter, columns
    raise InputError(f"{path}: no header row with a column named {' and one named '.join(map(repr, sorted(missing)))}")


def _column(cell: str, aliases: Mapping[str, str]) -> str:
    name = re.sub(r"[\s_.-]+", "_", cell.strip().lstrip("\ufeff").lower())
    return aliases.get(name, name)


def _repeats_header(cells: dict[str, str], aliases: Mapping[str, str]) -> bool:
    return len(cells) > 1 and all(_column(cell, aliases) == name for name, cell in cells.items())
