import asyncio
import json
import os
import resource
import shutil
import threading
import time
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

from streamconf import Model, read_log
from streamconf.cli import main
from streamconf.context.recorded import Decided, Opening
from streamconf.errors import SetupError
from streamconf.events import Decision, Result, as_event
from streamconf.formats.journal import files, records
from streamconf.sidecar.server import Sidecar
from streamconf.sidecar.storage import journal as module
from streamconf.sidecar.storage import journal_folder
from tests.sidecar.storage.support import (
    CALLER,
    PIN,
    contents,
    decide,
    end,
    in_process,
    result,
    results_before,
    running,
    traffic,
    unmasked,
    until,
)
from tools.synthetic import calls


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # of hundreds of tiny files
    return tmp_path / "journal"


def recorded(path):
    return [record.decision for record in records(path) if isinstance(record, Decided)]


@contextmanager
def disk_of(size):
    """No file may grow past this size: writes are cut short, and then fail."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def test_a_replay_repeats_the_decisions_from_the_recorded_histories(tmp_path, folder):
    async with running(state=tmp_path / "state") as dispatcher:
        await decide(dispatcher, [result(str(line), caller=f"{CALLER}{line}", mode="sd") for line in range(6)])
    async with running(state=tmp_path / "state", journal=folder) as dispatcher:
        live = await decide(dispatcher, traffic(1))
    assert unmasked(live) != unmasked(in_process(traffic(1)))  # it began with histories that no event shows
    assert unmasked(recorded(folder)) == unmasked(live)
    assert in_process(read_log(folder)) == recorded(folder)


async def test_rotation_keeps_to_the_cap_and_every_file_replays_alone(folder):
    async with running(journal=folder, journal_max_mb=0.1) as dispatcher:
        live = await decide(dispatcher, traffic(2, 900))
    kept = files(folder)
    assert 0.07 < sum(path.stat().st_size for path in kept) / 2**20 <= 0.1
    assert int(kept[0].stem) > 10
    replayed = unmasked(in_process(read_log(folder)))
    assert replayed == unmasked(live)[-len(replayed) :]
    assert in_process(read_log(*reversed(kept))) == recorded(folder)
    for path in kept:
        assert in_process(read_log(path)) == recorded(path)


async def test_another_model_decides_afresh_and_counts_its_own_attempts(folder, monkeypatch):
    monkeypatch.setattr(journal_folder, "FILE_BYTES", 3000)
    events = [event for event in traffic(3) if not getattr(event, "sensitive", None)]
    async with running(journal=folder) as dispatcher:
        await decide(dispatcher, events)
    strict = Model.fixed(0.9)
    assert in_process(read_log(folder), strict) == in_process(events, strict)


@pytest.mark.parametrize("idle", [10, 5000])
async def test_a_replay_follows_the_sidecar_in_which_calls_expired(folder, idle):
    async with running(journal=folder, idle=idle) as dispatcher:
        live = await decide(dispatcher, [result(turn=turn, time=at) for turn, at in enumerate([0, 5, 30, 2000])])
        dispatcher.engine.expire(time.monotonic() + 6000)
        dispatcher.engine.expire(time.monotonic() + 7000)
        live += await decide(dispatcher, [result(turn=3, time=2001), result(turn=4, time=2002)])
    assert live[3] != live[4]  # the same turn and content, and yet no retry
    assert in_process(read_log(folder)) == live


async def test_no_secret_or_caller_id_is_written_and_the_files_are_private(tmp_path, folder, monkeypatch):
    monkeypatch.setattr(
        journal_folder, "FILE_BYTES", 3000
    )  # so that calls are stated again, with their sensitive turns
    async with running(journal=folder, words=True) as dispatcher:
        live = await decide(dispatcher, traffic(4))
        digests = {dispatcher.engine.callers.identify(f"{CALLER}{line}")[0] for line in range(1, 6)}
    assert any(decision.text == PIN and decision.words for decision in live)
    written = contents(tmp_path)
    assert b"call home" in written
    for secret in (CALLER, "seven", "nine"):
        assert secret.encode() not in written
    assert {event.caller for event in read_log(folder) if isinstance(event, Result)} == {None, *digests}
    openings = [event for event in read_log(folder) if isinstance(event, Opening)]
    assert max(turn.fingerprint for opening in openings for turn in opening.context.turns.values()) < 2**32

    assert {path.stat().st_mode & 0o777 for path in (*folder.iterdir(), tmp_path / "journal.key")} == {0o600}
    assert folder.stat().st_mode & 0o777 == 0o700
    assert sorted(folder.iterdir()) == files(folder)  # a copy of the folder takes no key along


async def test_a_key_inside_the_journal_is_warned_of(folder, caplog):
    async with running(journal=folder, state=folder):
        assert "leave it out of any copy" in caplog.text


@pytest.mark.parametrize("file_bytes", [3000, 2**20])
async def test_restarts_change_no_decision(tmp_path, folder, monkeypatch, file_bytes):
    monkeypatch.setattr(journal_folder, "FILE_BYTES", file_bytes)
    events, live = list(traffic(5, 120)), []
    for start in range(0, 120, 15):
        async with running(state=tmp_path / "state", journal=folder) as dispatcher:
            live += await decide(dispatcher, events[start : start + 15])
    assert live == in_process(traffic(5, 120))  # so no result was counted into a history twice, either
    assert in_process(read_log(folder)) == recorded(folder)


@pytest.mark.parametrize("file_bytes", [100, 2**20])
async def test_a_retry_after_a_restart_gets_its_first_decision_under_any_model(folder, monkeypatch, file_bytes):
    monkeypatch.setattr(journal_folder, "FILE_BYTES", file_bytes)
    secret = {"text": PIN, "sensitive": True, "meanings": [{"intent": "pin", "slots": {"pin": 7391}}]}
    events = [result(), result(turn=1, **secret), result(turn=2), result("over")]
    async with running(journal=folder, words=True) as dispatcher:
        first = await decide(dispatcher, [*events, end("over")])
    async with running(Model.fixed(1), journal=folder) as dispatcher:
        assert await decide(dispatcher, events) == first
        assert (await dispatcher.handle(result(turn=1, confidence=0.1, **secret))).code == "turn_conflict"
    assert len(recorded(folder)) == 4


async def test_calls_that_went_idle_during_the_downtime_are_not_restored(folder, monkeypatch):
    async with running(journal=folder) as dispatcher:
        await decide(dispatcher, [result()])
    now = time.time()
    for downtime, live in (800, ["c"]), (1000, []):
        monkeypatch.setattr(time, "time", lambda downtime=downtime: now + downtime)
        async with running(journal=folder) as dispatcher:
            assert list(dispatcher.engine.calls.live) == live


async def test_a_start_reads_only_the_end_of_the_journal(folder, monkeypatch):
    monkeypatch.setattr(journal_folder, "FILE_BYTES", 3000)
    monkeypatch.setattr(journal_folder, "RESTORE_BYTES", 20_000)
    async with running(journal=folder) as dispatcher:
        await decide(dispatcher, [result("quiet"), *traffic(6), result("busy", caller="other")])
    read = []
    monkeypatch.setattr(module, "records", lambda path: read.append(path) or records(path))
    async with running(journal=folder) as dispatcher:
        assert sum(path.stat().st_size for path in read) <= 20_000 < len(contents(folder)) / 5
        quiet, busy = await decide(dispatcher, [result("quiet", 1), result("busy", 1, "other")])
    assert (results_before(quiet), results_before(busy)) == (0, 1)
    assert in_process(read_log(folder)) == recorded(folder)


async def test_wherever_a_crash_cuts_the_journal_decided_and_lost_add_up(tmp_path, folder):
    def numbered(seq):
        return result(f"c{seq % 3}", seq, str(seq % 3), source="asr", seq=seq)

    async with running(state=tmp_path / "state", journal=folder) as dispatcher:
        await decide(dispatcher, [numbered(0)])
        await until(lambda: files(folder) and recorded(folder))
        whole = files(folder)[0].stat().st_size
        for seq in 1, 2, 3, 6, 7:  # 1 and 2 wait for their callers' histories, and are overtaken
            dispatcher.submit(numbered(seq), lambda reply: None)
        dispatcher.journal._write()
    content = files(folder)[0].read_bytes()
    for cut in (*range(whole, len(content), 97), len(content)):
        shutil.rmtree(folder)
        folder.mkdir()
        (folder / "0000000001.journal").write_bytes(content[:cut])
        for seq in 10, 12:
            async with running(journal=folder) as dispatcher:
                await decide(dispatcher, [numbered(seq)])
            assert len(recorded(folder)) + dispatcher.counts["lost"] == seq + 1


async def test_pings_and_duplicates_are_counted_across_a_restart(folder):
    for numbers in [0, 0, 1], [1, 2, 4]:
        async with running(journal=folder) as dispatcher:
            await decide(dispatcher, [as_event({"type": "ping", "call": "p", "seq": seq}) for seq in numbers])
    assert +dispatcher.counts == {"duplicates": 2, "lost": 1}


async def test_a_full_disk_stops_no_decision_and_loses_nothing_that_can_be_held(folder):
    async with running(journal=folder) as dispatcher:
        with disk_of(5001):
            live = await decide(dispatcher, traffic(7))
            await until(dispatcher.troubles)
            assert dispatcher.troubles() == ["the journal is not being written: File too large"]
        await until(lambda: not dispatcher.troubles())
    assert dispatcher.counts["journal_errors"] > 0 == dispatcher.counts["journal_dropped"]
    assert live == in_process(traffic(7))
    assert unmasked(recorded(folder)) == unmasked(live)


async def test_a_hung_disk_costs_counted_records_and_the_rest_still_replays(folder, monkeypatch):
    going, append = threading.Event(), module.Folder.append
    monkeypatch.setattr(module.Folder, "append", lambda *arguments: going.wait() and append(*arguments))
    monkeypatch.setattr(module, "MAX_HELD", 40_000)
    events = list(traffic(8, 240))
    async with running(journal=folder) as dispatcher:
        live = await decide(dispatcher, events[:200])
        assert dispatcher.troubles() == ["the journal is not being written: the disk is too slow"]
        going.set()
        await until(lambda: not dispatcher.troubles())
        live += await decide(dispatcher, events[200:])
    assert live == in_process(traffic(8, 240))
    kept = [event for event in read_log(folder) if not isinstance(event, Opening)]
    assert len(kept) == 240 - dispatcher.counts["journal_dropped"] < 200
    assert in_process(read_log(folder)) == recorded(folder)


async def test_a_hung_disk_does_not_hold_up_the_end(folder, monkeypatch):
    going = threading.Event()
    monkeypatch.setattr(module.Folder, "append", lambda *arguments: going.wait())
    monkeypatch.setattr(module, "_PATIENCE", 0.01)
    async with running(journal=folder) as dispatcher:
        await decide(dispatcher, [result(), end()])
    assert dispatcher.counts["journal_dropped"] == 2
    going.set()


async def test_writing_goes_on_after_the_files_are_deleted(folder):
    async with running(journal=folder) as dispatcher:
        await decide(dispatcher, [result("a")])
        await until(lambda: files(folder) and recorded(folder))
        files(folder)[0].unlink()
        live = await decide(dispatcher, [result("b")])
        await until(lambda: not dispatcher.journal._held)
        live += await decide(dispatcher, [result("a", 1)])
    assert in_process(read_log(folder)) == recorded(folder) == live


async def test_two_sidecars_cannot_share_a_folder(folder):
    async with running(journal=folder):
        with pytest.raises(SetupError, match="another sidecar keeps its journal"):
            async with running(journal=folder):
                pass
    async with running(journal=folder):
        pass


async def test_a_failed_start_frees_the_folder(tmp_path, folder):
    (tmp_path / "key").write_text("short")
    with pytest.raises(SetupError, match="64 hexadecimal digits"):
        async with running(journal=folder, state=tmp_path):
            pass
    async with running(journal=folder):
        pass


async def test_a_file_that_cannot_be_restored_stops_no_start(folder, caplog):
    folder.mkdir()
    (folder / "0000000007.journal").write_bytes(b"streamconf journal 99\n")
    async with running(journal=folder) as dispatcher:
        await decide(dispatcher, [result()])
    assert "upgrade streamconf" in caplog.text
    assert len(recorded(folder / "0000000008.journal")) == 1


async def test_the_commands_read_a_journal(tmp_path, folder, monkeypatch):
    def run(*arguments):
        outcome = CliRunner().invoke(main, list(map(os.fspath, arguments)), catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
        return outcome.stdout

    monkeypatch.chdir(tmp_path)
    events = list(map(as_event, calls(1, 15)))
    results = [event for event in events if isinstance(event, Result)]
    sheet = ["call,turn,label"]
    for event in results:
        sheet.append(f"{event.call},{event.turn},{event.label.text}")
        event.label, event.sensitive = None, event.state == "seats"
    (tmp_path / "labels.csv").write_text("\n".join(sheet))
    public = sum(not event.sensitive for event in results)
    async with running(Model.fixed(0.5), journal=folder) as dispatcher:
        await decide(dispatcher, events)

    drawn = run("sheet", folder)
    assert len(drawn.splitlines()) == 1 + public
    assert "seats" not in drawn
    run("train", folder, "--labels", "labels.csv", "--score", "auto", "--max-fa", "0.2", "-o", "line.model")
    assert Model.load("line.model").provenance.results == public
    figures = json.loads(run("evaluate", folder, "--labels", "labels.csv", "--model", "line.model", "--json"))
    assert (figures["overall"]["results"], figures["unlabelled"]) == (public, len(results) - public)

    endpoint = f"ipc://{tmp_path}/requests"
    async with Sidecar(Model.fixed(0.5), requests=endpoint):
        lines = await asyncio.to_thread(run, "replay", folder, "--requests", endpoint)
    replayed = [Decision(**{k: v for k, v in json.loads(line).items() if k != "type"}) for line in lines.splitlines()]
    secret = {(event.call, event.turn) for event in results if event.sensitive}
    assert [d for d in replayed if (d.call, d.turn) not in secret] == unmasked(recorded(folder))
