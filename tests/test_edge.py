"""What an operator installs, checked by the programs that will read it."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from streamconf import Model, Sidecar
from streamconf.sidecar.daemon.config import read_settings
from streamconf.sidecar.monitoring.metrics import exposition
from streamconf.sidecar.server import COUNTS
from streamconf.sidecar.settings import ABOUT

EDGE = Path(__file__).parents[1] / "edge"
MANUAL = EDGE.parent / "docs" / "operations.md"


def run(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture
async def metrics(tmp_path):
    Model.fixed(0.5).save(tmp_path / "m")
    options = {"shadow": tmp_path / "m", "events": f"ipc://{tmp_path}/e", "decisions": f"ipc://{tmp_path}/d"}
    async with Sidecar(tmp_path / "m", **options) as sidecar:
        return exposition(sidecar.status(), COUNTS).decode()


def test_the_unit_passes_systemd_s_checks():
    unit = EDGE / "streamconf.service"
    assert "streamconf" not in run("systemd-analyze", "verify", unit)  # it only warns of a misspelt key
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_the_settings_file_and_the_manual_show_every_setting(tmp_path):
    assert read_settings(EDGE / "streamconf.toml", {}, {}).model == EDGE / "line.model"
    opened = re.sub(r"(?m)^#(?=\w)", "", (EDGE / "streamconf.toml").read_text())
    assert set(re.findall(r"(?m)^(\w+) =", opened)) == ABOUT.keys() - {"http_token"}
    (tmp_path / "s.toml").write_text(opened)
    assert read_settings(tmp_path / "s.toml", {}, {"threshold": 0.5}).journal_max_mb == 1024
    assert [name for name in [*ABOUT, *COUNTS] if f"`{name}`" not in MANUAL.read_text()] == []


def test_the_alert_rules_pass_promtool():
    run("promtool", "check", "rules", EDGE / "alerts.yml")
    run("promtool", "test", "rules", EDGE / "alerts.test.yml")


def test_the_metrics_pass_promtool(metrics):
    run("promtool", "check", "metrics", input=metrics)


def test_the_alert_rules_name_only_metrics_that_exist(metrics):
    prefixes = "streamconf|process" if sys.platform == "linux" else "streamconf"
    used = set(re.findall(rf"\b(?:{prefixes})_\w+", (EDGE / "alerts.yml").read_text()))
    assert len(used) > 10
    assert used <= set(re.findall(r"(?m)^\w+", metrics))


@pytest.mark.skipif("EDGE_BUNDLE" not in os.environ, reason="EDGE_BUNDLE names no bundle from edge/bundle.sh")
def test_a_bundle_installs_and_upgrades_with_no_network(tmp_path):
    run("tar", "-xf", os.environ["EDGE_BUNDLE"], "-C", tmp_path)
    root, model = tmp_path / "root", tmp_path / "m"
    install = ["--net", tmp_path / "streamconf-bundle/install.sh", "--root", root, "--python", sys.executable]
    settings, current = root / "etc/streamconf/streamconf.toml", root / "opt/streamconf/current"
    Model.fixed(0.5).save(model)
    run("unshare", *install, "--model", model)
    assert "streamconf-peers" in (root / "etc/group").read_text()
    assert Model.fixed(0.5).id in run(root / "usr/local/bin/streamconf", "inspect", settings.with_name("line.model"))
    unit = (root / "etc/systemd/system/streamconf.service").read_text()
    path, command = re.search(r"PATH=(.*)\nExecStart=(.*)", unit).groups()
    assert "--config" in run(*command.split(), "--help", env={"PATH": f"{root}{path}"})

    first = current.resolve()
    settings.write_text("# the operator's own")
    model.write_text("not a model")
    with pytest.raises(AssertionError, match="not a streamconf model"):
        run("unshare", *install, "--model", model)
    assert list(first.parent.iterdir()) == [current.resolve()] == [first]
    run("unshare", *install)
    assert current.resolve() != first
    assert settings.read_text() == "# the operator's own"
