import sys
from pathlib import Path

import click

from streamconf.cli.logs import OUTPUT, logs_argument, reading
from streamconf.plural import counted


@click.command()
@logs_argument
@click.option("-o", "--output", type=OUTPUT, help="The sheet, a CSV file that is not there yet; else standard output.")
@click.option("-n", "--size", type=click.IntRange(1), default=1000, help="How many results to draw.")
@click.option("--seed", type=int, default=0, help="The same seed and logs give the same sheet.")
@click.option("--skip", type=click.IntRange(0), default=0, help="Go on after this many rows of earlier sheets.")
@click.option(
    "--show-answers",
    is_flag=True,
    help="Add the recognizer's answer, to be marked right or wrong. Quicker, but people agree with what they read.",
)
def sheet(logs: tuple[Path, ...], output: Path | None, size: int, seed: int, skip: int, show_answers: bool) -> None:
    """Draw a fair sample of results for transcribers.

    Once it is filled in, give it to train, evaluate or check with --labels. Sensitive turns are never drawn.
    """
    from streamconf.cli.output import note
    from streamconf.errors import InputError
    from streamconf.files import replacing
    from streamconf.formats.sheets import as_csv, draw

    if output and output.is_file() and output.stat().st_size:
        raise click.UsageError(f"{output} exists and may hold labels, which would be lost; remove it or name another")
    with reading(logs) as events:
        sample = draw(events, size, seed=seed, skip=skip, answers=show_answers)
    secret = f", leaving out {sample.sensitive:,} sensitive" if sample.sensitive else ""
    held = counted(sample.results, "result") + secret
    if not sample.rows:
        raise InputError(f"nothing to draw: the logs hold {held}, and --skip is {skip:,}")

    content = as_csv(sample.rows).encode("utf-8-sig")  # without the mark, Excel misreads UTF-8
    if output is None:
        sys.stdout.buffer.write(content)
    else:
        with replacing(output, 0o600) as file:
            file.write(content)
    note(f"Drew {len(sample.rows):,} of {held}")
    if silent := sum(not row["audio"] for row in sample.rows):
        note(f"No `audio` in {counted(silent, 'row')}: recordings must be found by call and turn")
    note("Under 'label', write what the caller said, [nothing] for silence, or [unclear]. A blank row is skipped.")
