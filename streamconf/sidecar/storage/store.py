"""Caller history that outlasts the process, under hashed ids: what any store does."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Protocol

import msgspec

from streamconf.context.callers import History, Observation
from streamconf.errors import SetupError

VERSION = 1

Observations = Sequence[tuple[str, Observation]]

_unpack = msgspec.json.Decoder(History).decode


class StoreError(SetupError):
    """The store cannot be read or written just now."""


class UnfitStoreError(StoreError):
    """The store will not work until someone acts: it is too new, say, or belongs to another key."""


class Store(Protocol):
    """Its methods block, are called one at a time, connect when they need to, and raise `StoreError`."""

    def load(self, digests: Sequence[str]) -> dict[str, History]:
        """The histories of those callers who have one, and were heard within the retention."""

    def save(self, observations: Observations, batch: int) -> None:
        """Add these to their callers' histories, all or none. What others added meanwhile counts too.

        After a failure, give the same observations again under the same `batch`, and they count once.
        """

    def sweep(self) -> None:
        """Delete some of what is past the retention."""

    def forget(self, digest: str) -> bool:
        """Delete a caller's history, and say whether there was one."""

    def scrub(self) -> None:
        """Leave no trace of what was deleted, as far as this store can. It may take seconds."""

    def close(self) -> None: ...


def updated(histories: Mapping[str, History], observations: Observations) -> dict[str, History]:
    """The histories after the observations, with new ones for new callers."""
    after = dict(histories)
    for digest, seen in observations:
        if digest not in after:
            after[digest] = History()
        after[digest].observe(seen)
    return after


def unpacked(rows: Iterable[tuple[str, str | bytes | None]]) -> dict[str, History]:
    """Stored histories. A damaged one counts as none, lest it fail every batch that its caller is in."""
    histories = {}
    for digest, packed in rows:
        if packed is not None:
            with suppress(msgspec.DecodeError):
                histories[digest] = _unpack(packed)
    return histories


def key_name(key: bytes) -> str:
    """Tells one hashing key from another, and gives nothing of it away."""
    return blake2b(key=key, person=b"key name", digest_size=8).hexdigest()


def check_version(where: object, version: int) -> None:
    if version > VERSION:
        raise UnfitStoreError(f"{where} has version {version}, newer than {VERSION}: upgrade streamconf")


def check_key(where: object, stored: str, own: str) -> None:
    if stored != own:
        raise UnfitStoreError(
            f"{where} holds callers hashed with another key, so none would be found: "
            "give the same `key_file` as the sidecar that began it, or use an empty store"
        )
