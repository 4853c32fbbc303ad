"""Putting a dispatcher together from the settings, with its engine, caller history and journal."""

import logging
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from streamconf.context.callers import Callers
from streamconf.context.calls import Calls
from streamconf.engine import Engine
from streamconf.hashing import hashing_key
from streamconf.model import Model
from streamconf.sidecar.dispatcher import Dispatcher
from streamconf.sidecar.sequences import Sequences
from streamconf.sidecar.settings import Settings
from streamconf.sidecar.storage.histories import Histories
from streamconf.sidecar.storage.journal import Journal
from streamconf.sidecar.storage.journal_folder import Folder
from streamconf.sidecar.storage.places import key_path, open_store

# With some 40 MB for the process itself, these keep a sidecar under 150 MB, however many calls never end.
CALL_MEMORY = 64 * 2**20  # some 12,000 live calls of seven turns
CALLER_MEMORY = 20 * 2**20  # some 50,000 callers
STORED_CALLER_MEMORY = 4 * 2**20  # a store is asked at each call anyway; this serves while it is out of reach

_log = logging.getLogger("streamconf")


def open_dispatcher(model: Model, settings: Settings) -> Dispatcher:
    """A dispatcher with its stores open and its live calls restored. Call it in a running loop, and `close` it."""
    counts = Counter[str]()
    sequences, path = Sequences(counts), key_path(settings)
    folder = histories = journal = None
    with ExitStack() as undo:
        if settings.journal is not None:
            folder = Folder(Path(settings.journal), round(settings.journal_max_mb * 2**20))
            undo.callback(folder.close)
            if path is not None and path.resolve().is_relative_to(folder.path.resolve()):
                _log.warning("The hashing key %s is inside the journal's folder: leave it out of any copy", path)
        key = None if path is None else hashing_key(path)
        stored = settings.store is not None or settings.state is not None
        callers = Callers(key, settings.ignore_callers, STORED_CALLER_MEMORY if stored else CALLER_MEMORY)
        if stored and key is not None:
            connect = partial(open_store, settings, key)
            histories = Histories(connect, callers, counts, settings.store_deadline, local=settings.store is None)
        undo.pop_all()
    model.warm_up(words=settings.words)
    engine = Engine(model, words=settings.words, calls=Calls(settings.idle, CALL_MEMORY), callers=callers)
    if folder is not None:
        journal = Journal(folder, sequences, counts)
        journal.restore(engine)
    return Dispatcher(engine, counts, sequences, histories, journal)
