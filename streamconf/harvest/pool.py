"""Everything on offer, ranked on disk, so that a log of any length can be harvested in the same memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain
from math import inf

import msgspec
from msgspec import Struct

from streamconf.harvest.candidates import Piece
from streamconf.harvest.stretches import NEVER, Timed

_BATCH = 2**17  # bytes of rows that are written at once; one by one, they would take a third of a harvest's time
_TABLES = """
CREATE TABLE offers (number INTEGER PRIMARY KEY, offer BLOB);
CREATE TABLE lots (number INTEGER, kind TEXT, level REAL, probability REAL, size INTEGER, doubt REAL);
CREATE TABLE kept (number INTEGER PRIMARY KEY, level REAL);
CREATE TABLE recordings (audio TEXT PRIMARY KEY, results INTEGER) WITHOUT ROWID;
"""
# Raw scores of different kinds of result do not compare, but their ranks within each kind do.
_BEST_FIRST = """
SELECT number, level, size, doubt FROM lots
ORDER BY probability DESC, percent_rank() OVER (PARTITION BY kind ORDER BY level DESC), number
"""


class Offer(Struct, array_like=True, gc=False):
    """A result, as far as a harvest needs it. `pieces` has one for the utterance, or one for each of `words`."""

    name: str  # begins with `speaker`
    speaker: str
    call: str
    turn: int
    text: str
    rank: int
    audio: str | None
    duration: float | None
    words: list[Timed]
    pieces: list[Piece]


_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Offer).decode


class Pool:
    """`add` the offers, `choose` once, and read what is `kept`.

    The database has no name: only its owner can read it, and no crash leaves it behind.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self._count = self._held = 0
        self._offers: list[tuple[int, bytes]] = []
        self._lots: list[tuple[object, ...]] = []
        self._recordings: dict[str, int] = {}

    def note_recording(self, audio: str) -> None:
        """To be told of every result, offered or not: a recording that holds several must be cut."""
        self._recordings[audio] = self._recordings.get(audio, 0) + 1
        self._hold(len(audio))

    def is_shared(self, audio: str) -> bool:
        return bool(
            self._database.execute("SELECT results > 1 FROM recordings WHERE audio = ?", (audio,)).fetchone()[0]
        )

    def add(self, offer: Offer, kind: str) -> None:
        """Pieces of one level make a lot, which is kept whole or not at all."""
        self._count += 1
        self._offers.append((self._count, packed := _pack(offer)))
        lots: dict[float, list[float | None]] = {}
        for piece in offer.pieces:
            if piece.level != NEVER:
                lots.setdefault(piece.level, []).append(piece.probability)
        for level, probabilities in lots.items():
            known = [probability for probability in probabilities if probability is not None]
            least, doubt = (min(known), len(known) - sum(known)) if known else (None, None)
            self._lots.append((self._count, kind, level, least, len(probabilities), doubt))
        self._hold(len(packed))

    def choose(self, most: float = inf, max_error: float | None = None) -> float | None:
        """Keep the best pieces, up to `most` of them and an expected `max_error`.

        Gives the expected error of the best lot, if it has one.
        """
        self._store()
        ranked = self._database.execute(_BEST_FIRST)
        if (first := ranked.fetchone()) is None:
            return None
        self._database.executemany("REPLACE INTO kept VALUES (?, ?)", _within(chain([first], ranked), most, max_error))
        _, _, size, doubt = first
        return None if doubt is None else float(doubt / size)

    def kept(self) -> Iterator[tuple[Offer, float]]:
        """Each offer that has kept pieces, in the log's order, with the lowest level that is kept of it."""
        for offer, level in self._database.execute(
            "SELECT offer, level FROM kept JOIN offers USING (number) ORDER BY number"
        ):
            yield _unpack(offer), level

    def close(self) -> None:
        self._database.close()

    def _hold(self, size: int) -> None:
        self._held += size
        if self._held > _BATCH:
            self._store()

    def _store(self) -> None:
        self._database.executemany("INSERT INTO offers VALUES (?, ?)", self._offers)
        self._database.executemany("INSERT INTO lots VALUES (?, ?, ?, ?, ?, ?)", self._lots)
        self._database.executemany(
            "INSERT INTO recordings VALUES (?, ?) ON CONFLICT DO UPDATE SET results = results + excluded.results",
            self._recordings.items(),
        )
        self._offers, self._lots, self._recordings, self._held = [], [], {}, 0


def _within(
    lots: Iterable[tuple[int, float, int, float | None]], most: float, max_error: float | None
) -> Iterator[tuple[int, float]]:
    """The number and level of the first lots, for as long as both limits hold."""
    count, expected = 0, 0.0
    for number, level, size, doubt in lots:
        count, expected = count + size, expected + (inf if doubt is None else doubt)
        if count > most or (max_error is not None and expected > max_error * count):
            return
        yield number, level
