"""Finding running sidecars, and asking them for their status."""

import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import msgspec

from streamconf.sidecar.addresses import host_and_port, is_live
from streamconf.sidecar.monitoring.status import Status, usual_folder

INSTALLED = Path("/run/streamconf")  # the systemd unit's runtime folder
_MAX_BYTES = 2**20


def find_sidecars() -> Iterator[str]:
    """The status sockets of this user's sidecars, and of installed ones."""
    paths = []
    with suppress(OSError):
        paths += sorted(INSTALLED.glob("status*.sock"))
    with suppress(OSError):
        paths += sorted(usual_folder().glob("*.sock"))
    for path in paths:
        with suppress(PermissionError):  # asking it will say so
            if not is_live(path):
                continue
        yield str(path)


def ask(address: str, timeout: float = 3.0) -> Status:
    """The status of the sidecar at HOST:PORT, or at the path of a socket. Raises `OSError` if none answers."""
    try:
        return msgspec.json.decode(fetch(address, "/status", timeout)[1], type=Status)
    except (msgspec.DecodeError, HTTPException):
        raise OSError(
            "what answers there is not the --metrics or --status-socket of a sidecar of this version"
        ) from None


def fetch(address: str, page: str, timeout: float = 3.0) -> tuple[int, bytes]:
    """The HTTP code and body of one of a sidecar's pages."""
    local = "://" not in address and ("/" in address or Path(address).exists())
    host, port = ("localhost", None) if local else host_and_port(address)
    with closing(HTTPConnection(host, port, timeout=timeout)) as connection:
        if local:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(timeout)
            connection.sock.connect(address)
        connection.request("GET", page)
        with connection.getresponse() as response:
            return response.status, response.read(_MAX_BYTES)
