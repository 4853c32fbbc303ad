"""Opening ZeroMQ sockets, with the defaults that lose data, leak it or hang put right."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import zmq

from streamconf.errors import SetupError
from streamconf.events import MAX_MESSAGE_BYTES, Event, encode, too_large
from streamconf.files import PathLike
from streamconf.sidecar.addresses import explained, is_loopback, listening
from streamconf.sidecar.zeromq.keys import Key

Socket = zmq.Socket[bytes]
Context = zmq.Context[Socket]

QUEUE = 10_000  # messages held for one peer, in each direction: ten seconds of a busy line
# ZeroMQ answers a larger frame by dropping the peer. Below this, an oversized event still gets its error.
MAX_FRAME_BYTES = 2 * MAX_MESSAGE_BYTES

# Plain integers and the backend's own method: pyzmq's enums and wrappers cost more than the calls that they make.
NOW, _MORE_NOW = int(zmq.DONTWAIT), int(zmq.DONTWAIT | zmq.SNDMORE)
_send = zmq.backend.Socket.send


def new_context() -> Context:
    context = zmq.Context()
    context.linger = 1000  # milliseconds to deliver a last burst; the default waits for ever on an absent peer
    context.sndhwm = context.rcvhwm = QUEUE
    context.maxmsgsize = MAX_FRAME_BYTES
    # A peer that lost power sends no goodbye.
    context.tcp_keepalive, context.tcp_keepalive_idle = 1, 10
    context.tcp_keepalive_intvl, context.tcp_keepalive_cnt = 5, 3
    return context


def send(socket: Socket, envelope: Sequence[bytes], message: bytes) -> bool:
    """Queue a message without waiting. False if the peer is gone, or its queue is full."""
    try:
        for frame in envelope:
            _send(socket, frame, _MORE_NOW)
        _send(socket, message, NOW)
    except zmq.ZMQError:
        return False
    return True


def packed(event: Event) -> bytes:
    """An event's message. One that a sidecar would refuse for its size, or hang up on, raises `EventError`."""
    message = encode(event)
    if len(message) > MAX_MESSAGE_BYTES:
        raise too_large(len(message))
    return message


@dataclass(frozen=True)
class Access:
    """Who may be at the other end of a socket. Every socket is bound or connected through one of these.

    An ipc file admits our own user and `group`. TCP is encrypted if there is a `key`, and else stays on loopback
    unless `insecure`.
    """

    key: Key | None = None
    insecure: bool = False
    group: str | None = None

    @classmethod
    def of_peer(cls, key: PathLike | None, insecure: bool, group: str | None = None) -> "Access":
        return cls(None if key is None else Key.of_peer(key), insecure, group)

    def check(self, endpoint: str) -> None:
        """Refuse an endpoint that is malformed or unsafe."""
        transport, _, place = endpoint.partition("://")
        if transport not in ("ipc", "tcp") or not place:
            raise SetupError(f"'{endpoint}' is not an endpoint; write ipc:///a/path or tcp://127.0.0.1:PORT")
        if transport == "ipc":
            if place.startswith(("@", "*")):
                raise SetupError(f"{endpoint} has no file, so it could not be closed to other users; give a path")
            return
        host, _, port = place.rpartition(":")
        if port != "*" and not (port.isdecimal() and int(port) < 2**16):  # ZeroMQ would wrap a larger one round
            raise SetupError(f"{endpoint} needs a port, from 0 to 65535")
        if not (self.key or self.insecure or is_loopback(host)):
            raise SetupError(
                f"{endpoint} is off loopback, where others could read and forge what callers say: "
                "give keys, which `streamconf keys` makes, or allow it with `insecure`"
            )

    def connect(self, socket: Socket, endpoint: str) -> None:
        with self._opening(socket, "connect to", endpoint):
            socket.connect(endpoint)

    @contextmanager
    def bound(self, socket: Socket, endpoint: str) -> Iterator[str]:
        """Bind for the length of the block, which is given the endpoint with any wildcard port filled in."""
        with ExitStack() as stack:
            with self._opening(socket, "bind", endpoint):
                if endpoint.startswith("ipc://"):
                    # Left alone, ZeroMQ would replace whatever lies at the path, and open it as the umask allows.
                    listener = stack.enter_context(listening(Path(endpoint.removeprefix("ipc://")), self.group))
                    socket.use_fd = listener.detach()
                socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))  # it binds to no names
            yield socket.getsockopt_string(zmq.LAST_ENDPOINT)

    @contextmanager
    def _opening(self, socket: Socket, verb: str, endpoint: str) -> Iterator[None]:
        self.check(endpoint)
        with explained(f"{verb} {endpoint}"):
            if endpoint.startswith("tcp://"):
                socket.ipv6 = "[" in endpoint
                if self.key is not None:
                    _encrypt(socket, self.key)
            yield


def _encrypt(socket: Socket, key: Key) -> None:
    socket.curve_publickey, socket.curve_secretkey = key.public, key.secret
    if key.sidecar is None:
        socket.curve_server, socket.zap_domain = True, b"streamconf"
    else:
        socket.curve_serverkey = key.sidecar
