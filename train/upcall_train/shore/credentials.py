"""The store's secret files: the ingest token, the cookie key and the logins."""

import hashlib
import hmac
import json
import re
import secrets
from pathlib import Path

from upcall.errors import UpcallError
from upcall.util.atomic_write import write_atomically
from upcall.util.file_lock import acquire_file_lock

TOKEN_NAME = "ingest.token"
COOKIE_KEY_NAME = "cookie.key"
LOGINS_NAME = "logins.json"
FIRST_LOGIN = "admin"
FIRST_PASSWORD_NAME = "admin.password"
_SECRET = re.compile(r"[A-Za-z0-9_-]{20,}")
_LOGIN_NAME = re.compile(r"\w[\w .@'-]{0,63}")


def write_private_file(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_text(text + "\n", "utf-8")


def load_secret(path: Path) -> str:
    """Return the secret in `path`, which is created if it does not exist."""
    if not path.exists():
        write_private_file(path, secrets.token_hex(24))
    if not _SECRET.fullmatch(secret := path.read_text("utf-8-sig", "replace").strip()):
        raise UpcallError(
            f"{path} must hold at least 20 letters, digits, - or _: delete it to get a new secret"
        )
    return secret


def compare_secrets(given: str, expected: str) -> bool:
    """Compare in constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def hash_password(password: str) -> str:
    # Passwords are 96 random bits and never chosen by users, so a slow hash would add nothing
    # but a way to exhaust the processor.
    return hashlib.sha256(password.encode(errors="replace")).hexdigest()


class Logins:
    """Password hashes by name. The file is read at each use, so changes need no restart."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / LOGINS_NAME

    def read_hashes(self) -> dict[str, str]:
        try:
            return dict(json.loads(self._path.read_bytes())) if self._path.exists() else {}
        except (ValueError, TypeError) as error:
            raise UpcallError(
                f"{self._path} is invalid: delete it and add the logins again"
            ) from error

    def create_first_login(self) -> None:
        if not self._path.exists():
            password = load_secret(self._path.with_name(FIRST_PASSWORD_NAME))
            self._write_hash(FIRST_LOGIN, hash_password(password))

    def reset_password(self, name: str) -> str:
        """Add the login `name` or replace its password, and return the password."""
        if not _LOGIN_NAME.fullmatch(name) or name != name.strip():
            raise UpcallError(
                f"a login name has 1 to 64 letters, digits, inner spaces or .@'-_, got {name!r}"
            )
        password = secrets.token_hex(12)
        self._write_hash(name, hash_password(password))
        return password

    def remove_login(self, name: str) -> None:
        if name not in self.read_hashes():
            raise UpcallError(f"there is no login {name!r} in {self._path}")
        self._write_hash(name, None)

    def _write_hash(self, name: str, password_hash: str | None) -> None:
        lock_path = self._path.with_suffix(".lock")
        with acquire_file_lock(lock_path, f"another process is changing {self._path}", 5):
            hashes = self.read_hashes()
            if hashes.pop(name, None) and name == FIRST_LOGIN:
                self._path.with_name(FIRST_PASSWORD_NAME).unlink(missing_ok=True)
            if password_hash:
                hashes[name] = password_hash
            write_private_file(self._path, json.dumps(hashes, indent=2))
