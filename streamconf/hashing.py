"""The key that hashes caller ids. Without it, no store, journal or harvest says who anyone is."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from streamconf.errors import SetupError


def hashing_key(path: Path) -> bytes:
    """The key in a file, which is made if it is not there."""
    try:
        if not path.exists():
            _make_key(path)
        key = bytes.fromhex(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SetupError(f"cannot keep the hashing key in {path} (`key_file`): {error.strerror}") from None
    except ValueError:
        key = b""
    if len(key) != 32:
        raise SetupError(f"{path} must hold a hashing key: 64 hexadecimal digits")
    return key


def _make_key(path: Path) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(secrets.token_hex(32), file=file, flush=True)
            os.fsync(file.fileno())
        with suppress(FileExistsError):  # unlike renaming, this leaves two sidecars that start together with one key
            path.hardlink_to(draft)
    finally:
        draft.unlink(missing_ok=True)
