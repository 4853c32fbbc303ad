"""The log of `serve`: a line a record on standard error, which never blocks, floods or quotes a caller."""

import json
import logging
import os
import queue
import threading
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from time import monotonic
from typing import Any

MAX_ALIKE = 30  # lines a minute from one place in the code
_MAX_WAITING = 1000  # lines, while nobody reads
_MAX_MESSAGE = 4000  # characters


@contextmanager
def logging_to(descriptor: int, form: str, level: str) -> Iterator[None]:
    """Take over the process's logging for the length of the block. `form` is "json", "plain" or "auto"."""
    handler = _Handler(descriptor, plain=form == "plain" or (form == "auto" and os.isatty(descriptor)))
    logging.getLogger().addHandler(handler)
    logging.getLogger("streamconf").setLevel(level.upper())
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.getLogger().removeHandler(handler)
        handler.finish()


class _Handler(logging.Handler):
    """A thread does the writing. A line that is left out is counted as `skipped` on the next one."""

    def __init__(self, descriptor: int, *, plain: bool) -> None:
        super().__init__()
        self._descriptor, self._plain = descriptor, plain
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._alike = Counter[tuple[str, int]]()
        self._minute, self._skipped = monotonic(), 0
        self._writer = threading.Thread(target=self._write, name="streamconf-log", daemon=True)
        self._writer.start()

    def emit(self, record: logging.LogRecord) -> None:
        if monotonic() > self._minute + 60:
            self._minute = monotonic()
            self._alike.clear()
        place = record.pathname, record.lineno
        self._alike[place] += 1
        if self._alike[place] > MAX_ALIKE or self._lines.qsize() >= _MAX_WAITING:
            self._skipped += 1
            return
        entry = _entry(record) | ({"skipped": self._skipped} if self._skipped else {})
        self._skipped = 0
        self._lines.put((_plainly(entry) if self._plain else json.dumps(entry)).encode(errors="replace") + b"\n")

    def finish(self) -> None:
        self._lines.put(b"")
        self._writer.join(1.0)

    def _write(self) -> None:
        # Past sys.stderr and its lock, which Python would wait for at exit.
        while line := self._lines.get():
            with suppress(OSError):
                while line:
                    line = line[os.write(self._descriptor, line) :]


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    """Of another library's message and of any exception, only where it arose is kept: either may quote an event."""
    ours = record.name.partition(".")[0] == "streamconf"
    message = record.getMessage() if ours else f"{record.name} reported a problem at {record.filename}:{record.lineno}"
    if record.exc_info and record.exc_info[0]:
        message += f": {record.exc_info[0].__name__} at\n{''.join(traceback.format_tb(record.exc_info[2]))}"
    return {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": message[:_MAX_MESSAGE],
        **getattr(record, "fields", {}),
    }


def _plainly(entry: dict[str, Any]) -> str:
    level = "" if entry["level"] == "info" else f"{entry['level'].capitalize()}: "
    skipped = f" ({entry['skipped']:,} earlier lines were left out)" if "skipped" in entry else ""
    return f"{datetime.fromisoformat(entry['time']).astimezone():%H:%M:%S} {level}{entry['message']}{skipped}"
