"""Decode the records of version 1, which buoys at sea still send. A tag implies its length."""

from dataclasses import replace
from io import BytesIO

from upcall_bridge.errors import MessageError
from upcall_bridge.wire import record_codecs as codecs
from upcall_bridge.wire.records import LABEL_BYTES, Message

_TIME, _TALLY, _HEARTBEAT, _CLASS, _DETECTION = 0x01, 0x02, 0x03, 0x40, 0x80
_HAS_TRACK, _LOW_BITS = 0x40, 0x3F


def decode_records(source: BytesIO, header: Message) -> Message:
    detections, tallies, heartbeat, label, base_s = [], [], None, None, None
    for (tag,) in iter(lambda: source.read(1), b""):
        if tag >= _DETECTION and label is not None and base_s is not None:
            channel, has_track = (tag & _LOW_BITS) + 1, bool(tag & _HAS_TRACK)
            detections.append(codecs.read_detection(source, label, base_s, channel, has_track))
        elif _CLASS <= tag < _DETECTION:
            label = codecs.read_text(source, tag & _LOW_BITS, LABEL_BYTES)
        elif tag == _TIME:
            base_s = codecs.read_fields(source, codecs.BASE_TIME)["time_s"]
        elif tag == _TALLY and label is not None:
            tallies.append(codecs.read_tally(source, label))
        elif tag == _HEARTBEAT and heartbeat is None:
            heartbeat = codecs.read_heartbeat(source)
        else:
            raise MessageError(f"record {tag:#04x} is unknown or out of order")
    return replace(
        header,
        detections=tuple(detections),
        tallies=tuple(tallies),
        heartbeat=heartbeat,
        is_version_1=True,
    )
