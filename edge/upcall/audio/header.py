"""Parse the WAV and AIFF header fields that libsndfile misreads: data length and sample rate."""

import math
import os
import re
from typing import Literal, NamedTuple

from upcall.audio.harp import HarpChunk

_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_TAGS = (b"ID3", b"TAG")  # Music players append these without a chunk around them.
_SECTOR_BYTES = 4096
_PREFIX_BYTES = 1024  # Holds most headers, so that one read suffices.
_MAX_CHUNKS = 1000
_MAX_HARP_BYTES = 1 << 24

_ByteOrder = Literal["little", "big"]


class DataChunkInfo(NamedTuple):
    """The offset and length of the sample data, in bytes."""

    start: int
    stated_length: int
    length: int
    order: _ByteOrder
    rate_hz: int | None
    harp_chunk: HarpChunk | None


def read_data_chunk_info(descriptor: int, file_length: int) -> DataChunkInfo | None:
    """Locate the samples of a WAV, RF64 or AIFF file. Return None for any other format."""
    file_header = os.pread(descriptor, _PREFIX_BYTES, 0)
    if file_header[8:12] not in (b"WAVE", b"AIFF", b"AIFC"):
        return None
    order: _ByteOrder = "big" if file_header[:4] in (b"FORM", b"RIFX") else "little"
    offset, rate_hz, rf64_length = 12, None, None
    format_body, harp_chunk = b"", None
    for _ in range(_MAX_CHUNKS):
        if len(chunk := file_header[offset : offset + 32]) < 32:
            chunk = os.pread(descriptor, 32, offset)
        if len(chunk) < 8:
            break
        name, length = chunk[:4], int.from_bytes(chunk[4:8], order)
        offset += 8
        if name == b"ds64":
            rf64_length = int.from_bytes(chunk[16:24], order)
        elif name == b"fmt ":
            format_body = chunk[8:]
        elif name == b"harp":
            body = os.pread(descriptor, min(length, _MAX_HARP_BYTES), offset)
            harp_chunk = HarpChunk.from_chunks(format_body, body)
        elif name == b"COMM":
            rate_hz = _parse_extended_float(chunk[16:26])
        elif name in (b"data", b"SSND"):
            padding_bytes = 8 + int.from_bytes(chunk[8:12], order) if name == b"SSND" else 0
            stated_length = max(length - padding_bytes, 0) if rf64_length is None else rf64_length
            start = offset + padding_bytes
            is_complete = stated_length > 0 and _chunks_end_at(
                descriptor, start + stated_length, file_length, order
            )
            return DataChunkInfo(
                start,
                stated_length,
                stated_length if is_complete else file_length - start,
                order,
                rate_hz,
                harp_chunk,
            )
        offset += length + length % 2
    return None


def _chunks_end_at(descriptor: int, end: int, file_length: int, order: _ByteOrder) -> bool:
    """Return whether the samples stop at `end`, so that only padding or metadata follows."""
    if end + 8 >= file_length:
        return end <= file_length
    for offset in (end + end % 2, end):  # Not every writer pads an odd length.
        chunk = os.pread(descriptor, 8, offset)
        length = int.from_bytes(chunk[4:], order)
        # A final metadata chunk may be truncated.
        is_in_bounds = offset + length <= file_length or file_length - offset < _SECTOR_BYTES
        if chunk.startswith(_TAGS) or (_CHUNK_NAME.match(chunk) and is_in_bounds):
            return True
    # Zeros are preallocated space.
    offsets = (end, max(end, (end + file_length) // 2), max(end, file_length - _SECTOR_BYTES))
    return not any(os.pread(descriptor, _SECTOR_BYTES, offset).strip(b"\0") for offset in offsets)


def _parse_extended_float(field: bytes) -> int | None:
    """Parse an 80-bit float. libsndfile misreads those that are not normalised."""
    exponent = int.from_bytes(field[:2], "big") - 16383 - 63
    return round(math.ldexp(int.from_bytes(field[2:], "big"), exponent)) if exponent < 0 else None
