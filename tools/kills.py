"""Kill a sidecar again and again under load, and check what it kept. Exits with 1 if any check fails.

Usage: python -m tools.kills [--kills 200] [--rate 1000] [--model MODEL]

A publisher sends numbered synthetic events throughout, the downtime included. Each life serves the same model under
another id than the last, so a turn that is decided afresh cannot pass for one that was restored.
"""

import argparse
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

import streamconf
from streamconf import Engine, Model, read_log, train
from streamconf.context.callers import Callers
from streamconf.context.recorded import Decided, Opening
from streamconf.events import Hypothesis, Result
from streamconf.formats.journal import Mark, files, records
from streamconf.hashing import hashing_key
from streamconf.sidecar.clients.publisher import Publisher
from streamconf.sidecar.monitoring.inquiry import ask
from streamconf.sidecar.storage.sqlite import FILE_NAME
from tools.served import Served, traffic


@dataclass
class Outcome:
    kills: int = 0
    sent: int = 0
    journalled: int = 0
    lost: int = 0
    retried: int = 0
    retried_differently: int = 0
    decided_twice: int = 0
    replayed_differently: int = 0
    damaged_stores: int = 0
    most_history_lost: float = 0.0  # seconds
    slowest_start: float = 0.0  # seconds

    @property
    def sound(self) -> bool:
        faults = self.retried_differently, self.decided_twice, self.replayed_differently, self.damaged_stores
        return self.journalled + self.lost == self.sent and self.retried > 0 and not any(faults)


def run(folder: Path, model: Model, kills: int, rate: float, longest_life: float = 1.5) -> Outcome:
    outcome, draw = Outcome(kills), random.Random(0)
    state, journal, events = folder / "state", folder / "journal", f"ipc://{folder}/events"
    for number, twin in enumerate([model, replace(model, provenance=None)]):
        twin.save(folder / f"{number}.model")

    def life(number: int) -> Served:
        options = "--events", events, "--decisions", f"ipc://{folder}/decisions", "--state", state, "--journal", journal
        return Served(folder, "--model", folder / f"{number % 2}.model", *options)

    with Publisher(events, source="recognizer", wait=60) as publisher:
        with life(1) as sidecar:  # a source must be heard once before its gaps can be counted
            _settle(sidecar, publisher, outcome)
        with _publishing(publisher, rate, outcome):
            for number in range(kills):
                latest, began = _latest(journal), time.monotonic()
                with life(number) as sidecar:
                    if number % 10 == 9:  # while it starts
                        time.sleep(draw.uniform(0, outcome.slowest_start))
                        sidecar.kill()
                        continue
                    sidecar.wait()
                    outcome.slowest_start = max(outcome.slowest_start, time.monotonic() - began)
                    _retry(sidecar, latest, outcome)
                    probes = _probe(sidecar, number, draw.uniform(0.2, longest_life))
                    killed = time.monotonic()
                    sidecar.kill()
                _check_store(state, probes, killed, outcome)
        latest = _latest(journal)
        with life(kills) as sidecar:
            _settle(sidecar, publisher, outcome)
            _retry(sidecar, latest, outcome)
            outcome.lost = ask(str(sidecar.status_socket), 60).counts["lost"]
    _check_journal(journal, model, outcome)
    return outcome


@contextmanager
def _publishing(publisher: Publisher, rate: float, outcome: Outcome) -> Iterator[None]:
    def publish() -> None:
        began = time.monotonic()
        for number, event in enumerate(traffic(100)):
            if stop.wait(began + number / rate - time.monotonic()):
                return
            if isinstance(event, Result):
                event.sensitive = event.state == "seats" or None
            publisher.send(event)
            outcome.sent += 1

    stop, thread = threading.Event(), threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _settle(sidecar: Served, publisher: Publisher, outcome: Outcome) -> None:
    """Publish until the latest result is journalled: a gap shows only when something follows it."""
    sidecar.wait()
    while not _has_arrived(sidecar, outcome.sent - 1):
        publisher.send(Result(call=f"settle-{outcome.sent}"))
        outcome.sent += 1
        until = time.monotonic() + 1
        while time.monotonic() < until and not _has_arrived(sidecar, outcome.sent - 1):
            time.sleep(0.02)


def _has_arrived(sidecar: Served, seq: int) -> bool:
    last = files(sidecar.log.with_name("journal"))[-1:]
    return any(isinstance(record, Decided) and record.seq == seq for path in last for record in records(path))


def _latest(journal: Path) -> list[Decided]:
    """The last turns in the journal. A masked one cannot be sent again as it was."""
    found = (record for path in files(journal)[-2:] for record in records(path) if isinstance(record, Decided))
    return list(deque((record for record in found if not record.sensitive), 100))


def _retry(sidecar: Served, turns: list[Decided], outcome: Outcome) -> None:
    for turn in turns:
        outcome.retried += 1
        outcome.retried_differently += sidecar.ask(replace(turn.undecided(), seq=None, caller=None)) != turn.decision


def _probe(sidecar: Served, life: int, seconds: float) -> dict[str, float]:
    """For so long, a new caller every 20 ms. Returns when each was answered."""
    probes, until = {}, time.monotonic() + seconds
    while time.monotonic() < until:
        name = f"probe-{life}-{len(probes)}"
        sidecar.ask(Result(call=name, caller=name, nbest=[Hypothesis("yes")], confidence=0.5))
        probes[name] = time.monotonic()
        time.sleep(0.02)
    return probes


def _check_store(state: Path, probes: dict[str, float], killed: float, outcome: Outcome) -> None:
    """Read-only, so that recovering from the crash is left to the next sidecar."""
    callers = Callers(hashing_key(state / "key"))
    with closing(sqlite3.connect(f"{(state / FILE_NAME).as_uri()}?mode=ro", uri=True)) as db:
        outcome.damaged_stores += db.execute("PRAGMA integrity_check").fetchone() != ("ok",)
        for name, answered in probes.items():
            if not db.execute("SELECT 1 FROM callers WHERE digest = ?", callers.identify(name)[:1]).fetchone():
                outcome.most_history_lost = max(outcome.most_history_lost, killed - answered)


def _check_journal(journal: Path, model: Model, outcome: Outcome) -> None:
    replayed, turns = Engine(model).run(read_log(journal)), set()
    for record in records(journal):
        if not isinstance(record, Mark | Opening):
            outcome.journalled += record.seq is not None
        if isinstance(record, Decided):
            outcome.decided_twice += (record.call, record.turn) in turns
            turns.add((record.call, record.turn))
            outcome.replayed_differently += replace(next(replayed), model=None) != replace(record.decision, model=None)


def sample_model() -> Model:
    """Trained on the bundled sample. Its thresholds hang on the caller and the call, so lost context shows."""
    log = read_log(Path(streamconf.__file__).parent / "sample" / "train.jsonl.gz")
    return train(log, score="auto", by=["caller_rate", "call_confidence"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--rate", type=float, default=1000, help="events a second")
    parser.add_argument("--model", type=Model.load, help="a trained model; else one is trained on the sample")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = run(Path(scratch), arguments.model or sample_model(), arguments.kills, arguments.rate)
    for name, value in vars(found).items():
        print(f"{name.replace('_', ' '):22}{round(value, 2):>12,}")
    sys.exit(not found.sound or found.most_history_lost > 1)
