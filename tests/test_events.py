import math

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamconf.errors import EventError
from streamconf.events import MAX_MESSAGE_BYTES, Result, as_event, decode, decode_json
from streamconf.text import fold

SMALLEST = {"type": "result", "call": "c1", "nbest": [{"text": "yes"}], "confidence": 0.82}


def test_unknown_fields_are_ignored_and_nulls_are_absent():
    event = decode(msgpack.packb(SMALLEST | {"colour": [1, 2], "state": None, "words": None}))
    assert event == as_event(SMALLEST)
    assert isinstance(event, Result)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"confidence": math.nan}, "confidence"),
        ({"confidence": 82}, "confidence"),
        ({"confidence": "high"}, "confidence"),
        ({"call": ""}, "call"),
        ({"turn": -1}, "turn"),
        ({"time": 1.7e12}, "time"),
        ({"type": "verdict"}, "type"),
        ({"mode": "both"}, "mode"),
        ({"nbest": [{"text": "yes", "score": -math.inf}]}, "nbest[0].score"),
        ({"nbest": [{"text": "yes"}] * 501}, "nbest"),
        ({"nbest": [{"score": 1}]}, "text"),
        ({"features": {"snr": math.nan}}, "features"),
        ({"features": {"snr": [1]}}, "features"),
    ],
)
def test_a_bad_field_is_named(change, field):
    with pytest.raises(EventError) as refusal:
        decode(msgpack.packb(SMALLEST | change))
    assert refusal.value.code == "invalid"
    assert field in str(refusal.value)


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (b"", "malformed"),
        (b"\x81\xa1x" + b"\x91" * 100_000, "malformed"),
        (bytes(MAX_MESSAGE_BYTES + 1), "too_large"),
        (b'{"type": "end"}', "malformed"),
    ],
    ids=["empty", "deep", "large", "json"],
)
def test_a_message_that_is_no_event_is_refused(message, code):
    with pytest.raises(EventError) as refusal:
        decode(message)
    assert refusal.value.code == code


@given(st.integers(0, 60), st.binary(min_size=1, max_size=4))
def test_damage_gives_an_event_or_an_event_error(place, junk):
    for parse, whole in ((decode, msgpack.packb(SMALLEST)), (decode_json, str(SMALLEST).replace("'", '"').encode())):
        try:
            outcome = parse(whole[:place] + junk + whole[place + len(junk) :]).call
        except EventError as error:
            outcome = error.code
        assert outcome


@pytest.mark.parametrize(
    ("text", "folded"),
    [
        ("  Yes,  PLEASE! ", "yes please"),
        ("I don't", "i dont"),
        ("It's 1.5, not 15.", "its 1.5 not 15"),
        ("-5 or 10:30", "-5 or 10:30"),
        ("Straße", "strasse"),
        ("?!", ""),
    ],
)
def test_folding(text, folded):
    assert fold(text) == folded
    assert fold(folded) == folded
