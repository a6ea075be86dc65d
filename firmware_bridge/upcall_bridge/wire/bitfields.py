"""Numbers packed into bits, most significant first, and the checksum that guards them."""

import math
from binascii import crc_hqx
from collections.abc import Mapping
from typing import Any, NamedTuple

from upcall.util.format_version import UnsupportedVersionError, check_format_version
from upcall_bridge.errors import MessageError

CRC_BYTES = 2


class BitField(NamedTuple):
    """A number sent as `(value - minimum) * steps_per_unit`, rounded and clamped to its bits.

    An optional field is all ones when there is no value.
    """

    name: str
    bits: int
    steps_per_unit: float = 1
    minimum: int = 0
    is_optional: bool = False

    def encode_value(self, value: float | None) -> int:
        all_ones = (1 << self.bits) - 1
        if value is None or math.isnan(value):
            return all_ones if self.is_optional else 0
        return round(
            min(max((value - self.minimum) * self.steps_per_unit, 0), all_ones - self.is_optional)
        )

    def decode_value(self, code: int) -> float | None:
        if self.is_optional and code == (1 << self.bits) - 1:
            return None
        steps = code + self.minimum * self.steps_per_unit
        return steps if self.steps_per_unit == 1 else steps / self.steps_per_unit


class BitLayout:
    """Fields that together fill a whole number of bytes."""

    def __init__(self, *fields: BitField) -> None:
        self.fields = fields
        self.size = sum(field.bits for field in fields) // 8

    def pack(self, values: Mapping[str, Any]) -> bytes:
        bits = 0
        for field in self.fields:
            bits = bits << field.bits | field.encode_value(values[field.name])
        return bits.to_bytes(self.size)

    def unpack(self, data: bytes) -> dict[str, Any]:
        if len(data) != self.size:
            raise MessageError(f"a record of {self.size} bytes has {len(data)}")
        bits, values = int.from_bytes(data), {}
        for field in reversed(self.fields):
            values[field.name] = field.decode_value(bits & ((1 << field.bits) - 1))
            bits >>= field.bits
        return values


def append_crc(body: bytes) -> bytes:
    """Append the CRC-16/CCITT-FALSE."""
    return body + crc_hqx(body, 0xFFFF).to_bytes(CRC_BYTES)


def strip_crc(data: bytes) -> bytes:
    """Check and remove what `append_crc` appended."""
    body = data[:-CRC_BYTES]
    if not body or append_crc(body) != data:
        raise MessageError("the checksum is wrong: bytes were changed or cut off")
    return body


def check_wire_version(version: int, current_version: int, source: str) -> None:
    try:
        check_format_version(version, current_version, source)
    except (UnsupportedVersionError, ValueError) as error:
        raise MessageError(str(error)) from error
