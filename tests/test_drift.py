import random
from itertools import chain

import msgspec
import pytest
from msgspec.structs import replace

from streamconf import Engine, Model, read_log, train
from streamconf.drift import DriftMonitor
from streamconf.events import Hypothesis, Label, Result, as_event
from streamconf.model.reference import WINDOW
from tools import drift as tool
from tools.synthetic import calls


def results(seed, callers):
    return [as_event(event) for event in calls(seed, callers) if event["type"] == "result"]


def dialled(seed, size):
    """Speaker-dependent results with no confidence: the further the best score stands out, the likelier it is right."""
    draw = random.Random(seed)
    for number in range(size):
        gap = draw.expovariate(0.1)
        nbest = [Hypothesis("home", -200 + gap), Hypothesis("work", -200.0), Hypothesis("mum", -205.0)]
        label = Label(correct=gap > draw.uniform(0, 6))
        yield Result(call=f"sd-{seed}-{number // 5}", mode="sd", state="menu", nbest=nbest, label=label)


def monitored(model, events):
    engine, monitor = Engine(model), DriftMonitor(model)
    engine.watchers.append(monitor.watch)
    list(engine.run(events))
    return monitor.report()


def kinds(alarms):
    return [alarm.kind for alarm in alarms]


@pytest.fixture(scope="module")
def model():
    return train(results(1, 250), score="recognizer", target="text", by=["state"])


@pytest.fixture(scope="module")
def new():
    return results(2, 150)


def test_new_callers_raise_no_alarm_even_one_after_another(model, new):
    assert monitored(model, new).raised == []
    assert monitored(model, sorted(new, key=lambda result: result.caller)).raised == []


@pytest.mark.parametrize("start", [0, 777, 1410])
@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (tool.FAULTS["set to 1.0"], "score_constant", "confidence has been 1 for"),
        (tool.FAULTS["dropped"], "score_missing", "confidence is missing"),
        (tool.FAULTS["squared"], "score_shifted", "confidence has fallen"),
        (lambda r: replace(r, confidence=r.confidence**0.4), "score_shifted", "confidence has risen"),
        (lambda r: replace(r, recognizer="other 2"), "new_recognizer", "'other 2'"),
        (lambda r: replace(r, state="pay") if r.state == "day" else r, "unseen_state", "'pay'"),
        (lambda r: replace(r, state=None), "unseen_state", "none given"),
        (lambda r: replace(r, mode="sd"), "unseen_mode", "'sd'"),
    ],
)
def test_a_fault_is_named_within_500_results(model, new, start, fault, kind, words):
    report = monitored(model, chain(new[:start], map(fault, new[start : start + 500])))
    assert kinds(report.active) == [kind]
    assert words in report.active[0].message
    assert report.raised[0].after > start


def test_an_alarm_is_told_once_and_clears(model, new):
    changes = []
    engine, monitor = Engine(model), DriftMonitor(model)
    monitor.on_change = lambda alarm, raised: changes.append((alarm.kind, raised))
    engine.watchers.append(monitor.watch)
    for fault, part in zip(tool.FAULTS.values(), (new[:1000], new[1000:2000], new[2000:]), strict=True):
        list(engine.run(chain(map(fault, part[:500]), part[500:])))
    expected = ["score_constant", "score_missing", "score_shifted"]
    assert changes == [(kind, raised) for kind in expected for raised in (True, False)]
    report = monitor.report()
    assert (report.active, kinds(report.raised), report.counts["score_missing"]) == ([], expected, 1)
    assert msgspec.json.decode(msgspec.json.encode(report))["results"] == len(new)


def test_silence_is_not_a_missing_confidence(model, new):
    silent = (Result(call=r.call, turn=r.turn, state=r.state, status="no_input") if r.turn % 2 else r for r in new)
    assert "score_missing" not in kinds(monitored(model, silent).raised)


def test_the_estimate_follows_the_real_rate(model, new):
    for events in (new, [result for result in new if result.state == "confirm"]):
        seen = tool.decide(model, events)
        report = tool.watched(model, seen).report()
        wrong = [d.action == "accept" and r.text != r.label.text for r, _, d in seen[-report.estimated_over :]]
        assert report.estimated_fa == pytest.approx(sum(wrong) / len(wrong), abs=0.015)


@pytest.mark.parametrize("calibrations", [None, {}], ids=["a probability already", "no calibration for its partition"])
def test_a_score_is_its_own_estimate(model, calibrations):
    reference = replace(model.reference, calibrations=calibrations)
    calibrated = replace(model, table=Model.fixed(0.5).table, reference=reference)
    events = [Result(call=str(n), nbest=[Hypothesis("yes")], confidence=c) for n, c in enumerate([0.9, 0.7, 0.2, 0.1])]
    assert monitored(calibrated, events).estimated_fa == pytest.approx((0.1 + 0.3) / 4)


def test_a_context_model_is_watched_through_its_inputs(new):
    model = train(results(1, 40), target="text", max_partitions=1)
    report = monitored(model, new[:500])
    assert report.raised == []
    assert 0.01 < report.estimated_fa < 0.06
    assert kinds(monitored(model, map(tool.FAULTS["set to 1.0"], new[:100])).active) == ["score_constant"]


def test_modes_are_watched_apart():
    model = train(chain(results(1, 100), dialled(1, 2000)), score="auto", target="text", max_partitions=1)
    assert monitored(model, chain(dialled(2, 600), results(2, 30), dialled(3, 100))).raised == []

    def sharper(result):
        return replace(result, nbest=[replace(result.nbest[0], score=result.nbest[0].score + 15), *result.nbest[1:]])

    mixed = chain.from_iterable(zip(results(2, 30), map(sharper, dialled(2, 500)), strict=False))
    (alarm,) = monitored(model, mixed).raised
    assert alarm.message.startswith("The variance score in sd mode has risen")


def test_an_untrained_model_notices_what_needs_no_reference(new):
    model = Model.fixed(0.5)
    report = monitored(model, new)
    assert (report.raised, report.estimated_fa) == ([], None)
    for fault, kind in [
        (tool.FAULTS["set to 1.0"], "score_constant"),
        (tool.FAULTS["dropped"], "score_missing"),
        (lambda r: replace(r, recognizer="other"), "new_recognizer"),
    ]:
        assert kinds(monitored(model, chain(new[:WINDOW], map(fault, new[WINDOW:1000]))).active) == [kind]


def test_a_dated_recognizer_is_recognized_but_not_kept(new):
    def named(events, name):
        return [replace(result, recognizer=name) for result in events]

    model = train(named(results(1, 60), "asr-2026-03-01"), score="recognizer", max_partitions=1)
    assert b"2026" not in msgspec.json.encode(model.reference.names)
    assert monitored(model, named(new[:200], "asr-2026-03-01")).raised == []
    assert kinds(monitored(model, named(new[:200], "asr-2026-09-01")).raised) == ["new_recognizer"]


def test_rare_states_are_neither_kept_nor_alarming():
    def personal(events):
        return [replace(r, state=f"greet {r.caller}") if r.state == "menu" else r for r in events]

    model = train(personal(results(1, 60)), score="recognizer", max_partitions=1)
    assert b"caller" not in msgspec.json.encode(model.reference)
    assert monitored(model, personal(results(2, 60))).raised == []


def test_the_reference_survives_the_model_file(model, tmp_path):
    model.save(tmp_path / "line.model")
    assert Model.load(tmp_path / "line.model").reference == model.reference


def test_endless_changes_leave_a_bounded_report(model, new):
    result, call, decision = tool.decide(model, new[:1])[0]
    monitor = DriftMonitor(model)
    for number in range(120 * 500):
        monitor.watch(result if number % 500 else replace(result, recognizer=f"build {number}"), call, decision)
    report = monitor.report()
    assert (report.counts["new_recognizer"], len(report.raised)) == (120, 100)


def test_real_calls(shared):
    folder = shared / "data" / "dstc2"
    model = train(read_log(folder / "train.jsonl.gz"), score="recognizer", target="text", max_partitions=1)
    dev = list(read_log(folder / "dev.jsonl.gz"))
    assert monitored(model, dev).raised == []
    for fault in tool.FAULTS.values():
        assert 1000 < tool.first_alarm(model, dev, fault, 1000).after <= 1500


def test_an_input_that_the_model_insists_on_is_named_when_it_goes(context_model):
    engine, monitor = Engine(context_model), DriftMonitor(context_model)
    engine.watchers.append(monitor.watch)
    results = [event for event in calls(2, 10) if event["type"] == "result"]
    list(engine.run(result | {"meanings": None} for result in results))
    (alarm,) = monitor.report().active
    assert (alarm.kind, "lack meanings.confidence" in alarm.message) == ("score_missing", True)
