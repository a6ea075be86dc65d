"""Send a command to a modem through Rock7's or Cloudloop's API."""

import json
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

from upcall.errors import UpcallError
from upcall_bridge.errors import LinkError
from upcall_bridge.wire.records import truncate_utf8
from upcall_train.shore.service import SETTINGS_NAME

_TIMEOUT_S = 15
_MAX_RESPONSE_BYTES = 65_536
_LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")


@dataclass(frozen=True)
class Rock7Api:
    url: str
    username: str
    password: str = field(repr=False)

    def send_command(self, command: sqlite3.Row) -> None:
        fields = {"imei": command["device"], "data": command["data"].hex()}
        fields |= {"username": self.username, "password": self.password}
        response = _post_form(self.url, fields)
        if not response.startswith("OK,"):
            raise LinkError(f"Rock7 answered {_quote_response(response, self.password)}")


@dataclass(frozen=True)
class CloudloopApi:
    url: str
    token: str = field(repr=False)

    def send_command(self, command: sqlite3.Row) -> None:
        fields = {"token": self.token, "thing": command["thing"], "message": command["data"].hex()}
        response = _post_form(self.url, fields)
        try:
            result = json.loads(response)
        except ValueError:
            result = None
        if not isinstance(result, dict) or result.get("error"):
            raise LinkError(f"Cloudloop answered {_quote_response(response, self.token)}")


def load_api(name: str, section: Any) -> Rock7Api | CloudloopApi:
    """Parse the section `name` of the settings. No error message has a secret."""
    api_class = Rock7Api if name == "rock7" else CloudloopApi
    keys = list(api_class.__dataclass_fields__)
    if (
        not isinstance(section, Mapping)
        or section.keys() != set(keys)
        or not all(isinstance(value, str) and value for value in section.values())
    ):
        raise UpcallError(f"[{name}] in {SETTINGS_NAME} must have the strings {', '.join(keys)}")
    if not _is_private_url(section["url"]):
        raise UpcallError(f"[{name}] url in {SETTINGS_NAME} must be https://HOST/PATH")
    return api_class(**section)


def _is_private_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_local = parts.scheme == "http" and parts.hostname in _LOOPBACK_HOSTS
    return (
        bool(parts.hostname) and "@" not in parts.netloc and (parts.scheme == "https" or is_local)
    )


def _post_form(url: str, fields: Mapping[str, str]) -> str:
    try:
        with urlopen(url, urlencode(fields).encode(), timeout=_TIMEOUT_S) as response:
            return str(response.read(_MAX_RESPONSE_BYTES).decode(errors="replace")).strip()
    except HTTPError as error:
        error.close()
        raise LinkError(f"{urlsplit(url).hostname} answered HTTP {error.code}") from None
    except (OSError, HTTPException, ValueError) as error:
        cause = error if isinstance(error, OSError) else type(error).__name__
        raise LinkError(f"the request to {urlsplit(url).hostname} failed: {cause}") from None


def _quote_response(response: str, secret: str) -> str:
    return truncate_utf8(response.replace(secret, "***"), 200) or "nothing"
