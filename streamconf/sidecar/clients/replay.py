"""Replaying a log against a running sidecar."""

import secrets
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import zmq

from streamconf.context.recorded import Decided, Opening
from streamconf.errors import SetupError
from streamconf.events import Ack, Decision, Error, Event, Ping, Reply, Result, encode
from streamconf.files import PathLike
from streamconf.sidecar.clients.publisher import Publisher
from streamconf.sidecar.outgoing import decode_reply, outgoing
from streamconf.sidecar.zeromq.sockets import Access, new_context, send

# Together these keep what is in flight far below any queue's limit, where ZeroMQ would drop it.
_WINDOW = 64  # replies awaited
_UNANSWERED = 32  # events in a row that get no reply, after which a ping is sent for one


@dataclass(slots=True, eq=False)
class _Awaited:
    event: Result | Ping
    reply: Reply | None = None


class LiveReplay:
    """Drives a sidecar through `requests`, or through `events` and `decisions`, within a `with` block.

    A sidecar that says nothing for `timeout` seconds is taken to be gone. `key` and `insecure` are as for `Client`.
    """

    def __init__(
        self,
        *,
        requests: str | None,
        events: str | None,
        decisions: str | None,
        timeout: float,
        key: PathLike | None = None,
        insecure: bool = False,
    ) -> None:
        self._key, self._insecure = key, insecure
        self._endpoints, self._timeout = (requests, events, decisions), timeout
        self._name = f"replay-{secrets.token_hex(4)}"
        self._awaited: deque[_Awaited] = deque()
        self._send: Callable[[Event], object]
        self._gone = False

    def __enter__(self) -> Self:
        requests, events, decisions = self._endpoints
        with ExitStack() as stack:
            context = stack.enter_context(new_context())
            socket = self._socket = stack.enter_context(context.socket(zmq.DEALER if requests else zmq.SUB))
            socket.linger, socket.rcvtimeo = 0, round(1000 * self._timeout)
            if requests:
                self._send = lambda event: send(socket, (), encode(outgoing(event)))
            else:
                socket.subscribe(b"")
                publisher = Publisher(
                    events or "", source=self._name, wait=self._timeout, key=self._key, insecure=self._insecure
                )
                self._send = stack.enter_context(publisher).send
            Access.of_peer(self._key, self._insecure).connect(socket, requests or decisions or "")
            self._greet()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def run(self, events: Iterable[Event]) -> Iterator[tuple[Result, Decision | Error | None]]:
        """Each result in the log's order with its reply, or None if there was none."""
        unanswered = 0
        for event in events:
            if isinstance(event, Opening | Ping):  # no socket takes a journal's own records
                continue
            if isinstance(event, Decided):  # masked, but the call's later turns need it as context
                event = event.undecided()
            if self._gone:
                if isinstance(event, Result):
                    yield event, None
                continue
            self._send(event)
            unanswered += 1
            if isinstance(event, Result):
                self._awaited.append(_Awaited(event))
                unanswered = 0
            elif unanswered == _UNANSWERED:
                self._ping()
                unanswered = 0
            if len(self._awaited) > _WINDOW:
                yield from self._collect(_WINDOW // 2)
        self._ping()
        yield from self._collect(0)

    def _greet(self) -> None:
        """Ping until a reply comes: only then are both ways known to be open."""
        until, greeting = time.monotonic() + self._timeout, Ping(call=f"{self._name}-hello")
        while time.monotonic() < until:
            self._send(greeting)
            while self._socket.poll(50):
                if self._receive() == Ack(greeting.call):
                    return
                if time.monotonic() > until:
                    break
        where = " and ".join(filter(None, self._endpoints))
        raise SetupError(f"no sidecar answers on {where} within {self._timeout:g} s")

    def _ping(self) -> None:
        self._awaited.append(_Awaited(Ping(call=self._name)))
        self._send(self._awaited[-1].event)

    def _receive(self) -> Reply:
        reply: Reply = decode_reply(self._socket.recv_multipart()[-1])
        return reply

    def _collect(self, keep: int) -> Iterator[tuple[Result, Decision | Error | None]]:
        awaited = self._awaited
        while len(awaited) > keep or (self._gone and awaited):
            until = time.monotonic() + self._timeout  # other calls' decisions may keep the socket busy
            while awaited[0].reply is None and not self._gone:
                try:
                    self._match(self._receive())
                except zmq.Again:
                    self._gone = all(other.reply is None for other in awaited)
                if time.monotonic() > until:
                    break
            first = awaited.popleft()
            if isinstance(first.event, Result):
                yield first.event, None if isinstance(first.reply, Ack) else first.reply

    def _match(self, reply: Reply) -> None:
        if reply.call is None:
            return
        for awaited in self._awaited:
            if awaited.reply is None and _answers(reply, awaited.event):
                awaited.reply = reply
                return


def _answers(reply: Reply, event: Result | Ping) -> bool:
    if isinstance(reply, Decision):
        return isinstance(event, Result) and event.call == reply.call and event.turn in (None, reply.turn)
    return event.call == reply.call
