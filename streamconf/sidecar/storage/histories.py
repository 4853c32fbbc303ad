"""Moving caller history between the engine's memory and a store, without the loop waiting long for it."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial
from itertools import chain

from streamconf.context.callers import Callers, History
from streamconf.sidecar.storage.store import Observations, Store, StoreError, UnfitStoreError, updated
from streamconf.sidecar.storage.worker import Worker

SAVE_EVERY = 0.5  # seconds; a crash loses this and one write, and saving more often shows in the 99th percentile
FRESH = 1.0  # seconds for which a fetched history serves further calls, unaware of other boxes' updates
MAX_UNSAVED = 50_000  # observations kept for a store that is down or slow; older ones are dropped

# Seconds for which the loop stands still for a local store. That nearly always answers in a tenth of it, and queueing
# the call's events while two threads contend for the GIL costs several times as much.
_QUICK = 0.001
_BATCH = 1000  # observations in one save, so that none keeps the GIL or a lock for long
_SWEEP_EVERY = 10.0  # seconds; a store is gone through within the hour
_SLOW_FOR = 10.0  # seconds after a missed deadline for which the store is said to be slow
_PATIENCE = 2.0  # seconds that closing waits for a store that has been working

_log = logging.getLogger("streamconf")


class Histories:
    """Loads and saves each have a thread and a connection, so that a call does not wait while the disk is synced.

    No save begins during a load, and no caller is loaded while being saved. So a load holds exactly the updates that
    are no longer held here. A store that can never work raises `UnfitStoreError`; one that is out of reach does not.
    """

    def __init__(
        self, connect: Callable[[], Store], callers: Callers, counts: Counter[str], deadline: float, *, local: bool
    ) -> None:
        self._local = local
        self._source, self._sink = connect(), connect()
        self._callers, self._counts, self._deadline = callers, counts, deadline
        self._failures: dict[str, str] = {}  # by what was tried
        try:
            self._source.load([])
        except UnfitStoreError:
            self._source.close()
            raise
        except StoreError as error:
            self._report("read", error)
        self._loop = asyncio.get_running_loop()
        self._loader, self._saver = Worker("load"), Worker("save")
        self._awaited: dict[str, asyncio.Future[None]] = {}
        self._unasked: dict[str, None] = {}
        self._fresh: set[str] = set()
        self._unsaved = callers.unsaved = []
        self._batch: Observations = ()  # taken from `_unsaved`, and kept unchanged until it is saved
        self._batches = self._sent = 0
        self._saving: Collection[str] = ()  # the callers of a save that is under way
        self._loading = self._overdue = self._save_due = self._closed = False
        self._slow_until = self._next_sweep = 0.0

    @property
    def trouble(self) -> str | None:
        """What is wrong with the store just now."""
        for what, why in self._failures.items():
            return f"cannot be {what}: {why}"
        return "comes too slowly, so calls begin without it" if self._loop.time() < self._slow_until else None

    def lacks(self, digest: str) -> bool:
        """Whether a call that begins now should wait for `fetch`."""
        return digest not in self._fresh or digest not in self._callers

    def fetch(self, digests: Iterable[str]) -> None:
        """Begin to bring callers' histories into memory. Past the deadline, whatever is there has to do."""
        asked = {digest: self._loop.create_future() for digest in digests if digest not in self._awaited}
        if not asked:
            return
        self._awaited |= asked
        self._unasked |= dict.fromkeys(asked)
        idle = not self._loading
        self._load()
        if self._local and idle and self._loading:
            self._loader.wait(_QUICK)
        if self._awaited:
            self._loop.call_later(self._deadline, self._give_up, asked)

    async def arrival(self, digest: str) -> None:
        """Wait until a history that is being fetched has come, or has been given up."""
        if digest in self._awaited:
            await self._awaited[digest]

    def tick(self) -> None:
        """Call it every `SAVE_EVERY` seconds."""
        if (excess := len(self._unsaved) - MAX_UNSAVED) > 0:
            del self._unsaved[:excess]
            self._counts["observations_dropped"] += excess
        self._callers.changed = {*dict(self._batch), *dict(self._unsaved)}
        self._save_due = True
        self._save()
        if "read" in self._failures and not self._loading:  # so that it is seen to be back, even with no calls
            self._ask([])
        if self._loop.time() >= self._next_sweep and not self._saving:
            self._next_sweep = self._loop.time() + _SWEEP_EVERY
            self._saver.submit(self._sink.sweep, lambda error: None)  # what fails it fails a save too

    async def close(self) -> None:
        """Save what is left. A store that is failing or hangs gets one deadline for that."""
        # A save that is under way may yet fail, so what remains is worked out behind it, in the thread.
        left = [(self._batches, self._batch), (self._batches + 1, self._unsaved.copy())]
        self._closed = True

        def finish() -> None:
            try:
                while left:
                    self._send(*left[0])
                    del left[0]
            finally:
                self._sink.close()

        patience = self._deadline if self._failures or self._overdue else _PATIENCE
        await self._loader.stop(self._source.close, 0 if self._loading else patience)
        await self._saver.stop(finish, patience)
        if unsaved := sum(len(observations) for _, observations in left.copy()):
            self._counts["observations_dropped"] += unsaved
            _log.error("Up to %s updates of caller history were not saved", f"{unsaved:,}")

    def _load(self) -> None:
        if not self._loading and (digests := [digest for digest in self._unasked if digest not in self._saving]):
            for digest in digests:
                del self._unasked[digest]
            self._ask(digests)

    def _ask(self, digests: list[str]) -> None:
        self._loading = True
        self._loader.submit(partial(self._source.load, digests), partial(self._loaded, digests))

    def _loaded(self, digests: list[str], found: dict[str, History] | Exception) -> None:
        self._loading = self._overdue = False
        self._report("read", found)
        if not isinstance(found, Exception):
            if behind := self._callers.changed.intersection(digests):
                found = updated(found, [pair for pair in chain(self._batch, self._unsaved) if pair[0] in behind])
            for digest in digests:
                self._callers.put(digest, found.get(digest) or History())
        for digest in digests:
            self._settle(digest)
        self._save()
        self._load()

    def _give_up(self, asked: dict[str, asyncio.Future[None]]) -> None:
        for digest, arrived in asked.items():
            if self._awaited.get(digest) is arrived:
                self._counts["store_timeouts"] += 1
                self._overdue, self._slow_until = True, self._loop.time() + _SLOW_FOR
                self._settle(digest)

    def _settle(self, digest: str) -> None:
        """Let the caller's calls go on. It is fresh even after a failure, lest queued calls each wait a deadline."""
        if digest not in self._awaited:
            return
        arrived = self._awaited.pop(digest)
        self._unasked.pop(digest, None)
        if digest not in self._callers:
            self._callers.put(digest, History())
        if not self._fresh:
            self._loop.call_later(FRESH, self._fresh.clear)
        self._fresh.add(digest)
        if not arrived.cancelled():
            arrived.set_result(None)

    def _save(self) -> None:
        if not self._save_due or self._loading or self._saving or self._closed:
            return
        self._save_due = False
        if not self._batch:
            self._batch, self._batches = self._unsaved[:_BATCH], self._batches + 1
            del self._unsaved[:_BATCH]
        if self._batch:
            self._saving = dict(self._batch)
            self._saver.submit(partial(self._send, self._batches, self._batch), self._saved)

    def _send(self, number: int, observations: Observations) -> None:
        """Runs in the thread, which alone touches `_sent`."""
        if observations and number > self._sent:
            self._sink.save(observations, number)
            self._sent = number

    def _saved(self, error: Exception | None) -> None:
        self._saving = ()
        self._overdue &= self._loading
        self._report("saved", error)
        if error is None:
            self._save_due |= len(self._batch) == _BATCH
            self._batch = ()
        self._load()
        self._save()

    def _report(self, what: str, outcome: object) -> None:
        if isinstance(outcome, Exception):
            self._counts["store_errors"] += 1
            why = str(outcome) if isinstance(outcome, StoreError) else type(outcome).__name__
            if what not in self._failures:
                _log.error("Caller history cannot be %s, and decisions go on: %s", what, why)
            self._failures[what] = why
        elif self._failures.pop(what, None):
            _log.info("Caller history can be %s again", what)
