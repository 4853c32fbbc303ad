"""The sidecar: the engine behind its sockets, inside the user's own asyncio loop."""

import asyncio
import logging
import os
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from streamconf.errors import SetupError, require
from streamconf.events import Decision, Event
from streamconf.files import PathLike
from streamconf.model import Model
from streamconf.sidecar import dispatcher, models
from streamconf.sidecar.addresses import host_and_port, is_loopback, written
from streamconf.sidecar.assembly import open_dispatcher
from streamconf.sidecar.dispatcher import Dispatcher
from streamconf.sidecar.models import ModelFile, Models
from streamconf.sidecar.monitoring.health import start_health
from streamconf.sidecar.monitoring.status import Status, Tally
from streamconf.sidecar.outgoing import decision_in, outgoing, outgoing_result, raise_refusal
from streamconf.sidecar.settings import Settings
from streamconf.sidecar.zeromq import peers
from streamconf.sidecar.zeromq.links import Links

COUNTS = {
    **dispatcher.COUNTS,
    **peers.COUNTS,
    **models.COUNTS,
    "messages": "Messages read from the ZeroMQ sockets",
    "retries": "Results that came again, and got their first decision",
    "calls_expired": "Calls that went idle without an `end`",
    "calls_evicted": "Live calls that lost their context, for lack of memory",
    "callers_evicted": "Caller histories dropped from memory, for lack of it; a store keeps them",
}
# These lose nothing.
ROUTINE = {"messages", "retries", "reloads", "calls_expired", "callers_evicted", "peer_disconnects"}

_LOOK_EVERY = 0.5  # seconds
_LOOKS_A_REPORT = 20

_log = logging.getLogger("streamconf")


class Sidecar:
    """Serves a model, or a model file that it follows, for the length of an `async with` block.

    See `Settings` for the keywords. Within the block, `decisions`, `requests`, `http` and `metrics` are as bound, and
    `decide` and `send` reach the same engine without a socket. Leaving it answers what has arrived, saves caller
    history and frees the endpoints.
    """

    dispatcher: Dispatcher

    def __init__(self, model: Model | PathLike, **settings: Any) -> None:
        self.settings = Settings(**settings)
        self.decisions, self.requests = self.settings.decisions, self.settings.requests
        self.http, self.metrics = self.settings.http, self.settings.metrics
        self._model = model

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await self._start(stack)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._serving = False
        try:
            async with self._stack:
                await self._links.finish()
        finally:
            self._report()

    async def decide(self, result: Event | Mapping[str, Any]) -> Decision:
        """The decision for a result. One that is refused raises `EventError`."""
        began = time.perf_counter()
        decision = decision_in(await self.dispatcher.handle(outgoing_result(result)))
        self._links.outbox.flush()  # the caller may go on without letting the loop turn
        self._tally.timed(time.perf_counter() - began)
        return decision

    async def send(self, event: Event | Mapping[str, Any]) -> bool:
        """Take a tag, feedback or end. One that is refused raises `EventError`."""
        raise_refusal(await self.dispatcher.handle(outgoing(event)))
        return True

    async def reload(self) -> None:
        """Read the model files and the allowed keys again, now. A bad file changes nothing, and `status` says why."""
        if self._links.gate is not None:
            self._links.gate.reread()
        await self._models.refresh(force=True)

    def status(self) -> Status:
        """How it is doing. It is `ready` while events have a way in."""
        engine, shadow, tally = self.dispatcher.engine, self._models.shadow, self._tally
        publishers = {link.endpoint: link.connected for link in self._links.subscriptions}
        absent = [f"the publisher at {endpoint} is not connected" for endpoint, up in publishers.items() if not up]
        endpoints = {"decisions": self.decisions, "requests": self.requests, "http": self.http, "metrics": self.metrics}
        if self._serving:
            self._links.look()
        return Status(
            pid=os.getpid(),
            started=self._started,
            ready=self._serving and bool(self.requests or self.http or not publishers or any(publishers.values())),
            troubles=[*absent, *self._models.troubles(), *self.dispatcher.troubles()],
            model=engine.model.id,
            endpoints={name: endpoint for name, endpoint in endpoints.items() if endpoint},
            publishers=publishers,
            calls=len(engine.calls.live),
            callers=len(engine.callers),
            decisions={action: dict(reasons) for action, reasons in tally.decisions.items()},
            latencies=tally.latencies.copy(),
            latency_sum=tally.latency_sum,
            errors=dict(self.dispatcher.errors),
            counts=self._counts(),
            alarms=dict(self._models.alarms),
            drift=self._models.drift.report(),
            shadow=shadow.report() if shadow else None,
        )

    async def _start(self, stack: AsyncExitStack) -> None:
        """Stopping runs backwards: no more reading, then the last answers, and only then do the sockets close."""
        settings = self.settings
        self._serving, self._started, self._tally, self._reported = False, time.time(), Tally(), Counter[str]()
        self._check_addresses()
        if isinstance(self._model, Model):
            model, file = self._model, None
        else:
            file = await asyncio.to_thread(ModelFile, self._model, words=settings.words)
            model = file.model
        shadow = None if settings.shadow is None else await asyncio.to_thread(ModelFile, settings.shadow)

        links = self._links = Links(settings, stack)
        self.decisions, self.requests = links.decisions, links.requests
        self.dispatcher = open_dispatcher(model, settings)
        stack.push_async_callback(self.dispatcher.close)
        self.dispatcher.engine.watchers.append(self._tally.watch)
        self._models = Models(self.dispatcher, file, shadow)
        links.serve(self.dispatcher, self._tally.timed, stack)
        if settings.http:
            await self._start_http(settings.http, stack)
        self.metrics = await start_health(self.status, COUNTS, settings, stack)
        stack.callback(asyncio.create_task(self._keep_watch()).cancel)
        self._serving = True

    def _check_addresses(self) -> None:
        settings = self.settings
        if settings.http and not (settings.insecure or is_loopback(host_and_port(settings.http)[0])):
            raise SetupError(
                f"HTTP on {settings.http} is off loopback and not encrypted: "
                "put a TLS proxy before a loopback address, or allow it with `insecure` and a token"
            )
        public = settings.public_metrics or settings.insecure
        if settings.metrics and not (public or is_loopback(host_and_port(settings.metrics)[0])):
            raise SetupError(f"metrics on {settings.metrics} are off loopback: allow that with `public_metrics`")

    async def _start_http(self, address: str, stack: AsyncExitStack) -> None:
        require("aiohttp", "http")
        from streamconf.sidecar.http import start_http

        token = self.settings.http_token
        if (file := self.settings.http_token_file) is not None:
            try:
                token = Path(file).read_text("utf-8-sig", "surrogateescape").strip()
            except OSError as error:
                raise SetupError(f"{file}: {error.strerror}") from None
        runner = await start_http(self.dispatcher, address, token)
        stack.push_async_callback(runner.cleanup)
        self.http = written(runner.addresses[0])

    async def _keep_watch(self) -> None:
        while True:
            for _ in range(_LOOKS_A_REPORT):
                await asyncio.sleep(_LOOK_EVERY)
                self._links.look()
                await self._models.refresh(force=False)
            self._report()

    def _counts(self) -> dict[str, int]:
        engine = self.dispatcher.engine
        return dict.fromkeys(COUNTS, 0) | {
            **self.dispatcher.counts,
            "messages": self._links.received,
            "retries": engine.retries,
            "calls_expired": engine.calls.expired,
            "calls_evicted": engine.calls.evicted,
            "callers_evicted": engine.callers.evicted,
        }

    def _report(self) -> None:
        """Log what went wrong as counts, so that no amount of bad input can flood the log or be quoted in it."""
        faults = Counter({name: count for name, count in self._counts().items() if name not in ROUTINE})
        faults.update({f"refused_{code}": count for code, count in self.dispatcher.errors.items()})
        faults.update({f"lacking_{name}": count for name, count in self._models.drift.report().lacking.items()})
        new, self._reported = faults - self._reported, faults
        if new:
            listed = ", ".join(f"{name} {count:,}" for name, count in new.items())
            _log.warning("Since the last report: %s", listed, extra={"fields": {"counts": dict(new)}})
