"""The model file: one MessagePack map, with versions and a checksum around the model."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

import msgspec

from streamconf.context import features
from streamconf.errors import ModelError
from streamconf.files import PathLike, replacing

FORMAT = "streamconf-model"
VERSION = 1
MAX_BYTES = 64 * 2**20

_Model = TypeVar("_Model", bound=msgspec.Struct)
_pack = msgspec.msgpack.Encoder(order="deterministic").encode


class _Header(msgspec.Struct):
    """All that a file of any version is sure to hold."""

    format: str
    version: int


class _Envelope(_Header):
    features: int
    checksum: str  # SHA-256 of the bytes of `model`
    model: msgspec.Raw


def checksum(model: msgspec.Struct) -> str:
    return sha256(_pack(model)).hexdigest()


def save(path: PathLike, model: msgspec.Struct) -> None:
    with replacing(path) as file:
        file.write(_pack(_Envelope(FORMAT, VERSION, features.VERSION, checksum(model), msgspec.Raw(_pack(model)))))


def load(path: PathLike, kind: type[_Model], check: Callable[[_Model], None]) -> _Model:
    """The model in a file. `check` raises `ValueError` for one that is well formed but unsound."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from None
    if FORMAT.encode() not in data[:64]:
        raise ModelError(f"{path} is not a streamconf model")
    if len(data) > MAX_BYTES:
        raise ModelError(f"{path} is over the limit of {MAX_BYTES:,} bytes for a model")
    try:
        _check_version(path, "format", msgspec.msgpack.decode(data, type=_Header).version, VERSION)
        envelope = msgspec.msgpack.decode(data, type=_Envelope)
        _check_version(path, "feature", envelope.features, features.VERSION)
        if sha256(envelope.model).hexdigest() != envelope.checksum:
            raise ValueError("its checksum does not match")
        model = msgspec.msgpack.decode(envelope.model, type=kind)
        check(model)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ModelError(f"{path} is damaged: {error}. Copy it again, or train it again") from None
    return model


def _check_version(path: PathLike, what: str, found: int, known: int) -> None:
    if found > known:
        raise ModelError(f"{path} has {what} version {found}, newer than this streamconf's {known}: upgrade streamconf")
    if found != known:
        raise ValueError(f"there is no {what} version {found}")
