"""Decides whether a telephone dialog should believe its speech recognizer."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamconf.engine import Engine
    from streamconf.errors import StreamconfError
    from streamconf.evaluation.figures import evaluate
    from streamconf.evaluation.spelling import Spellings
    from streamconf.events import Decision
    from streamconf.formats.labels import with_labels
    from streamconf.formats.log import read_log
    from streamconf.model import Model
    from streamconf.sidecar.clients.client import Client
    from streamconf.sidecar.clients.publisher import Publisher
    from streamconf.sidecar.server import Sidecar
    from streamconf.training.trainer import train

__all__ = [
    "Client",
    "Decision",
    "Engine",
    "Model",
    "Publisher",
    "Sidecar",
    "Spellings",
    "StreamconfError",
    "evaluate",
    "read_log",
    "train",
    "with_labels",
]

# Each name loads when it is first used, so that a sidecar never pays for numpy, nor a trainer for ZeroMQ.
_HOMES = {
    "Client": "sidecar.clients.client",
    "Decision": "events",
    "Engine": "engine",
    "Model": "model",
    "Publisher": "sidecar.clients.publisher",
    "Sidecar": "sidecar.server",
    "Spellings": "evaluation.spelling",
    "StreamconfError": "errors",
    "evaluate": "evaluation.figures",
    "read_log": "formats.log",
    "train": "training.trainer",
    "with_labels": "formats.labels",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamconf' has no attribute '{name}'")
    return getattr(importlib.import_module(f"streamconf.{_HOMES[name]}"), name)
