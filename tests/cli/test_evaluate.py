import json
import os
import random
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from streamconf import Engine, Model, read_log, train
from streamconf.cli import main
from streamconf.formats.log import write_log

MARKUP = "</td></svg>\"'><img src=x onerror=alert(1)><script>document.write('ran')</script>&amp;[bold]{{ 7*7 }}"
SECRETS = "swordfish", "hunter"


def calls(seed, wrong_above=0.0):
    """Synthetic: the recognizer is overconfident in one state and modest in the other."""
    rng = random.Random(seed)
    for number in range(1200):
        state, confidence = rng.choice(["menu", "pay"]), round(rng.random(), 3)
        right = rng.random() < confidence ** (0.3 if state == "menu" else 3) - wrong_above
        yield {
            "type": "result",
            "call": f"call {number // 10}",
            "caller": f"+1555{number // 40}",
            "state": state,
            "confidence": confidence,
            "nbest": [{"text": "two tickets"}],
            "words": [{"word": "two", "confidence": confidence}, {"word": "tickets", "confidence": 0.99}],
            "label": {"text": "two tickets" if right else "ten tickets"},
        }


def run(*arguments, status=0):
    done = CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    train(calls(0), score="recognizer", by=["state"]).save(folder / "table")
    train(calls(0), score="recognizer", max_partitions=1).save(folder / "single")
    Model.fixed(0.5).save(folder / "fixed")
    return folder


@pytest.fixture
def log(tmp_path):
    write_log(calls(1), tmp_path / "calls.jsonl")
    return tmp_path / "calls.jsonl"


def test_measuring_on_the_training_calls_is_pointed_out(log, models, tmp_path):
    write_log(calls(0), tmp_path / "training.jsonl")
    assert "trained on" in run(tmp_path / "training.jsonl", "--model", models / "table").stderr
    assert "trained on" not in run(log, "--model", models / "table").stderr


def test_the_verdict_comes_first_and_agrees_with_the_json(log, models):
    lines = run(log, "--model", models / "table").stdout.splitlines()
    figures = json.loads(run(log, "--model", models / "table", "--json").stdout)
    assert f"CA/all {figures['overall']['ca_rate']:.1%}" in lines[0]
    assert lines[1].startswith(f"Budget kept. {figures['overall']['fa']} false accepts in 1,200")
    assert lines[2].startswith(f"{figures['baseline']['ca']['count']} more right answers than one threshold")
    assert {"Actions", "By partition", "By state"} <= set(lines)


def test_a_pipe_is_read_once_for_all_three_models(log, models):
    options = ["--model", models / "table", "--against", models / "single", "--json"]
    command = [sys.executable, "-m", "streamconf", "evaluate", "/dev/stdin", *options]
    piped = subprocess.run(command, input=log.read_text(), capture_output=True, text=True, check=True)
    assert json.loads(piped.stdout) == json.loads(run(log, *options).stdout)


def test_a_sheet_and_spellings_decide_what_is_right(log, models, tmp_path):
    heard = {"type": "result", "call": "c", "confidence": 0.9, "nbest": [{"text": "goodbye"}]}
    write_log([heard | {"turn": turn} for turn in range(3)], log)
    (tmp_path / "sheet.csv").write_text("call,turn,label\nc,0,goodbye\nc,1,good bye\n")
    (tmp_path / "same.txt").write_text("goodbye, good bye\n")
    options = log, "--model", models / "fixed", "--json", "--labels", tmp_path / "sheet.csv"
    plain, spelled = (json.loads(run(*options, *more).stdout) for more in ([], ["--spellings", tmp_path / "same.txt"]))
    assert (plain["unlabelled"], plain["overall"]["ca"], spelled["overall"]["ca"]) == (1, 1, 2)


def test_a_ci_job_fails_on_a_loss_or_a_broken_budget(log, models):
    gate = "--fail-if", "clearly-worse"
    run(log, "--model", models / "table", "--against", models / "single", *gate)
    run(log, "--model", models / "table", "--against", models / "table", "--fail-if", "worse")
    lost = run(log, "--model", models / "single", "--against", models / "table", "--json", *gate, status=1)
    assert f"{-json.loads(lost.stdout)['against']['ca']['count']} fewer right answers" in lost.stderr
    write_log(calls(1, wrong_above=0.3), log)
    run(log, "--model", models / "table")
    assert "Failed. Budget broken" in run(log, "--model", models / "table", *gate, status=1).stderr
    assert "not trained to a budget" in run(log, "--model", models / "fixed", *gate, status=2).stderr


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_callers_are_quoted_only_on_request(log, models, tmp_path, form):
    page = tmp_path / "report.html"
    options = log, "--model", models / "table", "--against", models / "single", "--report", page, *form
    assert "tickets" not in run(*options).output
    assert "ten tickets" in page.read_text()
    assert "ten tickets" in run(*options, "--examples", 1).stdout
    assert "+1555" not in page.read_text()
    run(*options, "--examples", 0)
    assert "tickets" not in page.read_text()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no results"),
        ('{"type": "result", "call": "c"}\n', "none of the 1 results has a `label`"),
        ('\n{"type": "result", "call": "c", "confidence": 7}\n', "calls.jsonl, line 2"),
    ],
)
def test_a_bad_log_is_named_and_costs_no_earlier_report(log, models, tmp_path, content, cause):
    log.write_text(content)
    (page := tmp_path / "report.html").write_text("earlier")
    assert cause in run(log, "--model", models / "table", "--report", page, status=2).stderr
    assert (page.read_text(), set(tmp_path.iterdir())) == ("earlier", {log, page})


def test_outputs_overwrite_neither_inputs_nor_each_other(log, models, tmp_path):
    options = log, "--model", models / "table"
    assert "one of the inputs" in run(*options, "--ctm", log, status=2).stderr
    assert "of their own" in run(*options, "--ctm", tmp_path / "x", "--stm", tmp_path / "x", status=2).stderr
    assert "cannot write" in run(*options, "--report", tmp_path / "no" / "x.html", status=2).stderr


@pytest.mark.parametrize("fields", [{}, {"confidence": 1.0}, {"status": "no_input"}, {"label": {"correct": False}}])
def test_a_report_of_one_result(log, models, tmp_path, fields):
    write_log([next(calls(0)) | fields], log)
    done = run(log, "--model", models / "table", "--against", models / "fixed", "--words", "--report", tmp_path / "r")
    assert "Intervals need at least 5 callers" in done.stdout
    assert "1 labelled result from 1 caller" in (tmp_path / "r").read_text()


def test_sclite_finds_the_same_nce_in_the_files(log, models, tmp_path):
    if not shutil.which("sctk"):
        pytest.skip("sclite is absent; Debian has it in the package sctk")
    events = list(calls(1))
    events[3]["label"], events[4]["nbest"] = None, []
    write_log(events, log)
    ctm, stm = tmp_path / "answers.ctm", tmp_path / "said.stm"
    words = json.loads(run(log, "--model", models / "table", "--ctm", ctm, "--stm", stm, "--json").stdout)["words"]
    command = ["sctk", "sclite", "-r", stm, "stm", "-h", ctm, "ctm", "-o", "sum", "stdout"]
    summary = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert words["si"]["nce"] == pytest.approx(float(re.search(r"Sum/Avg.*\| *(\S+) *\|", summary)[1]), abs=6e-4)
    assert words["si"]["threshold"] == Model.load(models / "table").words["si"].threshold


@pytest.mark.parametrize(("corpus", "target"), [("dstc2", "text"), ("dstc2", "meaning"), ("digits-sd", "text")])
def test_an_independent_scorer_agrees(shared, tmp_path, corpus, target):
    dev, file, decisions = shared / "data" / corpus / "dev.jsonl.gz", tmp_path / "model", tmp_path / "decisions.jsonl"
    model = train(read_log(dev), score="auto", target=target, by=["state"], certainty=None)
    model.save(file)
    write_log(Engine(model).run(read_log(dev)), decisions)
    theirs = json.loads(subprocess.check_output([sys.executable, shared / "tools/score.py", dev, decisions, target]))
    ours = json.loads(run(dev, "--model", file, "--json").stdout)
    rates = {"ca": ours["overall"]["ca_rate"], "fa": ours["overall"]["fa_rate"]}
    if ours["out_of_vocabulary"]:
        rates["oov_rejected"] = next(each["oov"] for each in ours["rejection"]["sd"] if each["false_rejection"] == 0.03)
    assert theirs == {
        "results": ours["overall"]["results"],
        **{name: round(100 * rate, 2) for name, rate in rates.items()},
        "ca_at": {f"{100 * float(budget):.0f}": round(100 * ca, 2) for budget, ca in ours["best_ca"].items()},
        **{name: round(ours["calibration"][name], 3) for name in ("nce", "ece")},
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.names, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(name for name, _ in attributes)}

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def hostile(log, tmp_path):
    """The arguments for a log with markup in every text that is shown, and with a secret among its worst errors."""
    events = [event | {"state": event["state"].replace("pay", MARKUP)} for event in calls(1)]
    train(events, score="recognizer", by=["state"], state_max_fa={MARKUP: 0.05}).save(tmp_path / "model")
    Model.fixed(2).save(tmp_path / "never")

    def misheard(call, heard, said, **fields):
        words = [{"word": heard, "confidence": 1.0}]
        answer = {"confidence": 1.0, "nbest": [{"text": heard}], "words": words, "label": {"text": said}}
        return {"type": "result", "call": call, "state": "menu", **answer, **fields}

    marked = misheard(f"call {MARKUP}", f"heard {MARKUP}", f"said {MARKUP}")
    write_log([misheard("pin", *SECRETS, sensitive=True), marked, *events], log)
    return log, "--model", tmp_path / "model", "--against", tmp_path / "never", "--examples", 2


def test_a_secret_reaches_no_output(hostile, tmp_path):
    page, ctm, stm = (tmp_path / name for name in ("report.html", "answers.ctm", "said.stm"))
    shown = [run(*hostile).output, run(*hostile, "--json", "--report", page, "--ctm", ctm, "--stm", stm).output]
    assert MARKUP in shown[0].splitlines()[1]
    assert all("[sensitive]" in text for text in (*shown, page.read_text()))
    assert not re.search("|".join(SECRETS), "".join(shown + [file.read_text() for file in (page, ctm, stm)]))


def test_markup_stays_text_in_a_browser(hostile, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is absent")
    run(*hostile, "--report", tmp_path / "report.html")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    options = ["--headless", "--disable-gpu", "--no-first-run", *quiet, f"--user-data-dir={tmp_path / 'profile'}"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, *options, "--dump-dom", (tmp_path / "report.html").as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    assert not page.names & {"script", "img", "onerror", "src", "href"}
    assert {"svg", "polyline", "figcaption"} <= page.names
    assert {MARKUP, f"heard {MARKUP}", f"said {MARKUP}", f"call {MARKUP}, 0", "[sensitive]"} <= set(page.texts)
    assert page.texts.count(f"state = {MARKUP}") == 2  # a chart and a row
    assert not re.search("|".join(SECRETS), "".join(page.texts))
