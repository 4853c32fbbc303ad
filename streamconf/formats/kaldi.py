"""Kaldi's text lattices, compact or plain, as `lattice-copy ark:lat.1 ark,t:-` writes them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from streamconf.errors import InputError
from streamconf.events import MAX_LINKS, Lattice
from streamconf.files import PathLike
from streamconf.formats.documents import lines
from streamconf.formats.tokens import spoken

ACOUSTIC_SCALE = 0.1  # what Kaldi's decoders assume; chain models use 1
FRAME_SHIFT = 0.01  # chain models and Vosk use 0.03

_FINAL = -1  # the one state that all final states lead to


class _Arc(NamedTuple):
    source: int
    target: int
    word: str
    graph_cost: float
    acoustic_cost: float
    frames: int


def read_symbols(path: PathLike) -> dict[str, str]:
    """A symbol table such as words.txt, from numbers to words."""
    symbols = {}
    for number, line in enumerate(lines(path), 1):
        if fields := line.split():
            if len(fields) != 2 or not fields[1].isdecimal():
                raise InputError(f"{path}, line {number}: a symbol table's line is a word and its number")
            symbols[fields[1]] = fields[0]
    return symbols


def read_kaldi(
    path: PathLike, *, symbols: Mapping[str, str] | None = None, frame_shift: float = FRAME_SHIFT
) -> Iterator[tuple[str, Lattice | None]]:
    """Each utterance's key and lattice, or None where the decoder left it empty. Any fault raises `InputError`.

    Costs become scores, and one more link leads from each final state to a common end. Without `symbols`, words stay
    as they are written. Nodes have times if arcs have alignments; they are words' times after `lattice-align-words`.
    """
    found = False
    for blank, group in itertools.groupby(enumerate(lines(path), 1), key=lambda numbered: numbered[1].isspace()):
        if blank:
            continue
        block = iter(group)
        number, key = next(block)
        try:
            if "\0B" in key:
                raise ValueError("the archive is binary; write it as text with lattice-copy ark:FILE ark,t:-")
            if len(key.split()) > 2 or key.lstrip().startswith(("{", "[", "<")):
                raise ValueError("not a Kaldi text lattice, which starts with the utterance's key")
            arcs, first = [], number
            for number, line in block:  # noqa: B007 (an error names the line)
                arcs.append(_arc(line.split(), symbols))
                if len(arcs) > MAX_LINKS:
                    raise ValueError(f"the lattice is past the limit of {MAX_LINKS:,} links; use lattice-prune")
            number = first
            lattice = _lattice(arcs, frame_shift) if arcs else None
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        found |= bool(arcs)
        yield key.strip(), lattice
    if not found:
        raise InputError(f"{path}: not a Kaldi text lattice: it has no arcs")


def _arc(fields: list[str], symbols: Mapping[str, str] | None) -> _Arc:
    """`from to [transition-id] word [weight]`, or a final state's `state [weight]`."""
    weight = fields.pop().split(",") if len(fields) > 1 and "," in fields[-1] else ["0", "0"]
    if len(fields) not in (1, 3, 4) or len(weight) not in (2, 3) or not all(map(str.isdecimal, fields[:2])):
        raise ValueError("not a Kaldi arc, which is: from, to, word, and graph-cost,acoustic-cost,alignment")
    try:
        costs = float(weight[0]), float(weight[1])
    except ValueError:
        raise ValueError("a cost is not a number") from None
    frames = weight[2].count("_") + 1 if weight[2:] and weight[2] else int(len(fields) == 4 and fields[2] != "0")
    if len(fields) == 1:
        return _Arc(int(fields[0]), _FINAL, "", *costs, frames)
    word = "" if fields[-1] == "0" else fields[-1]
    if symbols is not None and word.isdecimal():
        if word not in symbols:
            raise ValueError(f"word {word} is not in the symbol table")
        word = symbols[word]
    return _Arc(int(fields[0]), int(fields[1]), spoken(word), *costs, frames)


def _lattice(arcs: list[_Arc], frame_shift: float) -> Lattice:
    if all(arc.target != _FINAL for arc in arcs):
        raise ValueError("the lattice has no final state; is the file cut short?")
    states = dict.fromkeys(state for arc in arcs for state in (arc.source, arc.target))
    node = {state: index for index, state in enumerate(states)}
    frames = _frames(arcs) if any(arc.frames for arc in arcs) else None
    columns = {
        "source": [node[arc.source] for arc in arcs],
        "target": [node[arc.target] for arc in arcs],
        "word": [arc.word for arc in arcs],
        "acoustic": _scores(arc.acoustic_cost for arc in arcs),
        "language": _scores(arc.graph_cost for arc in arcs),
        "times": frames and [round(frames.get(state, 0) * frame_shift, 6) for state in states],
        "start": 0,
        "end": node[_FINAL],
        "acoustic_scale": ACOUSTIC_SCALE,
    }
    return msgspec.convert(columns, Lattice)


def _scores(costs: Iterable[float]) -> list[float]:
    return [max(0 - cost, -1e30) for cost in costs]  # an impossible arc costs Infinity


def _frames(arcs: list[_Arc]) -> dict[int, int]:
    """How many frames lie before each state. In a decoder's lattice, every way to a state takes equally many."""
    leaving = defaultdict(list)
    for arc in arcs:
        leaving[arc.source].append(arc)
    frames, waiting = {arcs[0].source: 0}, [arcs[0].source]
    while waiting:
        for arc in leaving[waiting.pop()]:
            if arc.target not in frames:
                frames[arc.target] = frames[arc.source] + arc.frames
                waiting.append(arc.target)
    return frames
