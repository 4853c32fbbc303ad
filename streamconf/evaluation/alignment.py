"""Aligning an answer with its reference word by word, as NIST's sclite does."""

import numpy as np

# sclite charges 3 for an insertion or a deletion, and 4 for a substitution. These are what pairing two words saves.
_MATCH, _SUBSTITUTION = np.int8(6), np.int8(2)


def mark_words(answer: list[str], reference: list[str]) -> list[bool]:
    """Whether each word of the answer is right, or is an insertion or substitution. Words are compared as given.

    The choice between alignments of equal cost is sclite's too.
    """
    if answer == reference:
        return [True] * len(answer)
    same = np.array(answer, dtype=object)[:, None] == np.array(reference, dtype=object)
    savings = np.where(same, _MATCH, _SUBSTITUTION)
    saved = np.zeros((len(answer) + 1, len(reference) + 1), np.int32)  # the most, for each start of the two
    for above, row, pairing in zip(saved[:-1], saved[1:], savings, strict=True):
        np.maximum.accumulate(np.maximum(above[:-1] + pairing, above[1:]), out=row[1:])

    marks = [False] * len(answer)
    i, j = len(answer), len(reference)
    while i and j:
        if saved.item(i, j) == saved.item(i - 1, j - 1) + savings.item(i - 1, j - 1):
            i, j = i - 1, j - 1
            marks[i] = same.item(i, j)
        elif saved.item(i, j) == saved.item(i - 1, j):
            i -= 1
        else:
            j -= 1
    return marks
