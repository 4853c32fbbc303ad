"""What caller history and the journal cost a real sidecar. Exits with 1 if a limit is passed. Linux only.

Usage: python -m tools.soak memory [--calls 1000000]    calls that never end, each from a new caller: under 150 MB
       python -m tools.soak latency [--rounds 5]        1,000 results a second: the 99th percentile at most doubles
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path
from select import select
from statistics import median, quantiles

import zmq
from msgspec.structs import replace

from streamconf import Model
from streamconf.events import Event, Result, encode
from streamconf.sidecar.monitoring.inquiry import ask
from tools.kills import sample_model
from tools.processes import cpu_seconds, megabytes
from tools.served import Served, traffic

MOST_MEGABYTES, MOST_RATIO, RATE = 150, 2.0, 1000
_WINDOW = 200  # requests in flight
_LINES = 2000  # each says something every two seconds


def memory(folder: Path, calls: int) -> bool:
    results = [event for event in islice(traffic(10), 1000) if isinstance(event, Result)]
    with Served(folder, *_options(folder, stored=True)) as sidecar:
        sidecar.wait()
        print(f"{'calls':>10}{'MB':>7}")
        for number, result in enumerate(islice(cycle(results), calls), 1):
            sidecar.socket.send(encode(replace(result, call=f"call-{number}", caller=f"caller-{number}", turn=0)))
            if number > _WINDOW:
                sidecar.socket.recv()
            if number % max(1, calls // 10) == 0:
                print(f"{number:10,}{megabytes(sidecar.process.pid):7.1f}", flush=True)
        for _ in range(min(calls, _WINDOW)):
            sidecar.socket.recv()
        status, peak = ask(str(sidecar.status_socket), 60), megabytes(sidecar.process.pid, "VmHWM")
    print(f"Peak {peak:.1f} MB; {status.decided:,} decided; counted: {_counted(status.counts)}")
    return peak < MOST_MEGABYTES and status.decided == calls


def latency(folder: Path, rounds: int, seconds: float) -> bool:
    """Rounds alternate, so that both settings meet the same noise."""
    slowest: dict[bool, list[float]] = {False: [], True: []}
    print(f"{'state and journal':18}{'p50 us':>8}{'p99 us':>8}{'CPU us':>8}")
    for seed in range(rounds):
        events = list(islice(traffic(_LINES, seed), round((seconds + 1) * RATE * 1.3)))  # with tags and ends
        for stored in slowest:
            with Served(folder, *_options(folder, stored)) as sidecar:
                sidecar.wait()
                before, waits = cpu_seconds(sidecar.process.pid), _round_trips(sidecar, events)
                cpu = (cpu_seconds(sidecar.process.pid) - before) / len(waits)
                counted = _counted(ask(str(sidecar.status_socket), 60).counts)
            cuts = quantiles(waits[RATE:], n=100)  # after a second's warming up
            slowest[stored].append(cuts[98])
            figures = "".join(f"{1e6 * figure:8.0f}" for figure in (cuts[49], cuts[98], cpu))
            print(f"{'on' if stored else 'off':18}{figures}  {counted or ''}", flush=True)
    off, on = map(median, slowest.values())
    print(f"Median p99: {1e6 * off:.0f} us off, {1e6 * on:.0f} us on, {on / off:.2f} times")
    return on <= MOST_RATIO * off


def _round_trips(sidecar: Served, events: Iterable[Event]) -> list[float]:
    """Each result's wait for its decision. Results are sent on time, however many replies are outstanding."""
    socket, waits = sidecar.socket, []
    sent: dict[bytes, float] = {}

    def receive() -> None:
        number, _ = socket.recv_multipart()
        if number:
            waits.append(time.perf_counter() - sent.pop(number))

    messages = [(encode(event), isinstance(event, Result)) for event in events]
    due = time.perf_counter()
    for index, (message, timed) in enumerate(messages):
        due += timed / RATE
        while (waiting := socket.events & zmq.POLLIN) or due > time.perf_counter():
            if waiting:
                receive()
            else:  # ZeroMQ's own poll counts in whole milliseconds
                select([socket.fd], [], [], max(0.0, due - time.perf_counter()))
        number = b"%d" % index if timed else b""
        if timed:
            sent[number] = time.perf_counter()
        socket.send_multipart([number, message])
    while sent:
        receive()
    return waits


def _options(folder: Path, stored: bool) -> list[object]:
    stores = ["--state", folder / "state", "--journal", folder / "journal"] if stored else []
    return ["--model", folder / "line.model", *stores]


def _counted(counts: dict[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if count and name != "messages"}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["memory", "latency"])
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=10, help="of each round")
    parser.add_argument("--model", type=Model.load, help="a trained model; else one is trained on the sample")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (arguments.model or sample_model()).save(scratch / "line.model")
        if arguments.what == "memory":
            sys.exit(not memory(scratch, arguments.calls))
        sys.exit(not latency(scratch, arguments.rounds, arguments.seconds))
