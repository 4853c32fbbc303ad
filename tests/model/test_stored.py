"""Models as 0.1.0 stored them, with its decisions on synthetic calls. These files must never be made again."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from streamconf import Engine, Model, read_log

STORED = Path(__file__).with_name("version1")


@pytest.mark.parametrize("name", ["table", "texts", "meanings"])
def test_a_stored_model_decides_as_it_always_did(name):
    engine = Engine(Model.load(STORED / f"{name}.model"), words=True)
    found = [msgspec.to_builtins(decision) for decision in engine.run(read_log(STORED / "calls.jsonl.gz"))]
    with gzip.open(STORED / f"{name}.jsonl.gz") as file:
        expected = [json.loads(line, parse_float=lambda text: pytest.approx(float(text), rel=1e-9)) for line in file]
    assert {"accept", "reprompt"} <= {decision["action"] for decision in found}
    assert found == expected
