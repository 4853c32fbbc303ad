"""The commands that read logs, as processes, on logs of rising size."""

import shutil
from collections.abc import Iterator
from functools import cache

from streamconf.cli.output import note, say, show_table
from streamconf.formats.log import write_log
from tools.benchmark.baselines import read
from tools.benchmark.workloads import Bench
from tools.processes import BASELINE, STREAMCONF, run, versus
from tools.synthetic import calls

_RESULTS_A_CALLER = 21.4


def commands(bench: Bench) -> None:
    log, few, vosk, table, context, kept = (
        bench.folder / name for name in ("log.jsonl", "few.jsonl", "vosk.jsonl", "table", "context", "kept")
    )
    # Each of our commands, with the baseline's.
    jobs = {
        "train --score auto": (["train", log, "--target=text", "--score=auto", "-o", table], ("train", log)),
        "train": (["train", log, "--target=text", "-o", context], ("train", log)),
        "replay, table": (["replay", log, "--model", table], ("replay", log)),
        "replay, context": (["replay", log, "--model", context], ("replay-lightgbm", few, log)),
        "evaluate, table": (["evaluate", log, "--model", table], ("evaluate", log)),
        "harvest, table": (
            ["harvest", log, "--model", table, "--share=0.4", "--ignore-labels", "-o", kept],
            ("harvest", log),
        ),
        "convert --from vosk": (["convert", "--from=vosk", vosk], ("convert", vosk)),
    }
    write_log(calls(11, 100), few)  # the LightGBM replay has no model file, and first trains on these
    rows = {name: [name] for name in jobs}
    for size in bench.sizes:
        write_log((event | {"audio": "call.wav"} for event in calls(13, round(size / _RESULTS_A_CALLER))), log)
        write_log(_as_vosk(read(log)), vosk)
        shutil.rmtree(kept, ignore_errors=True)
        baseline = cache(lambda arguments: run(*BASELINE, *arguments)[0])
        for name, (ours, theirs) in jobs.items():
            seconds, peak = run(*STREAMCONF, *ours)
            rows[name] += [versus(seconds, baseline(theirs), 1), f"{peak:,.0f}"]
            note(" | ".join(rows[name]))
    say("Seconds of CPU, beside a script that fits or applies one LightGBM model, or uses one fixed threshold")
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
