"""Writing the journal without the loop ever waiting for the disk, and restoring live calls from it."""

import asyncio
import logging
import time
from collections import Counter, deque
from contextlib import suppress

from streamconf.context.callers import Callers
from streamconf.context.calls import Call
from streamconf.context.recorded import Decided, Opening
from streamconf.engine import Engine
from streamconf.errors import EventError, InputError
from streamconf.events import Decision, Event, Result
from streamconf.formats.journal import Mark, framed, records
from streamconf.sidecar.sequences import Sequences
from streamconf.sidecar.storage.journal_folder import Batch, Folder
from streamconf.sidecar.storage.worker import Worker

MAX_HELD = 16 * 2**20  # bytes kept for a disk that is full or slow; past this, new records are dropped

_WRITE_AFTER = 0.05  # seconds of records that go into one write, and that `kill -9` can lose
_PATIENCE = 2.0  # seconds that closing waits for the disk
_LONG_PAUSE = 60.0  # after which a call is stated again, lest a reader with a shorter `idle` take it to be over

_log = logging.getLogger("streamconf")


class Journal:
    """Takes results through `watch`, and other events through `add`. `trouble` says why it cannot write just now."""

    def __init__(self, folder: Folder, sequences: Sequences, counts: Counter[str]) -> None:
        self.trouble: str | None = None
        self._folder, self._sequences, self._counts = folder, sequences, counts
        self._loop = asyncio.get_running_loop()
        self._worker = Worker("journal")
        self._file, self._file_size = folder.last + 1, 0  # a new one, so that a torn tail stays a tail
        self._opened: dict[str, str | None] = {}  # the calls that a reader of this file knows, and their callers
        self._records: list[bytes] = []
        self._since = 0.0
        self._events = self._numbered = 0  # among `_records`
        self._batches: deque[Batch] = deque()
        self._held = 0
        self._writing = False
        self._marked = False  # whether this file lists all sources yet

    def restore(self, engine: Engine) -> None:
        """Bring back the calls that were live, with the decisions that they had, and the count of each `seq`."""
        calls = engine.calls
        # Its own callers: these results have been counted into their histories once already.
        reader = Engine(engine.model, calls=calls, callers=Callers(memory=0))
        now, clock = time.time(), time.monotonic()
        for path in self._folder.recent(calls.idle):
            try:
                for record in records(path):
                    if isinstance(record, Mark):
                        self._sequences.resume(record)
                        calls.expire(clock - max(0.0, now - record.time))
                        continue
                    if record.seq is not None and self._counts["lost"]:
                        self._counts["lost"] -= 1  # one fewer of the mark's is unsettled
                    with suppress(EventError):
                        reader.handle(record)
            except InputError as error:
                _log.warning("Not restored: %s", error)
        calls.expire(clock)
        calls.expired = calls.evicted = 0
        if calls.live:
            _log.info("Restored %s live calls from the journal", f"{len(calls.live):,}")

    def watch(self, result: Result, call: Call, decision: Decision) -> None:
        decided, speaker = Decided.of(result, decision), call.speaker
        decided.turn = decision.turn
        if decided.caller is not None:
            decided.caller = speaker
        record, last = framed(decided), call.last
        if (
            last is None
            or self._opened.get(result.call, "") != speaker
            or (result.time or 0.0) - (last.time or 0.0) > _LONG_PAUSE
        ):
            record = framed(Opening.of(result, call)) + record
            self._opened[result.call] = speaker
        self._hold(result, record)

    def add(self, event: Event) -> None:
        self._hold(event, framed(event))

    def tick(self) -> None:
        """Call it now and then: it tries again after a failure."""
        if self._sequences.moved and not self._records and not self._batches:  # by a ping, a retry or a refusal
            self._since = time.time()
            self._seal()
        self._write()

    async def close(self) -> None:
        """Write what is left, unless the disk hangs."""
        if self._records or self._sequences.moved:
            self._since = self._since if self._records else time.time()
            self._seal()
        left, self._writing = list(self._batches), True

        def finish() -> None:
            try:
                for batch in left:
                    if batch.written < len(batch.content):
                        self._folder.append(batch)
            finally:
                self._folder.close()

        self._batches.clear()
        await self._worker.stop(finish, _PATIENCE)
        if unwritten := sum(batch.events for batch in left if batch.written < len(batch.content)):
            self._counts["journal_dropped"] += unwritten
            _log.error("Up to %s events never reached the journal", f"{unwritten:,}")

    def _hold(self, event: Event, record: bytes) -> None:
        if self._held > MAX_HELD:
            self._counts["journal_dropped"] += 1
            self._opened.clear()  # a reader will have missed something, so each call is stated again
            self._report(self.trouble or "the disk is too slow")
            return
        if not self._records:
            self._since = time.time()
            self._loop.call_later(_WRITE_AFTER, self._write)
        self._records.append(record)
        self._events += 1
        self._numbered += event.seq is not None
        self._held += len(record)
        self._file_size += len(record)
        if self._file_size >= self._folder.file_bytes:
            self._seal()

    def _seal(self) -> None:
        """Close a batch. It must be between two events, for its mark to be true."""
        mark = framed(self._sequences.mark(self._since, self._numbered, whole=not self._marked))
        self._batches.append(Batch(self._file, b"".join((mark, *self._records)), self._events))
        self._records, self._events, self._numbered, self._marked = [], 0, 0, True
        self._held += len(mark)
        self._file_size += len(mark)
        if self._file_size >= self._folder.file_bytes:
            self._file, self._file_size, self._marked = self._file + 1, 0, False
            self._opened.clear()

    def _write(self) -> None:
        if self._writing:
            return
        if self._records and not self._batches:
            self._seal()
        if self._batches:
            self._writing, batch = True, self._batches[0]
            self._worker.submit(lambda: self._folder.append(batch), self._written)

    def _written(self, outcome: bool | Exception) -> None:
        if not self._batches:  # closed meanwhile
            return
        self._writing = False
        if isinstance(outcome, Exception):
            self._counts["journal_errors"] += 1
            self._report(getattr(outcome, "strerror", None) or type(outcome).__name__)
            return
        if outcome:  # what the file had said must be said again
            self._opened.clear()
            self._marked = False
        self._held -= len(self._batches.popleft().content)
        if self._batches or (self._records and time.time() - self._since >= _WRITE_AFTER):
            self._write()
        if self._held < MAX_HELD // 2:
            self._report(None)

    def _report(self, trouble: str | None) -> None:
        if trouble and not self.trouble:
            _log.error("The journal in %s is not being written, and decisions go on: %s", self._folder.path, trouble)
        elif self.trouble and not trouble:
            _log.info("The journal is being written again")
        self.trouble = trouble
