"""Telling systemd how the service is, as sd_notify(3) describes. Without systemd, it does nothing."""

import asyncio
import os
import socket
from contextlib import suppress


def notify(state: str) -> None:
    """Send a state such as "READY=1"."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.sendto(state.encode(), socket.MSG_DONTWAIT, "\0" + path[1:] if path[0] == "@" else path)


async def feed_watchdog() -> None:
    """Run it on the loop that decides: if that hangs, the feeding stops, and systemd restarts the service."""
    period, pid = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    while period.isdecimal() and int(period) and os.environ.get("WATCHDOG_PID", pid) == pid:
        notify("WATCHDOG=1")
        await asyncio.sleep(int(period) / 4e6)
