"""A received payload, with what its provider said about it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple


class Source(StrEnum):
    ROCK7 = "rock7"
    CLOUDLOOP = "cloudloop"
    MQTT = "mqtt"
    MQTT_CLIP = "mqtt-clip"
    UNKNOWN = "unknown"  # `data` is the whole body of a post that could not be parsed.


class PayloadResult(NamedTuple):
    """A payload or an error message. `location` names a file, or a line of one."""

    location: str
    payload: bytes = b""
    error_message: str = ""


@dataclass(frozen=True)
class Payload:
    """`device` is an IMEI or an MQTT topic. `data` is empty for a mailbox check."""

    data: bytes
    source: Source
    device: str = ""
    thing: str = ""
    momsn: int | None = None
    session_s: float | None = None
    latitude_deg: float | None = None
    longitude_deg: float | None = None
    cep_km: float | None = None
