"""Caller history in Valkey or Redis, which a fleet of boxes shares."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import msgspec

from streamconf.context.callers import History
from streamconf.errors import SetupError, require
from streamconf.sidecar.storage.store import (
    VERSION,
    Observations,
    StoreError,
    UnfitStoreError,
    check_key,
    check_version,
    key_name,
    unpacked,
    updated,
)

_ABOUT = "streamconf:about"  # the format's version and the hashing key's name
_CALLER = "streamconf:caller:"
_SAVED = "streamconf:saved:"  # a sidecar's last batch

_TIMEOUT = 1.0  # seconds; only the store's thread waits this long, never a call
_TRIES = 5  # of a save that meets another box's
_DOUBT_LASTS = 7 * 86_400  # seconds for which a batch that is sent again is known


class RedisStore:
    """A save reads, updates and writes under WATCH, so no box overwrites another. The server sees to the retention."""

    def __init__(self, url: str, key: bytes, retention: float) -> None:
        self._redis = require("redis", "redis", "leave out `store`, and keep history in `state`")
        self._key = key_name(key)
        self._retention_ms = max(1, min(round(1000 * retention), 2**53))
        self._saved = _SAVED + secrets.token_hex(8)
        try:
            parts = urlsplit(url)
            if parts.scheme != "unix" and "@" in parts.path + parts.fragment + parts.query.partition("password=")[0]:
                raise ValueError  # the rest of a password would be taken for a host, and shown
            self._client = self._redis.Redis.from_url(
                re.sub("^valkey", "redis", url),
                socket_timeout=_TIMEOUT,
                socket_connect_timeout=_TIMEOUT,
                retry=self._redis.retry.Retry(self._redis.backoff.NoBackoff(), 0),
                protocol=2,
            )
            pool = self._client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # refuses unknown options, and connects to nothing
        except (ValueError, TypeError, self._redis.RedisError):
            raise SetupError(  # neither the URL nor the error is quoted: either may hold the password
                "`store` must be a URL such as redis://:PASSWORD@HOST:6379/0, or begin rediss://, valkey://, "
                "valkeys:// or unix://; write any of / ? # @ in a password as %2F %3F %23 %40"
            ) from None
        self._password = pool.connection_kwargs.get("password")
        self._name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def load(self, digests: Sequence[str]) -> dict[str, History]:
        with self._explained():
            about, *found = self._client.mget(_ABOUT, *_keys(digests))
            self._check(about)
            return unpacked(zip(digests, found, strict=True))

    def save(self, observations: Observations, batch: int) -> None:
        with self._explained():
            for _ in range(_TRIES):
                try:
                    with self._client.pipeline() as transaction:
                        return self._save(transaction, observations, batch)
                except self._redis.WatchError as error:
                    if isinstance(error.__context__, self._redis.RedisError):  # how it reports a lost connection
                        raise error.__context__ from None
            raise StoreError(f"{self._name}: other boxes keep updating the same callers")

    def sweep(self) -> None:
        """Keys expire by themselves."""

    def forget(self, digest: str) -> bool:
        self.load([])
        with self._explained():
            return bool(self._client.delete(_CALLER + digest))

    def scrub(self) -> None:
        """The server's own files are its operator's to rewrite."""

    def close(self) -> None:
        self._client.close()

    def _save(self, transaction: Any, observations: Observations, batch: int) -> None:
        digests = list(dict(observations))
        transaction.watch(self._saved, *_keys(digests))
        about, saved, *found = transaction.mget(_ABOUT, self._saved, *_keys(digests))
        self._check(about)
        if saved == b"%d" % batch:  # it went through before, and only the answer was lost
            return
        transaction.multi()
        for digest, history in updated(unpacked(zip(digests, found, strict=True)), observations).items():
            transaction.set(_CALLER + digest, msgspec.json.encode(history), px=self._retention_ms)
        transaction.set(self._saved, batch, ex=_DOUBT_LASTS)
        transaction.execute()

    def _check(self, about: bytes | None) -> None:
        """Made with every exchange: the server may have been emptied, and begun again by another box."""
        if about is None:
            self._client.set(_ABOUT, f"{VERSION} {self._key}", nx=True)
            about = self._client.get(_ABOUT)
        match = re.match(r"([0-9]{1,9}) (\w*)", (about or b"").decode(errors="replace"))
        if match is None:
            raise UnfitStoreError(f"{self._name}: the key {_ABOUT} is not as streamconf wrote it")
        check_version(self._name, int(match[1]))
        check_key(self._name, match[2], self._key)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self._redis.RedisError, OSError) as error:
            # A failed transaction's error quotes the command first, with a caller's hash and history.
            why = str(error).rpartition("caused error: ")[2]
            why = why.replace(self._password, "***") if self._password else why
            unfit = isinstance(error, self._redis.AuthenticationError | self._redis.exceptions.NoPermissionError)
            raise (UnfitStoreError if unfit else StoreError)(f"{self._name}: {why}") from None


def _keys(digests: Sequence[str]) -> list[str]:
    return [_CALLER + digest for digest in digests]
