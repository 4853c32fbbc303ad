from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from streamconf.events import Decision, Result
    from streamconf.model import Model

    _Decided = Sequence[tuple[Result, Decision]]

_SAMPLE = Path(__file__).parents[2] / "sample"
_FILES = ("train.jsonl.gz", "test.jsonl.gz", "line.model")


@click.command()
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="FOLDER",
    help=f"Leave {', '.join(_FILES)} here, to try the other commands on.",
)
def demo(keep: Path | None) -> None:
    """Train on synthetic calls, start a sidecar, and replay other synthetic calls through it."""
    import shutil
    import tempfile
    from importlib.util import find_spec

    from streamconf.cli.output import progress_bar, say
    from streamconf.formats.log import read_log
    from streamconf.training.trainer import train

    if keep and (taken := [name for name in _FILES if (keep / name).exists()]):
        raise click.UsageError(f"{keep / taken[0]} exists, and would be lost")
    score = "context" if find_spec("lightgbm") and find_spec("sklearn") else "auto"
    say(f"Training on synthetic calls to a railway booking line, with --max-fa 0.05 --score {score}")
    with progress_bar() as progress:
        model = train(read_log(_SAMPLE / "train.jsonl.gz"), score=score, progress=progress)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model.save(folder / "line.model")
        say("Starting a sidecar, and replaying the synthetic calls of other callers through it over ZeroMQ")
        say()
        decided = _through_sidecar(folder)
    _show_examples(decided)
    _show_gain(decided, model.baseline())
    if score != "context":
        say("With the 'train' extra installed, the demo uses the context model, which gains more.")
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        for name in _FILES[:2]:
            shutil.copyfile(_SAMPLE / name, keep / name)
        model.save(keep / "line.model")


def _through_sidecar(folder: Path) -> "_Decided":
    import subprocess
    import sys

    from streamconf.errors import SetupError
    from streamconf.events import Decision
    from streamconf.formats.log import read_log
    from streamconf.sidecar.clients.replay import LiveReplay

    events, decisions = f"ipc://{folder}/events", f"ipc://{folder}/decisions"
    options = ["--model", str(folder / "line.model"), "--events", events, "--decisions", decisions]
    with subprocess.Popen(
        [sys.executable, "-m", "streamconf", "serve", *options], stderr=subprocess.DEVNULL
    ) as process:
        try:
            with LiveReplay(requests=None, events=events, decisions=decisions, timeout=20) as sidecar:
                replies = list(sidecar.run(read_log(_SAMPLE / "test.jsonl.gz")))
        finally:
            process.terminate()
    decided = [(result, reply) for result, reply in replies if isinstance(reply, Decision)]
    if len(decided) < len(replies):
        raise SetupError("the sidecar stopped answering")
    return decided


def _show_examples(decided: "_Decided") -> None:
    from streamconf.cli.output import show_table

    # The first few of each action, so that both are seen.
    actions = ("accept", "reprompt")
    shown = [pair for action in actions for pair in [own for own in decided if own[1].action == action][:4]]
    show_table(
        ["State", "Said", "Heard", "Action", "Recognizer", "Confidence", "Threshold"],
        [
            [result.state, result.label and result.label.text, decision.text, decision.action]
            + [f"{number or 0:.2f}" for number in (result.confidence, decision.confidence, decision.threshold)]
            for result, decision in shown
        ],
        labels=4,
    )


def _show_gain(decided: "_Decided", baseline: "Model | None") -> None:
    from streamconf.cli.output import percent, say, show_table
    from streamconf.engine import Engine
    from streamconf.evaluation.spelling import Spellings
    from streamconf.evaluation.truth import is_right

    assert baseline is not None
    results, same = [result for result, _ in decided], Spellings()
    ways = {"The best single threshold": list(Engine(baseline).run(results)), "streamconf": [d for _, d in decided]}
    rows, rights = [], []
    for name, decisions in ways.items():
        pairs = zip(results, decisions, strict=True)
        accepted = [is_right(result, d.target, d.rank, same) for result, d in pairs if d.action == "accept"]
        rights.append(sum(accepted))
        rows.append([name, percent(sum(accepted) / len(results)), percent(accepted.count(False) / len(results))])
    show_table([f"{len(results):,} synthetic results", "Right accepts (CA/all)", "False accepts (FA/all)"], rows)
    say(f"On these synthetic calls, {rights[1] / rights[0] - 1:+.0%} right answers, with both trained to a 5% limit.")
