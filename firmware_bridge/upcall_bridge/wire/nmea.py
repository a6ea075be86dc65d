"""Encode messages as proprietary NMEA 0183 sentences, and reassemble them."""

import re
import time
from collections.abc import Iterator
from functools import reduce
from operator import xor

from upcall_bridge.errors import MessageError
from upcall_bridge.wire import messages

PART_START = "$PUPCM,"
_PART_BYTES = 27
_MAX_LABEL_LENGTH = 22  # Keeps a sentence within 82 characters at maximum field widths.
_PART = re.compile(r"\$(PUPCM,(\d{1,8}),(\d\d?),(\d\d?),((?:[0-9A-F]{2})+))\*([0-9A-F]{2})", re.A)


def _compute_checksum(body: str) -> str:
    return f"{reduce(xor, body.encode(), 0):02X}"


def _build_sentence(*fields: object) -> bytes:
    body = ",".join(map(str, fields))
    return f"${body}*{_compute_checksum(body)}\r\n".encode()


def _format_time(time_s: float) -> str:
    whole_s, hundredths = divmod(round(time_s * 100), 100)
    return time.strftime(f"%Y%m%d,%H%M%S.{hundredths:02}", time.gmtime(whole_s))


def encode_sentences(payload: bytes) -> Iterator[bytes]:
    """Yield the encoded message, for `upcall shore`, and then a summary, for the logger."""
    message = messages.decode_message(payload)
    parts = [
        payload[offset : offset + _PART_BYTES] for offset in range(0, len(payload), _PART_BYTES)
    ]
    for index, part in enumerate(parts, 1):
        yield _build_sentence("PUPCM", message.sequence, index, len(parts), part.hex().upper())
    for event in message.detections:
        label = re.sub(r"[^\w .-]", "_", event.label, flags=re.A)[:_MAX_LABEL_LENGTH]
        values = f"{event.score:.3f},{event.snr_db:.1f},{event.low_hz:.0f},{event.high_hz:.0f}"
        yield _build_sentence("PUPCD", _format_time(event.start_s), label, values)
    if heartbeat := message.heartbeat:
        noise = "" if heartbeat.noise_dbfs is None else f"{heartbeat.noise_dbfs:.1f}"
        counts = heartbeat.period_s, heartbeat.effort_s, heartbeat.detections
        yield _build_sentence(
            "PUPCH", _format_time(heartbeat.time_s), *counts, noise, f"{heartbeat.faults:04X}"
        )


class SentenceAssembler:
    """Reassembles messages from the lines of a logger's file."""

    def __init__(self) -> None:
        self._parts: dict[tuple[int, int], dict[int, bytes]] = {}

    def feed(self, line: str) -> bytes | None:
        """Parse a line with a $PUPCM sentence, and return the message that it completes, if any."""
        match = _PART.search(line)
        if not match or _compute_checksum(match[1]) != match[6]:
            raise MessageError("the sentence is truncated or its checksum is wrong")
        sequence, index, total = map(int, match.group(2, 3, 4))
        if not 1 <= index <= total:
            raise MessageError(f"part index must be from 1 to {total}, got {index}")
        if index == 1:
            self._parts.pop((sequence, total), None)  # An interrupted message is resent in full.
        parts = self._parts.setdefault((sequence, total), {})
        parts[index] = bytes.fromhex(match[5])
        if len(parts) < total:
            return None
        del self._parts[sequence, total]
        return b"".join(parts[index] for index in sorted(parts))

    def list_incomplete(self) -> list[int]:
        """Return the sequence numbers of the messages that still lack a part."""
        return [sequence for sequence, _ in self._parts]
