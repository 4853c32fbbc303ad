"""How a sidecar is doing, as plain data. Nothing here names a call or a caller, or holds what was said."""

import os
import stat
import tempfile
from bisect import bisect_left
from collections import defaultdict
from pathlib import Path

from msgspec import Struct

from streamconf.context.calls import Call
from streamconf.drift import DriftReport
from streamconf.events import Decision, Result
from streamconf.shadow import ShadowReport

# The upper bounds of the latency histogram, in seconds.
BOUNDS = (25e-6, 50e-6, 1e-4, 25e-5, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0)


class Status(Struct, kw_only=True):
    """Counts run from the start. `troubles` says in plain words what is failing now.

    `latencies` counts the decisions in each bucket of `BOUNDS`, and last those beyond. `alarms` counts drift alarms
    over all models, where `drift` knows only the live one.
    """

    pid: int
    started: float
    ready: bool
    troubles: list[str]
    model: str
    endpoints: dict[str, str]
    publishers: dict[str, bool]  # whether each is connected
    calls: int
    callers: int
    decisions: dict[str, dict[str, int]]  # by action and reason
    latencies: list[int]
    latency_sum: float
    errors: dict[str, int]  # refused events, by code
    counts: dict[str, int]
    alarms: dict[str, int]
    drift: DriftReport
    shadow: ShadowReport | None

    @property
    def decided(self) -> int:
        return sum(sum(reasons.values()) for reasons in self.decisions.values())

    def latency_within(self, share: float) -> float | None:
        """The lowest bound that holds this share of the decisions, if any does."""
        total, below = sum(self.latencies), 0
        for bound, count in zip(BOUNDS, self.latencies, strict=False):
            below += count
            if total and below >= share * total:
                return bound
        return None


class Tally:
    """All that is counted for every decision, in plain integers."""

    def __init__(self) -> None:
        self.decisions: defaultdict[str, defaultdict[str, int]] = defaultdict(lambda: defaultdict(int))
        self.latencies = [0] * (len(BOUNDS) + 1)
        self.latency_sum = 0.0

    def watch(self, result: Result, call: Call, decision: Decision) -> None:
        self.decisions[decision.action][decision.reason] += 1

    def timed(self, seconds: float) -> None:
        self.latencies[bisect_left(BOUNDS, seconds)] += 1
        self.latency_sum += seconds


def usual_folder() -> Path:
    """Where this user's sidecars answer `status`, unless they are told another place. Raises `OSError`."""
    folder = Path(os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir(), f"streamconf-{os.geteuid()}")
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(f"{folder} is not a folder that is this user's alone")
    return folder
