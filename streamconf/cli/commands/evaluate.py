from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamconf.cli.logs import (
    FILE,
    OUTPUT,
    ignore_caller_option,
    label_options,
    logs_argument,
    read_spellings,
    reading,
    refuse_overwriting,
)

if TYPE_CHECKING:
    from streamconf.evaluation.trial import Observer

_REPORT_EXAMPLES = 20


@click.command()
@logs_argument
@click.option("--model", required=True, type=FILE, help="The model to measure.")
@click.option("--against", type=FILE, help="Another model, such as the live one, to compare it with on these calls.")
@click.option(
    "--fail-if",
    type=click.Choice(["clearly-worse", "worse"]),
    help="Exit with 1 if the model is over a budget or loses to --against: beyond chance, or by any amount.",
)
@click.option("--report", type=OUTPUT, help="Also write an HTML page. It quotes callers, unless --examples is 0.")
@click.option("--json", "as_json", is_flag=True, help="Print every figure as one JSON object.")
@click.option(
    "--examples",
    type=click.IntRange(0),
    metavar="N",
    help=f"Quote the N worst false accepts and changed decisions. Without it, only a report does: {_REPORT_EXAMPLES}.",
)
@click.option("--words", is_flag=True, help="Also measure the confidences of single words.")
@click.option("--ctm", type=OUTPUT, help="Write the answers' words and confidences, for NIST's sclite.")
@click.option("--stm", type=OUTPUT, help="Write the transcripts to score the CTM against, and keep it to their turns.")
@label_options
@ignore_caller_option
def evaluate(
    logs: tuple[Path, ...],
    model: Path,
    against: Path | None,
    fail_if: str | None,
    report: Path | None,
    as_json: bool,
    examples: int | None,
    words: bool,
    ctm: Path | None,
    stm: Path | None,
    labels: Path | None,
    spellings: Path | None,
    ignore_callers: tuple[str, ...],
) -> None:
    """Measure a model on labelled calls that it was not trained on.

    Says whether its budget held and what it gains over one threshold, and then where its errors lie.
    """
    import msgspec

    from streamconf.cli.evaluation import show_evaluation
    from streamconf.cli.output import note
    from streamconf.evaluation import figures
    from streamconf.evaluation.verdict import failures
    from streamconf.files import replacing
    from streamconf.model import Model

    outputs = [path for path in (report, ctm, stm) if path]
    for output in outputs:
        refuse_overwriting(output, *logs, model, against, labels, spellings)
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise click.UsageError("--report, --ctm and --stm each need a file of their own")
    measured, other = Model.load(model), Model.load(against) if against else None
    if fail_if and not (other or measured.provenance):
        raise click.UsageError(f"--fail-if needs --against here: {model} was not trained to a budget")

    with ExitStack() as files:  # opened first, so that a bad path does not cost a whole run
        page = files.enter_context(replacing(report)) if report else None
        observer = files.enter_context(_sclite_files(ctm, stm)) if ctm or stm else None
        with reading(logs, labels) as events:
            evaluation = figures.evaluate(
                events,
                measured,
                against=other,
                words=words or bool(ctm),
                examples=_REPORT_EXAMPLES if report and examples is None else examples or 0,
                spellings=read_spellings(spellings),
                ignore_callers=ignore_callers,
                observer=observer,
            )
        if page:
            from streamconf.evaluation.report import render_report

            page.write(render_report(evaluation, [log.name for log in logs]).encode(errors="replace"))

    if examples is None:  # what is printed tends to end up in a CI log
        evaluation = evaluation.without_examples()
    if as_json:
        click.echo(msgspec.json.encode(evaluation))
    else:
        show_evaluation(evaluation)
    made, overall = measured.provenance, evaluation.overall
    if made and (made.results, made.callers, made.right) == (overall.results, evaluation.callers, overall.right):
        note("These look like the calls that the model was trained on, which flatter it. Measure on other callers.")
    if (words or ctm) and not evaluation.words:
        note("No word was measured: that needs labels with `text`, and word confidences, N-best scores or lattices.")
    for output in outputs:
        note(f"Wrote {output}")
    if fail_if and (failed := failures(evaluation, clear=fail_if == "clearly-worse")):
        for finding in failed:
            note(f"Failed. {finding}")
        raise SystemExit(1)


@contextmanager
def _sclite_files(ctm: Path | None, stm: Path | None) -> Iterator["Observer"]:
    from streamconf.evaluation.sclite import ctm_lines, decided_words, stm_lines
    from streamconf.events import Decision, Result
    from streamconf.files import replacing

    with ExitStack() as files:
        answers, references = (files.enter_context(replacing(path)) if path else None for path in (ctm, stm))

        def write(result: Result, decision: Decision) -> None:
            said = list(stm_lines(result, decision.turn))
            if references:
                references.writelines(f"{line}\n".encode() for line in said)
            if answers and (said or not references):  # sclite stops at an answer that has no reference
                heard = ctm_lines(result, decided_words(decision), decision.turn)
                answers.writelines(f"{line}\n".encode() for line in heard)

        yield write
