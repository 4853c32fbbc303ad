"""What an operator can set. Each field is at once a keyword, a key of the file, a variable and a flag."""

# ruff: noqa: RUF009 (`_is` gives a dataclass field)

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from streamconf.errors import SetupError
from streamconf.files import PathLike as File
from streamconf.measures.measure import MEASURES, Measure, MeasureName


class About(NamedTuple):
    """`kind` is the type of a value as it is written, or its choices. A `secret` has no flag: `ps` would show it."""

    kind: type | tuple[str, ...]
    metavar: str | None
    help: str
    secret: bool


def _is(default: Any, kind: type | tuple[str, ...], metavar: str | None, help: str, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"about": About(kind, metavar, help, secret)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `Sidecar`, each beside its default."""

    events: str | Sequence[str] = _is((), list, "ENDPOINT", "Subscribe to a publisher of events.")
    decisions: str | None = _is(None, str, "ENDPOINT", "Publish decisions here.")
    requests: str | None = _is(None, str, "ENDPOINT", "Answer REQ and DEALER peers here.")
    http: str | None = _is(None, str, "ADDRESS", "Also answer over HTTP, at HOST:PORT.")
    http_token_file: File | None = _is(None, Path, "FILE", "Holds the token that HTTP clients must send.")
    http_token: str | None = _is(None, str, None, "That token itself.", secret=True)

    group: str | None = _is(None, str, "NAME", "Open ipc files to this group, and not only to our own user.")
    keys: File | None = _is(None, Path, "FOLDER", "Encrypt every TCP endpoint, and admit only the keys listed here.")
    insecure: bool = _is(False, bool, None, "Allow plain TCP off loopback, for anyone to read and write.")

    words: bool = _is(False, bool, None, "Give each word's confidence, and name the weakest.")
    shadow: File | None = _is(None, Path, "MODEL", "A candidate that decides beside the live model, and is not obeyed.")
    idle: float = _is(900.0, float, "SECONDS", "A call without an event for this long is over.")

    state: File | None = _is(None, Path, "FOLDER", "Keep caller history here; else it lasts as long as the process.")
    store: str | None = _is(None, str, "URL", "Keep caller history in Valkey or Redis, for a fleet.")
    key_file: File | None = _is(None, Path, "FILE", "The key that hashes caller ids, which a fleet shares.")
    store_deadline: float = _is(0.1, float, "SECONDS", "The longest that a call waits for its caller's history.")
    retention_days: float = _is(90, float, "DAYS", "Forget a caller who has not been heard for this long.")
    ignore_callers: Sequence[str] = _is((), list, "ID", "A caller id that stands for many people, and gets no history.")
    journal: File | None = _is(None, Path, "FOLDER", "Record events and decisions here, transcripts included.")
    journal_max_mb: float = _is(1024, float, "MB", "Past this size, the journal's oldest files are deleted.")

    metrics: str | None = _is(None, str, "ADDRESS", "Serve /metrics, /healthz, /readyz and /status at HOST:PORT.")
    public_metrics: bool = _is(False, bool, None, "Allow that address to be off loopback.")
    status_socket: File | None = _is(None, Path, "PATH", "Answer `status` at this path, and not at the usual one.")

    def __post_init__(self) -> None:
        for name in ("idle", "store_deadline", "retention_days", "journal_max_mb"):
            if not 0 < getattr(self, name) < math.inf:
                raise SetupError(f"`{name}` must be a number above 0")
        for name in ("events", "ignore_callers"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(dict.fromkeys(given)))
        if self.events and not self.decisions:
            raise SetupError("events need somewhere for their decisions to go: give `decisions` too")
        endpoints = [name for name in (*self.events, self.decisions, self.requests) if name]
        for name in endpoints:
            if endpoints.count(name) > 1 and not name.endswith((":*", ":0")):
                raise SetupError(f"{name} is given twice: events, decisions and requests each need their own endpoint")
        if self.http_token and self.http_token_file:
            raise SetupError("give either `http_token` or `http_token_file`")


@dataclass(frozen=True, kw_only=True)
class ServiceSettings(Settings):
    """What `serve` adds: the model to start with, and its log."""

    model: File | None = _is(None, Path, "MODEL", "A trained model. It is read again when it changes, and on SIGHUP.")
    threshold: float | None = _is(None, float, "X", "Instead of a model: accept at this confidence.")
    score: MeasureName | None = _is(None, MEASURES, None, "With a threshold: its measure, if not the recognizer's.")
    max_reprompts: int | None = _is(None, int, "N", "With a threshold: reprompts in a row before a reject, if not 2.")
    reject_below: float | None = _is(None, float, "X", "With a threshold: reject at once under this confidence.")
    log_format: str = _is(
        "auto", ("auto", "json", "plain"), None, "Of the log; auto is plain at a terminal, else json."
    )
    log_level: str = _is("info", ("info", "warning", "error"), None, "The least grave that is logged.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.model is None) == (self.threshold is None):
            raise SetupError("give either --model or --threshold")
        if not (self.events or self.requests or self.http):
            raise SetupError("nothing would reach the sidecar: give --requests, or --events and --decisions, or --http")
        if self.threshold is not None:
            self._check_threshold(self.threshold)
        elif given := [name for name in WITH_THRESHOLD if getattr(self, name) is not None]:
            raise SetupError(f"`{given[0]}` goes with a threshold; a model has its own, which `train` sets")

    @property
    def measure(self) -> Measure:
        return Measure(self.score or "recognizer")

    def _check_threshold(self, threshold: float) -> None:
        share = self.measure.name in ("recognizer", "posterior", "lattice")
        for name, value in {"threshold": threshold, "reject_below": self.reject_below}.items():
            if value is not None and not (0 <= value <= 1 if share else math.isfinite(value)):
                raise SetupError(f"`{name}` must be {'a confidence from 0 to 1' if share else 'a finite number'}")
        if self.reject_below is not None and self.reject_below > threshold:
            raise SetupError("`reject_below` cannot be above the threshold")
        if self.max_reprompts is not None and not 0 <= self.max_reprompts < 2**31:
            raise SetupError("`max_reprompts` must be a count, from 0")


WITH_THRESHOLD = ("threshold", "score", "max_reprompts", "reject_below")
ABOUT: dict[str, About] = {setting.name: setting.metadata["about"] for setting in fields(ServiceSettings)}
