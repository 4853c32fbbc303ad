import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamconf.cli.logs import FILE, OUTPUT, ignore_caller_option, logs_argument, reading, refuse_overwriting
from streamconf.plural import counted

if TYPE_CHECKING:
    from streamconf.events import Decision, Event
    from streamconf.sidecar.clients.replay import LiveReplay

_SHOWN = 10  # missing decisions that are named one by one


@click.command()
@logs_argument
@click.option("--model", type=FILE, help="Decide in this process, with this model.")
@click.option("--requests", metavar="ENDPOINT", help="Ask the sidecar that answers here.")
@click.option("--events", metavar="ENDPOINT", help="Publish here, for a sidecar that subscribes.")
@click.option("--decisions", metavar="ENDPOINT", help="With --events: where that sidecar publishes.")
@click.option("-o", "--output", type=OUTPUT, help="The decisions, as JSON Lines; else standard output.")
@click.option("--speed", type=click.FloatRange(0), help="Times the recorded pace; 0, the default, is flat out.")
@click.option("--timeout", default=10.0, type=click.FloatRange(0.01, 3600), help="Seconds to wait for a sidecar.")
@click.option("--key", type=FILE, help="For a sidecar over TCP: this peer's secret file from `keys`.")
@click.option("--insecure", is_flag=True, help="Allow TCP off loopback without a key.")
@click.option("--words", is_flag=True, help="With --model: give each word's confidence.")
@click.option("--explain", is_flag=True, help="With --model: print what raised or lowered each confidence.")
@click.option("--call", help="Explain only this call.")
@click.option("--turn", type=int, help="Explain only this turn.")
@ignore_caller_option
def replay(
    logs: tuple[Path, ...],
    model: Path | None,
    output: Path | None,
    speed: float | None,
    words: bool,
    explain: bool,
    call: str | None,
    turn: int | None,
    ignore_callers: tuple[str, ...],
    **live: Any,
) -> None:
    """Send logs through a model or a running sidecar, and write the decisions. Labels are never sent.

    Exits with 1 if any result got no decision.
    """
    from streamconf.cli.output import note
    from streamconf.cli.reasons import Explainer
    from streamconf.context.callers import Callers
    from streamconf.engine import Engine
    from streamconf.formats.log import write_log
    from streamconf.lookahead import with_hindsight
    from streamconf.model import Model

    given = [bool(model), *(bool(live[name]) for name in ("requests", "events", "decisions"))]
    if given not in ([True, False, False, False], [False, True, False, False], [False, False, True, True]):
        raise click.UsageError("give --model, or --requests, or --events with --decisions")
    if not model and (words or explain or ignore_callers):
        raise click.UsageError("--words, --explain and --ignore-caller go with --model")
    if not explain and (call is not None or turn is not None):
        raise click.UsageError("--call and --turn go with --explain")
    refuse_overwriting(output, *logs, model)

    missing = Counter[str]()
    with reading(logs) as log:
        if model is None:
            from streamconf.sidecar.clients.replay import LiveReplay

            with LiveReplay(**live) as sidecar:
                count = write_log(_answered(sidecar, _paced(log, speed) if speed else log, missing), output)
        else:
            engine = Engine(Model.load(model), words=words, callers=Callers(ignored=ignore_callers), live=False)
            explainer = Explainer(engine.model, call, turn)
            engine.watchers += [explainer.watch] * explain
            events = with_hindsight(log, engine.model.hindsight)
            decisions = engine.run(_paced(events, speed) if speed else events)
            count = sum(1 for _ in decisions) if explain and not output else write_log(decisions, output)
            if explain and not explainer.shown:
                raise click.UsageError(f"none of the {count:,} results is the one to explain")
    note(counted(count, "decision") + "".join(f"; {number:,} {what}" for what, number in missing.items()))
    if missing:
        raise click.exceptions.Exit(1)


def _answered(sidecar: "LiveReplay", events: Iterable["Event"], missing: Counter[str]) -> Iterator["Decision"]:
    from streamconf.cli.output import note
    from streamconf.events import Decision

    for result, reply in sidecar.run(events):
        if isinstance(reply, Decision):
            yield reply
            continue
        missing["refused" if reply else "unanswered"] += 1
        if missing.total() <= _SHOWN:
            note(f"Call {result.call}, turn {result.turn}: {reply.message if reply else 'no decision came'}")


def _paced(events: Iterable["Event"], speed: float) -> Iterator["Event"]:
    """The events at `speed` times their recorded pace."""
    origin: tuple[float, float] | None = None
    for event in events:
        if event.time is not None:
            origin = origin or (event.time, time.monotonic())
            time.sleep(max(0.0, origin[1] + (event.time - origin[0]) / speed - time.monotonic()))
        yield event
