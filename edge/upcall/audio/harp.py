"""Parse the `harp` chunk of a HARP x.wav file, which gives the start time of each raw file.

The layout is that of `rdxwavhd.m` in Triton.
"""

import os
import struct
from datetime import datetime, timedelta
from typing import NamedTuple

_PREFIX_BYTES = 56
_COUNT_OFFSET = 36
_ENTRY = struct.Struct("<6BH4I8x")
_YEAR_ORIGIN = 2000
_FLAC_APPLICATION_BLOCK = 2


class HarpChunk(NamedTuple):
    """The body of a `harp` chunk, with the two `fmt ` fields that its layout depends on."""

    body: bytes
    channels: int
    frame_bytes: int

    @classmethod
    def from_chunks(cls, format_body: bytes, body: bytes) -> "HarpChunk":
        channels, frame_bytes = format_body[2:4], format_body[12:14]
        return cls(body, int.from_bytes(channels, "little"), int.from_bytes(frame_bytes, "little"))

    def _unpack_entries(self) -> list[tuple[int, ...]]:
        # Version 2 adds one float per channel to the prefix and to each entry.
        extra_bytes = 4 * self.channels if self.body[:1] == b"\2" else 0
        count = int.from_bytes(self.body[_COUNT_OFFSET : _COUNT_OFFSET + 2], "little")
        first, step = _PREFIX_BYTES + extra_bytes, _ENTRY.size + extra_bytes
        if not count or not self.frame_bytes or len(self.body) < first + count * step:
            raise ValueError(f"it has {len(self.body)} bytes for {count} raw files")
        return [_ENTRY.unpack_from(self.body, first + index * step) for index in range(count)]

    def parse_rate_hz(self) -> int | None:
        """Return the true sample rate. The one in `fmt ` may have been changed for playback."""
        try:
            return self._unpack_entries()[0][-1] or None
        except ValueError:
            return None

    def parse_starts(self, frame_count: int) -> list[tuple[int, datetime]]:
        """Return the first frame and the time of each raw file that starts before `frame_count`.

        Raises ValueError if the chunk is invalid.
        """
        entries = self._unpack_entries()
        starts: list[tuple[int, datetime]] = []
        for year, month, day, hour, minute, second, milliseconds, offset, length, *_ in entries:
            frame = (offset - entries[0][7]) // self.frame_bytes
            if not length or frame >= frame_count:
                continue
            if frame < 0 or (starts and frame <= starts[-1][0]):
                raise ValueError(f"the byte offset {offset} is out of order")
            time = datetime(_YEAR_ORIGIN + year, month, day, hour, minute)
            starts.append((frame, time + timedelta(seconds=second, milliseconds=milliseconds)))
        if not starts or starts[0][0]:
            raise ValueError("its first raw file is empty")
        return starts


def read_flac_harp_chunk(descriptor: int) -> HarpChunk | None:
    """Return the chunk that `flac --keep-foreign-metadata` copied from an x.wav file, if any."""
    if os.pread(descriptor, 4, 0) != b"fLaC":
        return None
    offset, format_body = 4, b""
    # Each RIFF chunk is an application block: block header, "riff", chunk header and body.
    while len(block := os.pread(descriptor, 32, offset)) >= 4:
        length = int.from_bytes(block[1:4], "big")
        if block[0] & 0x7F == _FLAC_APPLICATION_BLOCK:
            if block[4:12] == b"rifffmt ":
                format_body = block[16:]
            elif block[4:12] == b"riffharp":
                body = os.pread(descriptor, max(length - 12, 0), offset + 16)
                return HarpChunk.from_chunks(format_body, body)
        if block[0] & 0x80 or not (length or block[0]):  # The last block, or zeroed data.
            break
        offset += 4 + length
    return None
