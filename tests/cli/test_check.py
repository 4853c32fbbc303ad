import gzip
import json
import random

import pytest
from click.testing import CliRunner

from streamconf import train
from streamconf.cli import main


def result(call, text="yes", **fields):
    return {"type": "result", "call": str(call), "nbest": [{"text": text}], **fields}


def varied(count):
    chance = random.Random(0)
    draws = [chance.random() for _ in range(count)]
    return [result(n, confidence=p, label={"correct": chance.random() < p}) for n, p in enumerate(draws)]


@pytest.fixture
def file(tmp_path):
    def save(lines, name="log.jsonl"):
        text = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)
        (path := tmp_path / name).write_text(text)
        return path

    return save


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def findings(*arguments):
    outcome = run("check", "--json", *arguments)
    return outcome.exit_code, json.loads(outcome.stdout)


def test_a_sound_log(file):
    log = file([*varied(30), result("x", turn=0), result("x", turn=0), {"type": "end", "call": "x"}])
    code, found = findings(log)
    assert (code, found["events"], found["retries"]) == (0, {"result": 32, "end": 1}, 1)
    assert (found["contents"]["results"], found["contents"]["calls"]) == (31, 31)
    assert [name for name, score in found["contents"]["scores"].items() if score["usable"]] == ["recognizer"]
    assert "Nothing is wrong" in run("check", log).stdout


def test_every_faulty_line_is_counted_and_the_first_are_listed(file):
    cycle = {"source": [0, 1], "target": [1, 0], "word": ["yes", "b"], "acoustic": [0, 0], "start": 0, "end": 1}
    lines = [result("a", turn=0), "", "{", result("a", "no", turn=0), result("b", confidence=82)]
    log = file([*lines, result("c", lattice=cycle), result("d")])
    code, found = findings(log)
    assert [fault["line"] for fault in found["faults"]] == [3, 4, 5, 6]
    assert (code, found["faults"][1]["code"], found["contents"]["results"]) == (2, "turn_conflict", 2)
    printed = run("check", log, "--max-faults", 3).stdout
    assert "log.jsonl, line 5: Expected `float` <= 1.0 - at `$.confidence`" in printed
    assert "line 6" not in printed
    assert "Faulty lines: 4" in printed


def test_a_log_that_is_cut_short_keeps_its_findings(file):
    path = file(varied(3000)).with_suffix(".gz")
    path.write_bytes(gzip.compress(path.with_suffix(".jsonl").read_bytes())[:-5000])
    code, found = findings(path)
    assert (code, found["fault_counts"]) == (2, {"unreadable": 1})
    assert found["faults"][0]["line"] == found["contents"]["results"] + 1 > 1000


def test_a_constant_confidence_is_a_warning(file):
    outcome = run("check", file([result(n, confidence=1.0) for n in range(30)]))
    assert outcome.exit_code == 1
    assert "confidence is always 1" in outcome.stdout


def test_the_setting_that_would_turn_a_score_on_is_the_logs_own_recognizers(file):
    printed = run("check", file([result(n, recognizer="Azure") for n in range(30)])).stdout
    assert "azure: format=detailed" in printed
    assert "vosk" not in printed
    assert "vosk: SetWords" in run("check", file([result(n) for n in range(30)])).stdout


def test_differences_show_the_need_for_spellings_and_never_a_secret(file):
    lines = [result(n, "ok good bye", label={"text": "OK, goodbye"}) for n in range(3)]
    log = file([*lines, result("s", "pin 1234", sensitive=True, label={"text": "pin 4321"})])
    _, found = findings(log)
    assert found["contents"]["differences"] == [{"answer": "good bye", "label": "goodbye", "count": 3}]
    assert "--spellings" in found["notes"][0]
    _, found = findings(log, "--spellings", file(["goodbye, good bye"], "spellings.csv"))
    assert (found["contents"]["differences"], found["contents"]["labels"]["text"]) == ([], {"results": 4, "right": 3})


def test_drift_from_the_models_training(file, tmp_path):
    train(varied(2000), score="auto", max_partitions=1).save(model := tmp_path / "line.model")
    code, found = findings(file(varied(2000)), "--model", model)
    assert (code, found["drift"]["raised"]) == (0, [])
    assert 0 < found["drift"]["estimated_fa"] < 0.1
    halved = [one | {"confidence": one["confidence"] / 2} for one in varied(2000)]
    outcome = run("check", file(halved), "--model", model)
    assert outcome.exit_code == 1
    assert "confidence has fallen" in outcome.stdout


def test_a_sheet_is_drawn_filled_in_and_checked(file, tmp_path):
    log, sheet = file([result("c", audio=f"{n}.wav") for n in range(30)]), tmp_path / "sheet.csv"
    assert "Drew 10 of 30" in run("sheet", log, "-n", 10, "-o", sheet).stderr
    header, *rows = sheet.read_text("utf-8-sig").splitlines()
    file([header, *(row + "yes" for row in rows[:8]), rows[8], f"{'b' * 16},c,3,,,,no"], "sheet.csv")
    assert run("sheet", log, "-o", sheet).exit_code == 2  # the labels would be lost
    code, found = findings(log, "--labels", sheet)
    assert (code, found["unmatched_label_lines"]) == (1, [11])
    assert found["contents"]["labels"]["text"] == {"results": 8, "right": 8}


def test_a_log_of_secrets_gives_no_sheet(file):
    outcome = run("sheet", file([result("c", sensitive=True)]))
    assert (outcome.exit_code, outcome.stdout) == (2, "")
    assert "1 sensitive" in outcome.stderr


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        ([result(n, status="no_input") for n in range(40)], "57% of the results are silence"),
        ([result(n, confidence=0.5, label={"text": "no"}) for n in range(300)], "labelled answers are right"),
    ],
)
def test_a_log_that_would_mislead_training_is_warned_of(file, more, warning):
    code, found = findings(file([*varied(30), *more]))
    assert code == 1
    assert [warning in line for line in found["warnings"]] == [True]


def test_one_result_that_lacks_an_input_of_the_model_is_named(file, context_model, tmp_path):
    context_model.save(tmp_path / "model")
    outcome = run("check", file([result("a", confidence=0.9)]), "--model", tmp_path / "model")
    assert outcome.exit_code == 1
    assert "1 result could not be accepted for lack of nbest.score" in outcome.stdout
    assert "accepts no result without confidence, nbest.score" in run("inspect", tmp_path / "model").stdout


def test_a_workbook_is_named_as_one(file):
    outcome = run("check", file(varied(3)), "--labels", file(["PK"], "sheet.xlsx"))
    assert (outcome.exit_code, "save its sheet as CSV" in outcome.stderr) == (2, True)
