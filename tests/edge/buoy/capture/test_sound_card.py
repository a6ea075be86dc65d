"""Capture through PortAudio and ALSA's file plugin."""

import os

import numpy as np
import pytest

from tests.support.audio import RATE_HZ, generate_audio
from tests.support.buoy import configure_alsa_card, read_logged_events, start_run
from tests.support.polling import wait_until
from upcall.buoy import control
from upcall.buoy.capture import sound_card
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import GapReason
from upcall.buoy.settings import Settings
from upcall.buoy.status import query_runtime_status
from upcall.errors import AudioError

CARD_OPTIONS = ["--source", "hydrophone", "--rate", RATE_HZ]


@pytest.fixture
def state(installed_state):
    return installed_state


@pytest.fixture
def sounddevice(require_dependency):
    try:
        return sound_card.import_sounddevice()
    except AudioError:
        require_dependency("libportaudio2")


@pytest.fixture
def fifo(tmp_path, sounddevice):
    os.mkfifo(tmp_path / "fifo")
    with (tmp_path / "fifo").open("r+b", buffering=0) as fifo_file:
        yield fifo_file


def write_blocks(fifo_file, samples):
    """Write whole blocks, since the plugin pads a short read."""
    for block in np.split(samples, len(samples) // (RATE_HZ // 4)):
        fifo_file.write(block.tobytes())


def test_missing_card_is_retried_and_hung_card_is_reported_as_stalled(
    state, tmp_path, fifo, audio, expected
):
    environment = configure_alsa_card(tmp_path)
    with start_run(state, *CARD_OPTIONS, env=environment) as process:
        wait_until(lambda: query_runtime_status(state).reason.startswith("no device"))
        configure_alsa_card(tmp_path, fifo.name)
        # The plugin is not paced, and a first batch of many seconds would be dated before the gap.
        write_blocks(fifo, audio[: RATE_HZ // 4])
        wait_until(lambda: not query_runtime_status(state).reason.startswith("no device"))
        write_blocks(fifo, audio[RATE_HZ // 4 :])
        wait_until(lambda: Log(state).count_detections() >= len(expected) - 1)
        wait_until(lambda: query_runtime_status(state).reason == "stalled")
        assert control.shut_down(state, 120)
        assert process.wait() == 0
    assert read_logged_events(state) == expected
    assert Log(state).read_effort()[0].gap is GapReason.NO_DEVICE


def test_doctor_captures_from_card_and_lists_inputs_on_mismatch(cli, tmp_path, sounddevice):
    generate_audio(60).tofile(tmp_path / "raw")
    environment = configure_alsa_card(tmp_path, tmp_path / "raw")
    assert "-41 dBFS" in cli("doctor", tmp_path, *CARD_OPTIONS, env=environment).stdout
    process = cli("doctor", tmp_path, "--source", "usb", env=environment, check=False)
    assert (process.returncode, "Inputs here: 'hydrophone'" in process.stdout) == (1, True)


@pytest.mark.parametrize("failure", [GapReason.NO_DEVICE, GapReason.STALLED, GapReason.DROPPED])
def test_capture_resumes_after_stream_failure(sounddevice, monkeypatch, failure):
    """ALSA's plugin cannot disconnect, stall or overflow, so this test uses a fake stream."""
    streams = []

    class FakeStream:
        samplerate, latency = RATE_HZ, 0.01

        def __init__(self, **_):
            self.reads, self.closed = 0, False
            streams.append(self)

        def start(self):
            pass

        def close(self):
            self.closed = True

        @property
        def read_available(self):
            if len(streams) == 1 and self.reads == 1 and failure is GapReason.NO_DEVICE:
                raise sounddevice.PortAudioError("No such device")
            return 0 if len(streams) == 1 and self.reads and failure is GapReason.STALLED else 500

        def read(self, frames):
            self.reads += 1
            return bytes(2 * frames), failure is GapReason.DROPPED and self.reads == 2

    monkeypatch.setattr(sounddevice, "RawInputStream", FakeStream)
    monkeypatch.setattr(sounddevice, "query_devices", lambda *_: {"name": "usb"})
    monkeypatch.setattr(sound_card, "lacks_16_bit_format", lambda _: False)
    monkeypatch.setattr(sound_card, "_STALL_TIMEOUT_S", 0.05)
    card, items = sound_card.SoundCard(Settings(source="usb")), []
    card.load_libraries()
    for item in filter(None, card):
        items.append(item)
        if len(items) == 3:
            card.stop()
    assert [item if isinstance(item, GapReason) else set(item) for item in items[:3]] == [
        {0},
        failure,
        {0},
    ]
    assert len(streams) == (1 if failure is GapReason.DROPPED else 2)
    wait_until(lambda: all(stream.closed for stream in streams))


@pytest.mark.parametrize(("amplitude", "verdict"), [(0, "is flat"), (30, "-109 dBFS")])
def test_card_without_16_bit_format_keeps_its_bits(cli, tmp_path, sounddevice, amplitude, verdict):
    """The test signal lies wholly in the low 8 of 24 bits."""
    samples = np.random.default_rng(0).normal(0, amplitude, 600 * RATE_HZ).round()
    (samples / 2**23).astype(np.float32).tofile(tmp_path / "raw")
    environment = configure_alsa_card(tmp_path, tmp_path / "raw", is_32_bit_only=True)
    assert verdict in cli("doctor", tmp_path, *CARD_OPTIONS, env=environment, check=False).stdout
