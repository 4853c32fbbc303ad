"""The commands that read logs, as processes, on logs of rising size."""

import shutil
from collections.abc import Iterator

from streamconf.cli.output import say, show_table
from streamconf.formats.log import write_log
from tools.benchmark.workloads import Bench
from tools.processes import BASELINE, STREAMCONF, run, versus
from tools.synthetic import calls

_RESULTS_A_CALLER = 21.4


def commands(bench: Bench) -> None:
    folder = bench.folder
    log, vosk, table, context, kept = (
        folder / name for name in ("log.jsonl", "vosk.jsonl", "table", "context", "kept")
    )
    ours = {
        "train --score auto": ["train", log, "--target=text", "--score=auto", "-o", table],
        "train": ["train", log, "--target=text", "-o", context],
        "replay, table": ["replay", log, "--model", table],
        "replay, context": ["replay", log, "--model", context],
        "evaluate, table": ["evaluate", log, "--model", table],
        "harvest, table": ["harvest", log, "--model", table, "--share=0.4", "--ignore-labels", "-o", kept],
        "convert --from vosk": ["convert", "--from=vosk", vosk],
    }
    rows = {name: [name] for name in ours}
    for size in bench.sizes:
        callers = round(size / _RESULTS_A_CALLER)
        write_log((event | {"audio": "call.wav"} for event in calls(13, callers)), log)
        write_log(_as_vosk(calls(13, callers)), vosk)
        shutil.rmtree(kept, ignore_errors=True)
        theirs = {
            job: run(*BASELINE, job, vosk if job == "convert" else log)[0] for job in {own[0] for own in ours.values()}
        }
        for name, arguments in ours.items():
            seconds, peak = run(*STREAMCONF, *arguments)
            rows[name] += [versus(seconds, theirs[arguments[0]], 1), f"{peak:,.0f}"]
    say("Seconds of CPU, beside a script that fits one LightGBM model, or does the job with one fixed threshold")
    show_table(["Results", *(head for size in bench.sizes for head in (f"{size:,}", "MB"))], rows.values())


def _as_vosk(events: Iterator[dict]) -> Iterator[dict]:
    for number, event in enumerate(events):
        if event["type"] == "result":
            text, confidence = event["nbest"][0]["text"], event["confidence"]
            starts = ((word, 10 * number + place) for place, word in enumerate(text.split()))
            yield {
                "text": text,
                "result": [{"word": w, "start": at, "end": at + 1, "conf": confidence} for w, at in starts],
            }
