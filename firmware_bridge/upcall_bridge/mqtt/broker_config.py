"""A broker's address, credentials and TLS context. No error message or repr has the password."""

import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from upcall.errors import UpcallError

PASSWORD_VARIABLE = "UPCALL_MQTT_PASSWORD"
_DEFAULT_PORTS = {"mqtts": 8883, "mqtt": 1883}
_MAX_PASSWORD_BYTES = 65_535  # MQTT's limit.


@dataclass(frozen=True)
class BrokerConfig:
    """The connection is unencrypted if `tls_context` is None."""

    host: str
    port: int
    tls_context: ssl.SSLContext | None = None
    username: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls_context else 'mqtt'}://{host}:{self.port}"


class _ClosingSocket(ssl.SSLSocket):
    """Closes itself after a failed handshake, which paho leaves to the garbage collector."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


def load_broker_config(
    url: str,
    *,
    password_file: Path | None = None,
    ca_file: Path | None = None,
    cert_file: Path | None = None,
    key_file: Path | None = None,
) -> BrokerConfig:
    """Parse `url` and load the files, or raise UpcallError. A URL with no scheme uses TLS.

    The password is that in `password_file`, or else in `url`, or else in PASSWORD_VARIABLE.
    """
    parts, host, port = _parse_url(url)
    if parts.scheme == "mqtt" and (ca_file or cert_file or key_file):
        raise UpcallError("certificate files need TLS: the URL must start with mqtts://")
    password = unquote(parts.password or "") or os.environ.get(PASSWORD_VARIABLE)
    return BrokerConfig(
        host,
        port,
        _create_tls_context(ca_file, cert_file, key_file) if parts.scheme == "mqtts" else None,
        unquote(parts.username or "") or None,
        _read_password(password_file) if password_file else password or None,
    )


def _parse_url(url: str) -> tuple[SplitResult, str, int]:
    try:
        parts = urlsplit(url.strip() if "://" in url else f"mqtts://{url.strip()}")
        host, has_suffix = parts.hostname, parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme in _DEFAULT_PORTS and host and host.encode("idna") and not has_suffix:
            return parts, host, parts.port or _DEFAULT_PORTS[parts.scheme]
    except ValueError:
        pass  # Its text may quote the password.
    raise UpcallError(
        "the broker's URL must be mqtts://[USER@]HOST[:PORT], or mqtt://... for no TLS, with "
        "no path. Percent-encode any of / ? # in a user name or password"
    )


def _read_password(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_PASSWORD_BYTES + 1)
        password = content.decode("utf-8-sig").strip("\r\n")
    except OSError as error:
        raise UpcallError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError:
        raise UpcallError(f"{path} is not UTF-8: save it again in that encoding") from None
    if not password or "\n" in password or len(content) > _MAX_PASSWORD_BYTES:
        raise UpcallError(f"{path} must have one line, of 1 to {_MAX_PASSWORD_BYTES} bytes")
    return password


def _create_tls_context(
    ca_file: Path | None, cert_file: Path | None, key_file: Path | None
) -> ssl.SSLContext:
    if key_file and not cert_file:
        raise UpcallError(f"the key {key_file} needs its certificate file")
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UpcallError(f"{ca_file} must be a CA certificate in PEM format: {error}") from error
    context.sslsocket_class = _ClosingSocket
    if cert_file:
        try:
            context.load_cert_chain(cert_file, key_file, password="")  # Never prompt.
        except OSError as error:
            raise UpcallError(
                f"{cert_file} and {key_file or 'its key'} must be a certificate and its "
                f"unencrypted key in PEM format: {error}"
            ) from error
    return context
