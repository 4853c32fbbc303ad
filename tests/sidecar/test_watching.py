"""Reloading, metrics, health, status and the log."""

import asyncio
import json
import logging
import os
import urllib.error
import urllib.request
from threading import current_thread

import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from streamconf import Model, Sidecar
from streamconf.cli import main
from streamconf.errors import ModelError, SetupError
from streamconf.sidecar import server
from streamconf.sidecar.daemon import log
from streamconf.sidecar.models import ModelFile
from streamconf.sidecar.monitoring.inquiry import fetch
from streamconf.sidecar.monitoring.status import usual_folder


def result(call, confidence=0.6):
    return {"type": "result", "call": call, "nbest": [{"text": "yes"}], "confidence": confidence}


async def scrape(sidecar):
    _, body = await asyncio.to_thread(fetch, sidecar.metrics, "/metrics", 30)
    families = text_string_to_metric_families(body.decode())
    return {(s.name.removeprefix("streamconf_"), *s.labels.values()): s.value for f in families for s in f.samples}


@pytest.fixture
def path(tmp_path):
    Model.fixed(0.5).save(tmp_path / "line.model")
    return tmp_path / "line.model"


async def test_a_changed_file_is_served_and_the_call_goes_on(path, monkeypatch):
    monkeypatch.setattr(server, "_LOOK_EVERY", 0.005)
    async with Sidecar(path) as sidecar, asyncio.timeout(30):
        assert (await sidecar.decide(result("c", 0.1))).attempt == 1
        Model.fixed(0.7).save(path)
        while sidecar.status().model != Model.fixed(0.7).id:
            await asyncio.sleep(0.005)
        decision = await sidecar.decide(result("c"))
        assert (decision.action, decision.turn, decision.attempt) == ("reprompt", 1, 2)
        assert (sidecar.status().decided, sidecar.status().drift.results) == (2, 1)


async def test_a_new_model_loads_what_its_words_need_off_the_loop(path, monkeypatch):
    warmed = []
    async with Sidecar(path, words=True) as sidecar:
        monkeypatch.setattr(Model, "warm_up", lambda model, words: warmed.append((words, current_thread())))
        await sidecar.reload()
    ((words, thread),) = warmed
    assert words
    assert thread is not current_thread()


def test_a_file_that_is_still_being_copied_is_left_alone(path):
    file, whole = ModelFile(path), path.read_bytes()
    for size in (10, 20, len(whole)):
        path.write_bytes(whole[:size])
        assert not file.refresh(force=False)
    assert file.refresh(force=False)
    assert file.trouble is None
    assert not file.refresh(force=False)


async def test_a_bad_file_leaves_the_old_model_and_says_why(path, caplog):
    async with Sidecar(path) as sidecar:
        path.write_bytes(path.read_bytes()[:-3])
        await sidecar.reload()
        assert (await sidecar.decide(result("c"))).model == Model.fixed(0.5).id
        assert "is damaged" in caplog.text
        assert "is damaged" in sidecar.status().troubles[0]
        Model.fixed(0.5).save(path)
        await sidecar.reload()
        assert sidecar.status().troubles == []
    path.unlink()
    with pytest.raises(ModelError, match="No such file"):
        await Sidecar(path).__aenter__()


async def test_metrics_count_actions_latency_and_the_shadow(path):
    async with Sidecar(Model.fixed(0.8), shadow=path, metrics="0") as sidecar:
        assert sidecar.metrics.startswith("127.0.0.1:")
        before = await scrape(sidecar)
        for number, confidence in enumerate([0.9, 0.6, 0.6, 0.1]):
            await sidecar.decide(result(f"c{number}", confidence) | {"state": f"s{number}", "caller": f"p{number}"})
        found = await scrape(sidecar)
        assert found.keys() == before.keys()
        assert (found["decisions_total", "accept", "confident"], found["decision_seconds_count",]) == (1, 4)
        assert found["decisions_total", "reprompt", "low_confidence"] == 3
        assert found["shadow_decisions_total", "reprompt", "accept"] == 2
        assert found["model_info", Model.fixed(0.8).id] == 1
        Model.fixed(0.2).save(path)
        await sidecar.reload()
        assert sidecar.dispatcher.also_prepare == [Model.fixed(0.2)]
        assert (await scrape(sidecar))["shadow_model_info", Model.fixed(0.2).id] == 1


async def test_drift_reaches_the_log_the_metrics_and_status(path, caplog):
    async with Sidecar(path, metrics="0") as sidecar:

        def status():
            return CliRunner().invoke(main, ["status", sidecar.metrics, "--timeout", "30"])

        assert (await asyncio.to_thread(status)).exit_code == 0
        for number in range(2000):
            await sidecar.decide(result(f"c{number}", None))
        assert (await scrape(sidecar))["drift_active", "score_missing"] == 1
        shown = await asyncio.to_thread(status)
        assert shown.exit_code == 1
        assert "Drift: The recognizer's confidence" in shown.output
        assert "Drift: The recognizer's confidence" in caplog.text
        Model.fixed(0.7).save(path)
        await sidecar.reload()
        found = await scrape(sidecar)
        assert (found["drift_active", "score_missing"], found["drift_alarms_total", "score_missing"]) == (0, 1)
    assert "No status from" in status().output


async def test_health_is_answered_past_idle_and_rude_connections(path, tmp_path):
    async with Sidecar(path, metrics="0", events=f"ipc://{tmp_path}/e", decisions=f"ipc://{tmp_path}/d") as sidecar:
        idle = [(await asyncio.open_connection(*sidecar.metrics.split(":")))[1] for _ in range(80)]
        idle[-1].write(b"\xff" * 100_000)
        codes = [
            (await asyncio.to_thread(fetch, sidecar.metrics, page, 30))[0] for page in ("/healthz", "/readyz", "/")
        ]
        assert codes == [200, 503, 404]
    for writer in idle:
        writer.close()


async def test_http_takes_its_token_from_a_file(path, tmp_path):
    pytest.importorskip("aiohttp")
    (tmp_path / "token").write_text("sesame\n")
    async with Sidecar(path, http="0", http_token_file=tmp_path / "token") as sidecar:

        def post(token):
            headers = {"Authorization": f"Bearer {token}"}
            request = urllib.request.Request(f"http://{sidecar.http}/events", json.dumps(result("c")).encode(), headers)
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return json.load(response)["action"]

        assert await asyncio.to_thread(post, "sesame") == "accept"
        with pytest.raises(urllib.error.HTTPError, match="401"):
            await asyncio.to_thread(post, "barley")
        assert sidecar.status().decided == 1
    with pytest.raises(SetupError, match="No such file"):
        await Sidecar(path, http="0", http_token_file=tmp_path / "absent").__aenter__()


def test_a_status_folder_that_others_can_enter_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    usual_folder().chmod(0o777)
    with pytest.raises(PermissionError):
        usual_folder()


def test_the_log_is_bounded_and_quotes_no_exception_or_library(tmp_path):
    with (tmp_path / "log").open("w") as file, log.logging_to(file.fileno(), "auto", "info"):
        for _ in range(1000):
            logging.getLogger("streamconf").warning("again")
        secret = "4711"
        try:
            raise ValueError(secret)
        except ValueError:
            logging.getLogger("asyncio").exception("Exception in callback decide(%r)", secret)
    lines = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert (len(lines), lines[-1]["skipped"]) == (log.MAX_ALIKE + 1, 1000 - log.MAX_ALIKE)
    assert "ValueError" in lines[-1]["message"]
    assert secret not in lines[-1]["message"]


def test_a_log_that_nobody_reads_never_blocks(monkeypatch):
    monkeypatch.setattr(log, "MAX_ALIKE", 10**6)
    reading, writing = os.pipe()
    with (
        os.fdopen(writing, "wb") as pipe,
        log.logging_to(pipe.fileno(), "plain", "info"),
        os.fdopen(reading, "rb") as far,
    ):
        for _ in range(2000):  # many times what a pipe holds
            logging.getLogger("streamconf").warning("x" * 200)
        assert far.readline().endswith(b" Warning: " + b"x" * 200 + b"\n")


async def test_the_log_and_the_status_name_an_input_that_is_lacking(context_model, caplog):
    async with Sidecar(context_model) as sidecar:
        assert (await sidecar.decide(result("c"))).reason == "no_score"
        assert sidecar.status().drift.lacking["nbest.score"] == 1
    assert "lacking_nbest.score 1" in caplog.text
