"""Where the settings keep caller history and its hashing key."""

from pathlib import Path

from streamconf.errors import SetupError
from streamconf.sidecar.settings import Settings
from streamconf.sidecar.storage.redis import RedisStore
from streamconf.sidecar.storage.sqlite import SqliteStore
from streamconf.sidecar.storage.store import Store


def open_store(settings: Settings, key: bytes, patience: float = 0.05) -> Store:
    """Where these settings keep caller history. `patience` is for a file that another process writes."""
    retention = settings.retention_days * 86_400
    if settings.store is not None:
        return RedisStore(settings.store, key, retention)
    return SqliteStore(Path(settings.state or ""), key, retention, patience)


def key_path(settings: Settings) -> Path | None:
    """Where the hashing key is kept. None if no hash outlasts the process."""
    if settings.key_file is not None:
        return Path(settings.key_file)
    if settings.state is not None:
        return Path(settings.state) / "key"
    if settings.store is not None:
        raise SetupError("boxes that share a `store` must hash caller ids alike: give each a copy of one `key_file`")
    # Beside the journal and not in it: with the key, whoever is given a copy could try every telephone number.
    return None if settings.journal is None else Path(f"{Path(settings.journal).resolve()}.key")
