"""Forgetting one caller, from outside any sidecar."""

import time
from contextlib import closing, suppress
from pathlib import Path

from streamconf.context.callers import Callers
from streamconf.errors import SetupError
from streamconf.formats.journal import files
from streamconf.hashing import hashing_key
from streamconf.sidecar.settings import Settings
from streamconf.sidecar.storage.histories import FRESH
from streamconf.sidecar.storage.places import key_path, open_store
from streamconf.sidecar.storage.sqlite import FILE_NAME

_PATIENCE = 30.0  # seconds, for a store that sidecars are writing


def forget_caller(caller: str, settings: Settings) -> tuple[bool, list[Path]]:
    """Delete a caller's history. Returns whether there was one, and the journal's files that hold their calls."""
    path = key_path(settings)
    if path is None or (settings.store is None and settings.state is None):
        raise SetupError("say where caller history is kept: give --state, or --store and --key-file, or --config")
    folder = Path(settings.state or "")
    for needed in [path] if settings.store else [folder, path, folder / FILE_NAME]:
        try:
            needed.stat()  # a mistyped folder must not be made, and then found to hold nothing
        except OSError as error:
            raise SetupError(f"{needed}: {error.strerror}") from None
    key = hashing_key(path)
    identity = Callers(key).identify(caller)
    if identity is None:
        raise SetupError("an empty or anonymous caller has no history")
    digest = identity[0]

    with closing(open_store(settings, key, _PATIENCE)) as store:
        found = store.forget(digest)
        # Sidecars save only what is new, so the history cannot come back. But each may have a last update on its way,
        # and trusts its copy in memory for a moment.
        time.sleep(FRESH)
        found |= store.forget(digest)
        store.scrub()
    return found, [] if settings.journal is None else _holding(Path(settings.journal), digest)


def _holding(folder: Path, digest: str) -> list[Path]:
    holding = []
    try:
        for file in files(folder):
            with suppress(FileNotFoundError):  # rotated away since the listing
                if digest.encode() in file.read_bytes():
                    holding.append(file)
    except OSError as error:
        raise SetupError(f"the history is gone, but {error.filename} cannot be searched: {error.strerror}") from None
    return holding
