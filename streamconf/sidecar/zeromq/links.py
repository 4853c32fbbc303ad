"""The sidecar's ZeroMQ sockets: messages in, and replies and decisions out."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from time import monotonic, perf_counter

import zmq

from streamconf.errors import EventError
from streamconf.events import Decision, Error, Event, Reply, decode, encode
from streamconf.sidecar.dispatcher import Answer, Dispatcher
from streamconf.sidecar.settings import Settings
from streamconf.sidecar.unpacking import LARGE, Unfinished, begin
from streamconf.sidecar.zeromq.keys import Key
from streamconf.sidecar.zeromq.peers import Broadcast, Gate, Subscription, watching
from streamconf.sidecar.zeromq.pump import Message, Outbox, Pump
from streamconf.sidecar.zeromq.sockets import Access, Socket, new_context

STOP_WITHIN = 5.0  # seconds for which a sidecar that is told to stop goes on answering what has arrived
_QUIET = 0.05  # seconds without a message, after which none is taken to be on its way


_log = logging.getLogger("streamconf")


class Links:
    """Binds when it is made, so that a second sidecar is refused before it touches any store; reads once it `serves`.

    `decisions` and `requests` are the endpoints as bound. Each `stack` undoes what the call that was given it did.
    """

    def __init__(self, settings: Settings, stack: AsyncExitStack) -> None:
        key = None if settings.keys is None else Key.of_sidecar(settings.keys)
        self._access = Access(key, settings.insecure, settings.group)
        self._events = settings.events
        for endpoint in filter(None, (*settings.events, settings.decisions, settings.requests)):
            self._access.check(endpoint)
        self.decisions, self.requests = settings.decisions, settings.requests
        self.subscriptions: list[Subscription] = []
        self.broadcast: Broadcast | None = None
        self.gate: Gate | None = None
        self._pumps: list[Pump] = []
        self.outbox = Outbox()
        self._context = new_context()
        stack.push_async_callback(asyncio.to_thread, self._context.term)  # it lingers for slow peers
        if settings.keys is not None:
            self.gate = Gate(self._context, settings.keys)
            stack.callback(self.gate.close)  # it opens before every socket, and closes after
        self._xpub = self._router = None
        if self.decisions:
            self._xpub, self.decisions = self._bind(zmq.XPUB, self.decisions, stack)
        if self.requests:
            self._router, self.requests = self._bind(zmq.ROUTER, self.requests, stack)
        stack.callback(self.outbox.flush)

    def serve(self, dispatcher: Dispatcher, timed: Callable[[float], None], stack: AsyncExitStack) -> None:
        """Hand every message to the dispatcher, and give `timed` the seconds that each decision took."""
        self._dispatcher, self._timed = dispatcher, timed
        counts = self._counts = dispatcher.counts
        if self._xpub is not None:
            self.broadcast = Broadcast(self._xpub, counts)
            self._publish = dispatcher.on_decision = partial(self.outbox.put, self.broadcast.publish)
            stack.enter_context(watching(self._xpub, counts))
        if self._router is not None:
            self._router.router_mandatory = True  # a reply that cannot be delivered fails, and is counted
            self._replies = self._pump(self._router, self._take_requests, stack)
            stack.enter_context(watching(self._router, counts))
        for endpoint in self._events:
            socket = stack.enter_context(self._context.socket(zmq.SUB))
            socket.linger = 0  # it has nothing to deliver but its subscription
            socket.subscribe(b"")
            pump = self._pump(socket, self._take_events, stack)
            subscription = Subscription(pump, endpoint, counts)
            self.subscriptions.append(subscription)
            stack.callback(subscription.cancel)
            stack.enter_context(watching(socket, counts, subscription.changed))
            self._access.connect(socket, endpoint)

    def look(self) -> None:
        """Bring the counts up to date. Call it now and then."""
        self._counts["overlong_messages"] = sum(pump.overlong for pump in self._pumps)
        if self.broadcast is not None:
            self.broadcast.look()

    @property
    def received(self) -> int:
        return sum(pump.received for pump in self._pumps)

    async def finish(self) -> None:
        """Answer what has arrived, in ZeroMQ's queues and the kernel's."""
        until, before = monotonic() + STOP_WITHIN, None
        while self._pumps and (before != self.received or any(pump.busy for pump in self._pumps)):
            if monotonic() > until:
                _log.warning("Events were still arriving %g s after the order to stop; the rest are lost", STOP_WITHIN)
                return
            before = self.received
            await asyncio.sleep(_QUIET)

    def _bind(self, kind: int, endpoint: str, stack: AsyncExitStack) -> tuple[Socket, str]:
        socket = stack.enter_context(self._context.socket(kind))
        return socket, stack.enter_context(self._access.bound(socket, endpoint))

    def _pump(self, socket: Socket, receive: Callable[[list[Message]], None], stack: AsyncExitStack) -> Pump:
        self._pumps.append(Pump(socket, receive, self.outbox))
        stack.callback(self._pumps[-1].stop)
        return self._pumps[-1]

    def _take_requests(self, batch: list[Message]) -> None:
        read = perf_counter()
        self._take(batch, [partial(self._answer_client, envelope, read) for envelope, _ in batch])

    def _take_events(self, batch: list[Message]) -> None:
        self._take(batch, [partial(self._answer_publisher, perf_counter())] * len(batch))

    def _take(self, batch: list[Message], answers: list[Answer]) -> None:
        dispatcher = self._dispatcher
        parsed: list[Event | Unfinished | Error] = []
        for _, message in batch:
            try:
                parsed.append((len(message) > LARGE and begin(message)) or decode(message))
            except EventError as error:
                parsed.append(dispatcher.refuse(error))
        if len(parsed) > 1:
            dispatcher.expect(parsed)
        for event, answer in zip(parsed, answers, strict=True):
            if isinstance(event, Event):
                dispatcher.submit(event, answer)
            elif isinstance(event, Error):
                answer(event)
            else:
                dispatcher.submit(event.result, answer, event)

    def _answer_client(self, envelope: Sequence[bytes], read: float, reply: Reply) -> None:
        self.outbox.put(self._deliver, (envelope, encode(reply)))
        if type(reply) is Decision:
            self._timed(perf_counter() - read)

    def _deliver(self, message: Message) -> None:
        if not self._replies.send(*message):
            self._counts["undeliverable"] += 1

    def _answer_publisher(self, read: float, reply: Reply) -> None:
        """Decisions are published whoever asked, so only errors and answers to pings are left to send."""
        if type(reply) is Decision:
            self._timed(perf_counter() - read)
            if self.broadcast is not None and not (self.broadcast.topics or self.broadcast.look()):
                self._counts["unsubscribed"] += 1
        elif reply.call is not None or type(reply) is Error:
            self._publish(reply)
