"""Parse `[alerts]` in the store's settings. No error message quotes a secret."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from upcall.errors import UpcallError
from upcall_train.shore.alerts.dispatcher import Destination
from upcall_train.shore.alerts.mail import MailDestination, MailServer
from upcall_train.shore.alerts.webhook import FORMATS, WebhookDestination
from upcall_train.shore.service import SETTINGS_NAME

_SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_ADDRESS = re.compile(r"[\w.!#$%&'*+/^`{|}~=-]+@[a-zA-Z0-9.-]+", re.ASCII)
_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[\da-fA-F]*(:[\da-fA-F]*){2,7}", re.ASCII)
_TYPE_NAMES = {str: "a quoted string", int: "an integer", dict: "a table"}


@dataclass(frozen=True)
class AlertSettings:
    destinations: tuple[Destination, ...]
    urgent_labels: frozenset[str]
    digest_interval_s: float

    def is_urgent(self, label: str) -> bool:
        return label.lower() in self.urgent_labels


class _Table:
    """A TOML table that may have only `keys`."""

    def __init__(self, name: str, values: object, *keys: str) -> None:
        self._name = name
        if not isinstance(values, dict):
            raise UpcallError(f"{name} in {SETTINGS_NAME} must be a table, written [{name}]")
        if unknown_keys := values.keys() - keys:
            raise self.create_error(min(unknown_keys), f"one of the keys {', '.join(keys)}")
        self._values = values

    def create_error(self, key: str, expected: str) -> UpcallError:
        return UpcallError(f"{key} under [{self._name}] in {SETTINGS_NAME} must be {expected}")

    def get_value[T](self, key: str, default: T) -> T:
        if type(value := self._values.get(key, default)) is not type(default):
            raise self.create_error(key, _TYPE_NAMES[type(default)])
        return value

    def get_choice(self, key: str, *choices: str) -> str:
        if (value := self.get_value(key, choices[0]).strip().lower()) not in choices:
            raise self.create_error(key, f"one of {', '.join(choices)}, got {value!r}")
        return value

    def get_integer(self, key: str, default: int, minimum: int, maximum: int) -> int:
        if not minimum <= (value := self.get_value(key, default)) <= maximum:
            raise self.create_error(key, f"in [{minimum}, {maximum}], got {value}")
        return value

    def get_strings(self, key: str, default: str = "") -> list[str]:
        """Accept an array, or one string of items separated by commas or semicolons."""
        value = self._values.get(key, default)
        items = re.split("[,;]", value) if isinstance(value, str) else value
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise self.create_error(key, "an array of quoted strings")
        return [item.strip() for item in items if item.strip()]

    def get_addresses(self, key: str) -> list[str]:
        addresses = self.get_strings(key)
        for address in addresses or [""]:
            if not _ADDRESS.fullmatch(address):
                raise self.create_error(key, f"like name@example.org, got {address!r}")
        return list({address.lower(): address for address in addresses}.values())

    def get_url(self, key: str) -> str:
        url = self.get_value(key, "").strip()
        try:
            parts = urlsplit(url)
            is_valid = re.fullmatch("(?i)https?://[!-~]+", url) and "@" not in parts.netloc
            if is_valid and _HOST.fullmatch(parts.hostname or "") and parts.port != 0:
                return url
        except ValueError:
            pass  # Its text may quote the URL.
        raise self.create_error(key, "https://HOST/PATH or http://..., in ASCII with no spaces")


def parse_alert_settings(settings: Mapping[str, Any], directory: Path) -> AlertSettings:
    """`settings` is the whole file. A relative `ca_file` is in `directory`."""
    keys = "page_url", "urgent_labels", "digest_minutes", "ca_file", "email", "webhooks"
    table = _Table("alerts", settings.get("alerts", {}), *keys)
    page_url = table.get_url("page_url").rstrip("/") if table.get_value("page_url", "") else ""
    ca_file = table.get_value("ca_file", "")
    try:
        tls_context = ssl.create_default_context()
        if ca_file:
            tls_context.load_verify_locations(directory / ca_file)
    except OSError as error:
        raise table.create_error("ca_file", f"a certificate in PEM format: {error}") from error
    destinations: list[Destination] = []
    if email := table.get_value("email", dict[str, Any]()):
        destinations += _parse_email(email, tls_context, page_url)
    webhooks = table.get_value("webhooks", dict[str, Any]())
    if any(not isinstance(values, dict) for values in webhooks.values()):
        raise table.create_error("webhooks", "named tables, each written [alerts.webhooks.NAME]")
    for name, values in webhooks.items():
        webhook = _Table(f"alerts.webhooks.{name}", values, "url", "format")
        url, body_format = webhook.get_url("url"), webhook.get_choice("format", *FORMATS)
        destinations.append(
            WebhookDestination(f"webhook {name}", url, body_format, tls_context, page_url)
        )
    return AlertSettings(
        tuple(destinations),
        frozenset(label.lower() for label in table.get_strings("urgent_labels", "upcall")),
        60 * table.get_integer("digest_minutes", 30, 0, 1440),
    )


def _parse_email(values: object, tls_context: ssl.SSLContext, page_url: str) -> list[Destination]:
    keys = "to", "from", "host", "port", "security", "username", "password"
    table = _Table("alerts.email", values, *keys)
    if not _HOST.fullmatch(host := table.get_value("host", "").strip()):
        raise table.create_error("host", "a host name with no scheme or port")
    # Port 465 has implicit TLS (RFC 8314), so STARTTLS there would only time out.
    choices = ("tls", "starttls") if table.get_value("port", 0) == 465 else ("starttls", "tls")
    security = table.get_choice("security", *choices, "none")
    port = table.get_integer("port", _SMTP_PORTS[security], 1, 65_535)
    username, password = table.get_value("username", ""), table.get_value("password", "")
    if bool(username) != bool(password):
        raise table.create_error("password", "given together with username")
    if not (username + password).isascii():  # smtplib cannot send anything else.
        raise table.create_error("username and password", "ASCII")
    if password and security == "none":
        raise table.create_error("security", "starttls or tls, to protect the password")
    sender, *other_senders = table.get_addresses("from")
    if other_senders:
        raise table.create_error("from", "one address")
    server = MailServer(host, port, security, tls_context, sender, username, password)
    return [MailDestination(address, server, page_url) for address in table.get_addresses("to")]
