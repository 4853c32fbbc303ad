"""NIST's STM: reference transcripts, a line for each stretch of a recording's channel."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamconf.errors import InputError
from streamconf.files import PathLike
from streamconf.formats.documents import lines
from streamconf.text import fold

_TOKEN = re.compile(r"[{}]|[^\s{}]+")
_TAGS = re.compile(r"(?<!\\);.*")

_Path = tuple["_Path", str] | None  # words, the last one outermost, so that paths share their beginnings
_Column = list[
    tuple[int, _Path]
]  # for each beginning of the hypothesis, the fewest errors and the words that give them


class Reference(NamedTuple):
    speaker: str
    start: float
    end: float
    transcript: str

    @property
    def ignored(self) -> bool:
        return "IGNORE_TIME_SEGMENT_IN_SCORING" in self.transcript.upper()

    def closest(self, hypothesis: Sequence[str]) -> str:
        """The transcript with each choice, `{ um / uh / @ }` or `(word)`, made in the hypothesis's favour."""
        tokens = _TOKEN.findall(self.transcript)
        if "{" not in self.transcript and "(" not in self.transcript:
            return " ".join(map(untagged, tokens))
        start: _Column = [(errors, None) for errors in range(len(hypothesis) + 1)]
        path, words = _align(tokens, [fold(word) for word in hypothesis], start)[-1][1], []
        while path:
            path, word = path
            words.append(word)
        return " ".join(reversed(words))


class References:
    """An STM file in any order and of any size, held in a temporary database that vanishes when it is closed."""

    def __init__(self, path: PathLike) -> None:
        self._database = sqlite3.connect("")
        try:
            self._database.executescript(
                "CREATE TABLE stm (call, speaker, start, finish, transcript); CREATE INDEX calls ON stm (call, start);"
                "CREATE TABLE taken (call PRIMARY KEY)"
            )
            self._database.executemany("INSERT INTO stm VALUES (?, ?, ?, ?, ?)", _stretches(path))
        except BaseException:
            self.close()
            raise

    def take(self, call: str) -> Iterator[Reference] | None:
        """A call's references by time, or None if they were taken before."""
        if not self._database.execute("INSERT OR IGNORE INTO taken VALUES (?)", (call.casefold(),)).rowcount:
            return None
        query = "SELECT speaker, start, finish, transcript FROM stm WHERE call = ? ORDER BY start"
        return map(Reference._make, self._database.execute(query, (call.casefold(),)))

    def coverage(self) -> tuple[int, int]:
        """How many calls were taken that have references, and how many have references."""
        query = "SELECT count(DISTINCT taken.call), count(DISTINCT stm.call) FROM stm LEFT JOIN taken USING (call)"
        taken, total = self._database.execute(query).fetchone()
        return taken, total

    def close(self) -> None:
        self._database.close()


def records(path: PathLike) -> Iterator[tuple[int, list[str]]]:
    """The number and fields of each line of a CTM or STM file that is not a comment."""
    for number, line in enumerate(lines(path), 1):
        if (fields := line.split()) and not fields[0].startswith(";;"):
            yield number, fields


def call_of(fields: list[str]) -> str:
    """A recording's channel is a call. Paired files differ in the case of their channels."""
    return f"{fields[0]}-{fields[1].upper()}"


def untagged(token: str) -> str:
    """A word without the tags that follow a semicolon."""
    return _TAGS.sub("", token).replace("\\;", ";") if ";" in token else token


def _stretches(path: PathLike) -> Iterator[tuple[str, str, float, float, str]]:
    for number, fields in records(path):
        try:
            start, end = map(float, fields[3:5])
        except ValueError:
            start, end = 1, 0
        words = fields[6:] if fields[5:] and fields[5].startswith("<") and fields[5].endswith(">") else fields[5:]
        transcript = " ".join(words)
        if not 0 <= start <= end:
            raise InputError(f"{path}, line {number}: not STM, which is: file channel speaker start end words")
        if transcript.count("{") != transcript.count("}"):
            raise InputError(f"{path}, line {number}: the braces around alternatives do not pair up")
        yield call_of(fields).casefold(), fields[2], start, end, transcript


def _align(tokens: list[str], hypothesis: list[str], column: _Column) -> _Column:
    """Edit distance, a token at a time. Alternatives all start from the column at their brace, and the best wins."""
    braces: list[tuple[_Column, list[_Column]]] = []
    for token in tokens:
        if token == "{":
            braces.append((column, []))
        elif token == "/" and braces:
            braces[-1][1].append(column)
            column = braces[-1][0]
        elif token == "}" and braces:
            column = _best(*braces.pop()[1], column)
        elif (word := untagged(token)).startswith("(") and word.endswith(")"):
            column = _best(column, _advance(column, word[1:-1], hypothesis))
        elif word != "@":
            column = _advance(column, word, hypothesis)
    return column


def _advance(before: _Column, word: str, hypothesis: list[str]) -> _Column:
    folded = fold(word)
    after: _Column = [(before[0][0] + 1, (before[0][1], word))]
    for index, heard in enumerate(hypothesis):
        paired = before[index][0] + (heard != folded), (before[index][1], word)
        missed = before[index + 1][0] + 1, (before[index + 1][1], word)
        inserted = after[index][0] + 1, after[index][1]
        after.append(min(paired, missed, inserted, key=lambda cell: cell[0]))
    return after


def _best(*columns: _Column) -> _Column:
    return [min(cells, key=lambda cell: cell[0]) for cells in zip(*columns, strict=True)]
