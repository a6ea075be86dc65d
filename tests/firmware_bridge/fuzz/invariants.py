"""Invariants of the Python decoders for arbitrary input."""

from contextlib import redirect_stdout, suppress
from io import StringIO

from cobs import cobs

from upcall.events.writers import write_events
from upcall_bridge.errors import MessageError
from upcall_bridge.shore import payload_readers, reports
from upcall_bridge.shore.message_store import MessageStore
from upcall_bridge.wire import commands, frames, messages, nmea
from upcall_bridge.wire.bitfields import append_crc
from upcall_bridge.wire.evidence_image import render_evidence_svg


def check_message(data):
    try:
        message = messages.decode_message(data)
    except MessageError:
        return
    for event in message.detections:
        assert 0 <= event.score <= 1
        assert all(event.low_hz <= hz <= event.high_hz + 1e-6 for hz in event.track)
    if message.evidence:
        assert render_evidence_svg(message.evidence).isascii()

    lines = list(nmea.encode_sentences(data))
    assert all(len(line) <= 82 for line in lines)
    assert [
        result.payload for result in payload_readers.parse_payloads("log", b"".join(lines))
    ] == [data]

    store = MessageStore({data: message})
    with redirect_stdout(StringIO()):
        assert write_events(store.list_events()) == len(message.detections)
        reports.write_heartbeats(store, None)
        reports.write_tallies(store, None)
    assert not any("\x1b" in line for line in reports.summarize_store(store))


def check_frame(data):
    with suppress(MessageError):
        frame = frames.decode_frame(data)
        assert frames.decode_frame(frames.encode_frame(frame).strip(b"\0")) == frame
        frames.decode_status(frame.payload)


def check_decoders(data):
    """Check `data` as given, and with a valid CRC, which random input would never have."""
    check_message(data)
    check_message(append_crc(data))
    check_frame(data)
    check_frame(cobs.encode(append_crc(data)))
    with suppress(MessageError):
        commands.parse_command(data)
    for result in payload_readers.parse_payloads("file", data):
        assert not (result.payload and result.error_message)
