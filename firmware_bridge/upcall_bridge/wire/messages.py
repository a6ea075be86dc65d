"""Messages from the buoy to the shore. Each one can be decoded without any other.

A record is a tag, the length of its body, and the body. Decoders skip unknown tags, and bytes
past the known fields of a tally, a heartbeat or an instance.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import IntEnum
from io import BytesIO
from itertools import batched, groupby

from upcall.events.event import Event
from upcall_bridge.errors import MessageError
from upcall_bridge.wire import messages_v1
from upcall_bridge.wire import record_codecs as codecs
from upcall_bridge.wire.bitfields import (
    BitField,
    BitLayout,
    append_crc,
    check_wire_version,
    strip_crc,
)
from upcall_bridge.wire.evidence_codec import EVIDENCE_HEADER_BYTES, pack_evidence, read_evidence
from upcall_bridge.wire.records import (
    LABEL_BYTES,
    NAME_BYTES,
    Address,
    ClassStatus,
    Message,
    truncate_utf8,
)

VERSION = 2
MAX_MESSAGE_BYTES = 340
# No UTF-8 text starts with 0xB_, nor does the "RB" that makes RockBLOCK forward a message.
MARK = 0xB
_MAX_BODY_BYTES = 255


class _Tag(IntEnum):
    CLASS = 1
    DETECTIONS = 2
    TALLY = 3
    HEARTBEAT = 4
    CLASS_STATUSES = 5
    INSTANCE = 6
    EVIDENCE = 7
    EVIDENCE_CONTINUATION = 8


_HEADER = BitLayout(
    BitField("mark", 4),
    BitField("version", 4),
    BitField("number", 24),
    BitField("sequence", 24),
    BitField("clock_unset", 1),
    BitField("name_bytes", 7),
)
_DETECTION_GROUP = BitLayout(
    BitField("time_s", 32),
    BitField("reserved", 1),
    BitField("has_track", 1),
    BitField("channel", 6, 1, 1),
)
_HEARTBEAT_EXTENSION = BitLayout(BitField("lost", 24))
_CLASS_STATUS = BitLayout(
    codecs.THRESHOLD_FIELD,
    BitField("effort_s", 24),
    BitField("is_calibrated", 1),
    BitField("noise_db", 9, 2, is_optional=True),
    BitField("label_bytes", 6),
)
_DBFS_OFFSET = 240  # Added to uncalibrated noise, so that one field serves both units.
_INSTANCE = BitLayout(BitField("instance", 16))


def encode_message(message: Message) -> bytes:
    """Return the message's bytes. The caller must check that they fit the link."""
    name = truncate_utf8(message.address.name, NAME_BYTES).encode()
    header = _HEADER.pack(
        {
            "mark": MARK,
            "version": VERSION,
            "number": message.address.number,
            "sequence": message.sequence,
            "clock_unset": message.clock_unset,
            "name_bytes": len(name),
        }
    )
    records = (bytes([tag, len(body)]) + body for tag, body in _encode_records(message))
    return append_crc(header + name + b"".join(records))


def count_free_evidence_bytes(message: Message, label: str) -> int:
    """Return the maximum length of `coded_levels` if evidence of `label` is added to `message`."""
    prefix_bytes = 3 * 2  # The tag and length of a class, an evidence and a continuation record.
    used_bytes = len(encode_message(message)) + len(_encode_label(label)) + EVIDENCE_HEADER_BYTES
    return MAX_MESSAGE_BYTES - used_bytes - prefix_bytes


def _encode_label(label: str) -> bytes:
    return truncate_utf8(label, LABEL_BYTES).encode()


def _encode_records(message: Message) -> Iterator[tuple[_Tag, bytes]]:
    if message.instance:
        yield _Tag.INSTANCE, _INSTANCE.pack({"instance": message.instance})
    if heartbeat := message.heartbeat:
        extension = _HEARTBEAT_EXTENSION.pack({"lost": heartbeat.lost})
        yield _Tag.HEARTBEAT, codecs.pack_heartbeat(heartbeat) + extension
        for body in _encode_class_statuses(heartbeat.classes):
            yield _Tag.CLASS_STATUSES, body
    for label in sorted({e.label for e in message.detections} | {t.label for t in message.tallies}):
        yield _Tag.CLASS, _encode_label(label)
        for body in _encode_detections(e for e in message.detections if e.label == label):
            yield _Tag.DETECTIONS, body
        for tally in (tally for tally in message.tallies if tally.label == label):
            yield _Tag.TALLY, codecs.pack_tally(tally)
    if evidence := message.evidence:
        yield _Tag.CLASS, _encode_label(evidence.label)
        content = pack_evidence(evidence)
        for index, part in enumerate(batched(content, _MAX_BODY_BYTES, strict=False)):
            yield _Tag.EVIDENCE_CONTINUATION if index else _Tag.EVIDENCE, bytes(part)


def _encode_class_statuses(statuses: Iterable[ClassStatus]) -> list[bytes]:
    bodies: list[bytes] = []
    for status in statuses:
        label = _encode_label(status.label)
        offset_db = 0 if status.is_calibrated else _DBFS_OFFSET
        values = {
            "threshold": status.threshold,
            "effort_s": status.effort_s,
            "is_calibrated": status.is_calibrated,
            "noise_db": None if status.noise_db is None else status.noise_db + offset_db,
            "label_bytes": len(label),
        }
        entry = _CLASS_STATUS.pack(values) + label
        if not bodies or len(bodies[-1]) + len(entry) > _MAX_BODY_BYTES:
            bodies.append(b"")
        bodies[-1] += entry
    return bodies


def _read_class_status(source: BytesIO) -> ClassStatus:
    values = codecs.read_fields(source, _CLASS_STATUS)
    offset_db = 0 if values["is_calibrated"] else _DBFS_OFFSET
    return ClassStatus(
        label=codecs.read_text(source, values["label_bytes"], LABEL_BYTES),
        threshold=values["threshold"],
        effort_s=values["effort_s"],
        noise_db=None if values["noise_db"] is None else values["noise_db"] - offset_db,
        is_calibrated=bool(values["is_calibrated"]),
    )


def _encode_detections(events: Iterable[Event]) -> list[bytes]:
    """Return one body for each run of detections that can share a channel and a base time."""
    bodies: list[bytes] = []
    ordered = sorted(events, key=lambda event: (event.channel, bool(event.track), event.start_s))
    for (channel, has_track), group in groupby(ordered, lambda e: (e.channel, bool(e.track))):
        base_s = -math.inf
        for event in group:
            is_in_range = event.start_s - base_s <= codecs.MAX_OFFSET_S
            if not is_in_range or len(bodies[-1]) + codecs.DETECTION_BYTES > _MAX_BODY_BYTES:
                base_s = codecs.BASE_TIME.fields[0].encode_value(math.floor(event.start_s))
                values = {"time_s": base_s, "has_track": has_track, "channel": channel}
                bodies.append(_DETECTION_GROUP.pack(values | {"reserved": 0}))
            bodies[-1] += codecs.pack_detection(event, base_s)
    return bodies


def decode_message(data: bytes) -> Message:
    """Decode a message of any released version, or raise MessageError."""
    if not data:
        raise MessageError("it is empty")
    if data[0] >> 4 != MARK or len(data) > MAX_MESSAGE_BYTES:
        raise MessageError("it is not an upcall message")
    source = BytesIO(strip_crc(data))
    check_wire_version(data[0] & 0xF, VERSION, "the message")
    values = codecs.read_fields(source, _HEADER)
    address = Address(codecs.read_text(source, values["name_bytes"], NAME_BYTES), values["number"])
    header = Message(address, values["sequence"], clock_unset=bool(values["clock_unset"]))
    decode_records = messages_v1.decode_records if values["version"] == 1 else _decode_records
    return decode_records(source, header)


def _decode_records(source: BytesIO, header: Message) -> Message:
    detections, tallies, statuses, heartbeat, label, instance = [], [], [], None, None, 0
    evidence = None
    while prefix := source.read(2):
        if len(prefix) < 2 or len(content := source.read(prefix[1])) < prefix[1]:
            raise MessageError(f"record {prefix[0]} is truncated")
        body, length = BytesIO(content), len(content)
        match prefix[0]:
            case _Tag.CLASS:
                label = codecs.read_text(body, length, LABEL_BYTES)
            case _Tag.DETECTIONS if label is not None:
                group = codecs.read_fields(body, _DETECTION_GROUP)
                shared = label, group["time_s"], group["channel"], bool(group["has_track"])
                while body.tell() < length:
                    detections.append(codecs.read_detection(body, *shared))
            case _Tag.TALLY if label is not None:
                tallies.append(codecs.read_tally(body, label))
            case _Tag.HEARTBEAT if heartbeat is None:
                heartbeat = codecs.read_heartbeat(body)
                heartbeat = replace(
                    heartbeat, lost=codecs.read_fields(body, _HEARTBEAT_EXTENSION)["lost"]
                )
            case _Tag.CLASS_STATUSES:
                while body.tell() < length:
                    statuses.append(_read_class_status(body))
            case _Tag.INSTANCE:
                instance = codecs.read_fields(body, _INSTANCE)["instance"]
            case _Tag.EVIDENCE if label is not None:
                evidence = read_evidence(body, label)
            case _Tag.EVIDENCE_CONTINUATION if evidence:
                evidence = replace(evidence, coded_levels=evidence.coded_levels + content)
            case _Tag.DETECTIONS | _Tag.TALLY | _Tag.HEARTBEAT | _Tag.EVIDENCE:
                raise MessageError(f"record {prefix[0]} is out of order")
    return replace(
        header,
        detections=tuple(detections),
        tallies=tuple(tallies),
        heartbeat=heartbeat and replace(heartbeat, classes=tuple(statuses)),
        instance=instance,
        evidence=evidence,
    )
