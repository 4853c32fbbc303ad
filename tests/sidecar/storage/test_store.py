import asyncio
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from operator import attrgetter
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamconf.cli import main
from streamconf.context.callers import Callers, History, Observation
from streamconf.errors import SetupError
from streamconf.events import Decision
from streamconf.hashing import hashing_key
from streamconf.sidecar.storage import histories
from streamconf.sidecar.storage.sqlite import FILE_NAME, SqliteStore
from tests.sidecar.storage.support import (
    CALLER,
    contents,
    decide,
    end,
    in_process,
    result,
    results_before,
    running,
    traffic,
    until,
)

KEY, SEEN, DAY = bytes(32), Observation(0.5), 86_400


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr("streamconf.sidecar.dispatcher.SAVE_EVERY", 0.01)


def sql(folder, statement):
    with closing(sqlite3.connect(folder / FILE_NAME, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


async def remembered(**settings):
    async with running(**settings) as dispatcher:
        return results_before(await dispatcher.handle(result("asking", status="no_input")))


async def forget(*arguments, **options):
    return await asyncio.to_thread(CliRunner().invoke, main, ["forget", *map(str, arguments)], **options)


async def test_history_outlasts_the_process_in_private_files(tmp_path):
    state = tmp_path / "state"
    async with running(state=state) as dispatcher:
        await decide(dispatcher, [result(), result(turn=1)])
        assert {path.stat().st_mode & 0o777 for path in state.iterdir()} == {0o600}
    assert state.stat().st_mode & 0o777 == 0o700
    assert await remembered(state=state) == 2


async def test_two_sidecars_on_one_box_share_a_folder(tmp_path):
    async with running(state=tmp_path) as one, running(state=tmp_path) as other:
        await decide(one, [result("a"), result("a", 1)])
        await decide(other, [result("b")])
        await until(lambda: '"results":3' in repr(sql(tmp_path, "SELECT history FROM callers")))


async def test_events_that_come_together_share_one_load_and_decide_alike(tmp_path, monkeypatch):
    earlier = [*traffic(1), *(end(f"line-{line}") for line in range(6))]
    later, loads, replies, load = list(traffic(2, 60)), [], [], SqliteStore.load
    async with running(state=tmp_path) as dispatcher:
        await decide(dispatcher, earlier)
    monkeypatch.setattr(SqliteStore, "load", lambda store, digests: loads.append(digests) or load(store, digests))
    monkeypatch.setattr(histories, "FRESH", 3600)
    async with running(state=tmp_path) as dispatcher:
        dispatcher.expect(later)
        for event in later:
            dispatcher.submit(event, replies.append)
    assert [len(digests) for digests in loads if digests] == [5]  # one of the six lines is anonymous
    expected = in_process([*earlier, *later])[len(in_process(earlier)) :]
    decisions = [reply for reply in replies if isinstance(reply, Decision)]
    assert sorted(decisions, key=attrgetter("call")) == sorted(expected, key=attrgetter("call"))


def test_a_history_is_stored_exactly(tmp_path):
    history, store = History(), SqliteStore(tmp_path, KEY, DAY)
    for batch, answer in enumerate("cabc"):
        seen = Observation(1 / (3 + batch), batch > 1, (-1e-300 * batch, None, 1e38 / 7), answer)
        history.observe(seen)
        store.save([("00", seen)], batch)
    assert store.load(["00", "01"]) == {"00": history}
    assert list(store.load(["00"])["00"].answers) == ["a", "b", "c"]


def test_past_the_retention_a_caller_is_unknown_and_then_deleted(tmp_path, monkeypatch):
    digests = [f"{first:02x}{last * 30}" for first in range(256) for last in "0f"]
    store, now = SqliteStore(tmp_path, KEY, 2 * DAY), time.time()
    store.save([(digest, SEEN) for digest in digests], 1)
    monkeypatch.setattr(time, "time", lambda: now + DAY)
    store.save([(digests[7], SEEN)], 2)
    monkeypatch.setattr(time, "time", lambda: now + 2.5 * DAY)
    assert list(store.load(digests)) == [digests[7]]
    for _ in range(256):
        store.sweep()
    assert sql(tmp_path, "SELECT digest FROM callers") == [(digests[7],)]


async def test_a_sidecar_sweeps_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(histories, "_SWEEP_EVERY", 0)
    monkeypatch.setattr("streamconf.sidecar.dispatcher.SAVE_EVERY", 0.001)
    async with running(state=tmp_path, retention_days=1) as dispatcher:
        await decide(dispatcher, [result()])
        await until(lambda: sql(tmp_path, "SELECT 1 FROM callers"))
        await asyncio.to_thread(sql, tmp_path, f"UPDATE callers SET heard = heard - {DAY}")
        await until(lambda: not sql(tmp_path, "SELECT 1 FROM callers"))


async def test_a_store_that_cannot_be_written_is_still_read_and_is_caught_up(tmp_path, monkeypatch):
    monkeypatch.setattr(histories, "MAX_UNSAVED", 2)
    async with running(state=tmp_path) as dispatcher:
        await decide(dispatcher, [result("first")])
    async with running(state=tmp_path) as dispatcher:
        with closing(sqlite3.connect(tmp_path / FILE_NAME, isolation_level=None)) as other:
            await asyncio.sleep(0)
            other.execute("BEGIN IMMEDIATE")
            await decide(dispatcher, [result("second")])
            await until(dispatcher.troubles)
            assert "cannot be saved" in dispatcher.troubles()[0]
            dispatcher.histories._fresh.clear()
            (third, *_) = await decide(dispatcher, [result("third", turn) for turn in range(5)])
            assert results_before(third) == 2  # one stored, and one that is waiting to be
            await until(lambda: dispatcher.counts["observations_dropped"])
        await until(lambda: not dispatcher.troubles())
    assert dispatcher.counts["observations_dropped"] == 3
    assert await remembered(state=tmp_path) == 4


async def test_a_save_that_hangs_holds_up_only_its_own_callers_and_counts_once(tmp_path, monkeypatch):
    committed, going, save = threading.Event(), threading.Event(), SqliteStore.save

    def slow(store, observations, batch):
        save(store, observations, batch)
        committed.set()
        going.wait()

    monkeypatch.setattr(SqliteStore, "save", slow)
    async with running(state=tmp_path) as dispatcher:
        await decide(dispatcher, [result("first")])
        await until(committed.is_set)
        dispatcher.histories._fresh.clear()
        same = asyncio.create_task(dispatcher.handle(result("second")))
        await decide(dispatcher, [result(name, caller=name) for name in "xyz"])
        assert not same.done()
        going.set()
        assert results_before(await same) == 1
    assert await remembered(state=tmp_path) == 2


async def test_a_damaged_row_costs_only_its_caller(tmp_path):
    async with running(state=tmp_path) as dispatcher:
        await decide(dispatcher, [result()])
    sql(tmp_path, "UPDATE callers SET history = '{oops'")
    async with running(state=tmp_path) as dispatcher:
        await decide(dispatcher, [result()])
    assert await remembered(state=tmp_path) == 1


@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (lambda folder: sql(folder, "PRAGMA user_version = 2"), "version 2, newer than 1: upgrade"),
        (lambda folder: (folder / "key").unlink(), "hashed with another key"),
        (lambda folder: (folder / FILE_NAME).write_text("notes " * 200), "not a database"),
    ],
)
async def test_a_store_that_cannot_work_stops_the_start(tmp_path, harm, complaint):
    await remembered(state=tmp_path)
    harm(tmp_path)
    with pytest.raises(SetupError, match=complaint):
        await remembered(state=tmp_path)


def test_a_key_may_be_saved_by_any_editor(tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbf" + b"AB" * 32 + b"\r\n")
    assert hashing_key(tmp_path / "key") == b"\xab" * 32


async def test_the_first_version_of_the_store_opens(tmp_path):
    shutil.copytree(Path(__file__).parent / "version1" / "state", tmp_path / "state")
    assert await remembered(state=tmp_path / "state", retention_days=1e6) == 3
    key = hashing_key(tmp_path / "state" / "key")
    digest = Callers(key).identify(CALLER)[0]
    history = SqliteStore(tmp_path / "state", key, 1e11).load([digest])[digest]
    assert (history.rate, history.feedbacks, history.confirmed) == (pytest.approx(0.6), 1, 1.0)
    async with running(state=tmp_path / "state", retention_days=1e6) as dispatcher:
        await decide(dispatcher, [result()])
        assert list(history.answers) == [dispatcher.engine.calls.live["c"].phrase("call home")]


async def test_forgetting_beside_a_running_sidecar_leaves_no_trace(tmp_path, caplog):
    state, journal = tmp_path / "state", tmp_path / "journal"
    async with running(state=state, journal=journal) as dispatcher:
        digest = dispatcher.engine.callers.identify(CALLER)[0].encode()
        await decide(dispatcher, [result(), end()])
        await until(lambda: digest in contents(state))
        # Enough others to split its page several times.
        await asyncio.gather(*(dispatcher.handle(result(f"c{n}", caller=str(n))) for n in range(600)))
        await decide(dispatcher, [result("again"), end("again")])  # not saved yet

        outcome = await forget("-", "--state", state, "--journal", journal, input=f"{CALLER}\r\n")
        assert outcome.exit_code == 0
        assert outcome.stdout.splitlines() == ["The caller's history is deleted.", str(journal / "0000000001.journal")]
        assert digest not in contents(state)
        assert results_before(await dispatcher.handle(result("later"))) == 0
    assert CALLER not in outcome.output + caplog.text
    assert await remembered(state=state, journal=journal) == 1
    assert sql(state, "SELECT count(*) FROM callers") == [(601,)]


async def test_forgetting_in_a_fleet_by_the_sidecars_own_file(tmp_path, server, monkeypatch):
    monkeypatch.setattr("streamconf.sidecar.storage.forgetting.FRESH", 0)
    (tmp_path / "sidecar.toml").write_text(f'store = "{server.url}"\nkey_file = "key"\nthreshold = 0.5\n')
    async with running(store=server.url, key_file=tmp_path / "key") as dispatcher:
        await decide(dispatcher, [result(), result("other", caller="other")])
    assert (await forget(CALLER, "--config", tmp_path / "sidecar.toml")).exit_code == 0
    assert len(server.client.keys("streamconf:caller:*")) == 1
    again = await forget(CALLER, "--config", tmp_path / "sidecar.toml")
    assert (again.exit_code, again.stdout) == (1, "No history is kept under that id; it must match exactly.\n")


async def test_forgetting_in_the_wrong_place_is_an_error_and_makes_nothing(tmp_path):
    assert "say where caller history is kept" in (await forget(CALLER)).output
    outcome = await forget(CALLER, "--state", tmp_path / "typo")
    assert outcome.exit_code == 2
    assert "No such file" in outcome.output
    assert not list(tmp_path.iterdir())
