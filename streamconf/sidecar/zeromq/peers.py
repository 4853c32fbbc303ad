"""What ZeroMQ does not tell unasked: who has connected, left or stalled, and who may come in."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import zmq
from zmq.utils import z85
from zmq.utils.monitor import parse_monitor_message

from streamconf.errors import SetupError
from streamconf.events import Ack, Decision, Reply, encode
from streamconf.files import PathLike
from streamconf.sidecar.zeromq.keys import ALLOWED, allowed_keys
from streamconf.sidecar.zeromq.pump import Message, Pump
from streamconf.sidecar.zeromq.sockets import Context, Socket, send

COUNTS = {
    "undeliverable": "Replies for a client that had gone, or had stopped reading",
    "unsubscribed": "Decisions on published events while nobody was subscribed",
    "subscriber_stalls": "Times that a subscriber's queue filled, after which it missed decisions until it caught up",
    "disconnects": "Connections to a publisher that were lost, by its restart or an oversized frame",
    "peer_disconnects": "Clients and subscribers that left, or were dropped for an oversized frame",
    "handshakes_failed": "Connections refused for a key that is missing, wrong or not allowed, or another protocol",
    "overlong_messages": "Messages with too many frames, of which the first few and the last were read",
}

_REVIVE_AFTER = 0.1  # seconds in which ZeroMQ shows whether it means to reconnect by itself
_FAILED = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | zmq.EVENT_HANDSHAKE_FAILED_AUTH
_WATCHED = _FAILED | zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED

_log = logging.getLogger("streamconf")


@contextmanager
def watching(socket: Socket, counts: Counter[str], changed: Callable[[int], None] | None = None) -> Iterator[None]:
    """Count a socket's failed handshakes, and tell `changed` of each event. Without that, count who leaves."""

    def heard(notices: list[Message]) -> None:
        for envelope, endpoint in notices:
            event = parse_monitor_message([envelope[0], endpoint])["event"]
            if event & _FAILED:
                counts["handshakes_failed"] += 1
            if changed is not None:
                changed(event)
            elif event == zmq.EVENT_DISCONNECTED:
                counts["peer_disconnects"] += 1

    with closing(socket.get_monitor_socket(_WATCHED)) as monitor:
        pump = Pump(monitor, heard)
        try:
            yield
        finally:
            pump.stop()
            socket.disable_monitor()


class Subscription:
    """Keeps a SUB socket connected, when `watching` tells it what has `changed`.

    ZeroMQ reconnects after a publisher's restart. After an oversized frame or a refused key it gives up for good,
    and in silence.
    """

    def __init__(self, pump: Pump, endpoint: str, counts: Counter[str]) -> None:
        self.endpoint = endpoint
        self.connected = False
        self._pump, self._counts = pump, counts
        self._revival: asyncio.TimerHandle | None = None

    def changed(self, event: int) -> None:
        if event & _FAILED:
            return
        self.cancel()
        if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            _log.info("Connected to the publisher at %s", self.endpoint)
        elif event == zmq.EVENT_DISCONNECTED:
            self._revive_soon()
            if self.connected:
                self._counts["disconnects"] += 1
                _log.warning("Lost the publisher at %s; what it sends until we reconnect is lost", self.endpoint)
        self.connected = event == zmq.EVENT_HANDSHAKE_SUCCEEDED

    def cancel(self) -> None:
        """Give up a reconnection that is due."""
        if self._revival is not None:
            self._revival.cancel()

    def _revive_soon(self) -> None:
        self._revival = asyncio.get_running_loop().call_later(_REVIVE_AFTER, self._revive)

    def _revive(self) -> None:
        if self._pump.busy:  # disconnecting would throw away what has arrived
            self._revive_soon()
        else:
            self._pump.reconnect(self.endpoint)


class Broadcast:
    """Publishes on an XPUB socket as PUB would, and counts what PUB would hide. Call `look` now and then.

    ZeroMQ can refuse a message for which some subscriber has no room. That is counted, and the message is sent
    again without that check, which leaves the subscriber out until it has room. What it misses goes uncounted.
    """

    def __init__(self, socket: Socket, counts: Counter[str]) -> None:
        self.topics = 0  # subscribed to, by anyone
        self._socket, self._counts = socket, counts
        socket.xpub_nodrop = True

    def publish(self, reply: Reply) -> None:
        """Under "decision/CALL/", "ack/CALL/" or "error/"."""
        kind = "decision" if type(reply) is Decision else "ack" if type(reply) is Ack else None
        topic, message = (f"{kind}/{reply.call}/".encode() if kind else b"error/",), encode(reply)
        if not send(self._socket, topic, message):
            self._counts["subscriber_stalls"] += 1
            self._socket.xpub_nodrop = False
            send(self._socket, topic, message)
            self._socket.xpub_nodrop = True

    def look(self) -> int:
        """Take in who has subscribed or left, and give the number of `topics`."""
        for _ in range(10_000):
            if not self._socket.poll(0):
                break
            notice = self._socket.recv()
            self.topics += notice.startswith(b"\x01") - notice.startswith(b"\x00")
        return self.topics


class Gate:
    """Answers ZeroMQ's question whether a CURVE peer may come in (ZAP, RFC 27). Without it, any key would do."""

    def __init__(self, context: Context, folder: PathLike) -> None:
        self._folder = folder
        self._allowed = allowed_keys(folder)
        if not self._allowed:
            raise SetupError(f"{folder}/{ALLOWED} lists no key, so no one could connect; `streamconf keys` adds them")
        socket = context.socket(zmq.ROUTER)
        socket.bind("inproc://zeromq.zap.01")
        self._pump = Pump(socket, self._asked)

    def reread(self) -> None:
        """A list that cannot be read leaves the old one in force."""
        try:
            self._allowed = allowed_keys(self._folder)
        except SetupError as error:
            _log.error("The list of allowed keys stays as it was: %s", error)
        else:
            _log.info("Keys that are allowed: %d", len(self._allowed))

    def close(self) -> None:
        self._pump.stop()
        self._pump.socket.close(0)

    def _asked(self, requests: list[Message]) -> None:
        for (asker, gap, version, number, _, address, *_), key in requests:
            allowed = len(key) == 32 and z85.encode(key) in self._allowed
            if not allowed:
                _log.warning("Refused a peer at %s, whose key is not allowed", address.decode(errors="replace"))
            self._pump.send([asker, gap, version, number, b"200" if allowed else b"400", b"", b""], b"")
