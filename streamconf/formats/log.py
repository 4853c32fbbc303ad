"""Logs: one JSON event a line, plain or gzipped. A journal, or any of its files, reads as one too."""

import gzip
import heapq
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import IO

import msgspec

from streamconf.errors import EventError, InputError
from streamconf.events import MAX_MESSAGE_BYTES, Event, decode_json
from streamconf.files import PathLike, opened, replacing
from streamconf.formats import journal

_Line = tuple[float, Event | EventError, PathLike, int]


def scan_log(path: PathLike) -> Iterator[tuple[int, Event | EventError]]:
    """Each line's number with its event, or with what is wrong with it. A journal's events count as lines."""
    if journal.is_journal(Path(path)):
        yield from enumerate(journal.events(Path(path)), 1)
        return
    with opened(path) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_MESSAGE_BYTES + 1), ""), 1):
            if line.isspace():
                continue
            try:
                yield number, decode_json(line)
            except EventError as error:
                yield number, error
                while line and not line.endswith("\n"):
                    line = file.readline(MAX_MESSAGE_BYTES)


class Log:
    """The events of one log in its own order, or of several merged by time. The first bad line raises `InputError`.

    In a `with` block, an `EventError` from whatever takes the events is raised again with the file and line.
    """

    def __init__(self, *paths: PathLike) -> None:
        self.paths = paths
        self._line: _Line | None = None

    def __iter__(self) -> Iterator[Event]:
        for line in scan_logs(self.paths):
            self._line, event = line, line[1]
            if isinstance(event, EventError):
                where = f"{line[2]}" if event.code == "unreadable" else f"{line[2]}, line {line[3]}"
                raise InputError(f"{where}: {event}")
            yield event
        self._line = None

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, EventError) and self._line is not None:
            raise InputError(f"{self._line[2]}, line {self._line[3]}: {error}") from None


def read_log(*paths: PathLike) -> Log:
    """The events of these logs, read as they are needed and as often as they are iterated."""
    return Log(*paths)


def scan_logs(paths: Sequence[PathLike]) -> Iterator[_Line]:
    """Each line's time, its event or what is wrong with it, its file and its number. Logs are merged by time.

    The files of one journal follow each other instead: their order is known, and their events' times may lie.
    """
    streams: dict[int | Path, list[PathLike]] = {}
    for index, path in enumerate(paths):
        streams.setdefault(Path(path).parent if journal.number_of(Path(path)) else index, []).append(path)
    return iter(heapq.merge(*(_lines(sorted(own, key=os.fspath)) for own in streams.values()), key=itemgetter(0)))


def _lines(paths: Iterable[PathLike]) -> Iterator[_Line]:
    time = 0.0  # an event without a time stays beside the one before it
    for path in paths:
        number = 0
        try:
            for number, event in scan_log(path):
                time = getattr(event, "time", None) or time
                yield time, event, path, number
        except InputError as error:
            yield time, EventError("unreadable", str(error).removeprefix(f"{path}: ")), path, number + 1


def write_log(records: Iterable[object], path: PathLike | None = None) -> int:
    """Write events or decisions as JSON Lines, and count them. Without a path they go to standard output.

    The file appears only once it is whole, so a failure leaves an older one as it was.
    """
    if path is None:
        return _write(records, sys.stdout.buffer)
    with replacing(path) as file:
        if Path(path).suffix != ".gz":
            return _write(records, file)
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as zipped:
            return _write(records, zipped)


def _write(records: Iterable[object], file: IO[bytes] | gzip.GzipFile) -> int:
    count, encode = 0, msgspec.json.Encoder().encode
    for record in records:
        file.write(encode(record) + b"\n")
        count += 1
    return count
