"""Whether two texts say the same."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from rapidfuzz.distance import Indel

from streamconf.errors import InputError
from streamconf.files import PathLike
from streamconf.formats.documents import lines
from streamconf.numerals import same_but_for_numerals
from streamconf.text import fold

# Chinese, Japanese, Thai, Lao, Khmer and Burmese are written without spaces, and recognizers add their own.
_SCRIPTS = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]"
_UNSPACED = re.compile(f"(?<={_SCRIPTS}) | (?={_SCRIPTS})")
_has_digit = re.compile(r"[0-9]").search
_INSIDE_WORD = re.compile(r"(?<=[^\W\d])[.\u2010\u2011-](?=[^\W\d])")  # as in "e-mail" and "p.m."
_NUMERAL = re.compile(r"[-.]?\d[\d.]*")
_DELIMITERS = "\t;|,"
_STRETCH = 100  # pairs of words in a differing stretch that is still searched for parts that agree


class Spellings:
    """The one comparison of texts, for training and evaluation alike.

    Case and punctuation do not count, a numeral equals its readings in English, and the phrases in each of `groups`
    equal one another wherever they stand as whole words. Groups that share a phrase are one.
    """

    def __init__(self, groups: Iterable[Iterable[str]] = ()) -> None:
        merged: dict[str, set[str]] = {}
        for group in groups:
            if isinstance(group, str):
                raise InputError(f"a group of equal spellings is a list of them, not the one text {group[:40]!r}")
            phrases = {known for phrase in filter(None, map(fold, group)) for known in merged.get(phrase, [phrase])}
            merged |= dict.fromkeys(phrases, phrases)
        self._usual = {tuple(phrase.split()): min(phrases) for phrase, phrases in merged.items()}
        self._longest = {phrase[0]: len(phrase) for phrase in sorted(self._usual, key=len)}  # by first word

    @classmethod
    def load(cls, path: PathLike) -> "Spellings":
        """From a file with a group on each line, such as `goodbye, good bye`. Any fault raises `InputError`."""
        return cls(_groups(path))

    def same(self, answer: str, label: str) -> bool:
        if answer == label:
            return True
        one, other = fold(answer), fold(label)
        if self._same_folded(one, other):
            return True
        if one == answer and other == label:
            return False
        closed = _INSIDE_WORD.sub("", answer), _INSIDE_WORD.sub("", label)
        return closed != (answer, label) and self._same_folded(*map(fold, closed))

    def respell(self, label: str, answer: str) -> list[str]:
        """The label's folded words, spelled as the answer's wherever a stretch of the two says the same."""
        said, heard = fold(label).split(), fold(answer).split()
        if self.same(answer, label):
            return heard
        if self._usual or _has_digit(answer + label):
            for ours, theirs in reversed(list(_differing(heard, said))):
                said[theirs] = self._respell_stretch(said[theirs], heard[ours])
        return said

    def differences(self, answer: str, label: str) -> list[tuple[str, str]]:
        """Each stretch in which the two differ, as the answer's folded words and the label's."""
        heard, said = fold(answer).split(), self.respell(label, answer)
        return [(" ".join(heard[ours]), " ".join(said[theirs])) for ours, theirs in _differing(heard, said)]

    def _same_folded(self, one: str, other: str) -> bool:
        if _equal(one, other):
            return True
        return bool(self._usual) and _equal(self._in_usual_spelling(one), self._in_usual_spelling(other))

    def _in_usual_spelling(self, text: str) -> str:
        words = tuple(text.split())
        if self._longest.keys().isdisjoint(words):
            return text
        spelled, at = [], 0
        while at < len(words):
            phrases = (words[at : at + size] for size in range(self._longest.get(words[at], 0), 0, -1))
            phrase = next(filter(self._usual.__contains__, phrases), words[at : at + 1])
            spelled.append(self._usual.get(phrase, words[at]))
            at += len(phrase)
        return " ".join(spelled)

    def _respell_stretch(self, said: list[str], heard: list[str]) -> list[str]:
        """Only the stretch's ends are tried: further in, a match would more likely be chance."""
        if len(said) * len(heard) > _STRETCH:
            return said
        for ours, theirs in itertools.product(range(len(heard), 0, -1), range(len(said), 0, -1)):
            if self._same_folded(" ".join(heard[:ours]), " ".join(said[:theirs])):
                return heard[:ours] + self._respell_stretch(said[theirs:], heard[ours:])
            if self._same_folded(" ".join(heard[-ours:]), " ".join(said[-theirs:])):
                return self._respell_stretch(said[:-theirs], heard[:-ours]) + heard[-ours:]
        return said


def _equal(one: str, other: str) -> bool:
    if not (one.isascii() and other.isascii()):
        one, other = _UNSPACED.sub("", one), _UNSPACED.sub("", other)
    return one == other or (_has_digit(one + other) is not None and same_but_for_numerals(one, other))


def _differing(heard: list[str], said: list[str]) -> Iterator[tuple[slice, slice]]:
    i = j = 0
    for block in Indel.editops(heard, said).as_matching_blocks():  # the last one is empty, and marks the ends
        if (block.a, block.b) != (i, j):
            yield slice(i, block.a), slice(j, block.b)
        i, j = block.a + block.size, block.b + block.size


def _groups(path: PathLike) -> Iterator[list[str]]:
    extras: dict[str, tuple[int, list[str]]] = {}
    for number, line in enumerate(lines(path), 1):
        if line.lstrip().startswith(("# ", "```", "sep=")):
            continue
        unquoted = re.sub(r'"[^"]*"', "", line.strip())
        delimiter = next((mark for mark in _DELIMITERS if mark in unquoted), ",")
        try:
            cells = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        group = [cell.strip() for cell in cells if fold(cell)]
        if len(group) == 1:
            raise InputError(
                f"{path}, line {number}: {group[0][:40]!r} has no spelling to equal; part equal ones with commas, "
                "as in: goodbye, good bye. Start a remark with '# '"
            )
        if len(numerals := sorted(set(filter(_NUMERAL.fullmatch, group)))) > 1:
            raise InputError(
                f"{path}, line {number}: {numerals[0][:40]} and {numerals[1][:40]} are different numbers; "
                "put quotes around a spelling that holds a comma"
            )
        for extra in group[2:]:  # a column of notes, such as "checked", would make all the groups one
            first, its_group = extras.setdefault(fold(extra), (number, group))
            if its_group != group:
                raise InputError(
                    f"{path}, lines {first} and {number}: both hold {extra[:40]!r}. If it is a note, remove it; "
                    "if all these spellings are equal, put them on one line"
                )
        yield group
