"""Publishing events from a recognizer's process, without losing the first ones."""

import secrets
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self

import zmq

from streamconf.events import Event
from streamconf.files import PathLike
from streamconf.sidecar.outgoing import outgoing
from streamconf.sidecar.zeromq.sockets import Access, new_context, packed, send


class Publisher:
    """Binds the endpoint that a sidecar has as `events`. It needs no asyncio, and belongs to one thread.

    A plain PUB socket drops whatever is sent before a subscriber has joined. This one's first `send` waits for that,
    up to `wait` seconds; later ones never wait. Events are given `source` and `seq`, so that the sidecar counts any
    that it misses.

    An ipc file is closed to other users than ours and `group`. Over TCP, `key` is this peer's secret file from
    `streamconf keys`, and only that sidecar can subscribe; an endpoint off loopback needs that, or `insecure`.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        source: str | None = None,
        wait: float = 5.0,
        group: str | None = None,
        key: PathLike | None = None,
        insecure: bool = False,
    ) -> None:
        access = Access.of_peer(key, insecure, group)
        self.source = source or f"publisher-{secrets.token_hex(4)}"
        self._wait = wait
        self._next = 0
        self._subscribed = False
        with ExitStack() as stack:
            context = stack.enter_context(new_context())
            self._socket = stack.enter_context(context.socket(zmq.XPUB))
            self.endpoint = stack.enter_context(access.bound(self._socket, endpoint))
            self._shut = weakref.finalize(self, stack.pop_all().close)  # also if it is never closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def send(self, event: Event | Mapping[str, Any]) -> bool:
        """Publish an event, and say whether any sidecar is subscribed. An invalid one raises `EventError`."""
        own = outgoing(event)
        own.source, own.seq = self.source, self._next
        message = packed(own)
        self._next += 1
        wait, self._wait = self._wait, 0.0
        subscribed = self.subscribed(wait)
        send(self._socket, (), message)
        return subscribed

    def subscribed(self, wait: float = 0.0) -> bool:
        """Whether a sidecar is subscribed, or does so within `wait` seconds."""
        while self._socket.poll(0 if self._subscribed else round(1000 * wait)):
            self._subscribed = self._socket.recv().startswith(b"\x01")  # the first to join, or the last to leave
        return self._subscribed

    def close(self) -> None:
        """Deliver what is queued, for up to a second, and free the endpoint."""
        self._shut()
