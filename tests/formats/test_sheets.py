import csv
import io
import tracemalloc
from collections import Counter

import pytest

from streamconf.formats import sheets
from streamconf.formats.sheets import as_csv, draw


def result(call, **fields):
    return {"type": "result", "call": str(call), "nbest": [{"text": "yes"}], **fields}


def test_every_result_is_as_likely_as_any_other():
    events = [result("long")] * 15 + [result(call, status="no_input") for call in range(5)]
    drawn = Counter(row["id"] for seed in range(400) for row in draw(events, 5, seed=seed).rows)
    assert len(drawn) == 20
    assert all(70 < count < 130 for count in drawn.values())  # 100 expected, with a deviation of 8.7


def test_the_order_of_the_logs_is_no_matter_and_a_second_sheet_goes_on():
    events = [result(call) for call in range(100)]
    rows = draw(events, 30).rows
    assert draw(events[::-1], 10).rows + draw(events, 20, skip=10).rows == rows
    assert draw(events, 30, seed=1).rows != rows


def test_no_secret_caller_or_retry_is_drawn_and_answers_only_on_request():
    events = [result("a", turn=0, caller="+1555")] * 2 + [result("a", prompt="PIN?", sensitive=True)]
    sample = draw(events, 9)
    assert (len(sample.rows), sample.results, sample.sensitive) == (1, 1, 1)
    assert not any(word in as_csv(sample.rows) for word in ("+1555", "PIN", "yes"))
    assert draw(events, 9, answers=True).rows[0]["recognized"] == "yes"


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@A1", " \t=1", "\r=1", "a;=1", 'a;"=1', "a\n=1", "\uff1d1"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_whatever_the_spreadsheet_parts_cells_with(text, delimiter):
    fields = {"prompt": text, "state": text, "audio": text, "nbest": [{"text": text}], "meanings": [{"intent": text}]}
    content = as_csv(draw([result(text, **fields)], 1, answers=True).rows)
    cells = [cell.strip() for row in csv.reader(io.StringIO(content), delimiter=delimiter) for cell in row]
    assert not any(cell.startswith((*"=+-@", "\uff1d")) for cell in cells)


def test_the_draw_keeps_only_the_sample(monkeypatch):
    monkeypatch.setattr(sheets, "numbered", lambda events: ((sheets.as_event(event), 0) for event in events))

    def peak(count):  # apart from the engine, whose own bound is tested with it
        tracemalloc.start()
        draw((result(call) for call in range(count)), 50)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(4000) < peak(500) + 20_000


def test_a_row_places_its_turn_in_the_recording():
    words = [{"word": "yes", "start": 61.5, "end": 61.9}, {"word": "please", "start": 62.0, "end": 62.4}]
    sample = draw([result("timed", words=words), result("meant", meanings=[{"intent": "affirm"}])], 9)
    rows = {row["call"]: row for row in csv.DictReader(io.StringIO(as_csv(sample.rows)))}
    assert [(rows[call]["start"], rows[call]["end"]) for call in ("timed", "meant")] == [("61.50", "62.40"), ("", "")]
    assert list(rows["timed"])[-3:] == ["label", "label_intent", "label_slots"]
