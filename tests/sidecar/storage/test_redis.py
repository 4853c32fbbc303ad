import asyncio
import logging
import signal
import threading

import pytest

from streamconf.context.callers import SPAN, Observation
from streamconf.errors import SetupError
from streamconf.sidecar.storage.redis import RedisStore
from streamconf.sidecar.storage.store import StoreError
from tests.sidecar.storage.support import (
    CALLER,
    decide,
    end,
    in_process,
    result,
    results_before,
    running,
    traffic,
    until,
)

KEY, SEEN = bytes(32), Observation(0.5)


@pytest.fixture
def box(server, tmp_path):
    return lambda **settings: running(**{"store": server.url, "key_file": tmp_path / "key", **settings})


async def remembered(box):
    async with box() as dispatcher:
        return results_before(await dispatcher.handle(result("asking", status="no_input")))


async def test_decisions_are_those_made_in_process_and_nothing_readable_is_stored(box, server):
    async with box(retention_days=2) as dispatcher:
        assert await decide(dispatcher, traffic(1)) == in_process(traffic(1))
    stored = {name: server.client.get(name) for name in server.client.keys("streamconf:caller:*")}
    assert len(stored) == 5
    assert all(86_400 < server.client.ttl(name) <= 2 * 86_400 for name in stored)
    assert CALLER not in repr(stored)
    assert "office" not in repr(stored)


async def test_updates_from_two_boxes_both_count(box, server):
    async with box() as one, box(store=f"unix://{server.folder}/socket?password={server.password}") as other:
        for turn in range(5):
            await asyncio.gather(one.handle(result("a", turn)), other.handle(result("b", turn)))
    assert await remembered(lambda: box(store=server.url.replace("redis", "valkey"))) == 10


def test_saves_that_race_all_count(server):
    def save(batches):
        store = RedisStore(server.url, KEY, 60)
        while batches:
            try:
                store.save([(str(caller), SEEN) for caller in range(50)], batches)
                batches -= 1
            except StoreError:
                pass

    threads = [threading.Thread(target=save, args=[SPAN // 4 - 1]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    found = RedisStore(server.url, KEY, 60).load([str(caller) for caller in range(50)])
    assert [history.results for history in found.values()] == [SPAN - 4] * 50


async def test_a_save_whose_answer_is_lost_counts_once(box, monkeypatch):
    import redis

    execute, lost = redis.client.Pipeline.execute, []

    def unanswered_once(pipeline):
        execute(pipeline)
        if not lost:
            lost.append(True)
            raise redis.TimeoutError("no answer")

    monkeypatch.setattr(redis.client.Pipeline, "execute", unanswered_once)
    async with box() as dispatcher:
        await decide(dispatcher, [result(), result(turn=1)])
        await until(dispatcher.troubles)
        await decide(dispatcher, [result(turn=2)])
        await until(lambda: not dispatcher.troubles())
    assert await remembered(box) == 3


async def test_under_load_every_update_counts_once(box, monkeypatch):
    monkeypatch.setattr("streamconf.sidecar.dispatcher.SAVE_EVERY", 0.001)
    monkeypatch.setattr("streamconf.sidecar.storage.histories.FRESH", 0)

    async def phone(caller):
        for call in range(SPAN):
            decision = await dispatcher.handle(result(f"{caller}-{call}", caller=caller))
            assert results_before(decision) == call
            await asyncio.sleep(0.001)

    async with box() as dispatcher:
        await asyncio.gather(*map(phone, "abcdefgh"))


async def test_a_box_with_another_key_is_told_so(box, server, tmp_path):
    async with box() as first:
        with pytest.raises(SetupError, match="hashed with another key"):
            async with box(key_file=tmp_path / "other"):
                pass
        server.client.flushall()
        async with box(key_file=tmp_path / "other"):
            await decide(first, [result()])
        assert "hashed with another key" in first.troubles()[0]
    assert not server.client.keys("streamconf:caller:*")


async def test_a_newer_store_is_refused(box, server):
    server.client.set("streamconf:about", "2 whatever")
    with pytest.raises(SetupError, match="version 2, newer than 1"):
        await remembered(box)


async def test_a_dead_server_stops_no_start_and_is_caught_up_later(box, server, caplog):
    caplog.set_level(logging.DEBUG)
    async with box() as dispatcher:
        await decide(dispatcher, [result("before")])
    server.stop()
    async with box() as dispatcher:
        assert results_before(await dispatcher.handle(result("during"))) == 0
        assert f"redis://127.0.0.1:{server.port}/0" in (trouble := dispatcher.troubles()[0])
        server.start()
        await until(lambda: not dispatcher.troubles())
    assert await remembered(box) == 2
    assert "decisions go on" in caplog.text
    assert server.password not in caplog.text + trouble


async def test_a_hung_server_costs_a_call_one_deadline_and_holds_up_nothing_else(box, server, monkeypatch):
    monkeypatch.setattr("streamconf.sidecar.storage.redis._TIMEOUT", 3600)
    monkeypatch.setattr("streamconf.sidecar.storage.histories._PATIENCE", 3600)
    replies = []
    async with box(store_deadline=0.01) as dispatcher:
        server.process.send_signal(signal.SIGSTOP)
        dispatcher.submit(result("slow"), replies.append)
        dispatcher.submit(result("other", caller=None), replies.append)
        await until(lambda: len(replies) == 2)
        dispatcher.histories._fresh.clear()
        for event in result("slow", 1), result("slow", 2), end("slow"):
            dispatcher.submit(event, replies.append)
        assert [reply.call for reply in replies] == ["other", "slow", "slow", "slow", None]
    assert +dispatcher.counts == {"store_timeouts": 1, "observations_dropped": 3}


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("redis://:hunter2@127.0.0.1:{port}", "password"),
        ("redis://127.0.0.1:{port}/0?password=hunter2", "password"),
        ("redis://:hunter2/x@127.0.0.1:{port}", "must be a URL"),
        ("redis://127.0.0.1:{port}/hunter2@127.0.0.1:{port}", "must be a URL"),
        ("redis://:hunter2@127.0.0.1:{port}?colour=red", "must be a URL"),
        ("http://:hunter2@127.0.0.1:{port}", "must be a URL"),
        ("hunter2", "must be a URL"),
    ],
)
async def test_a_bad_url_or_password_is_refused_and_never_shown(box, server, url, complaint):
    with pytest.raises(SetupError, match=complaint) as refusal:
        await remembered(lambda: box(store=url.format(port=server.port)))
    assert "hunter2" not in str(refusal.value)
    assert refusal.value.__cause__ is None


async def test_a_fleet_needs_a_key(box):
    with pytest.raises(SetupError, match="key_file"):
        await remembered(lambda: box(key_file=None))
