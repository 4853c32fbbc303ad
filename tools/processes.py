"""Starting the programs that are timed, and reading what they use."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from select import select

STREAMCONF = sys.executable, "-m", "streamconf"
BASELINE = sys.executable, Path(__file__).parent / "benchmark" / "baselines.py"


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def cpu_seconds(pid: int) -> float:
    """Of all its threads so far, to the nanosecond: this is the clock that clock_getcpuclockid gives."""
    return time.clock_gettime((~pid << 3) | 2)


def megabytes(pid: int, field: str = "VmRSS") -> float:
    """Resident now, or at its peak with "VmHWM"."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def run(*command: object) -> tuple[float, float]:
    """The seconds of CPU that a command takes, and its peak megabytes."""
    before, peak = os.times(), 0.0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        ended = os.pidfd_open(process.pid)
        # Read while it lives: the peak that a wait reports is at least the size of this process.
        while not select([ended], [], [], 0.05)[0]:
            with suppress(IndexError):
                peak = megabytes(process.pid, "VmHWM")
        os.close(ended)
        if process.wait():
            raise RuntimeError(process.stderr.read().decode())
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system, peak


def versus(ours: float, theirs: float, digits: int = 0) -> str:
    return f"{ours:,.{digits}f} ({theirs / ours:.1f}x)"
