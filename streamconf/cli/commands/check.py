import sys
from pathlib import Path

import click

from streamconf.cli.logs import FILE, ignore_caller_option, label_options, logs_argument, read_spellings


@click.command()
@logs_argument
@click.option("--model", type=FILE, help="Also report where the logs have drifted from this model's training.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON object.")
@click.option(
    "--max-faults", type=click.IntRange(0), default=20, help="How many faulty lines to list. All are counted."
)
@label_options
@ignore_caller_option
def check(
    logs: tuple[Path, ...],
    model: Path | None,
    as_json: bool,
    max_faults: int,
    labels: Path | None,
    spellings: Path | None,
    ignore_callers: tuple[str, ...],
) -> None:
    """Show what logs hold, which scores they support, and what is wrong.

    Exits with 2 if a line is faulty, with 1 after a warning, such as a constant confidence or drift, and else with 0.
    """
    import msgspec

    from streamconf.checking.findings import check_logs
    from streamconf.cli.findings import show_findings
    from streamconf.formats.labels import Labels
    from streamconf.model import Model

    findings = check_logs(
        logs,
        model=Model.load(model) if model else None,
        labels=Labels(labels) if labels else None,
        spellings=read_spellings(spellings),
        ignore_callers=ignore_callers,
        max_faults=max_faults,
    )
    if as_json:
        click.echo(msgspec.json.encode(findings))
    else:
        show_findings(findings)
    sys.exit(2 if findings.fault_counts else 1 if findings.warnings else 0)
