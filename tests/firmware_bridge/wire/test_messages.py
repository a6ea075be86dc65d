import math
import re
from dataclasses import replace

import pynmea2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.firmware_bridge.fuzz import invariants
from tests.support.message_strategies import events, spliced_messages
from tests.support.messages import ADDRESS, HEARTBEAT, NOON_S, ONE_CALL, VECTORS, make_event
from tests.support.processes import ROOT
from upcall_bridge.errors import MessageError
from upcall_bridge.wire import commands, frames, nmea
from upcall_bridge.wire.bitfields import append_crc
from upcall_bridge.wire.messages import decode_message, encode_message
from upcall_bridge.wire.records import Address, Message

SPECIFICATION = ROOT / "docs/messages.md"


def test_crc_matches_published_check_value():
    assert append_crc(b"123456789")[-2:].hex() == "29b1"


def test_specification_lists_these_bytes(tmp_path, monkeypatch):
    monkeypatch.setenv("UPCALL_HOME", str(tmp_path))
    (tmp_path / "secret.key").write_text(f"upcall-secret-key-1 {bytes(32).hex()}")
    command = commands.Command(commands.Action.THRESHOLD, NOON_S * 1000, 0.8)
    listed = re.sub(r"#.*|\s", "", SPECIFICATION.read_text())
    for data in (*map(encode_message, VECTORS), commands.encode_command(command, ADDRESS)):
        assert data.hex() in listed
    ack = frames.encode_frame(frames.Frame(frames.FrameType.ACK, 1))
    assert ack.hex(" ") in (ROOT / "docs/controller.md").read_text()


def test_version_1_vector_in_the_specification_decodes_like_version_2():
    block = re.search(r"^b1 [^`]*", SPECIFICATION.read_text(), re.MULTILINE)[0]
    payload = bytes.fromhex(re.sub(r"#.*", "", block))
    assert decode_message(payload) == decode_message(encode_message(ONE_CALL))


def test_specification_lists_these_sentences():
    for line in nmea.encode_sentences(encode_message(ONE_CALL)):
        assert line.decode().strip() in SPECIFICATION.read_text()


def test_first_call_costs_one_unit_and_a_full_message_holds_18():
    first = Message(Address("north-100", 1), 1, (make_event(),))
    assert len(encode_message(first)) == 50
    assert len(encode_message(replace(first, detections=18 * (make_event(),)))) <= 340


def test_unknown_records_and_longer_heartbeats_are_skipped():
    data = encode_message(HEARTBEAT)[:-2]
    start = 8 + len(ADDRESS.name)
    end = start + 2 + data[start + 1]
    extended = bytes([data[start], data[start + 1] + 3]) + data[start + 2 : end] + b"new"
    data = data[:start] + b"\x7f\x04more" + extended + data[end:]
    assert decode_message(append_crc(data)) == HEARTBEAT


def test_heartbeat_without_classes_costs_two_units_with_the_longest_name():
    heartbeat = replace(HEARTBEAT.heartbeat, classes=())
    longest = Message(Address("ø" * 40, 1), 1, heartbeat=heartbeat, instance=1)
    assert len(encode_message(longest)) <= 100
    assert decode_message(encode_message(HEARTBEAT)) == HEARTBEAT


@given(st.lists(events(), min_size=1, max_size=10, unique_by=lambda e: round(e.start_s / 100)))
def test_detections_round_trip_within_quantisation_steps(sent):
    actual = decode_message(encode_message(Message(ADDRESS, 7, tuple(sent)))).detections
    assert len(actual) == len(sent)
    for before in sent:
        assert any(_events_match(before, after) for after in actual)


def _events_match(before, after):
    return (
        (after.label, after.channel) == (before.label, before.channel)
        and after.start_s == pytest.approx(before.start_s, abs=0.0051)
        and after.end_s == pytest.approx(before.end_s, abs=0.0101)
        and after.score == pytest.approx(before.score, abs=0.0021)
        and after.snr_db == pytest.approx(before.snr_db, abs=0.251)
        and after.low_hz == pytest.approx(before.low_hz, rel=0.002)
        and after.high_hz == pytest.approx(before.high_hz, rel=0.002)
        and after.track == pytest.approx(before.track, abs=4)
    )


@given(events(10, 250_000))
def test_track_error_is_within_one_percent_of_high_hz(event):
    (actual,) = decode_message(encode_message(Message(ADDRESS, 1, (event,)))).detections
    assert actual.track == pytest.approx(event.track, abs=event.high_hz / 100)


def test_out_of_range_values_are_clamped():
    out_of_range = replace(
        make_event(-5), end_s=1e6, snr_db=math.inf, label="\x1b" + "é" * 99, low_hz=math.nan
    )
    (actual,) = decode_message(encode_message(Message(ADDRESS, 1, (out_of_range,)))).detections
    assert (actual.start_s, actual.end_s, actual.snr_db, actual.label) == (
        0,
        655.35,
        87.5,
        "?" + "é" * 31,
    )


def test_bit_flips_truncation_and_padding_are_rejected():
    data = encode_message(ONE_CALL)
    flipped = [
        (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))
    ]
    for corrupt in (*flipped, *(data[:size] for size in range(len(data))), data + b"\0\0"):
        with pytest.raises(MessageError):
            decode_message(corrupt)


def test_newer_version_is_rejected_with_its_cause():
    with pytest.raises(MessageError, match=r"version 3.*upgrade upcall"):
        decode_message(append_crc(b"\xb3" + encode_message(ONE_CALL)[1:-2]))


@settings(max_examples=300)
@given(st.binary(max_size=400) | spliced_messages().map(lambda data: data[:-2]))
def test_decoder_invariants_hold_for_any_bytes(data):
    invariants.check_decoders(data)


@given(st.sampled_from(frames.FrameType), st.integers(0, 65_535), st.binary(max_size=340))
def test_frame_has_zeros_only_at_its_ends(kind, token, payload):
    before, inside, after = frames.encode_frame(frames.Frame(kind, token, payload)).split(b"\0")
    assert (before, frames.decode_frame(inside), after) == (b"", (kind, token, payload), b"")


def test_pynmea2_parses_sentences():
    widest = replace(
        make_event(NOON_S + 0.999, 1, "a,b*$" * 12), snr_db=-40, low_hz=1e6, high_hz=1e6, track=()
    )
    message = replace(HEARTBEAT, sequence=2**24 - 1, detections=11 * (widest,))
    lines = [line.decode("ascii") for line in nmea.encode_sentences(encode_message(message))]
    assert all(len(line) <= 82 and line.endswith("\r\n") for line in lines)
    parsed = [pynmea2.parse(line, check=True) for line in lines]
    assert {sentence.manufacturer for sentence in parsed} == {"UPC"}
    assert parsed[-2].data[:5] == ["D", "20260601", "120001.00", "a_b__a_b__a_b__a_b__a_", "1.000"]
