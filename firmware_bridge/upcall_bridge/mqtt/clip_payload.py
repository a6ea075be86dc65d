"""An audio clip's payload: a header, a message with its one detection, a FLAC file and a CRC."""

import math
import struct
import zlib
from typing import NamedTuple

from upcall.events.event import Event
from upcall_bridge.errors import MessageError
from upcall_bridge.wire.bitfields import check_wire_version
from upcall_bridge.wire.messages import decode_message, encode_message
from upcall_bridge.wire.records import Address, Message

VERSION = 1
MAX_CLIP_BYTES = 1_000_000  # Of the whole payload.
_MAGIC = b"UPCL"
_HEADER = struct.Struct(">4sBdH")  # Magic, version, start_s, and the length of the message.
_CRC_BYTES = 4


class AudioClip(NamedTuple):
    """`start_s` is the time of the first sample. It and the detection's times are Unix seconds."""

    address: Address
    detection: Event
    start_s: float
    flac: bytes


def encode_clip(clip: AudioClip) -> bytes:
    """Return the payload. The caller must check it against MAX_CLIP_BYTES."""
    message = encode_message(Message(clip.address, 0, (clip.detection,)))
    body = _HEADER.pack(_MAGIC, VERSION, clip.start_s, len(message)) + message + clip.flac
    return body + zlib.crc32(body).to_bytes(_CRC_BYTES)


def decode_clip(payload: bytes) -> AudioClip:
    """Decode a payload, or raise MessageError. The FLAC stream itself is not decoded."""
    if len(payload) > MAX_CLIP_BYTES:
        raise MessageError(f"a clip must be at most {MAX_CLIP_BYTES} bytes, got {len(payload)}")
    body, crc = payload[:-_CRC_BYTES], payload[-_CRC_BYTES:]
    if len(body) < _HEADER.size or not body.startswith(_MAGIC):
        raise MessageError("it is not an upcall clip")
    if zlib.crc32(body) != int.from_bytes(crc):
        raise MessageError("the clip fails its CRC")
    _, version, start_s, message_length = _HEADER.unpack_from(body)
    check_wire_version(version, VERSION, "the clip")
    flac_offset = _HEADER.size + message_length
    message, flac = decode_message(body[_HEADER.size : flac_offset]), body[flac_offset:]
    if len(message.detections) != 1 or not math.isfinite(start_s) or not flac.startswith(b"fLaC"):
        raise MessageError("a clip must have one detection, a finite start_s and a FLAC stream")
    return AudioClip(message.address, message.detections[0], start_s, flac)
