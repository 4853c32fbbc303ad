"""The journal's files on disk: appending, syncing, and deleting the oldest."""

import fcntl
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from streamconf.errors import SetupError
from streamconf.formats.journal import HEADER, file_name, files, number_of

FILE_BYTES = 4 * 2**20  # some 5,000 results; under a small cap, an eighth of the cap
RESTORE_BYTES = 32 * 2**20  # the most that a start reads: about a second's work
_SYNC_EVERY = 1.0  # seconds between two requests that the disk keep what it has, against a power cut


@dataclass(slots=True)
class Batch:
    """Records that are written together, to the file of this number."""

    file: int
    content: bytes
    events: int
    written: int = 0  # bytes; a write that failed goes on from here, so that no record is left torn


class Folder:
    """A journal's folder, locked against other sidecars. Its methods block, and raise `OSError`."""

    def __init__(self, path: Path, cap: int) -> None:
        self.path, self._cap = path, cap
        self.file_bytes = min(FILE_BYTES, cap // 8)
        self._synced = 0.0
        self._unsynced: set[Path] = set()
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                raise SetupError(f"cannot keep a journal in {path}: Permission denied")
            self.last = max(map(number_of, files(path)), default=0)
            self._lock = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise SetupError(f"cannot keep a journal in {path}: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self._lock)
            raise SetupError(f"another sidecar keeps its journal in {path}: give each a folder of its own") from None

    def append(self, batch: Batch) -> bool:
        """Returns whether the batch's file had vanished, and was begun again."""
        path = self.path / file_name(batch.file)
        vanished = batch.file == self.last and not path.exists()
        if batch.file != self.last:
            self._prune(self._cap - max(self.file_bytes, len(batch.content)))
            self.last = batch.file
        # Opened anew each time, so that nothing is written to a file that someone has deleted to make room.
        with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            self._unsynced.add(path)
            while file.tell() < len(HEADER):
                file.write(HEADER[file.tell() :])
            while batch.written < len(batch.content):
                batch.written += file.write(batch.content[batch.written :])
        if time.monotonic() - self._synced > _SYNC_EVERY:
            self.sync()
        return vanished

    def sync(self) -> None:
        self._synced = time.monotonic()
        while self._unsynced:
            with suppress(FileNotFoundError), self._unsynced.pop().open("rb") as file:
                os.fsync(file.fileno())

    def close(self) -> None:
        try:
            self.sync()
        finally:
            os.close(self._lock)

    def recent(self, seconds: float) -> list[Path]:
        """The last files, oldest first: enough to go back so many seconds, but no more than `RESTORE_BYTES`."""
        chosen: list[Path] = []
        room, since = RESTORE_BYTES, time.time() - seconds
        for path in reversed(files(self.path)):
            status = path.stat()
            room -= status.st_size
            # However old, the last two are read for their marks: a crash may have left the very last without one.
            if len(chosen) >= 2 and (room < 0 or status.st_mtime < since):
                break
            chosen.append(path)
        return chosen[::-1]

    def _prune(self, room: int) -> None:
        for path in reversed(files(self.path)):
            room -= path.stat().st_size
            if room < 0:
                path.unlink()
