"""The C library, built for this machine, against the Python side."""

import ctypes
import subprocess
from ctypes import CFUNCTYPE, c_bool, c_size_t, c_void_p
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.bridge import run_make
from tests.support.evidence import make_evidence
from tests.support.message_strategies import events, spliced_messages
from tests.support.messages import ADDRESS, FLOOD, ONE_CALL
from tests.support.processes import ROOT
from upcall_bridge.errors import MessageError
from upcall_bridge.wire import frames, messages
from upcall_bridge.wire.bitfields import append_crc
from upcall_bridge.wire.frames import ControllerStatus, Frame, FrameType
from upcall_bridge.wire.records import ClassStatus, Heartbeat, Message

MESSAGE_FRAME = Frame(FrameType.MESSAGE, 1, messages.encode_message(ONE_CALL))
ACK = Frame(FrameType.ACK, 1)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    library_path, directory = (
        tmp_path_factory.mktemp("c") / "library.so",
        ROOT / "firmware_bridge/c",
    )
    sources = [*directory.glob("upcall_*.c"), Path(__file__).with_name("probe.c")]
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-I{directory}", *sources, "-o", library_path], check=True
    )
    library = ctypes.CDLL(str(library_path))
    library.upcall_link_send_command.restype = c_bool
    return library


class Firmware:
    def __init__(self, library):
        self.library, self.output, self.delivered = library, b"", []
        self.accepts_messages, self.halt_count = True, 0
        self.callbacks = [
            CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)(self._on_write),
            CFUNCTYPE(c_bool, c_void_p, c_void_p, c_size_t)(self._on_message),
            None,
            CFUNCTYPE(None, c_void_p)(self._on_halted),
        ]
        self.hooks = (c_void_p * 4)(*(ctypes.cast(hook, c_void_p) for hook in self.callbacks))
        self.link = ctypes.create_string_buffer(library.get_link_size())
        library.upcall_link_init(self.link, self.hooks, None)

    def _on_write(self, _, data, size):
        self.output += ctypes.string_at(data, size)

    def _on_message(self, _, data, size):
        if self.accepts_messages:
            self.delivered.append(ctypes.string_at(data, size))
        return self.accepts_messages

    def _on_halted(self, _):
        self.halt_count += 1

    def _pop_responses(self):
        chunks, self.output = self.output.split(b"\0"), b""
        return [frames.decode_frame(chunk) for chunk in chunks if chunk]

    def receive_data(self, data):
        data = frames.encode_frame(data) if isinstance(data, Frame) else data
        self.library.upcall_link_receive(self.link, data, c_size_t(len(data)))
        return self._pop_responses()

    def tick(self, now_ms):
        self.library.upcall_link_tick(self.link, ctypes.c_uint32(now_ms))
        return self._pop_responses()

    def send_command(self, data):
        return self.library.upcall_link_send_command(self.link, data, c_size_t(len(data)))


def test_library_builds_for_cortex_m4_without_dependencies(require_dependency, tmp_path):
    require_dependency("arm-none-eabi-gcc")
    code_bytes = int(run_make("cortex-m4", tmp_path).splitlines()[-1].split()[0])
    assert 0 < code_bytes < 2304


@settings(max_examples=400)
@given(
    spliced_messages()
    | st.lists(events(0, 250_000), max_size=10).map(
        lambda detections: messages.encode_message(Message(ADDRESS, 70_000, tuple(detections)))
    )
)
def test_both_decoders_agree(library, data):
    numbers = (ctypes.c_double * 512)()
    count = library.read_detections(data, c_size_t(len(data)), numbers)
    try:
        message = messages.decode_message(data)
    except MessageError:
        assert count == -1
        return
    assert count == len(message.detections)
    class_count = library.read_classes(data, c_size_t(len(data)), (ctypes.c_double * 512)())
    assert class_count == len(message.heartbeat.classes if message.heartbeat else ())
    for index, e in enumerate(message.detections):
        times_ms = round(e.start_s * 1000) % 10**6, round((e.end_s - e.start_s) * 1000)
        other_values = e.score, e.snr_db, e.low_hz, e.high_hz, e.channel, message.sequence
        actual = numbers[16 * index :][:16]
        assert tuple(actual[:2]) == times_ms
        assert actual[2:] == pytest.approx(
            [*other_values, *(e.track or [0] * 8)], rel=1e-4, abs=1e-4
        )


def test_evidence_is_skipped_and_a_truncated_record_is_rejected(library):
    evidence = replace(make_evidence(ONE_CALL.detections[0]), coded_levels=bytes(250))
    valid = messages.encode_message(replace(ONE_CALL, evidence=evidence))
    truncated = append_crc(MESSAGE_FRAME.payload[:-2] + bytes([7, 17]) + bytes(17))
    for data, expected_count in ((valid, 1), (truncated, -1)):
        numbers = (ctypes.c_double * 16)()
        assert library.read_detections(data, c_size_t(len(data)), numbers) == expected_count
    with pytest.raises(MessageError):
        messages.decode_message(truncated)


def test_both_decoders_read_each_class_of_a_heartbeat(library):
    classes = (
        ClassStatus("upcall", 0.5, 21_540, 96.5, is_calibrated=True),
        ClassStatus("fin", None, 60, -71.5),
        ClassStatus("sei", 0.25, 0),
    )
    data = messages.encode_message(Message(ADDRESS, 1, heartbeat=Heartbeat(0, classes=classes)))
    assert messages.decode_message(data).heartbeat.classes == classes
    numbers = (ctypes.c_double * 15)()
    assert library.read_classes(data, c_size_t(len(data)), numbers) == 3
    assert numbers[:5] == [0.5, 21_540, 96.5, 1, ord("u")]
    assert numbers[5:] == [999, 60, -71.5, 0, ord("f"), 0.25, 0, 999, 0, ord("s")]


@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_frames_of_every_length_round_trip(library, byte):
    firmware = Firmware(library)
    for size in range(2, 341):
        token = 0x100 + size
        assert firmware.receive_data(Frame(FrameType.MESSAGE, token, byte * size)) == [
            Frame(FrameType.ACK, token)
        ]
        assert firmware.delivered.pop() == byte * size
    for size in range(1, 271):
        assert firmware.send_command(byte * size)
        (sent,) = firmware.tick(0)
        assert (sent.kind, sent.payload) == (FrameType.COMMAND, byte * size)
        firmware.receive_data(Frame(FrameType.ACK, sent.token))
    assert not firmware.send_command(byte * 271)


@given(st.binary(max_size=800), st.integers(1, 60))
def test_frame_is_decoded_after_noise_in_any_chunking(library, noise, size):
    firmware, data = Firmware(library), noise + 400 * b"x" + frames.encode_frame(MESSAGE_FRAME)
    responses = [
        actual
        for offset in range(0, len(data), size)
        for actual in firmware.receive_data(data[offset:][:size])
    ]
    assert (responses, firmware.delivered) == ([ACK], [MESSAGE_FRAME.payload])


def test_retransmitted_message_is_delivered_once(library):
    firmware, other = (
        Firmware(library),
        MESSAGE_FRAME._replace(payload=messages.encode_message(FLOOD)),
    )
    firmware.accepts_messages = False
    assert firmware.receive_data(MESSAGE_FRAME) == []
    firmware.accepts_messages = True
    assert [
        firmware.receive_data(frame) for frame in (MESSAGE_FRAME, MESSAGE_FRAME, other)
    ] == 3 * [[ACK]]
    assert firmware.delivered == [MESSAGE_FRAME.payload, other.payload]


def test_command_is_retransmitted_until_acknowledged_across_clock_wrap(library):
    firmware = Firmware(library)
    assert firmware.send_command(b"first")
    assert not firmware.send_command(b"second")
    (sent,) = firmware.tick(2**32 - 1000)
    firmware.receive_data(Frame(FrameType.ACK, sent.token + 1))
    assert (firmware.tick(999), firmware.tick(1000)) == ([], [sent])
    firmware.receive_data(Frame(FrameType.ACK, sent.token))
    assert firmware.tick(9000) == []


def test_shutdown_request_repeats_until_halted(library):
    firmware = Firmware(library)
    firmware.receive_data(Frame(FrameType.HALTED))
    library.upcall_link_request_shutdown(firmware.link)
    assert firmware.tick(0) == firmware.tick(2000) == [Frame(FrameType.SHUTDOWN)]
    firmware.receive_data(3 * frames.encode_frame(Frame(FrameType.HALTED)))
    assert (firmware.halt_count, firmware.tick(4000)) == (1, [])


def test_controller_without_status_hook_reports_empty_status(library):
    (response,) = Firmware(library).receive_data(Frame(FrameType.POLL))
    assert frames.decode_status(response.payload) == ControllerStatus()
