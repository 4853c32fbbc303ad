"""Reading ZeroMQ sockets on an asyncio loop, at a fraction of the cost of `await socket.recv()`."""

import asyncio
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, TypeVar, cast

import zmq

from streamconf.events import MAX_MESSAGE_BYTES
from streamconf.sidecar.zeromq.sockets import NOW, Socket, send

MAX_ENVELOPE = 8  # frames before a message's last one; any more are dropped

_SLICE = 0.003  # seconds of reading after which other sockets and tasks get their turn
_BATCH_BYTES, _FRAME_BYTES = 16_384, 128  # read at a time, and what any frame counts as: some twenty results

Message = tuple[Sequence[bytes], bytes]  # the frames before the last, and the last
_Item = TypeVar("_Item")


class Outbox:
    """Sends a first message at once, and those that follow it together, in order, before the loop next waits.

    Each lone send wakes ZeroMQ's thread for one write, which costs more than the send itself.
    """

    def __init__(self) -> None:
        self.attended = False  # by a pump, which will flush it and so spare the loop a turn
        self._holding = False
        self._held: list[tuple[Callable[[Any], object], Any]] = []

    def put(self, deliver: Callable[[_Item], object], item: _Item) -> None:
        if self._holding:
            self._held.append((deliver, item))
            return
        deliver(item)
        self._holding = True
        if not self.attended:
            asyncio.get_running_loop().call_soon(self.flush)

    def flush(self) -> None:
        self._holding = self.attended = False
        for deliver, item in self._held:
            deliver(item)
        self._held.clear()


class Pump:
    """Hands a socket's messages to `receive`, from the loop, some at a time. It counts `received` and `overlong`.

    ZeroMQ's file descriptor signals a change, not a waiting message. So a socket is always read until it is empty,
    and read again after any send on it, which may have swallowed the signal.
    """

    def __init__(self, socket: Socket, receive: Callable[[list[Message]], None], outbox: Outbox | None = None) -> None:
        self.socket = socket
        self.received = self.overlong = 0
        self._receive = receive
        self._outbox = outbox or Outbox()
        self._envelope: tuple[bytes, ...] = ()
        self._cut = False
        self._loop = asyncio.get_running_loop()
        self._due: asyncio.Handle | None = None
        self._draining = self._sent = False
        self._descriptor = socket.fileno()
        self._loop.add_reader(self._descriptor, self._signalled)
        self.wake()

    @property
    def busy(self) -> bool:
        """Whether messages may be waiting."""
        return self._due is not None

    def send(self, envelope: Sequence[bytes], message: bytes) -> bool:
        """As `send`, on this socket."""
        sent = send(self.socket, envelope, message)
        self._sent = True
        if not self._draining:
            self.wake()
        return sent

    def reconnect(self, endpoint: str) -> None:
        """Begin a connection afresh, dropping whatever is queued on it."""
        self.socket.disconnect(endpoint)
        self.socket.connect(endpoint)
        self.wake()

    def stop(self) -> None:
        """Read no more. Sending still works."""
        self._loop.remove_reader(self._descriptor)
        if self._due is not None:
            self._due.cancel()
        self._due, self._draining = None, True

    def wake(self) -> None:
        """Look for messages soon."""
        if self._due is None:
            self._due = self._loop.call_soon(self._drain)

    def _signalled(self) -> None:
        if self._due is None:
            self._drain()

    def _drain(self) -> None:
        until = perf_counter() + _SLICE
        self._due, self._draining, empty = None, True, False
        self._outbox.attended = True
        try:
            while (not empty or self._sent) and perf_counter() < until:
                batch, empty = self._read()
                if batch:
                    self.received += len(batch)
                    self._receive(batch)
        finally:
            self._draining = False
            if not empty or self._sent:
                self.wake()
            self._outbox.flush()

    def _read(self) -> tuple[list[Message], bool]:
        """Some messages, and whether they were the last. One step for many keeps its code in the CPU's cache."""
        batch: list[Message] = []
        recv, room = self.socket.recv, _BATCH_BYTES
        self._sent = False
        try:
            while room > 0:
                frame = recv(NOW, False)
                length = len(frame)
                room -= length + _FRAME_BYTES
                if not frame.more:
                    # One that will be refused for its size is not copied, or a stream of them would pile up.
                    batch.append((self._envelope, frame.bytes if length <= MAX_MESSAGE_BYTES else cast(bytes, frame)))
                    if self._envelope:
                        self._envelope, self._cut = (), False
                elif len(self._envelope) < MAX_ENVELOPE:
                    self._envelope += (frame.bytes,)
                elif not self._cut:
                    self._cut = True
                    self.overlong += 1
        except zmq.Again:
            return batch, True
        return batch, False
