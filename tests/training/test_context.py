import copy
import random
import re
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from streamconf import Client, Engine, Sidecar, evaluate, read_log, train
from streamconf.context.cues import number
from streamconf.errors import SetupError
from streamconf.model.explain import explain
from streamconf.training import corpus
from streamconf.training.context import scorer, selection
from streamconf.training.context.learners import Blend, Linear, Trees
from streamconf.training.context.senses import numbers
from streamconf.training.rows import folds
from tools.synthetic import calls


def results_of(events):
    return [event for event in events if event["type"] == "result"]


def evidence(judge, target):
    """A watcher that keeps all that a judge could read of each result, and the list that it keeps it in."""
    kept, readers = [], [number(name, {}) for name in numbers(judge.senses)]

    def watch(result, call, decision):
        senses = judge.senses
        kept.append(
            repr([senses.hear(result, call, target), senses.cues(result, call), [f(result, call) for f in readers]])
        )

    return watch, kept


def test_it_gains_on_new_callers_and_is_calibrated(context_model, sample):
    log = read_log(sample / "test.jsonl.gz")
    ours, theirs = evaluate(log, context_model), evaluate(log, context_model.baseline())
    assert ours.best_ca[0.05] > 1.5 * theirs.best_ca[0.05]
    assert ours.calibration.ece < 0.04
    made = context_model.provenance
    assert made.table.training.ca >= made.single.training.ca
    assert made.table.training.fa <= made.budgets[0].allowed


def test_a_reranked_decision_carries_the_hypothesis_that_was_judged(context_model):
    events = list(calls(5, 20))
    pairs = [(r, d) for r, d in zip(results_of(events), Engine(context_model).run(events), strict=True) if d.rank]
    assert all(decision.text == result["nbest"][decision.rank]["text"] for result, decision in pairs)
    rescued = sum(decision.text == result["label"]["text"] for result, decision in pairs)
    assert rescued > 2 * sum(result["nbest"][0]["text"] == result["label"]["text"] for result, _ in pairs)


def test_no_feature_changes_with_labels_later_events_or_the_model(context_model):
    def seen(events, model):
        engine = Engine(model)
        watch, kept = evidence(context_model.scorer.judges["si"], "text")
        engine.watchers.append(watch)
        list(engine.run(events))
        return kept

    events = list(calls(3, 4))
    changed = copy.deepcopy(events)
    early = len(results_of(events[:50]))
    for result in results_of(changed):
        result["label"] = {"text": "something else"}
    for result in results_of(changed[50:]):
        result["confidence"] = 0.01
    before, after = seen(events, context_model), seen(changed, context_model.baseline())
    assert before[:early] == after[:early]
    assert before[early:] != after[early:]


async def test_features_in_training_equal_those_in_a_live_sidecar(context_model, monkeypatch, short_folder):
    events, judge = list(calls(4, 12)), context_model.scorer.judges["si"]
    (in_training, trained), (in_service, served) = evidence(judge, "text"), evidence(judge, "text")
    example = scorer.example
    monkeypatch.setattr(scorer, "example", lambda r, call, *rest: in_training(r, call, None) or example(r, call, *rest))
    train(events, target="text", certainty=None)

    requests = f"ipc://{short_folder}/requests"
    async with Sidecar(context_model, requests=requests, state=short_folder, store_deadline=30) as sidecar:
        sidecar.dispatcher.engine.watchers.append(in_service)
        async with Client(requests, deadline=60) as client:
            for event in events:
                await (client.decide if event["type"] == "result" else client.send)(event)
    assert len(served) > 200
    assert served == trained


def test_shuffled_labels_give_no_gain():
    def shuffled(seed):
        events, draw = list(calls(seed, 80)), random.Random(seed)
        for result in results_of(events):
            result["label"] = {"correct": draw.random() < 0.6}
        return events

    model = train(shuffled(1), max_fa=0.1, certainty=None)
    assert "measure alone" in model.scorer.judges["si"].method
    assert any("confidence is of no use" in note for note in model.provenance.notes)
    assert any("own confidence is of no use" in note for note in model.provenance.notes)
    for point in (model.provenance.table.training, evaluate(shuffled(2), model).overall):
        assert point.ca / (point.ca + point.fa) < 0.68


def test_what_few_callers_said_and_any_secret_is_nowhere_in_the_file(tmp_path):
    events = list(calls(6, 50))
    for number_, result in enumerate(results_of(events)):
        if result["caller"] == "caller-6-0":
            said, fields = "zanzibar 4821", {"state": "quux", "features": {"account": 73915528, "who": "xavier"}}
        elif number_ % 9 == 0:
            said, fields = "swordfish", {"sensitive": True, "prompt": "shibboleth", "features": {"word": "opensesame"}}
        elif number_ % 9 == 1:
            said, fields = "9 9 7 7", {"features": {"account": 61234567 + number_ % 2}}
        else:
            continue
        result |= fields | {
            "nbest": [{"text": said, "score": -0.1}],
            "meanings": [{"intent": "x", "slots": {"v": said}}],
        }
        result["label"] = {"text": said, "intent": "x", "slots": {"v": said}}
    for target in ("text", "meaning"):
        model = train(events, target=target, by=["state"], min_partition=5)
        assert model.scorer.judges["si"].ranker.crossed
        kept = msgspec.json.encode(model).decode()
        secrets = ["zanzibar", "quux", "xavier", "swordfish", "shibboleth", "opensesame", "9 9 7 7", "caller-6"]
        assert [secret for secret in secrets if secret in kept] == []
        assert not re.search(r"(?<![\d.])(4821|7391552\d|6123456\d)(?!\d)", kept)


def test_tags_and_features_are_typed_and_learned_from():
    draw, events = random.Random(0), []
    for call in range(500):
        snr, noisy = draw.uniform(0, 30), draw.random() < 0.3
        tags = {"snr": snr, "trunk": draw.choice("ab"), "note": f"the caller said {draw.choice('xyz')} before"}
        tags |= {"noisy": None} if noisy else {"once": 1} if call == 7 else {}
        events += [{"type": "tag", "call": str(call), "name": name, "value": value} for name, value in tags.items()]
        for _ in range(3):
            gain = draw.random()
            right = draw.random() < snr / 60 + gain / 2 - 0.4 * noisy + 0.1
            result = {
                "nbest": [{"text": "yes"}],
                "confidence": 1.0,
                "features": {"gain": gain},
                "label": {"correct": right},
            }
            events.append({"type": "result", "call": str(call), **result})
    model = train(events, max_fa=0.1)
    judge = model.scorer.judges["si"]
    assert judge.senses.tags == {"snr": "number", "trunk": "category", "note": "text", "noisy": "presence"}
    relied_on = sorted(judge.reliance, key=judge.reliance.get)[-4:]
    assert {"tag.snr", "features.gain"} < set(relied_on)
    assert any("noisy" in source for source in relied_on)
    assert "The recognizer's confidence is always 1, so it says nothing." in model.provenance.notes


@pytest.mark.parametrize(("callers", "why"), [(3, "fewer than 5 callers"), (5, "")])
def test_with_few_labels_it_falls_back_and_says_so(callers, why):
    model = train(calls(1, callers, calls_each=1), certainty=None, max_fa=0.1)
    assert "recognizer measure alone" in model.provenance.notes[0]
    assert why in model.provenance.notes[0]
    assert not model.requires
    assert model.provenance.table.training == model.provenance.baseline.showing.training


def test_a_score_input_that_training_always_had_must_be_there(context_model):
    result = results_of(calls(2, 1))[0]
    unscored = [{"text": hypothesis["text"]} for hypothesis in result["nbest"]]
    for change, reason in (
        ({"confidence": None}, "no_score"),
        ({"nbest": unscored}, "no_score"),
        ({"mode": "sd"}, "untrained_mode"),
    ):
        assert Engine(context_model).handle(result | change).reason == reason


def test_any_other_missing_input_is_taken_as_usual(context_model):
    results = results_of(calls(2, 10))
    whole, bare = (
        np.mean([decision.confidence for decision in Engine(context_model).run(result | change for result in results)])
        for change in ({}, {"duration": None, "prompt": None, "caller": None})
    )
    assert bare == pytest.approx(whole, abs=0.04)


def test_a_large_log_lends_only_some_calls_and_all_set_the_threshold(monkeypatch):
    monkeypatch.setattr(corpus, "_MOST_WORK", 200_000)
    sizes, choose = [], selection.choose
    monkeypatch.setattr(selection, "choose", lambda data, *rest: sizes.append(len(data.right)) or choose(data, *rest))
    events = list(calls(8, 100))
    assert train(events).provenance.results == len(results_of(events)) > 2 * sizes[0] > 1000


def test_exported_learners_equal_scikit_learn_and_lightgbm():
    draw = np.random.default_rng(0)
    values = draw.normal(size=(3000, 6)) * [1, 1e-3, 1e4, 1, 1, 1]
    values[:, 4] = draw.integers(-1, 2, 3000)
    right = draw.random(3000) < 1 / (1 + np.exp(-values[:, 0] * values[:, 4] - 1e3 * values[:, 1] - values[:, 5]))
    values[draw.random(3000) < 0.2, 5] = np.nan
    columns = np.array([5, 0, 1, 2, 4])
    blend = Blend([kind(values[:2000], right[:2000], columns) for kind in (Linear, Trees)])
    unseen = values[2000:] * draw.choice([1, 1, 1, 0, 100, np.nan], size=(1000, 6))
    exported = blend.export(1.0, 0.0, {column: column for column in range(6)}).compile(6)
    assert np.abs(np.array(list(map(exported, unseen.tolist()))) - blend.log_odds(unseen)).max() < 1e-9


def test_selection_passes_over_copies_and_noise():
    draw = np.random.default_rng(0)
    lead, useful, weaker, noise = draw.normal(size=(4, 4000))
    right = draw.random(4000) < 1 / (1 + np.exp(-2 * lead - useful - 0.5 * weaker))
    values, callers = np.column_stack([lead, noise, lead * 2, useful, useful + 1, weaker]), np.arange(4000) // 10
    data = selection.Data(
        values, right, callers, folds(callers), 0, np.arange(1, 6), np.full(4000, np.nan), np.zeros(6)
    )
    assert selection.by_information(data, np.ones(4000, dtype=bool))[:3].tolist() == [0, 3, 5]


@pytest.mark.parametrize("informative", [True, False])
def test_the_product_with_the_recognizers_confidence_is_kept_where_it_wins(informative):
    draw = np.random.default_rng(0)
    lead, confidence, callers = draw.normal(size=3000), draw.random(3000), np.arange(3000) // 10
    right = draw.random(3000) < (confidence if informative else 1) / (1 + np.exp(-2 * lead - 1))
    data = selection.Data(lead[:, None], right, callers, folds(callers), 0, np.arange(0), confidence, np.zeros(1))
    assert (selection.choose(data, lambda done: None).product is not None) == informative


def test_an_explanation_shows_what_lowered_a_confidence(context_model):
    result = results_of(calls(2, 1))[0] | {"state": "origin", "confidence": 0.95, "duration": 1.2}
    engine, reasons = Engine(context_model), []
    engine.watchers.append(
        lambda r, call, _: reasons.append(explain(context_model.scorer.judges["si"], r, call, "text"))
    )
    for call, text in enumerate(["from boston", "from boston the"]):
        engine.handle(result | {"call": str(call), "caller": None, "nbest": [{"text": text, "score": -0.1}]})
    usual, stray = ({reason.source: reason.effect for reason in own} for own in reasons)
    assert usual["label_bigrams"] > 0 > stray["label_bigrams"]


def test_without_the_train_extra_it_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(SetupError, match=r"'train' extra.*--score auto"):
        train([])


def test_serving_imports_no_training_library(context_model, sample, tmp_path):
    context_model.save(tmp_path / "model")
    program = """if 1:
        import sys, streamconf as s, streamconf.cli, streamconf.sidecar.daemon.service
        assert "serve" in streamconf.cli.main.make_context("streamconf", ["serve"]).get_help()
        assert s.Sidecar and next(s.Engine(s.Model.load(sys.argv[1])).run(s.read_log(sys.argv[2]))).confidence
        print(*sorted({"numpy", "scipy", "sklearn", "lightgbm"} & set(sys.modules)))"""
    command = [sys.executable, "-c", program, tmp_path / "model", sample / "test.jsonl.gz"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == ""
