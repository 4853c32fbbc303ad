"""Whether two folded texts differ only in how their numbers are written: "42" against "forty two".

A numeral does not say how it was spoken, so it matches each English reading of its digits: "1984" is "nineteen eighty
four" as well as "one nine eight four". Words do say it, so two readings never match each other. Words are read as
the longest number that they can make, which keeps "forty two" from "402" and from "40 2".
"""

import itertools
import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_DIGITS = {word: str(value) for word, value in _VALUES.items() if value < 10} | {"oh": "0", "o": "0", "nought": "0"}
_SCALES = {"billion": 10**9, "million": 10**6, "thousand": 1000, "hundred": 100}
_REPEATS = {"double": 2, "triple": 3, "treble": 3}
_IRREGULAR = {
    "one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth", "nine": "ninth",
    "twelve": "twelfth",
}  # fmt: skip
_CARDINAL_OF = {_IRREGULAR.get(word, re.sub("y$", "ie", word) + "th"): word for word in (*_VALUES, *_SCALES)}
_NUMBER_WORDS = {*_VALUES, *_DIGITS, *_SCALES}
_SYNONYMS = {"negative": "minus", "$": "dollars", "€": "euros", "£": "pounds"}
_SYNONYMS |= {unit: f"{unit}s" for unit in ("dollar", "euro", "pound", "cent")}

_LONGEST = 24  # words in one number
_ACCOUNT = 7  # digits from which a number is a telephone's or an account's, and its grouping is only typography
_NUMERAL = re.compile(r"[0-9]+(?:st|nd|rd|th)?")
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)")
# Signs around a numeral become the words that are said for them, in this order.
_SIGNS = [
    (re.compile(pattern), words)
    for pattern, words in (
        (r"([$€£]) ?(\d+)\.00\b", r"\1\2"),
        (r"([$€£]) ?(\d+(?:\.\d+)?(?: (?:thousand|million|billion))?)", r"\2 \1"),
        (r"(?<!\d)(\d+)\.(?=\d\d [$€])0?(\d+) (.)", r"\1 \3 \2 cents"),
        (r"(dollars?|euros?) and\b", r"\1"),
        (r"(?<=\d)%", " percent"),
        (r"(?<!\S)-(?=\d)", "minus "),
        (r"(?<![\d:])(\d\d?):00(?![\d:])(?: oclock)?", r"\1 oclock"),
        (r"(?<![\d:])(\d\d?):(\d\d)(?![\d:])", r"\1 \2"),
        (r"\.(?=\d)", " point "),
        (r"(?<=[a-z])(?=\d)|(?<=\d)(?=[a-z])(?!(?:st|nd|rd|th)\b)", " "),
        (r"\boclock (?=[ap] ?m\b)", ""),
    )
]


def same_but_for_numerals(one: str, other: str) -> bool:
    """Whether the texts are equal once each numeral may stand for a reading of it."""
    a, b = _words(one), _words(other)
    waiting, seen = [(0, 0)], set()
    while waiting:
        i, j = place = waiting.pop()
        if i == len(a) and j == len(b):
            return True
        if i == len(a) or j == len(b) or place in seen:
            continue
        seen.add(place)
        if ends := _reading(a, i, b, j):
            waiting.append(ends)
        if ends := _reading(b, j, a, i):
            waiting.append((ends[1], ends[0]))
        if a[i] == b[j]:
            waiting.append((i + 1, j + 1))
    return False


def _words(text: str) -> list[str]:
    text = _GROUPED.sub(lambda number: number[0].replace(",", ""), text)
    for sign, said in _SIGNS:
        text = sign.sub(said, text)
    words: list[str] = []
    for before, word in itertools.pairwise(["", *text.split()]):
        if word == "point" and not (before.isdecimal() or before in _NUMBER_WORDS):
            words.append("zero")
        words.append(_SYNONYMS.get(word, word))
    return words


def _reading(written: list[str], i: int, spoken: list[str], j: int) -> tuple[int, int] | None:
    """Where the numeral at `i` ends, and its reading that starts at `j`; None if they are not that."""
    if not _NUMERAL.fullmatch(written[i]):
        return None
    wanted, end = _group(written, i)
    done = 0
    while done < len(wanted) and j < len(spoken):
        digits, after = _group(spoken, j)
        if digits == wanted and not done:
            return end, after
        # "1 2 3" is "123", but "1-5" is not "15", nor "2 30" "230".
        regrouped = len(wanted) >= _ACCOUNT or (len(wanted) > 2 and len(digits) == 1)
        if not digits.isdecimal() or not wanted.startswith(digits, done) or (spoken[j].isdecimal() and not regrouped):
            return None
        done, j = done + len(digits), after
    return (end, j) if done == len(wanted) else None


def _group(words: list[str], start: int) -> tuple[str, int]:
    """The digits of the one number at `start`, with "th" after an ordinal's, and its end. Empty if there is none."""
    word, following = words[start], words[start + 1] if start + 1 < len(words) else ""
    if word in _REPEATS and following in _DIGITS:
        return _DIGITS[following] * _REPEATS[word], start + 2
    if _DIGITS.get(word) == "0":
        return "0", start + 1
    if _NUMERAL.fullmatch(word) and not (word.isdecimal() and len(word) <= 3 and following in _SCALES):
        return word if word.isdecimal() else f"{word[:-2]}th", start + 1
    # An ordinal is read as its cardinal, and ends the number.
    ahead = words[start : start + _LONGEST]
    ordinal = next((count for count, one in enumerate(ahead, 1) if one in _CARDINAL_OF), 0)
    if ordinal:
        ahead[ordinal - 1 :] = [_CARDINAL_OF[ahead[ordinal - 1]]]
    value, count = _cardinal([*ahead, "", ""], 0, 10**12)
    return (f"{value}{'th' * (count == ordinal)}" if count else ""), start + count


def _cardinal(words: list[str], at: int, below: int) -> tuple[int, int]:
    """The longest number under `below` that starts at `at`, and its end. `words` ends in two empty ones."""
    if at == 0 and words[1] in _SCALES and (words[0] == "a" or words[0].isdecimal()):
        value, end = 1 if words[0] == "a" else int(words[0]), 1
    elif value := _VALUES.get(words[at], 0):
        unit = _VALUES.get(words[at + 1], 0)
        value, end = (value + unit, at + 2) if value >= 20 and 0 < unit < 10 else (value, at + 1)
    else:
        return 0, at
    while (scale := _SCALES.get(words[end], 0)) > value and value * scale < below:
        value, end = value * scale, end + 1
        if words[end] in _DIGITS and words[end + 1] in _DIGITS:  # "eight hundred five five five" is dialled
            break
        start = end + (words[end] == "and")
        rest, after = _cardinal(words, start, scale)
        if after > start:
            value, end = value + rest, after
    return value, end
