"""The words of a text, as everything in streamconf compares them."""

import re
import unicodedata
from functools import lru_cache

_SHORT = 400  # characters
_PLAIN = re.compile(r"[a-z0-9]++(?: [a-z0-9]++)*+")
_APOSTROPHES = "'\u2019\u02bc"
_DIGIT = re.compile(r"\d")  # quick to look for, which a number is not
# Inside a number, punctuation is meaning: "1.5" is not "15", and "-5" is not "5".
_NUMBER = re.compile(r"((?:(?<![\w.,:/-])[-.](?=\d))?\d+(?:[.,:/]\d+)*%?)")


class _Unpunctuate(dict[int, int]):
    """A translation table, filled as characters are met, that turns punctuation into spaces."""

    def __missing__(self, point: int) -> int:
        # "#" and "*" are keys on a telephone.
        blank = unicodedata.category(chr(point))[0] in "PC" and chr(point) not in "#*"
        folded = ord(" ") if blank else point
        if point <= 0xFFFF:
            self[point] = folded
        return folded


_UNPUNCTUATE = _Unpunctuate()


def fold(text: str) -> str:
    """`text` without case, punctuation outside numbers, or runs of whitespace. Empty if it holds no word."""
    if _PLAIN.fullmatch(text):
        return text
    return _fold_short(text) if len(text) < _SHORT else _fold(text)


def _fold(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    for apostrophe in _APOSTROPHES:
        text = text.replace(apostrophe, "")
    pieces = _NUMBER.split(text) if _DIGIT.search(text) else [text]
    pieces[::2] = [piece.translate(_UNPUNCTUATE) for piece in pieces[::2]]
    return " ".join("".join(pieces).split())


# A result's answer is folded several times over, and again in the turns that follow.
_fold_short = lru_cache(1024)(_fold)
