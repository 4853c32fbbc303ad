"""What `check` prints for people."""

from collections.abc import Mapping

from streamconf.checking.findings import Findings
from streamconf.checking.survey import Contents, Score
from streamconf.cli.output import percent, say, show_table

_NAMED = 6
_TALLIES = {"status": "Status", "mode": "Modes", "recognizer": "Recognizers", "state": "States", "features": "Features"}


def show_findings(findings: Findings) -> None:
    """The contents first, and last what must be acted on."""
    contents = findings.contents
    if contents.results:
        _show_contents(findings)
        _show_scores(contents)
        _show_labels(contents)
    if (drift := findings.drift) is not None:
        if drift.estimated_fa is not None:
            say(
                f"The model's own scores foretell an FA/all of {percent(drift.estimated_fa)} over the last "
                f"{drift.estimated_over:,} results. That is no measurement, and drift makes it doubtful."
            )
        say(f"Drift alarms: {sum(drift.counts.values())} raised, {len(drift.active)} still active at the end.")
    for note in findings.notes:
        say(f"Note: {note}")
    for warning in findings.warnings:
        say(f"Warning: {warning}")
    for fault in findings.faults:
        say(f"{fault.file}, line {fault.line}: {fault.message}")
    if total := sum(findings.fault_counts.values()):
        more = "; --max-faults lists more" if total > len(findings.faults) else ""
        say(f"Faulty lines: {total:,} ({_listed(findings.fault_counts)}){more}")
    elif not findings.warnings:
        say("Nothing is wrong.")


def _show_contents(findings: Findings) -> None:
    contents = findings.contents
    say(
        f"Results: {contents.results:,} ({contents.answers:,} with an answer, {contents.sensitive:,} sensitive). "
        f"Calls: {contents.calls:,}. Known callers: {contents.callers:,}. Retries: {findings.retries:,}."
    )
    say(f"Events: {_listed(findings.events)}")
    for name, title in _TALLIES.items():
        if contents.tallies[name]:
            say(f"{title}: {_listed(contents.tallies[name])}")
    say()


def _show_scores(contents: Contents) -> None:
    rows = [
        (
            name,
            _verdict(score, contents.answers),
            percent(score.answers / contents.answers if contents.answers else None),
            *("" if value is None else f"{value:.3g}" for value in (score.lowest, score.highest)),
        )
        for name, score in contents.scores.items()
    ]
    show_table(["Score", "Usable", "Of answers", "Lowest", "Highest"], rows, labels=2)
    # Every vendor's settings would drown a log that has what it needs, and does not say who wrote it.
    advise = contents.tallies["recognizer"] or not any(score.usable for score in contents.scores.values())
    for name, score in contents.scores.items():
        if not score.usable:
            if 2 * score.answers <= contents.answers:
                say(f"{name} needs {score.needs}")
            elif advise and score.settings:
                say(f"{name} does not vary")
            for setting in score.settings if advise else ():
                say(f"    {setting}")
    say()


def _verdict(score: Score, answers: int) -> str:
    if score.usable:
        return "yes"
    if 2 * score.answers > answers:
        return "no: constant"
    return "no: mostly absent" if score.answers else "no: absent"


def _show_labels(contents: Contents) -> None:
    rows = [
        (target, f"{one.results:,}", percent(one.right / one.results))
        for target, one in contents.labels.items()
        if one.results
    ]
    if rows:
        show_table(["Target", "Labelled", "First answer right"], rows)
    if contents.differences:
        differences = [(one.answer or "-", one.label or "-", f"{one.count:,}") for one in contents.differences]
        show_table(["The answer has", "Where the label has", "Times"], differences, labels=2)


def _listed(counts: Mapping[str, int]) -> str:
    named = [f"{name[:60]}{'…' * (len(name) > 60)} {count:,}" for name, count in counts.items()]
    return ", ".join(named[:_NAMED]) + (", ..." if named[_NAMED:] else "")
