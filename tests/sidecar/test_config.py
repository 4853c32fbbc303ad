from contextlib import suppress

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from streamconf.cli import main
from streamconf.errors import SetupError
from streamconf.sidecar.daemon.config import read_settings
from streamconf.sidecar.settings import ABOUT

BASE = 'threshold = 0.5\nrequests = "ipc://r"\n'
ALPHABET = "\"'\\[]{},.=#\n\0 -01eux\u00e9"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("config") / "s.toml"

    def read(text, environment=None, **flags):
        file.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_settings(file, environment or {}, flags)

    read.folder = file.parent
    return read


def test_flags_override_variables_which_override_the_file(read):
    text = BASE + "idle = 1\nretention_days = 1\njournal_max_mb = 1\nwords = true\nstate = 'here'\njournal = 'j'"
    environment = {
        "STREAMCONF_IDLE": "2",
        "STREAMCONF_RETENTION_DAYS": "2",
        "STREAMCONF_WORDS": "off",
        "STREAMCONF_IGNORE_CALLERS": "trunk 1, trunk 2",
        "STREAMCONF_JOURNAL": "",
        "STREAMCONF_PORT": "set by Kubernetes",
    }
    found = read(text, environment, idle=3.0)
    assert (found.idle, found.retention_days, found.journal_max_mb, found.words) == (3, 2, 1, False)
    assert (found.ignore_callers, found.journal, found.state) == (("trunk 1", "trunk 2"), None, read.folder / "here")


def test_a_later_model_or_threshold_takes_the_other_s_place(read):
    assert read(BASE + "max_reprompts = 1", model="m").threshold is None
    assert read('model = "m"\nrequests = "ipc://r"', {"STREAMCONF_THRESHOLD": "0"}).model is None


def test_a_file_as_windows_saves_it_is_read(read):
    assert read(BASE.replace("\n", "\r\n").encode("utf-8-sig")).threshold == 0.5


def test_a_measure_has_its_own_scale(read):
    assert read(BASE, threshold=-2.5, score="llr").measure.name == "llr"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("jornal = 'j'", "no setting 'jornal'; did you mean `journal`"),
        ("[serve]\nidle = 1", "no sections"),
        ("idle = '5'", "`idle` must be a number"),
        ("idle = nan", "above 0"),
        ("insecure = 'no'", "true or false"),
        ("ignore_callers = [5550100]", "text in quotes"),
        ("score = 'best'", "one of recognizer"),
        ("reject_below = 0.7", "above the threshold"),
        ("max_reprompts = -1", "a count"),
        ("model = 'm'", "either --model or --threshold"),
        ("events = 'ipc://e'", "give `decisions`"),
        ("decisions = 'ipc://r'", "given twice"),
        ("idle = 1,5", "line 3"),
    ],
)
def test_a_bad_setting_is_named(read, more, message):
    with pytest.raises(SetupError, match=message):
        read(BASE + more)


@pytest.mark.parametrize("environment", [{"STREAMCONF_TRESHOLD": "1"}, {"STREAMCONF_INSECURE": "perhaps"}])
def test_a_bad_variable_is_named(read, environment):
    with pytest.raises(SetupError, match=next(iter(environment))):
        read(BASE, environment)


@settings(max_examples=100)
@given(
    st.sampled_from(list(ABOUT)),
    st.sampled_from(["0", "-1", "inf", "true", "''", "[]", "[[1]]", "{}", "1979-05-27", "9" * 400]) | st.text(ALPHABET),
)
def test_no_value_gives_a_traceback(read, name, value):
    for text, environment in [(f"{BASE}{name} = {value}", {}), (BASE, {f"STREAMCONF_{name.upper()}": value})]:
        with suppress(SetupError):
            assert read(text, environment).idle > 0


def test_the_token_is_no_flag_and_is_never_shown(read):
    assert "No such option" in CliRunner().invoke(main, ["serve", "--http-token", "x"]).output
    found = read(BASE, {"STREAMCONF_HTTP_TOKEN": "sesame"})
    assert found.http_token == "sesame"
    assert "sesame" not in repr(found)
