"""A thread for what may block. Unlike an executor's, it cannot hold up the exit when a disk or server hangs."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any, TypeVar

_T = TypeVar("_T")


class Worker:
    """Runs jobs one at a time, in order, and gives the loop their outcomes in the same order."""

    def __init__(self, name: str) -> None:
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Callable[[Any], object]] | None] = SimpleQueue()
        self._outcomes: SimpleQueue[tuple[Callable[[Any], object], Any]] = SimpleQueue()
        self._waited_for = False
        Thread(target=self._run, name=f"streamconf-{name}", daemon=True).start()

    def submit(self, job: Callable[[], _T], done: Callable[[_T | Exception], object]) -> None:
        """`done` is given what the job returned, or what it raised."""
        self._jobs.put((job, done))

    def wait(self, seconds: float) -> None:
        """Hold up the loop for the next outcome, at most so long. A quick job then costs no turn of the loop."""
        self._waited_for = True
        try:
            done, outcome = self._outcomes.get(timeout=seconds)
        except Empty:
            self._loop.call_soon(self._deliver)  # it may have come just now, unannounced
            return
        finally:
            self._waited_for = False
        done(outcome)

    async def stop(self, last: Callable[[], object], patience: float) -> None:
        """End with one last job, and wait for it up to `patience` seconds."""
        stopped = self._loop.create_future()
        self.submit(last, stopped.set_result)
        self._jobs.put(None)
        await asyncio.wait([stopped], timeout=patience)

    def _run(self) -> None:
        for job, done in iter(self._jobs.get, None):
            try:
                outcome = job()
            except Exception as error:
                outcome = error
            self._outcomes.put((done, outcome))
            if not self._waited_for:
                with suppress(RuntimeError):  # the loop has closed
                    self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        while not self._outcomes.empty():
            done, outcome = self._outcomes.get()
            done(outcome)
