import csv
import io
import random

import pytest

from streamconf import train
from streamconf.errors import InputError
from streamconf.events import Label
from streamconf.formats.labels import with_labels
from streamconf.formats.sheets import as_csv, draw


def result(call, text="yes", **fields):
    return {"type": "result", "call": call, "nbest": [{"text": text}], **fields}


@pytest.fixture
def save(tmp_path):
    def write(text):
        (path := tmp_path / "sheet.csv").write_bytes(text.encode())
        return path

    return write


def labels(events, path):
    return [getattr(event, "label", None) for event in with_labels(events, path)]


def filled(events, size=1000):
    """A sheet whose transcriber hears each result's `audio`."""
    return [row | {"label": row["audio"]} for row in draw(events, size).rows]


def test_results_without_turns_are_numbered_as_the_engine_does(save):
    end = {"type": "end", "call": "a"}
    events = [result("a"), result("b"), result("a", turn=5), result("a", turn=5), result("a"), end]
    found = labels(events, save("call,turn,label\na,6,six\na,5,five\nb,0,zero\na,0,\n"))
    assert found == [None, Label("zero"), Label("five"), None, Label("six"), None]


def test_a_row_finds_its_result_whatever_became_of_its_call(save):
    events = [result(call, audio=f"said {call}") for call in ("007", "7", "1e5", "3-4", "+15551234567")]
    rows = [row | {"call": "7"} for row in filled(events)]
    assert labels(events, save(as_csv(rows))) == [Label(event["audio"]) for event in events]


@pytest.mark.parametrize(
    ("answer", "typed", "warned"),
    [
        ("007", ["7", "12"], True),
        ("double oh seven", ["7", "12"], True),
        ("007", ["7", "012"], False),
        ("007", ["007", "12"], False),
        ("zero", ["7", "12"], False),
    ],
)
def test_zeros_that_a_spreadsheet_may_have_dropped_are_pointed_out(save, answer, typed, warned):
    sheet, warnings = save("call,turn,label\na,0,{}\nb,0,{}\n".format(*typed)), []
    list(with_labels([result("a", answer), result("b", "12")], sheet, warn=warnings.append))
    assert any("line 2: the label is the recognizer's answer less its leading" in one for one in warnings) == warned


def test_a_reused_call_name_never_takes_the_others_label(save):
    events = [result("a", audio="first"), {"type": "end", "call": "a"}, result("a", audio="second")]
    assert labels(events, save(as_csv(filled(events)))) == [Label("first"), None, Label("second")]
    with pytest.raises(InputError, match="1 of 1 labels match no result"):
        labels(events[2:], save(as_csv(filled(events[:1]))))
    with pytest.raises(InputError, match="line 2: call 'a' has turn 0 more than once"):
        labels(events, save("call,turn,label\na,0,yes\n"))


@pytest.mark.parametrize(
    ("cells", "label"),
    [
        ("[nothing],,,", Label("")),
        ("[cough] yes  please,,,", Label("yes please")),
        ("'007,,,", Label("007")),
        ("none,,,", Label("none")),
        ("to [Unclear],,,yes", Label(correct=False)),
        (",,,N", Label(correct=False)),
        (",[nothing],[nothing],", Label(intent="")),
        (
            'two,book,"to=Paris, Texas; seats = 2,day=1",',
            Label("two", "book", {"to": "Paris, Texas", "seats": "2", "day": "1"}),
        ),
    ],
)
def test_cells(save, cells, label):
    path = save(f"call,turn,label,label_intent,label_slots,correct\na,0,{cells}\n")
    assert labels([result("a", label={"text": "old"})], path) == [label]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("call,turn,label\na,0,\n", "no row is filled in"),
        ("call,turn,text\na,0,yes\n", "no column named 'label'"),
        ("id,label\nx,yes\n", "no header row with a column named 'call'"),
        ("id,call,turn,label\n,a,0,yes\n", "line 2, column id"),
        ("call,turn,label\na,,yes\n", "line 2, column turn"),
        ("call,turn,label\na,0,yes\na,0,no\n", "lines 2 and 3: two different labels"),
        ("call,turn,label\na,0,?\n", "holds no word"),
        ("call,turn,label\na,0,4.11111E+15\n", "changed by a spreadsheet"),
        ("call,turn,label\na,0,#NAME?\n", "changed by a spreadsheet"),
        ("call,turn,label\n1.23E+15,0,yes\n", "column call.*changed by a spreadsheet"),
        ("call,turn,label_intent,label_slots\na,0,,a=1\n", "empty beside slots"),
        ("call,turn,label_slots\na,0,thai\n", "city=Boston"),
        ("call,turn,label_intent\na,0," + "x" * 300, "line 2.*length"),
    ],
)
def test_faults_are_named(save, text, message):
    with pytest.raises(InputError, match=message):
        labels([result("a")], save(text))


def test_labels_without_a_result_are_reported_once(save):
    labelled = with_labels([result("a")], save("call,turn,label\na,0,yes\na,1,no\n"))
    with pytest.warns(UserWarning, match=r"1 of 2 labels match no result \(line 3\)") as caught:
        assert list(labelled) == list(labelled)
    assert len(caught) == 1


def test_a_sheet_as_people_save_it_gives_the_same_model(save):
    chance = random.Random(0)
    events = [
        result(f"c{index // 4}", "42", confidence=(p := chance.random()), audio="42" if chance.random() < p else "no")
        for index in range(400)
    ]
    rows = filled(events, 300)

    def resaved(delimiter):
        text = io.StringIO()
        body = [list(row.values())[::-1] for row in sorted(rows, key=lambda row: row["call"])]
        header = [name.title() for name in rows[0]][::-1]
        csv.writer(text, delimiter=delimiter).writerows([["Batch 1"], [], header, *body, [""] * len(header)])
        return "\ufeff" + text.getvalue().replace(f"42{delimiter}42", f"Forty-two.{delimiter}42")

    def model(text):
        return train(with_labels(events, save(text)), score="auto", max_fa=0.1)

    clean = model(as_csv(rows))
    assert clean.provenance.results == 300
    assert {model(resaved(delimiter)).id for delimiter in ",;\t"} == {clean.id}
