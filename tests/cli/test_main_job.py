"""train, inspect, replay and demo, as commands."""

import json
import subprocess
import sys
from contextlib import contextmanager
from itertools import islice
from types import SimpleNamespace

import msgpack
import pytest
import zmq
from click.testing import CliRunner

from streamconf import Model, read_log
from streamconf.cli import main
from streamconf.formats.log import write_log
from streamconf.model.provenance import Point
from tools.synthetic import write_sample


def run(*arguments, code=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


@contextmanager
def serving(model, folder, *options):
    """A fresh sidecar with a state of its own, and the options by which `replay` reaches it."""
    command = [sys.executable, "-m", "streamconf", "serve", "--model", model, "--state", folder, *options]
    with subprocess.Popen([*command, "--store-deadline", "30"]) as process:
        try:
            yield [*options, "--timeout", "60"]
        finally:
            process.terminate()


def replays(log, model, folder):
    """The decisions in process, over requests, and over PUB/SUB."""
    found = [run("replay", log, "--model", model).stdout]
    for names in (["requests"], ["events", "decisions"]):
        with serving(
            model, folder / names[0], *(f"--{name}=ipc://{folder}/{name}.socket" for name in names)
        ) as options:
            found.append(run("replay", log, *options).stdout)
    return found


@pytest.fixture
def model(context_model, tmp_path):
    context_model.save(tmp_path / "line.model")
    return tmp_path / "line.model"


@pytest.fixture
def log(sample, tmp_path):
    write_log(islice(read_log(sample / "test.jsonl.gz"), 1000), tmp_path / "calls.jsonl")
    return tmp_path / "calls.jsonl"


def test_train_prints_the_table_beside_one_threshold_and_inspect_shows_it_again(sample, tmp_path):
    trained = run("train", sample / "train.jsonl.gz", "-o", tmp_path / "m", "--score", "auto", "--by", "state").stdout
    for expected in ("state = seats", "This table", "One threshold", "Cross-validated", "certainty 0.9"):
        assert expected in trained
    assert run("inspect", tmp_path / "m").stdout.startswith(trained)
    assert json.loads(run("inspect", tmp_path / "m", "--json").stdout)["id"] == Model.load(tmp_path / "m").id


def test_inspect_ranks_what_a_context_model_relies_on(model):
    rows = run("inspect", model).stdout.partition("It relies on")[2].strip().splitlines()[2:]
    effects = [float(row.split()[-1]) for row in rows]
    assert len(effects) > 5
    assert effects == sorted(effects, reverse=True)


def test_replay_explains_one_decision(model, log):
    shown = run("replay", log, "--model", model, "--explain", "--call", "synthetic-2-1", "--turn", 2).stdout
    assert shown.count("Call ") == 1
    assert "raised" in shown
    assert "lowered" in shown
    run("replay", log, "--model", model, "--explain", "--call", "nobody", code=2)


def test_every_way_gives_the_same_decisions(model, log, short_folder):
    in_process, requested, published = replays(log, model, short_folder)
    assert in_process.count("\n") == log.read_text().count('"type":"result"')
    assert in_process == requested == published


def test_replay_keeps_the_recorded_pace(model, tmp_path, monkeypatch):
    events = [{"type": "result", "call": "c", "time": time} for time in (1000, 1600, 2200)]
    write_log(events, tmp_path / "slow.jsonl")
    waits = []
    monkeypatch.setattr(
        "streamconf.cli.commands.replay.time", SimpleNamespace(monotonic=lambda: 0.0, sleep=waits.append)
    )
    run("replay", tmp_path / "slow.jsonl", "--model", model, "--speed", 2)
    assert waits == [0, 300, 600]


def test_replay_sends_no_label_and_fails_when_a_decision_is_missing(log, short_folder):
    endpoint, heard = f"ipc://{short_folder}/mute", []
    with zmq.Context() as context, context.socket(zmq.ROUTER) as mute:
        mute.bind(endpoint)
        command = [sys.executable, "-m", "streamconf", "replay", log, "--requests", endpoint, "--timeout", "2"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                if mute.poll(50):
                    peer, message = mute.recv_multipart()
                    heard.append(msgpack.unpackb(message))
                    if heard[-1]["call"].endswith("hello"):
                        mute.send_multipart([peer, msgpack.packb({"type": "ack", "call": heard[-1]["call"]})])
            assert process.returncode == 1
            assert "unanswered" in process.stderr.read()
    assert any("nbest" in event for event in heard)
    assert not any("label" in event for event in heard)


def test_bad_input_gets_one_message_and_loses_nothing(model, log, tmp_path):
    (tmp_path / "damaged").write_bytes(model.read_bytes()[:-9])
    (tmp_path / "unlabelled.jsonl").write_text('{"type": "result", "call": "c"}\n')
    (tmp_path / "faulty.jsonl").write_text('\n{"type": "result", "call": "c", "confidence": "high"}\n')
    before = model.read_bytes(), log.read_bytes()
    for arguments, message in [
        (["inspect", tmp_path / "damaged"], "is damaged"),
        (["serve", "--model", tmp_path / "damaged", "--requests", "tcp://127.0.0.1:*"], "is damaged"),
        (["train", tmp_path / "unlabelled.jsonl", "-o", model], "has a `label`"),
        (["train", tmp_path / "faulty.jsonl", "-o", model], "faulty.jsonl, line 2: Expected `float | null`"),
        (["train", log, "-o", model, "--by", "stat"], "did you mean 'state'"),
        (["train", log, "-o", log], "would be lost"),
        (["train", log, "-o", model, "--certainty", "0.8", "--no-margin"], "either"),
        (["replay", log, "--events", "ipc://x"], "--events with --decisions"),
        (["replay", tmp_path / "faulty.jsonl", "--model", model, "-o", log], "$.confidence"),
    ]:
        assert message in run(*arguments, code=2).stderr
    assert (model.read_bytes(), log.read_bytes()) == before


def test_the_demo_works_on_a_plain_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    shown = run("demo", "--keep", tmp_path).stdout
    assert "--score auto" in shown
    assert "On these synthetic calls, +" in shown
    assert Model.load(tmp_path / "line.model").provenance.by
    assert "would be lost" in run("demo", "--keep", tmp_path, code=2).stderr


def test_the_bundled_sample_is_what_its_maker_makes(sample, tmp_path):
    write_sample(tmp_path)
    for name in ("train.jsonl.gz", "test.jsonl.gz"):
        assert list(read_log(tmp_path / name)) == list(read_log(sample / name))


def test_real_calls_give_the_known_optimum(shared, tmp_path):
    common = ["train", shared / "data/dstc2/train.jsonl.gz", "-o", tmp_path / "m", "--score=recognizer", "--no-margin"]
    run(*common, "--target=text", "--max-partitions=1")
    assert Model.load(tmp_path / "m").provenance.table.training == Point(4380, 583)
    run(*common, "--target=meaning", "--by=intent", "--min-partition=200", "--max-partitions=8")
    made = Model.load(tmp_path / "m").provenance
    assert made.single.training.ca == 3886
    assert made.table.training.ca >= 5370
    assert made.table.training.fa <= 583


@pytest.mark.parametrize(
    ("data", "options", "least"),
    [
        ("dstc2", ["--target=text", "--by=caller_rate"], 30.6),
        ("digits-sd", ["--max-partitions=1"], 48.4),
        ("digits-si", ["--max-partitions=1"], 53.1),
    ],
)
def test_real_calls_through_a_sidecar(shared, short_folder, data, options, least):
    dev, model, decisions = shared / "data" / data / "dev.jsonl.gz", short_folder / "model", short_folder / "out.jsonl"
    run("train", dev.with_name("train.jsonl.gz"), "-o", model, "--score=auto", *options)
    in_process, requested, published = replays(dev, model, short_folder)
    assert in_process == requested == published
    decisions.write_text(published)
    scored = subprocess.run(
        [sys.executable, "-B", shared / "tools/score.py", dev, decisions], capture_output=True, check=True
    )
    assert json.loads(scored.stdout)["ca_at"]["5"] >= least - 1
