"""Checking logs from end to end, without stopping at a fault."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from streamconf.checking.survey import Contents, Survey
from streamconf.context.callers import Callers
from streamconf.context.calls import Call
from streamconf.drift import DriftMonitor, DriftReport
from streamconf.engine import Engine
from streamconf.errors import EventError
from streamconf.evaluation.spelling import Spellings
from streamconf.events import Decision, Result
from streamconf.files import PathLike
from streamconf.formats.labels import Labels
from streamconf.formats.log import scan_logs
from streamconf.model import Model


class Fault(Struct):
    """A line that other commands would stop at. `code` is an `error` message's, or `unreadable` from here on."""

    file: str
    line: int
    code: str
    message: str


class Findings(Struct):
    """`faults` lists the first of them, and `fault_counts` counts all by code. `drift` is there with a model."""

    events: dict[str, int]
    retries: int
    contents: Contents
    faults: list[Fault]
    fault_counts: dict[str, int]
    unmatched_label_lines: list[int]
    drift: DriftReport | None
    warnings: list[str]
    notes: list[str]


def check_logs(
    paths: Sequence[PathLike],
    *,
    model: Model | None = None,
    labels: Labels | None = None,
    spellings: Spellings | None = None,
    ignore_callers: Sequence[str] = (),
    max_faults: int = 20,
) -> Findings:
    """What the logs hold and what is wrong with them, in one pass and bounded memory."""
    survey, monitor = Survey(spellings or Spellings()), model and DriftMonitor(model)

    def watch(result: Result, call: Call, decision: Decision) -> None:
        survey.add(labels.attach(result, decision.turn) if labels else result, call)

    engine = Engine(model or Model.blank(), callers=Callers(ignored=ignore_callers))
    engine.watchers += [watch, monitor.watch] if monitor else [watch]
    events, fault_counts, faults = Counter[str](), Counter[str](), list[Fault]()
    for _, event, path, line in scan_logs(paths):
        try:
            if isinstance(event, EventError):
                raise event
            engine.handle(event)
            events["result" if isinstance(event, Result) else str(event.__struct_config__.tag)] += 1
        except EventError as error:
            fault_counts[error.code] += 1
            if len(faults) < max_faults:
                faults.append(Fault(str(path), line, error.code, str(error)))

    contents, drift = survey.contents(), monitor.report() if monitor else None
    warnings = list(contents.warnings())
    warnings += labels.complaints() if labels else []
    warnings += [f"Drift after {alarm.after:,} results: {alarm.message}" for alarm in (drift.raised if drift else ())]
    warnings += drift.lacks() if drift else []
    notes = list(contents.notes())
    if fault_counts["malformed"] + fault_counts["invalid"] and not events:
        notes.append(
            "No line is an event. If this is a recognizer's own output, `streamconf convert` makes a log of it."
        )
    unmatched = labels.unmatched() if labels else []
    return Findings(
        dict(events), engine.retries, contents, faults, dict(fault_counts), unmatched, drift, warnings, notes
    )
