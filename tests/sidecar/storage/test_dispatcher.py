import asyncio
import threading
from collections import Counter
from copy import copy

import pytest

from streamconf import Model
from streamconf.events import Ack, Decision, as_event
from streamconf.measures import Measure
from streamconf.sidecar import dispatcher as module
from streamconf.sidecar.sequences import MAX_SOURCES, Sequences
from streamconf.sidecar.storage.sqlite import SqliteStore
from tests.sidecar.storage.support import (
    MODEL,
    decide,
    end,
    in_process,
    result,
    results_before,
    running,
    traffic,
    until,
)

BY_LATTICE = Model.fixed(0.5, Measure("lattice"))


@pytest.fixture
def disk(monkeypatch):
    """While it is clear, the store's reads hang."""
    going, load = threading.Event(), SqliteStore.load
    monkeypatch.setattr(SqliteStore, "load", lambda store, ids: (ids and going.wait(), load(store, ids))[1])
    yield going
    going.set()


def with_lattice(call, links, turn=0):
    steps = [link // 2 for link in range(links)]
    lattice = {"source": steps, "target": [step + 1 for step in steps], "acoustic": [-1.0, -2.0] * (links // 2)}
    return result(call, turn, None, lattice={**lattice, "word": ["yes", "no"] + [""] * (links - 2)})


async def test_decisions_are_those_made_in_process(tmp_path):
    async with running(state=tmp_path) as dispatcher:
        assert await decide(dispatcher, traffic(1)) == in_process(traffic(1))


@pytest.mark.parametrize("seed", range(3))
async def test_a_burst_is_decided_as_in_process_call_by_call(tmp_path, seed):
    replies = []
    async with running(state=tmp_path) as dispatcher:
        for event in traffic(seed):
            dispatcher.submit(event, replies.append)
    decisions = [reply for reply in replies if isinstance(reply, Decision)]
    assert len(replies) == 400
    assert sorted(decisions, key=lambda d: d.call) == sorted(in_process(traffic(seed)), key=lambda d: d.call)


async def test_a_call_keeps_its_order_and_holds_up_no_other(tmp_path, disk):
    replies = []
    async with running(state=tmp_path) as dispatcher:
        for event in result("a"), result("a", 1), end("a"), result("b", caller=None), result("a2"):
            dispatcher.submit(event, replies.append)
        await asyncio.sleep(0)
        assert [reply.call for reply in replies] == ["b"]
        disk.set()
    assert [(reply.call, getattr(reply, "turn", None)) for reply in replies[1:4]] == [("a", 0), ("a", 1), (None, None)]
    assert results_before(replies[4]) == 2  # the caller's next call waited for the one before


async def test_queued_calls_of_one_caller_share_one_deadline(tmp_path, disk):
    replies = []
    async with running(state=tmp_path, store_deadline=0.01) as dispatcher:
        for call in "abcde":
            for event in result(call), result(call, 1), end(call):
                dispatcher.submit(event, replies.append)
        await until(lambda: len(replies) == 15)
        assert dispatcher.counts["store_timeouts"] == 1
        assert dispatcher.troubles() == ["caller history comes too slowly, so calls begin without it"]


async def test_past_the_waiting_limit_events_are_answered_at_once(tmp_path, disk, monkeypatch):
    monkeypatch.setattr(module, "_MAX_WAITING", 10 * module._weight(result()))
    replies = []
    async with running(state=tmp_path) as dispatcher:
        for number in range(15):
            dispatcher.submit(result(f"c{number}", caller=str(number)), replies.append)
        dispatcher.submit(result("c0", 1, "0"), replies.append)
        answered = [(reply.call, reply.turn) for reply in replies]
        assert answered == [*((f"c{number}", 0) for number in range(10, 15)), ("c0", 0), ("c0", 1)]
        assert dispatcher.counts["hurried"] == 7
        disk.set()
    assert len({(reply.call, reply.turn) for reply in replies}) == len(replies) == 16


async def test_a_large_lattice_holds_up_only_its_own_call():
    events = [with_lattice("huge", 30_000), with_lattice("huge", 2, 1), with_lattice("large", 400)]
    events.append(with_lattice("small", 2))
    replies = []
    async with running(BY_LATTICE) as dispatcher:
        for event in events:
            dispatcher.submit(event, replies.append)
        await until(lambda: len(replies) == 4)
        dispatcher.submit(with_lattice("huge", 30_000), replies.append)  # a retry is not scored again
        assert replies.pop() == replies[2]
    assert [(reply.call, reply.turn) for reply in replies] == [("small", 0), ("large", 0), ("huge", 0), ("huge", 1)]
    assert replies[2] == in_process([with_lattice("huge", 30_000)], BY_LATTICE)[0]
    assert replies[2].confidence == pytest.approx(0.731, abs=0.001)


async def test_a_shadow_model_is_prepared_too():
    prepared = []

    class Shadow:
        reads_lattices = True

        def prepare(self, result, words):
            yield
            prepared.append(result.call)

    async with running() as dispatcher:
        dispatcher.also_prepare.append(Shadow())
        await decide(dispatcher, [with_lattice("large", 400), with_lattice("small", 2)])
    assert prepared == ["large"]


async def test_refusals_and_faults_are_answered_and_quote_nothing(caplog):
    def fail(result, call, decision):
        if result.call == "bad":
            raise ValueError(result.text)

    async with running() as dispatcher:
        dispatcher.engine.watchers.append(fail)
        assert (await dispatcher.handle(result("bad", text="my secret"))).code == "internal"
        first = await dispatcher.handle(result())
        assert await dispatcher.handle(copy(result())) == first
        assert (await dispatcher.handle(result(text="other"))).code == "turn_conflict"
        assert await dispatcher.handle(as_event({"type": "ping", "call": "p"})) == Ack("p")
        assert dispatcher.errors == {"internal": 1, "turn_conflict": 1}
    assert "ValueError" in caplog.text
    assert "my secret" not in caplog.text


async def test_a_waiter_who_gives_up_costs_no_other(tmp_path, disk):
    async with running(MODEL, state=tmp_path) as dispatcher:
        impatient = asyncio.create_task(dispatcher.handle(result()))
        patient = asyncio.create_task(dispatcher.handle(result(turn=1)))
        await asyncio.sleep(0)
        impatient.cancel()
        disk.set()
        assert results_before(await patient) == 1


@pytest.mark.parametrize(
    ("numbers", "counted"),
    [
        ([0, 1, 2], {}),
        ([1, 2, 5, 9], {"lost": 5}),
        ([0, 0, 1, 1], {"duplicates": 2}),
        ([1, 2, 3, 4, 2, 3, 4, 5], {"duplicates": 3}),
        ([0, 1, 2, 0, 1, 3], {"source_restarts": 1, "lost": 1}),
        ([0, 5000, 7], {"lost": 4999, "source_restarts": 1, "unheard": 7}),
        ([40, 41], {"unheard": 40}),
    ],
)
def test_sequences(numbers, counted):
    counts = Counter()
    sequences = Sequences(counts)
    for step, number in enumerate(numbers):
        sequences.note("one", number)
        sequences.note("another", step)
    assert counts == counted
    assert counts.keys() <= module.COUNTS.keys()


def test_a_steady_source_outlasts_any_number_of_passing_ones():
    counts = Counter()
    sequences = Sequences(counts)
    for number in range(2 * MAX_SOURCES):
        sequences.note(f"passing-{number}", 0)
        sequences.note("steady", 2 * number)
    assert counts == {"lost": 2 * MAX_SOURCES - 1}
    assert len(sequences.mark(0, 0, whole=False).sources) == MAX_SOURCES
