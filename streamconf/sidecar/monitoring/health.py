"""Answering /healthz, /readyz, /status and /metrics.

They are answered on the loop that decides, so that an answer is proof that it turns. Four paths without a body need
no web framework, which would add a third to the sidecar's memory.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from http import HTTPStatus
from importlib import import_module
from pathlib import Path

import msgspec

from streamconf.sidecar.addresses import explained, host_and_port, listening, written
from streamconf.sidecar.monitoring.status import Status
from streamconf.sidecar.settings import Settings

_WITHIN = 5.0  # seconds for a whole exchange
_MAX_HEAD = 16_384  # bytes of a request
_MAX_OPEN = 64  # connections to one address
_TEXT = "text/plain; version=0.0.4; charset=utf-8"

_Page = tuple[HTTPStatus, str, bytes]


async def start_health(
    status: Callable[[], Status], counts: Mapping[str, str], settings: Settings, stack: AsyncExitStack
) -> str | None:
    """Listen where the settings say, until `stack` closes. Gives the `metrics` address as bound."""
    page = partial(_page, status, counts)
    if settings.status_socket is not None:
        with explained(f"listen at {settings.status_socket}"):
            listener = stack.enter_context(listening(Path(settings.status_socket), settings.group))
        server = await asyncio.start_unix_server(_Answerer(page, stack), sock=listener, limit=_MAX_HEAD)
        stack.callback(server.close)
    if not settings.metrics:
        return None
    import_module("streamconf.sidecar.monitoring.metrics")  # now, and not at the first scrape, while calls wait
    with explained(f"serve metrics on {settings.metrics}"):
        server = await asyncio.start_server(_Answerer(page, stack), *host_and_port(settings.metrics), limit=_MAX_HEAD)
    stack.callback(server.close)
    return written(server.sockets[0].getsockname())


class _Answerer:
    """One request a connection. With too many open, the oldest goes, so idle ones cannot keep a probe out."""

    def __init__(self, page: Callable[[bytes], _Page], stack: AsyncExitStack) -> None:
        self._page = page
        self._open: list[asyncio.StreamWriter] = []
        stack.push_async_callback(self._close)

    async def __call__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._open.append(writer)
        if len(self._open) > _MAX_OPEN:
            self._open[-1 - _MAX_OPEN].close()
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):
                async with asyncio.timeout(_WITHIN):
                    writer.write(self._response(await reader.readuntil(b"\r\n\r\n")))
        finally:
            self._open.remove(writer)
            writer.close()

    def _response(self, head: bytes) -> bytes:
        method, _, rest = head.partition(b" ")
        if method in (b"GET", b"HEAD"):
            code, kind, body = self._page(rest.partition(b" ")[0].partition(b"?")[0])
        else:
            code, kind, body = HTTPStatus.NOT_IMPLEMENTED, _TEXT, b"only GET is answered here\n"
        lines = [f"HTTP/1.1 {code} {code.phrase}", f"Content-Type: {kind}", f"Content-Length: {len(body)}"]
        return "\r\n".join([*lines, "Connection: close", "", ""]).encode() + (b"" if method == b"HEAD" else body)

    async def _close(self) -> None:
        for writer in self._open:
            writer.transport.abort()
        while self._open:
            await asyncio.sleep(0)


def _page(status: Callable[[], Status], counts: Mapping[str, str], path: bytes) -> _Page:
    if path == b"/healthz":
        return HTTPStatus.OK, _TEXT, b"ok\n"
    if path == b"/readyz":
        if status().ready:
            return HTTPStatus.OK, _TEXT, b"ready\n"
        return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, b"not ready\n"
    if path == b"/status":
        return HTTPStatus.OK, "application/json", msgspec.json.encode(status())
    if path == b"/metrics":
        from streamconf.sidecar.monitoring.metrics import exposition

        return HTTPStatus.OK, _TEXT, exposition(status(), counts)
    return HTTPStatus.NOT_FOUND, _TEXT, b"there are /metrics, /healthz, /readyz and /status\n"
