"""CURVE keys, in ZeroMQ's certificate format, which pyzmq and CZMQ also read.

The sidecar is the CURVE server on every socket, even one on which it connects. So all its peers are set up alike,
with a key pair of their own and the sidecar's public key, and one list says who is admitted.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import zmq

from streamconf.errors import SetupError
from streamconf.files import PathLike, replacing

SIDECAR, ALLOWED = "sidecar", "allowed"

_ENTRY = re.compile(rb"""^\s*(\w+)-key\s*=\s*["']?([-0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#]{40})["']?\s*$""", re.MULTILINE)


@dataclass(frozen=True)
class Key:
    """One end's key pair, as Z85 text. A peer's also holds the public key of the `sidecar` that it trusts."""

    public: bytes
    secret: bytes = field(repr=False)
    sidecar: bytes | None = None

    @classmethod
    def of_sidecar(cls, folder: PathLike) -> "Key":
        return cls(*_read(Path(folder, f"{SIDECAR}.key_secret"), "public", "secret"))

    @classmethod
    def of_peer(cls, file: PathLike) -> "Key":
        return cls(*_read(Path(file), "public", "secret", "sidecar"))


def allowed_keys(folder: PathLike) -> frozenset[bytes]:
    """The public keys that a sidecar admits."""
    return frozenset(_read(file, "public")[0] for file in Path(folder, ALLOWED).glob("*.key"))


def make_keys(folder: Path, peers: list[str]) -> list[Path]:
    """Make the sidecar's pair if the folder has none, and an allowed pair for each peer. Returns the new files."""
    for name in peers:
        if name.lower() == SIDECAR or not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise SetupError(f"{name!r} cannot name a peer: use letters, digits, '.', '-' and '_', and not '{SIDECAR}'")
        for file in (folder / f"{name}.key_secret", folder / ALLOWED / f"{name}.key"):
            if file.exists():
                raise SetupError(f"{file} exists, and would be lost; delete it first to replace that key")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        (folder / ALLOWED).mkdir(exist_ok=True)
    except OSError as error:
        raise SetupError(f"cannot make {error.filename}: {error.strerror}") from None
    made = []
    own = folder / f"{SIDECAR}.key_secret"
    if not own.exists():
        made += _write_pair(own, folder / f"{SIDECAR}.key", None)
    sidecar = Key.of_sidecar(folder).public
    for name in dict.fromkeys(peers):
        made += _write_pair(folder / f"{name}.key_secret", folder / ALLOWED / f"{name}.key", sidecar)
    return made


def _write_pair(secret_file: Path, public_file: Path, sidecar: bytes | None) -> list[Path]:
    public, secret = zmq.curve_keypair()
    metadata = b"metadata\n" + (b'    sidecar-key = "%s"\n' % sidecar if sidecar else b"")
    certificate = metadata + b'curve\n    public-key = "%s"\n' % public
    with replacing(secret_file, 0o600) as file:  # pyzmq's own writer leaves a secret open to every user
        file.write(b"# ZeroMQ CURVE secret certificate\n" + certificate + b'    secret-key = "%s"\n' % secret)
    with replacing(public_file) as file:
        file.write(b"# ZeroMQ CURVE public certificate\n" + certificate)
    return [secret_file, public_file]


def _read(file: Path, *names: str) -> list[bytes]:
    try:
        found = {name.decode(): key for name, key in _ENTRY.findall(file.read_bytes())}
        mode = file.stat().st_mode
    except OSError as error:
        raise SetupError(f"{file}: {error.strerror}; `streamconf keys` makes keys") from None
    for name in names:
        if name not in found:
            raise SetupError(f"{file} holds no {name}-key of 40 characters; `streamconf keys` makes keys")
    if "secret" in names:
        if mode & 0o007:
            raise SetupError(f"{file} is a secret, but is open to every user: run chmod o= on it")
        if not _is_pair(found["public"], found["secret"]):
            raise SetupError(f"{file} is damaged: its public and secret keys do not belong together")
    return [found[name] for name in names]


def _is_pair(public: bytes, secret: bytes) -> bool:
    try:
        return zmq.curve_public(secret) == public
    except zmq.ZMQError:
        return False
