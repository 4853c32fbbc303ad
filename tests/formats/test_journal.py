import random
import struct
from itertools import accumulate
from pathlib import Path
from zlib import crc32

import pytest
from msgspec.structs import replace

from streamconf import Engine, Model, read_log
from streamconf.context.recorded import Decided
from streamconf.errors import InputError
from streamconf.events import Result
from streamconf.formats.journal import HEADER, framed, records

# Written by the first release. It must read the same in every later one: never write it again.
GOLDEN = Path(__file__).parents[1] / "sidecar" / "storage" / "version1" / "journal"
RECORDS = list(records(GOLDEN))
FRAMES = list(map(framed, RECORDS))
WHOLE = HEADER + b"".join(FRAMES)
ENDS = list(accumulate(map(len, FRAMES), initial=len(HEADER)))


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "0000000001.journal"
        path.unlink(missing_ok=True)  # writing over a file waits for the disk
        path.write_bytes(content)
        return list(records(tmp_path))

    return read


def test_the_first_version_reads_and_replays():
    assert [type(event).__name__ for event in read_log(GOLDEN)] == [
        *("Tag", "Opening", "Result", "Feedback", "Decided"),
        *("Opening", "Result", "End"),
    ]
    decisions = [record.decision for record in RECORDS if isinstance(record, Decided)]
    assert [(d.text, d.action, d.attempt) for d in decisions] == [
        ("call home", "accept", 1),
        ("masked", "reprompt", 1),
        ("boston", "reprompt", 1),
    ]
    engine = Engine(Model.fixed(0.7))
    replayed = engine.run(read_log(GOLDEN / "0000000002.journal"))
    assert [replace(decision, model=decisions[2].model) for decision in replayed] == decisions[2:]
    call = engine.calls.ended["c"]
    assert (call.results, call.history.results, call.turns[0].correct) == (3, 3, True)
    assert next(iter(read_log(GOLDEN / "0000000002.journal"))).context.tags["line"][0] == "mobile"

    first = next(event for event in read_log(GOLDEN) if isinstance(event, Result))
    assert engine.handle(first) == decisions[0]  # a retry is known by the same fingerprint


def test_a_torn_tail_costs_only_its_record(read, caplog):
    for cut in range(0, len(WHOLE), 3):
        assert read(WHOLE[:cut]) == RECORDS[: sum(end <= cut for end in ENDS[1:])]
    assert not caplog.text


def test_damage_costs_only_the_records_that_it_touches(read, caplog):
    draw = random.Random(0)
    for _ in range(300):
        start = draw.randrange(len(HEADER), ENDS[-2] - 40)
        stop = start + draw.choice([1, 1, 5, 40])
        junk = draw.choice([bytes(byte ^ draw.randrange(1, 256) for byte in WHOLE[start:stop]), b"", b"\xc1J" * 30])
        untouched = [r for r, begin, end in zip(RECORDS, ENDS, ENDS[1:], strict=False) if end <= start or begin >= stop]
        caplog.clear()
        found = read(WHOLE[:start] + junk + WHOLE[stop:])
        assert [record for record in found if record in untouched] == untouched
        assert all(record in RECORDS for record in found)
        assert "is damaged" in caplog.text


def test_a_good_checksum_over_bad_content_is_skipped(read):
    draw, skipped = random.Random(1), 0
    for _ in range(500):
        packed = bytearray(draw.choice(FRAMES)[10:])
        for _ in range(draw.randint(1, 4)):
            packed[draw.randrange(len(packed))] = draw.randrange(256)
        packed = draw.choice([packed] * 9 + [b"\x81\xa1x" + b"\x91" * 100_000])
        found = read(HEADER + b"\xc1J" + struct.pack(">II", len(packed), crc32(packed)) + packed + FRAMES[0])
        assert found[-1] == RECORDS[0]
        skipped += len(found) == 1
    assert skipped > 200


def test_a_file_of_false_starts_is_given_up(read, caplog):
    assert read(HEADER + FRAMES[0] + (b"\xc1J" + struct.pack(">II", 50_000, 0)) * 400_000) == RECORDS[:1]
    assert "4,000,000 bytes were skipped" in caplog.text


def test_a_damaged_header_or_the_zeros_of_a_power_cut_cost_no_record(read):
    assert read(bytes(len(HEADER)) + b"".join(FRAMES) + bytes(4096)) == RECORDS
    assert read(bytes(4096)) == []


def test_a_file_reads_under_any_name(tmp_path):
    (tmp_path / "monday").write_bytes(WHOLE)
    assert list(read_log(tmp_path / "monday")) == list(read_log(GOLDEN))


def test_what_cannot_be_read_says_why(read, tmp_path):
    with pytest.raises(InputError, match="holds no journal"):
        list(read_log(tmp_path))
    with pytest.raises(InputError, match="version 2, newer than 1: upgrade"):
        read(WHOLE.replace(b"journal 1", b"journal 2"))
    with pytest.raises(InputError, match="not a journal"):
        read(random.Random(2).randbytes(5000))
