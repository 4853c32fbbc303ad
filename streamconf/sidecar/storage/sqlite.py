"""Caller history in SQLite, for a single box."""

import random
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from streamconf.context.callers import History
from streamconf.sidecar.storage.store import (
    VERSION,
    Observations,
    StoreError,
    UnfitStoreError,
    check_key,
    check_version,
    key_name,
    unpacked,
    updated,
)

FILE_NAME = "callers.sqlite"
_PASSING = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_LOCKED")


class SqliteStore:
    """One box's histories. It waits `patience` seconds for another process that is writing.

    Each batch is one statement, fed as JSON: row by row, this thread would queue for the GIL after every row.
    """

    def __init__(self, folder: Path, key: bytes, retention: float, patience: float = 0.05) -> None:
        self._path = folder / FILE_NAME
        self._key, self._retention, self._patience = key_name(key), retention, patience
        self._db: sqlite3.Connection | None = None
        self._swept = random.randrange(256)

    def load(self, digests: Sequence[str]) -> dict[str, History]:
        with self._connected() as db:
            return self._load(db, digests)

    def save(self, observations: Observations, batch: int) -> None:
        with self._connected() as db:
            db.execute("BEGIN IMMEDIATE")
            histories = updated(self._load(db, list(dict(observations))), observations)
            statement = "INSERT OR REPLACE INTO callers SELECT key, ?, value FROM json_each(?)"
            db.execute(statement, [time.time(), _json(histories)])

    def sweep(self) -> None:
        # A 256th of the hashes at a time, which is quick without an index that every save would have to keep up.
        self._swept = (self._swept + 1) % 256
        with self._connected() as db:
            statement = "DELETE FROM callers WHERE digest BETWEEN ? AND ? AND heard < ?"
            db.execute(statement, [f"{self._swept:02x}", f"{self._swept:02x}~", time.time() - self._retention])

    def forget(self, digest: str) -> bool:
        with self._connected() as db:
            return db.execute("DELETE FROM callers WHERE digest = ?", [digest]).rowcount > 0

    def scrub(self) -> None:
        with self._connected() as db:
            db.execute("VACUUM")  # a row that once moved between pages may have left a copy behind
            until = time.monotonic() + self._patience
            while db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > until:
                    raise StoreError(f"{self._path}: another program keeps it busy, so old copies remain; try again")
                time.sleep(0.01)

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def _load(self, db: sqlite3.Connection, digests: Sequence[str]) -> dict[str, History]:
        query = (
            "SELECT json_group_object(digest, history) FROM json_each(?) JOIN callers ON digest = value AND heard >= ?"
        )
        (found,) = db.execute(query, [_json(digests), time.time() - self._retention]).fetchone()
        return unpacked(msgspec.json.decode(found).items())

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """The connection, which commits after the block or rolls back."""
        try:
            self._db = self._db or self._connect()
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            passing = getattr(error, "sqlite_errorname", "").startswith(_PASSING)
            raise (StoreError if passing else UnfitStoreError)(f"{self._path}: {error}") from None
        except OSError as error:
            raise UnfitStoreError(f"{self._path}: {error.strerror}") from None

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if not self._path.exists():  # closing any other descriptor of it would drop this process's locks
            self._path.touch(0o600)  # SQLite gives its side files the same mode
        db = sqlite3.connect(self._path, self._patience, isolation_level=None, check_same_thread=False)
        try:
            db.executescript(
                "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 8388608"
            )
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not version:
                db.executescript(
                    f"""
                    PRAGMA journal_mode = WAL;
                    BEGIN IMMEDIATE;
                    CREATE TABLE IF NOT EXISTS callers (digest TEXT PRIMARY KEY, heard REAL, history TEXT)
                        WITHOUT ROWID;
                    CREATE TABLE IF NOT EXISTS hashing AS SELECT '{self._key}' AS key_name;
                    PRAGMA user_version = {VERSION};
                    COMMIT;
                    """
                )
            check_version(self._path, version)
            check_key(self._path, db.execute("SELECT max(key_name) FROM hashing").fetchone()[0], self._key)
        except BaseException:
            db.close()
            raise
        return db


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
