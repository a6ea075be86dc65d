"""The user's Ed25519 key, and the keys that this machine trusts.

Public keys are 64 hexadecimal digits. Each purpose signs under its own prefix, so that a
signature over a model is never valid for a command.
"""

import logging
import os
import re
import tempfile
from contextlib import suppress
from enum import Enum
from pathlib import Path

from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey

from upcall.errors import UpcallError
from upcall.util.atomic_write import write_atomically

_SECRET_TAG = "upcall-secret-key-1"
_PUBLIC_TAG = "upcall-public-key-1"


class Purpose(Enum):
    MODEL = b"upcall model 1\0"
    COMMAND = b"upcall command 1\0"


def get_key_directory() -> Path:
    """Return $UPCALL_HOME, or else `upcall` in the user's configuration directory."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("UPCALL_HOME") or config / "upcall")


def _read_key(path: Path, tag: str) -> bytes:
    match = re.fullmatch(rf"{tag} ([0-9a-f]{{64}})\s*", path.read_text(errors="replace"))
    if not match:
        raise UpcallError(f"{path} is not an {tag} file: restore it from a backup or remove it")
    return bytes.fromhex(match[1])


def _load_signing_key() -> SigningKey:
    path = get_key_directory() / "secret.key"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The temporary file has mode 0600, and link() never replaces another process's key.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as key_file:
            print(_SECRET_TAG, bytes(SigningKey.generate()).hex(), file=key_file, flush=True)
            os.fsync(key_file.fileno())
            with suppress(FileExistsError):
                os.link(key_file.name, path)
    return SigningKey(_read_key(path, _SECRET_TAG))


def get_public_key() -> str:
    """Return the user's public key. The key pair is generated on first use."""
    return bytes(_load_signing_key().verify_key).hex()


def sign_message(purpose: Purpose, message: bytes) -> bytes:
    """Return the user's 64-byte signature."""
    return _load_signing_key().sign(purpose.value + message).signature


def add_trusted_key(key: str) -> None:
    """Let this machine run native code and commands signed by a public key."""
    key = key.strip().lower()
    if not re.fullmatch("[0-9a-f]{64}", key):
        raise UpcallError("a public key is 64 hexadecimal digits: `upcall key` prints yours")
    with write_atomically(get_key_directory() / "trusted" / f"{key}.pub") as temporary_path:
        temporary_path.write_text(f"{_PUBLIC_TAG} {key}\n")


def remove_trusted_key(key: str) -> None:
    """Undo `add_trusted_key`."""
    key_paths = {path.stem: path for path in get_key_directory().glob("trusted/*.pub")}
    if key.lower() not in key_paths:
        raise UpcallError(f"{key} was never added: `upcall trust` lists the trusted keys")
    key_paths[key.lower()].unlink()


def list_trusted_keys() -> list[str]:
    """Return the user's own key and those added. An unreadable key file is logged and skipped."""
    directory, keys = get_key_directory(), []
    for path in (*directory.glob("secret.key"), *sorted(directory.glob("trusted/[!.]*.pub"))):
        try:
            is_public = path.suffix == ".pub"
            keys.append(_read_key(path, _PUBLIC_TAG).hex() if is_public else get_public_key())
        except (UpcallError, OSError) as error:
            logging.getLogger(__name__).warning("%s", error)
    return keys


def verify_signature(key: str, purpose: Purpose, message: bytes, signature: bytes) -> bool:
    """Return whether `signature` is valid for `key`, which need not be trusted."""
    try:
        VerifyKey(bytes.fromhex(key)).verify(purpose.value + message, signature)
    except (BadSignatureError, ValueError):
        return False
    return True


def has_trusted_signature(purpose: Purpose, message: bytes, signature: bytes) -> bool:
    """Return whether `signature` is valid for any key that this machine trusts."""
    return any(verify_signature(key, purpose, message, signature) for key in list_trusted_keys())
