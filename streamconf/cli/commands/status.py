from typing import TYPE_CHECKING

import click

from streamconf.plural import counted

if TYPE_CHECKING:
    from streamconf.sidecar.monitoring.status import Status


@click.command()
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...")
@click.option("--json", "as_json", is_flag=True, help="Print each status as a line of JSON.")
@click.option("--timeout", default=3.0, type=click.FloatRange(0.01, 3600), help="Seconds to wait for each sidecar.")
def status(addresses: tuple[str, ...], as_json: bool, timeout: float) -> None:
    """Show how running sidecars are doing.

    Alone, it finds those of this user and the installed service. An ADDRESS is a sidecar's --metrics or
    --status-socket. Exits with 1 if one does not answer, is not ready, or has a trouble or a drift alarm.
    """
    import msgspec

    from streamconf.cli.output import note
    from streamconf.sidecar.monitoring.inquiry import ask, find_sidecars

    addresses = addresses or tuple(find_sidecars())
    if not addresses:
        note("No sidecar of this user is running here. For another, give its --metrics address, or run this as root.")
    well = bool(addresses)
    for address in addresses:
        try:
            found = ask(address, timeout)
        except OSError as error:
            note(f"No status from {address}: {error.strerror or error}")
            well = False
            continue
        well = well and found.ready and not found.troubles and not found.drift.active
        if as_json:
            click.echo(msgspec.json.encode(found))
        else:
            _show(found)
    if not well:
        raise click.exceptions.Exit(1)


def _show(found: "Status") -> None:
    import time
    from datetime import timedelta

    from streamconf.cli.output import percent, say, show_table
    from streamconf.sidecar.server import COUNTS

    age = timedelta(seconds=max(0, round(time.time() - found.started)))
    say(f"Sidecar {found.pid} is {'ready' if found.ready else 'not ready'}, with model {found.model}; up {age}.")
    for name, endpoint in [*(("events", endpoint) for endpoint in found.publishers), *found.endpoints.items()]:
        say(f"  {name}: {endpoint}")
    for trouble in found.troubles:
        say(f"Trouble: {trouble}")
    for lack in found.drift.lacks():
        say(lack)
    for alarm in found.drift.active:
        say(f"Drift: {alarm.message}")
    callers = counted(found.callers, "caller")
    say(f"{counted(found.decided, 'decision')}; {counted(found.calls, 'live call')}; {callers} in memory.")
    bounds = {share: found.latency_within(share) for share in (0.5, 0.99)}
    if within := [f"{share:.0%} within {1000 * bound:g} ms" for share, bound in bounds.items() if bound]:
        say(f"Decided: {', '.join(within)}.")
    if (rate := found.drift.estimated_fa) is not None:
        say(f"FA/all in the last {found.drift.estimated_over:,} results, as the scores foretell it: {percent(rate)}.")
    if (shadow := found.shadow) is not None:
        estimate = "" if shadow.estimated_fa is None else f"; it foretells FA/all of {percent(shadow.estimated_fa)}"
        say(
            f"Shadow {shadow.model} would change {shadow.changed_actions:,} actions and {shadow.changed_answers:,} "
            f"answers in {shadow.results:,} results, and failed on {shadow.failures:,}{estimate}."
        )
    say()
    decisions = [
        [action, reason, f"{count:,}", percent(count / found.decided)]
        for action, reasons in sorted(found.decisions.items())
        for reason, count in sorted(reasons.items())
    ]
    if decisions:
        show_table(["Action", "Reason", "Decisions", "Share"], decisions, labels=2)
    counts = [[name, COUNTS.get(name, ""), f"{count:,}"] for name, count in found.counts.items() if count]
    counts += [[code, "Events refused with this code", f"{count:,}"] for code, count in found.errors.items()]
    if counts:
        show_table(["Since the start", "", "Count"], counts, labels=2)
