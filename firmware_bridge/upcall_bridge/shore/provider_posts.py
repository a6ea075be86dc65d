"""Parse the bodies of Rock7's form and JSON posts, and of Cloudloop's Lingo JSON."""

import base64
import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl

from upcall_bridge.errors import MessageError
from upcall_bridge.shore.payload import Payload, Source
from upcall_bridge.wire.records import truncate_utf8

_MAX_IDENTIFIER_BYTES = 64
_TIME_FIELDS = ("year", "month", "day", "hour", "minute", "second")


def parse_post(body: str) -> Payload:
    """Raise MessageError unless `body` has a payload. Invalid metadata is only left out."""
    body = body.strip()
    try:
        fields = json.loads(body) if body.startswith("{") else dict(parse_qsl(body, True))
    except (ValueError, RecursionError) as error:
        raise MessageError(f"the post is invalid JSON: {error}") from error
    return parse_post_fields(fields)


def parse_post_fields(fields: object) -> Payload:
    if isinstance(fields, dict):
        if fields.keys() & {"sbd", "imt", "message"}:
            return _parse_cloudloop(fields)
        if fields.keys() & {"data", "imei"}:
            return _parse_rock7(fields)
    raise MessageError("the post has neither Rock7's `data` field nor Cloudloop's `message`")


def _parse_rock7(fields: Mapping[str, Any]) -> Payload:
    try:
        data = bytes.fromhex(fields.get("data") or "")
    except (ValueError, TypeError) as error:
        raise MessageError("`data` must be hexadecimal, with two digits per byte") from error
    session_s = None
    with suppress(ValueError):
        session = datetime.strptime(str(fields.get("transmit_time")), "%y-%m-%d %H:%M:%S")
        session_s = session.replace(tzinfo=UTC).timestamp()
    return Payload(
        data,
        Source.ROCK7,
        _parse_identifier(fields.get("imei")),
        "",
        _parse_momsn(fields.get("momsn")),
        session_s,
        *_parse_position(fields, "iridium_"),
    )


def _parse_cloudloop(fields: Mapping[str, Any]) -> Payload:
    try:  # The padding may be missing, and the decoder ignores an excess.
        data = base64.b64decode((fields.get("message") or "") + "==", altchars="-_")
    except (ValueError, TypeError) as error:
        raise MessageError("`message` must be base64") from error
    sbd, identity = _get_object(fields, "sbd"), _get_object(fields, "identity")
    session = _get_object(sbd, "sessionAt") or _get_object(fields, "receivedAt")
    session_s = None
    with suppress(ValueError, TypeError, OverflowError):
        # A field that is zero may be omitted, as in Protocol Buffers' JSON mapping.
        year, month, day, hour, minute, second = (int(session.get(n, 0)) for n in _TIME_FIELDS)
        session_s = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    return Payload(
        data,
        Source.CLOUDLOOP,
        _parse_identifier(sbd.get("imei") or _get_object(identity, "hardware").get("imei")),
        _parse_identifier(identity.get("thingId")),
        _parse_momsn(sbd.get("momsn")),
        session_s,
        *_parse_position(_get_object(sbd, "location")),
    )


def _get_object(fields: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return value if isinstance(value := fields.get(key), dict) else {}


def _parse_identifier(value: object) -> str:
    return truncate_utf8(str(value or ""), _MAX_IDENTIFIER_BYTES)


def _parse_number(value: Any, minimum: float, maximum: float) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        if minimum <= (number := float(value)) <= maximum:
            return number
    return None


def _parse_momsn(value: object) -> int | None:
    return None if (number := _parse_number(value, 0, 65_535)) is None else int(number)


def _parse_position(
    fields: Mapping[str, Any], prefix: str = ""
) -> tuple[float | None, float | None, float | None]:
    latitude_deg = _parse_number(fields.get(f"{prefix}latitude"), -90, 90)
    longitude_deg = _parse_number(fields.get(f"{prefix}longitude"), -180, 180)
    if latitude_deg is None or longitude_deg is None:
        return None, None, None
    return latitude_deg, longitude_deg, _parse_number(fields.get(f"{prefix}cep"), 0, 40_000)
