"""A sidecar as a process of its own: signals, systemd, and a place where `status` finds it."""

import asyncio
import logging
import os
import signal
from dataclasses import fields
from pathlib import Path

from msgspec.structs import replace

from streamconf.files import PathLike
from streamconf.model import Model, Policy
from streamconf.sidecar.addresses import is_live, remove_stale
from streamconf.sidecar.daemon.systemd import feed_watchdog, notify
from streamconf.sidecar.monitoring.status import usual_folder
from streamconf.sidecar.server import Sidecar
from streamconf.sidecar.settings import ServiceSettings, Settings

_MAX_SOCKET_PATH = 103  # bytes, on macOS; Linux takes a few more

_log = logging.getLogger("streamconf")


async def run(settings: ServiceSettings) -> None:
    """Serve until SIGTERM or SIGINT, and reload on SIGHUP."""
    stop, hangup = asyncio.Event(), asyncio.Event()
    for number, event in {signal.SIGTERM: stop, signal.SIGINT: stop, signal.SIGHUP: hangup}.items():
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    keywords = {setting.name: getattr(settings, setting.name) for setting in fields(Settings)}
    keywords["status_socket"] = settings.status_socket or _usual_socket()

    async with Sidecar(_model(settings), **keywords) as sidecar:
        tasks = [asyncio.create_task(feed_watchdog()), asyncio.create_task(_reload_on(hangup, sidecar))]
        status = sidecar.status()
        where = "".join(f"; {name} at {endpoint}" for name, endpoint in status.endpoints.items())
        about = {"model": status.model, **status.endpoints}
        _log.info("Ready, with model %s%s", status.model, where, extra={"fields": about})
        notify("READY=1")
        await stop.wait()
        notify("STOPPING=1")
        for task in tasks:
            task.cancel()
    _log.info("Stopped, after %s decisions", f"{sidecar.status().decided:,}")


async def _reload_on(hangup: asyncio.Event, sidecar: Sidecar) -> None:
    while await hangup.wait():
        hangup.clear()
        await sidecar.reload()


def _model(settings: ServiceSettings) -> Model | PathLike:
    if settings.model is not None:
        return settings.model
    reprompts = Policy().max_reprompts if settings.max_reprompts is None else settings.max_reprompts
    fixed = Model.fixed(settings.threshold or 0.0, settings.measure)
    return replace(fixed, policy=Policy(reprompts, settings.reject_below))


def _usual_socket() -> Path | None:
    """Nobody asked for this socket, so calls are served even if it cannot be had."""
    try:
        path = usual_folder() / f"{os.getpid()}.sock"
        if len(bytes(path)) > _MAX_SOCKET_PATH or is_live(path):  # containers can share a folder, and a pid
            raise OSError(f"{path} is too long, or is taken")
        for other in path.parent.glob("*.sock"):
            remove_stale(other)
    except OSError as error:
        _log.warning("`status` will not find this sidecar unless it is given a `status_socket`: %s", error)
        return None
    return path
