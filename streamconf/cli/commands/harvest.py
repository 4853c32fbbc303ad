from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamconf.cli.logs import (
    FILE,
    OUTPUT,
    ignore_caller_option,
    label_options,
    logs_argument,
    read_spellings,
    reading,
)

if TYPE_CHECKING:
    from streamconf.harvest import Harvest


@click.command()
@logs_argument
@click.option("--model", required=True, type=FILE, help="Best trained with --target text.")
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path), help="A new folder.")
@click.option("--share", type=float, metavar="RATE", help="Keep this share of the results, or of the words.")
@click.option("--max-error", type=float, metavar="RATE", help="Keep all that an estimated error rate allows.")
@click.option("--words", is_flag=True, help="Keep stretches of good words, and not whole utterances.")
@click.option("--min-seconds", default=0.5, help="With --words: the shortest stretch.")
@click.option("--ignore-labels", is_flag=True, help="Harvest as if there were no labels, and print the true error.")
@click.option("--audio", metavar="PATTERN", help="For results without `audio`, such as rec/{call}-{turn}.wav.")
@click.option("--key-file", type=OUTPUT, help="Hash callers with this key, made if need be: the same ids each time.")
@click.option("--json", "as_json", is_flag=True, help="Print the counts as one JSON object.")
@label_options
@ignore_caller_option
def harvest(
    logs: tuple[Path, ...],
    model: Path,
    output: Path,
    key_file: Path | None,
    as_json: bool,
    labels: Path | None,
    spellings: Path | None,
    **options: Any,
) -> None:
    """Choose unlabelled speech that is safe to retrain or adapt a recognizer on.

    Writes manifest.jsonl and the files of a Kaldi data directory. Sensitive turns are never harvested.
    """
    import msgspec

    from streamconf.cli.output import note, progress_bar
    from streamconf.harvest import harvester
    from streamconf.hashing import hashing_key
    from streamconf.model import Model

    if key_file and key_file.resolve().is_relative_to(output.resolve()):
        raise click.UsageError("keep --key-file outside the harvest: with it, anyone could try every telephone number")
    judge = Model.load(model)
    options |= {"key": key_file and hashing_key(key_file), "spellings": read_spellings(spellings)}
    with reading(logs, labels) as events, progress_bar() as progress:
        report = harvester.harvest(events, judge, output, progress=progress, **options)
    if as_json:
        click.echo(msgspec.json.encode(report))
    else:
        _show(report, options["words"])
    if judge.target == "meaning" and not options["words"]:
        note("This model judges meanings, which are often right where the text is wrong. Train with --target text.")
    for cause, count in report.left_out.items():
        note(f"{count:,} entries {cause}, and are in the manifest only.")
    if "text" in report.files and "wav.scp" not in report.files:
        note("There is no wav.scp without usable `audio`; --audio can say where the recordings are.")
    note(f"Wrote {', '.join(report.files)} in {output}")


def _show(report: "Harvest", words: bool) -> None:
    from streamconf.cli.output import percent, say

    unit, within = ("words", f" in {report.entries:,} stretches") if words else ("utterances", "")
    length = f", {report.seconds / 60:,.1f} minutes" if report.seconds else ""
    say(f"Kept {report.kept:,} of {report.offered:,} {unit} ({percent(report.kept / report.offered)}){within}{length}.")
    if report.labelled or report.sensitive:
        say(f"Passed over {report.labelled:,} labelled and {report.sensitive:,} sensitive results.")
    if report.estimated_error is None:
        say("Estimated error: unknown, as the model has no probability for some of them.")
    else:
        say(f"Estimated error: {percent(report.estimated_error)}, if these calls are like those in training.")
    if report.checked:
        say(
            f"True error: {percent(report.wrong / report.checked)}, {report.wrong:,} of {report.checked:,} with labels."
        )
