"""Asking a sidecar for decisions from asyncio."""

import asyncio
import weakref
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

import zmq

from streamconf.context.answers import answer
from streamconf.errors import SetupError
from streamconf.events import Decision, End, Event, Reply
from streamconf.files import PathLike
from streamconf.sidecar.outgoing import decision_in, decode_reply, outgoing, outgoing_result, raise_refusal
from streamconf.sidecar.zeromq.pump import Message, Pump
from streamconf.sidecar.zeromq.sockets import Access, Socket, new_context, packed

_MAX_CALLS = 100_000  # whose turns are numbered; past this, the longest idle is forgotten


@dataclass(slots=True)
class _Call:
    next_turn: int = 0
    unanswered: int = 0  # results in a row


def _shut(socket: Socket) -> None:
    socket.close()
    socket.context.term()


class Client:
    """A connection to a sidecar's `requests` endpoint, for any number of calls at once.

    No method waits longer than `deadline` seconds, within which an event is sent up to `retries` more times.
    It connects when first used, and again by itself whenever the sidecar comes back. Over TCP, `key` is this
    peer's secret file from `streamconf keys`; an endpoint off loopback needs that, or `insecure`.
    """

    def __init__(
        self,
        endpoint: str,
        *,
        deadline: float = 0.5,
        retries: int = 2,
        key: PathLike | None = None,
        insecure: bool = False,
    ) -> None:
        if not deadline > 0 or retries < 0:
            raise SetupError("`deadline` is seconds, above 0, and `retries` cannot be negative")
        self.endpoint, self.deadline, self.retries = endpoint, deadline, retries
        self._access = Access.of_peer(key, insecure)
        self._pump: Pump | None = None
        self._numbers = count()
        self._asked: dict[bytes, asyncio.Future[Reply | None]] = {}
        self._calls: OrderedDict[str, _Call] = OrderedDict()

    async def __aenter__(self) -> Self:
        self._connection()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()

    async def decide(self, result: Event | Mapping[str, Any]) -> Decision:
        """The decision for a result, which is given the call's next `turn` if it has none.

        With the sidecar out of reach it is a reprompt whose reason is "unreachable", and whose `attempt` counts
        those in a row. A result that is refused raises `EventError`.
        """
        own = outgoing_result(result)
        call = self._calls[own.call] = self._calls.pop(own.call, _Call())
        if len(self._calls) > _MAX_CALLS:
            self._calls.popitem(last=False)
        turn = own.turn = call.next_turn if own.turn is None else own.turn
        call.next_turn = max(call.next_turn, turn + 1)
        reply = await self._ask(own)
        if reply is not None:
            call.unanswered = 0
            return decision_in(reply)
        call.unanswered += 1
        text, meaning = answer(own)
        return Decision(
            call=own.call,
            turn=turn,
            action="reprompt",
            reason="unreachable",
            text=text,
            meaning=meaning,
            attempt=call.unanswered,
        )

    async def send(self, event: Event | Mapping[str, Any]) -> bool:
        """Send a tag, feedback or end, and say whether the sidecar took it in time. A refusal raises `EventError`."""
        own = outgoing(event)
        if isinstance(own, End):
            self._calls.pop(own.call, None)
        reply = await self._ask(own)
        if reply is not None:
            raise_refusal(reply)
        return reply is not None

    def close(self) -> None:
        """Disconnect. Whoever still waits finds the sidecar out of reach."""
        if self._pump is not None:
            self._pump.stop()
            self._shut()
            self._pump = None
        for number in list(self._asked):
            self._settle(number, None)

    def _connection(self) -> Pump:
        if self._pump is None:
            socket = new_context().socket(zmq.DEALER)
            socket.linger = 0
            # Also if it is never closed: left to the garbage collector, a context waits for its socket for ever.
            self._shut = weakref.finalize(self, _shut, socket)
            self._access.connect(socket, self.endpoint)
            self._pump = Pump(socket, self._on_replies)
        return self._pump

    async def _ask(self, event: Event) -> Reply | None:
        message = packed(event)
        pump, loop = self._connection(), asyncio.get_running_loop()
        number = next(self._numbers).to_bytes(8)  # the sidecar echoes it, so a late reply is never another's
        replied: asyncio.Future[Reply | None] = loop.create_future()
        timer: asyncio.TimerHandle | None = None

        def attempt(tries_left: int) -> None:
            nonlocal timer
            if tries_left and number in self._asked:
                pump.send((number,), message)
                timer = loop.call_later(self.deadline / (self.retries + 1), attempt, tries_left - 1)
            elif number in self._asked:
                self._give_up(pump, number)

        self._asked[number] = replied
        try:
            attempt(self.retries + 1)
            return await replied
        finally:
            self._asked.pop(number, None)
            if timer is not None:
                timer.cancel()

    def _give_up(self, pump: Pump, number: bytes) -> None:
        self._settle(number, None)
        # With nowhere to write, ZeroMQ has given up after a refused key, or its queue is full of stale events.
        if pump.socket.poll(0, zmq.POLLOUT):
            pump.wake()
        else:
            pump.reconnect(self.endpoint)

    def _on_replies(self, replies: list[Message]) -> None:
        for envelope, reply in replies:
            if envelope:
                self._settle(envelope[0], decode_reply(reply))

    def _settle(self, number: bytes, reply: Reply | None) -> None:
        replied = self._asked.pop(number, None)
        if replied is not None and not replied.done():
            replied.set_result(reply)
