"""Faults against a real sidecar process, under a load of synthetic calls. The tests run the same trials, shorter.

Usage: python -m tools.faults [--reloads 100] [--messages 100000] [--model MODEL]

With a model, it also fuzzes the loader on that. It needs Linux, and exits with 1 if a trial fails.
"""

import argparse
import json
import random
import re
import resource
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import count, islice
from pathlib import Path

import msgpack
import zmq

from streamconf.drift import DriftMonitor
from streamconf.engine import Engine
from streamconf.errors import ModelError
from streamconf.events import MAX_MESSAGE_BYTES
from streamconf.files import replacing
from streamconf.model import Model
from streamconf.sidecar.monitoring.inquiry import ask, fetch
from streamconf.sidecar.zeromq.sockets import MAX_FRAME_BYTES
from tools.processes import megabytes
from tools.served import Served
from tools.synthetic import CITIES, calls

PATIENCE = 30.0  # seconds; no trial passes or fails by its speed
MEMORY_CAP = 256 * 2**20
SECRET = "my pin is 4711"  # every bad message holds it
_ODD_VALUES = [None, True, -1, 0, 1, 7, 2**40, 0.0, -1.0, 1e308, float("nan"), "", "x", "'); ('", b"", [], [[]], {}]
_PRIVATE = re.compile("|".join([SECRET, "caller-", "synthetic-", *CITIES]))


def until(condition, what="a condition"):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.01)
    return value


def status(sidecar: Served):
    return ask(str(sidecar.status_socket), PATIENCE)


def stop(sidecar: Served) -> int:
    """Its exit status after SIGTERM."""
    sidecar.process.terminate()
    return sidecar.process.wait(PATIENCE)


@contextmanager
def sockets() -> Iterator[zmq.Context]:
    """Plain pyzmq, whose sockets never drop for lack of room and never wait for ever."""
    context = zmq.Context()
    context.linger, context.sndhwm, context.rcvhwm, context.rcvtimeo = 0, 0, 0, round(1000 * PATIENCE)
    try:
        yield context
    finally:
        context.destroy(0)


def receive(socket: zmq.Socket) -> dict:
    return msgpack.unpackb(socket.recv_multipart()[-1])


def results() -> Iterator[dict]:
    """Synthetic results without end, and without labels."""
    for seed in count():
        for event in calls(seed, 20):
            if event["type"] == "result":
                yield {name: value for name, value in event.items() if name != "label"}


def reloads(folder: Path, times: int, corrupt_every: int = 10) -> dict:
    """Replace the model and send SIGHUP, while results flow. One call that is never accepted shows context kept."""
    path, load = folder / "line.model", results()
    serving = Model.fixed(0.3)
    serving.save(path)
    sent, answered, ids, attempts = 0, set(), {serving.id}, []
    with Served(folder, "--model", path) as sidecar:
        sidecar.wait()
        client = sidecar.socket

        def exchange(batch: list[dict]) -> str:
            """The model that decided the last of them."""
            for result in batch:
                client.send(msgpack.packb(result))
            for _ in batch:
                decision = receive(client)
                assert decision["model"] in ids
                answered.add((decision["call"], decision["turn"]))
                if decision["call"] == "unlucky":
                    attempts.append(decision["attempt"])
            return decision["model"]

        for number in range(1, times + 1):
            model, corrupt = Model.fixed(0.3 + number / (2 * times)), number % corrupt_every == 0
            model.save(folder / "next.model")
            data = (folder / "next.model").read_bytes()
            if corrupt:
                data = [data[:-9], data[:-1] + b"?", b"", random.Random(number).randbytes(999)][
                    number // corrupt_every % 4
                ]
            else:
                serving = model
                ids.add(model.id)
            with replacing(path) as file:
                file.write(data)
            sidecar.process.send_signal(signal.SIGHUP)
            deadline, done = time.monotonic() + PATIENCE, False
            while not done and time.monotonic() < deadline:
                batch = [*islice(load, 200), {"type": "result", "call": "unlucky", "status": "no_match"}]
                sent += len(batch)
                done = exchange(batch) == serving.id and bool(status(sidecar).troubles) == corrupt
        counts = status(sidecar).counts
    return {
        "sent": sent,
        "missing": sent - len(answered),
        "reloads": counts["reloads"],
        "refused": counts["reload_failures"],
        "context_kept": attempts == list(range(1, len(attempts) + 1)),
    }


def _bad_message(draw: random.Random, good: dict) -> list[bytes]:
    secret = good | {"nbest": [{"text": SECRET}]}
    whole = msgpack.packb(secret)
    return draw.choice(
        [
            lambda: [whole[: draw.randrange(len(whole))]],
            lambda: [b"\xc1" + draw.randbytes(draw.randrange(300)) + whole],
            lambda: [json.dumps(secret).encode()],
            lambda: [msgpack.packb(secret | {"type": SECRET})],
            lambda: [msgpack.packb(secret | {"mode": SECRET})],
            lambda: [msgpack.packb(secret | {"confidence": float("nan")})],
            lambda: [msgpack.packb(secret | {"features": {SECRET: [SECRET]}})],
            lambda: [msgpack.packb(secret | {"nbest": [{"text": SECRET}] * 501})],
            lambda: [b"\x82\xa4type\xa6result\xa1x" + b"\x91" * 20_000 + whole],  # nested too deeply
            lambda: [b"\x82\xa4type\xa6result\xa5nbest\xdd\xff\xff\xff\xff" + whole],  # claims four billion entries
            lambda: [*[SECRET.encode()] * 50, b""],
        ]
    )()


def garbage(folder: Path, messages: int, through: str, oversized_every: int = 500, cut_every: int = 5000) -> dict:
    """Send bad messages, with a good result after every fourth, `through` "requests" or "events", under a memory cap.

    One in `oversized_every` is past the limit for an event. One in `cut_every` is past the limit for a frame, so that
    ZeroMQ cuts the connection; nothing is sent until it is back, so every good result arrives.
    """
    way_in, way_out = f"ipc://{folder}/{through}", f"ipc://{folder}/decisions"
    options = ["--state", folder / "state", *["--events", way_in, "--decisions", way_out] * (through == "events")]
    draw, load, replies, good, awaited = random.Random(7), results(), Counter(), 0, 0
    oversized, cutting = (SECRET.encode().ljust(limit + 1) for limit in (MAX_MESSAGE_BYTES, MAX_FRAME_BYTES))
    with Served(folder, "--threshold", 0.5, *options) as sidecar, sockets() as context:
        sidecar.wait()
        resource.prlimit(sidecar.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        if through == "events":
            out, back = context.socket(zmq.PUB), context.socket(zmq.SUB)
            out.bind(way_in)
            back.subscribe(b"")
            back.connect(way_out)
        else:
            out = back = context.socket(zmq.DEALER)
            out.connect(way_in)

        def pinged() -> bool:
            out.send(msgpack.packb({"type": "ping", "call": "p"}))
            return bool(back.poll(50))

        until(pinged, "a connection")
        for number in range(1, messages + 1):
            if number % cut_every:
                result = next(load)
                out.send_multipart(_bad_message(draw, result) if number % oversized_every else [oversized])
                awaited += 1
                if number % 4 == 0:
                    out.send(msgpack.packb(result))
                    good, awaited = good + 1, awaited + 1
            while awaited and (number % 1000 == 0 or number % cut_every == 0 or number == messages):
                if (kind := receive(back)["type"]) != "ack":
                    replies[kind] += 1
                    awaited -= 1
            if number % cut_every == 0:
                while back.poll(60):  # a late answer to an earlier ping must not pass for the next
                    back.recv_multipart()
                out.send(cutting)
                until(pinged, "a new connection")
        counts, peak = status(sidecar).counts, round(megabytes(sidecar.process.pid, "VmHWM"))
        shown = "".join(
            fetch(str(sidecar.status_socket), page, PATIENCE)[1].decode() for page in ("/metrics", "/status")
        )
        assert stop(sidecar) == 0
    written = sidecar.log.read_text() + "".join(file.read_text("latin-1") for file in (folder / "state").iterdir())
    return {
        "good": good,
        "unanswered": good - replies["decision"],
        "errors": replies["error"],
        "cuts": counts["disconnects" if through == "events" else "peer_disconnects"],
        "peak_mb": peak,
        "log_lines": len(sidecar.log.read_text().splitlines()),
        "leaks": len(_PRIVATE.findall(shown + written)),
    }


def _change(draw: random.Random, tree: dict) -> str:
    """Delete or replace one part of a model, at any depth, and say which."""
    parent, path = tree, []
    while True:
        key = draw.choice(list(parent)) if isinstance(parent, dict) else draw.randrange(len(parent))
        path.append(key)
        if not (isinstance(parent[key], dict | list) and parent[key] and draw.random() < 0.85):
            break
        parent = parent[key]
    if draw.random() < 0.25:
        del parent[key]
        return f"{path} deleted"
    alike = [value for value in _ODD_VALUES if type(value) is type(parent[key])]
    parent[key] = draw.choice(alike if alike and draw.random() < 0.8 else _ODD_VALUES)
    return f"{path} = {parent[key]!r}"


def models(folder: Path, model: Model, times: int) -> dict:
    """Change a model file under a checksum that matches. It must be refused, or else go on to decide and be watched."""
    path, draw, load = folder / "changed.model", random.Random(7), list(islice(results(), 20))
    model.save(path)
    envelope = msgpack.unpackb(path.read_bytes(), strict_map_key=False)
    sound, refused, crashes = msgpack.packb(envelope["model"]), 0, []
    for _ in range(times):
        tree = msgpack.unpackb(sound, strict_map_key=False)
        change = _change(draw, tree)
        path.write_bytes(msgpack.packb(envelope | {"checksum": sha256(msgpack.packb(tree)).hexdigest(), "model": tree}))
        try:
            engine = Engine(Model.load(path), words=True)
            monitor = DriftMonitor(engine.model)
            engine.watchers.append(monitor.watch)
            list(engine.run(load))
            monitor.report()
        except ModelError:
            refused += 1
        except Exception as error:
            crashes.append(f"{change}: {error!r}")
    return {"changed": times, "refused": refused, "crashes": crashes}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reloads", type=int, default=100)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--model", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = reloads(Path(folder), given.reloads)
    print("reloads", json.dumps(found), flush=True)
    passed = not found["missing"] and found["context_kept"] and found["reloads"] == given.reloads - given.reloads // 10
    for through in ("requests", "events"):
        with tempfile.TemporaryDirectory() as folder:
            found = garbage(Path(folder), given.messages, through)
        print("bad messages through", through, json.dumps(found), flush=True)
        passed &= found["errors"] + found["cuts"] == given.messages and not found["unanswered"] + found["leaks"]
    if given.model:
        with tempfile.TemporaryDirectory() as folder:
            found = models(Path(folder), Model.load(given.model), 2000)
        print("changed models", json.dumps(found))
        passed &= not found["crashes"]
    return passed


if __name__ == "__main__":
    sys.exit(not main())
