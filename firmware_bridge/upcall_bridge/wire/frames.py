"""Frames between the bridge and the buoy's microcontroller: COBS, a CRC and a zero at each end."""

from enum import IntEnum
from typing import NamedTuple

from cobs import cobs

from upcall_bridge.errors import MessageError
from upcall_bridge.wire.bitfields import (
    BitField,
    BitLayout,
    append_crc,
    check_wire_version,
    strip_crc,
)
from upcall_bridge.wire.messages import MAX_MESSAGE_BYTES

VERSION = 1
DELIMITER = b"\0"
_HEADER = BitLayout(BitField("version", 4), BitField("kind", 4), BitField("token", 16))
_STATUS = BitLayout(
    BitField("time_s", 48, 1000, is_optional=True),
    BitField("latitude_deg", 32, 10**7, -90, is_optional=True),
    BitField("longitude_deg", 32, 10**7, -180, is_optional=True),
    BitField("battery_v", 16, 1000, is_optional=True),
)


class FrameType(IntEnum):
    ACK = 1
    MESSAGE = 2
    POLL = 3
    STATUS = 4
    COMMAND = 5
    SHUTDOWN = 6
    HALTED = 7


class Frame(NamedTuple):
    """An acknowledgement repeats the `token` of the frame that it acknowledges."""

    kind: FrameType
    token: int = 0
    payload: bytes = b""


class ControllerStatus(NamedTuple):
    """The controller's readings. None means unavailable."""

    time_s: float | None = None
    latitude_deg: float | None = None
    longitude_deg: float | None = None
    battery_v: float | None = None


def encode_frame(frame: Frame) -> bytes:
    """Encode `frame`. The leading delimiter separates it from any preceding line noise."""
    header = _HEADER.pack({"version": VERSION, "kind": frame.kind, "token": frame.token})
    return DELIMITER + bytes(cobs.encode(append_crc(header + frame.payload))) + DELIMITER


def decode_frame(data: bytes) -> Frame:
    """Decode the bytes between two delimiters. Raises MessageError."""
    try:
        body = strip_crc(cobs.decode(data))
    except cobs.DecodeError as error:
        raise MessageError(f"a frame is corrupt: {error}") from error
    header, payload = _HEADER.unpack(body[: _HEADER.size]), body[_HEADER.size :]
    check_wire_version(header["version"], VERSION, "the controller's frame")
    if header["kind"] not in FrameType:
        raise MessageError(f"frame type {header['kind']} is unknown")
    if len(payload) > MAX_MESSAGE_BYTES:
        raise MessageError(f"a frame's payload exceeds {MAX_MESSAGE_BYTES} bytes")
    return Frame(FrameType(header["kind"]), header["token"], payload)


def decode_status(payload: bytes) -> ControllerStatus:
    status = ControllerStatus(**_STATUS.unpack(payload))
    if (status.latitude_deg or 0) > 90 or (status.longitude_deg or 0) > 180:
        raise MessageError("the controller's latitude exceeds 90° or its longitude 180°")
    return status
