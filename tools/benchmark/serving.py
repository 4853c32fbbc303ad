"""Sidecars and their baselines as processes: CPU and memory under load, round trips, and start-up."""

import asyncio
import socket
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median

import aiohttp
import msgpack
import zmq

from streamconf import Client
from streamconf.cli.output import note, say, show_table
from tools.benchmark.workloads import MODELS, Bench, Workload
from tools.processes import BASELINE, STREAMCONF, cpu_seconds, megabytes, run, running, versus

# Whether events go through `requests`, and how many replies are awaited at once. With one, every result finds the
# process asleep and its caches cold, as on a quiet line.
_WAYS = {"PUB/SUB": (False, 100), "requests": (True, 100), "PUB/SUB, one at a time": (False, 1)}
_TRIPS = 1000


class _Link:
    """A started server, reached through plain sockets."""

    def __init__(self, process: subprocess.Popen, out: zmq.Socket, back: zmq.Socket) -> None:
        self.process, self._out, self._back = process, out, back

    def greet(self, result: dict) -> None:
        """Until a decision comes, and then until the last one has."""
        for number in range(100_000):
            self._out.send(msgpack.packb(result | {"call": f"hello {number}"}))
            if self._back.poll(5):
                break
            if self.process.poll() is not None:
                raise RuntimeError(f"{self.process.args} ended")
        self._out.send(msgpack.packb(result | {"call": "ready"}))
        while self._reply().get("call") != "ready":
            pass

    def cpu_for(self, events: Sequence[dict], window: int) -> float:
        acknowledged = self._out is self._back
        messages = [(msgpack.packb(event), acknowledged or event["type"] == "result") for event in events]
        before, awaited = cpu_seconds(self.process.pid), 0
        for message, is_answered in messages:
            self._out.send(message)
            awaited += is_answered
            if awaited == window:
                self._reply()
                awaited -= 1
        for _ in range(awaited):
            self._reply()
        return cpu_seconds(self.process.pid) - before

    def _reply(self) -> dict:
        reply = msgpack.unpackb(self._back.recv_multipart()[-1])
        if reply["type"] == "error":
            raise RuntimeError(reply)
        return reply


@contextmanager
def _served(workload: Workload, kind: str, requests: bool) -> Iterator[_Link]:
    with tempfile.TemporaryDirectory() as folder, zmq.Context() as context:
        context.linger, context.rcvtimeo, context.reconnect_ivl = 0, 60_000, 5
        context.sndhwm = 0  # a run of tags gets no replies to slow it down
        places = {name: f"ipc://{folder}/{name}" for name in (["requests"] if requests else ["events", "decisions"])}
        command = [*BASELINE, kind, workload.log, *places.values()]
        if kind in MODELS:
            command = [*STREAMCONF, "serve", "--model", workload.model(kind), "--state", folder]
            command += [f"--{name}={place}" for name, place in places.items()]
        with context.socket(zmq.DEALER if requests else zmq.SUB) as back, context.socket(zmq.PUB) as out:
            back.immediate = requests
            back.connect(places.get("requests") or places["decisions"])
            if not requests:
                back.subscribe(b"")
                out.bind(places["events"])
            with running(*command) as process:
                link = _Link(process, back if requests else out, back)
                link.greet(next(event for event in workload.events if event["type"] == "result"))
                yield link


def sidecar(bench: Bench) -> None:
    rows = []
    for workload in bench.workloads:
        for way, (requests, window) in _WAYS.items():
            if window == 1 and workload is not bench.workloads[0]:  # it is slow, and one workload shows it
                continue
            cpu: dict[str, list[float]] = {kind: [] for kind in ("gate", "lightgbm", *MODELS)}
            memory = {}
            # Fresh processes, in turn, so that none meets a call twice or a quieter minute.
            for _ in range(bench.rounds):
                for kind, times in cpu.items():
                    with _served(workload, kind, requests) as link:
                        times.append(1e6 * link.cpu_for(workload.events, window) / workload.results)
                        memory[kind] = megabytes(link.process.pid)
            gate, lightgbm, table, context, rerank = map(median, cpu.values())
            times = [
                f"{gate:,.0f}",
                versus(table, gate),
                f"{lightgbm:,.0f}",
                versus(context, lightgbm),
                versus(rerank, lightgbm),
            ]
            sizes = [f"{memory['lightgbm']:.0f}", versus(memory["context"], memory["lightgbm"])]
            rows.append([workload.name, way, *times, *sizes])
            note(" | ".join(rows[-1]))
    say("A sidecar with --state: microseconds of CPU a result, and resident megabytes")
    show_table(
        ["Calls", "Socket", "Gate", "Table", "LightGBM", "Context", "Rerank", "LightGBM MB", "Context MB"],
        rows,
        labels=2,
    )


def round_trip(bench: Bench) -> None:
    rows = []
    for workload in bench.workloads:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        endpoint = f"ipc://{bench.folder}/requests"
        events = [event for event in workload.events if event["type"] == "result"][:_TRIPS]
        with running(*BASELINE, "fastapi", workload.log, port):
            theirs = asyncio.run(_over_http(port, events))
        ours = []
        for kind in ("table", "context"):
            serve = [*STREAMCONF, "serve", "--model", workload.model(kind)]
            with running(*serve, "--requests", endpoint):
                ours.append(asyncio.run(_through_client(endpoint, events)))
            with running(*serve, "--http", port):
                ours.append(asyncio.run(_over_http(port, events)))
        rows.append([workload.name, f"{theirs:,.0f}", *(versus(own, theirs) for own in ours)])
    say("The median round trip of a result from asyncio, in microseconds")
    show_table(
        ["Calls", "FastAPI, scikit-learn", "Client, table", "HTTP, table", "Client, context", "HTTP, context"], rows
    )


async def _median_trip(ask: Callable[[dict], Awaitable[object]], events: Sequence[dict]) -> float:
    trips = []
    for event in events:
        began = time.perf_counter()
        await ask(event)
        trips.append(1e6 * (time.perf_counter() - began))
    return median(trips)


async def _through_client(endpoint: str, events: Sequence[dict]) -> float:
    async with Client(endpoint, deadline=60) as client:
        return await _median_trip(client.decide, events)


async def _over_http(port: int, events: Sequence[dict]) -> float:
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", raise_for_status=True) as session:

        async def ask(event: dict) -> object:
            async with session.post("/events", json=event) as response:
                return await response.json()

        async with asyncio.timeout(120):
            while True:
                try:
                    await ask({"type": "end", "call": "hello"})
                    break
                except aiohttp.ClientConnectionError:
                    await asyncio.sleep(0.1)
        return await _median_trip(ask, events)


def start_up(bench: Bench) -> None:
    workload = bench.workloads[0]

    def first_decision(kind: str) -> float:
        began = time.perf_counter()
        with _served(workload, kind, requests=True):
            return 1000 * (time.perf_counter() - began)

    gate, lightgbm, table, context = (
        min(map(first_decision, [kind] * 5)) for kind in ("gate", "lightgbm", "table", "context")
    )
    shown = 1000 * min(run(*STREAMCONF, "--help")[0] for _ in range(5))
    imported = 1000 * min(run(BASELINE[0], "-c", "import lightgbm, msgpack, zmq.asyncio")[0] for _ in range(5))
    say("Milliseconds to the first decision")
    show_table(
        ["Gate", "Table", "LightGBM, with training", "its imports alone", "Context", "streamconf --help"],
        [
            [
                f"{gate:.0f}",
                versus(table, gate),
                f"{lightgbm:,.0f}",
                f"{imported:,.0f}",
                versus(context, imported),
                f"{shown:.0f}",
            ]
        ],
        labels=0,
    )
