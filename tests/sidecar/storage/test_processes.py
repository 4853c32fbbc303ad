"""Against real sidecars."""

import pytest

from streamconf.events import as_event
from tests.sidecar.storage.support import CALLER, contents, end, result
from tools import kills
from tools.served import Served


def test_kills_under_load(tmp_path):
    outcome = kills.run(tmp_path, kills.sample_model(), kills=2, rate=500, longest_life=0.5)
    assert outcome.sound, outcome
    assert outcome.lost > 0


@pytest.mark.parametrize("options", [(), ("--state", "state")])
def test_without_a_journal_no_file_or_log_line_holds_a_transcript_or_a_caller(tmp_path, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    for name in "HOME", "TMPDIR", "XDG_RUNTIME_DIR":
        monkeypatch.setenv(name, str(tmp_path))
    said = {"text": "aunt marigold", "prompt": "marigold?", "meanings": [{"slots": {"name": "marigold"}}]}
    with Served(tmp_path, "--threshold", 0.5, *options) as sidecar:
        sidecar.wait()
        assert sidecar.ask(result(mode="sd", **said)).text == "aunt marigold"
        assert sidecar.ask(result(**said)).code == "turn_conflict"
        assert sidecar.ask({"type": "result", "call": "c", "caller": CALLER, "mode": "marigold"}).code == "invalid"
        sidecar.ask(as_event({"type": "tag", "call": "c", "name": "name", "value": "marigold"}))
        sidecar.ask(end())
    written = contents(tmp_path)
    assert b"Stopped, after 1 decisions" in written
    assert (b'"answers"' in written) == bool(options)
    assert b"marigold" not in written
    assert CALLER[1:].encode() not in written
