"""Show how soon the drift alarm notices a faulty confidence, and how often it is raised with nothing wrong.

Usage: python -m tools.drift DATA [--score NAME]

DATA holds dstc2, digits-sd and digits-si. Each model, with its alarm limits, comes from the train file alone.
"""

import random
import time
import timeit
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from statistics import median

import click
from msgspec.structs import replace

from streamconf import Engine, Model, read_log, train
from streamconf.cli.output import show_table
from streamconf.context.calls import Call
from streamconf.drift import Alarm, DriftMonitor
from streamconf.evaluation.spelling import Spellings
from streamconf.evaluation.truth import is_right
from streamconf.events import Decision, Event, Result

Decided = tuple[Result, Call, Decision]
Fault = Callable[[Result], Result]

FAULTS: dict[str, Fault] = {
    "set to 1.0": lambda r: replace(r, confidence=1.0),
    "dropped": lambda r: replace(r, confidence=None),
    "squared": lambda r: replace(r, confidence=r.confidence and r.confidence**2),
}
# The digits have no confidence. These stand for a change in the acoustic models.
SCORE_FAULTS: dict[str, Fault] = {
    "scores dropped": lambda r: replace(
        r, nbest=[replace(h, score=None) for h in r.nbest or ()], words=[replace(w, score=None) for w in r.words or ()]
    ),
    "scores 5 a frame lower": lambda r: replace(
        r,
        nbest=[replace(h, score=h.score - 5 * r.frames) for h in r.nbest or ()],
        words=[replace(w, score=w.score - 5 * w.frames) for w in r.words or ()],
    ),
}
PROMPT = 500  # results within which a fault should be noticed
ORDERS = 100


def decide(model: Model, events: Sequence[Event]) -> list[Decided]:
    seen: list[Decided] = []
    engine = Engine(model)
    engine.watchers.append(lambda *decided: seen.append(decided))
    list(engine.run(events))
    return seen


def watched(model: Model, seen: Sequence[Decided]) -> DriftMonitor:
    monitor = DriftMonitor(model)
    for decided in seen:
        monitor.watch(*decided)
    return monitor


def first_alarm(model: Model, events: Sequence[Event], fault: Fault, start: int) -> Alarm | None:
    """The first alarm, when every result from number `start` on has the fault."""
    alarms: list[Alarm] = []
    engine, results = Engine(model), count()
    engine.watchers.append(DriftMonitor(model, lambda alarm, raised: alarms.append(alarm)).watch)
    for event in events:
        engine.handle(fault(event) if isinstance(event, Result) and next(results) >= start else event)
        if alarms:
            return alarms[0]
    return None


def by_caller(seen: Sequence[Decided], seed: int) -> list[Decided]:
    """Each caller's results together, and the callers in a random order: the fewest callers to a window."""
    own = defaultdict(list)
    for decided in seen:
        own[decided[0].caller].append(decided)
    return [decided for group in random.Random(seed).sample(list(own.values()), len(own)) for decided in group]


def fault_rows(model: Model, events: Sequence[Event], faults: dict[str, Fault]) -> Iterator[list[str]]:
    # Out of step with the monitor's checks.
    starts = range(0, sum(isinstance(event, Result) for event in events) - PROMPT, 97)
    for name, fault in faults.items():
        alarms = {start: first_alarm(model, events, fault, start) for start in starts}
        delays = [alarm.after - start for start, alarm in alarms.items() if alarm]
        prompt = f"{sum(0 < delay <= PROMPT for delay in delays)} of {len(starts)}"
        kinds = ", ".join(sorted({alarm.kind for alarm in alarms.values() if alarm}))
        yield [name, prompt, *([f"{median(delays):.0f}", str(max(delays))] if delays else ["", ""]), kinds]


def clean_row(model: Model, seen: Sequence[Decided]) -> list[str]:
    grouped = sum(bool(watched(model, by_caller(seen, seed)).report().raised) for seed in range(ORDERS))
    cost = min(timeit.repeat(lambda: watched(model, seen), timer=time.process_time, number=1, repeat=20)) / len(seen)
    report = watched(model, seen).report()
    wrong = [
        decision.action == "accept" and not is_right(result, model.target, decision.rank, Spellings())
        for result, _, decision in seen[-report.estimated_over :]
    ]
    rates = [f"{100 * rate:.1f}" for rate in (report.estimated_fa, sum(wrong) / len(wrong))]
    return [str(len(report.raised)), f"{grouped} of {ORDERS}", *rates, f"{1e6 * cost:.1f}"]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--score", default="auto", show_default=True)
def main(data: Path, score: str) -> None:
    clean, faulty = [], []
    for name, faults in (("dstc2", FAULTS), ("digits-sd", SCORE_FAULTS), ("digits-si", SCORE_FAULTS)):
        model = train(read_log(data / name / "train.jsonl.gz"), score=score, target="text")
        events = list(read_log(data / name / "dev.jsonl.gz"))
        clean.append([name, *clean_row(model, decide(model, events))])
        faulty += [[name, *row] for row in fault_rows(model, events, faults)]
    show_table(["Dev", "Alarms", "Orders by caller with one", "Estimated FA/all", "Real", "µs a result"], clean)
    show_table(["Dev", "Fault", f"Starts noticed within {PROMPT}", "Median", "Longest", "First alarm"], faulty)


if __name__ == "__main__":
    main()
