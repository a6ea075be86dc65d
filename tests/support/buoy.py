"""Processes, audio sources and a simulated sound card for the buoy's tests and benchmarks."""

import os
import subprocess
from dataclasses import replace

from tests.support.audio import RATE_HZ, split_samples
from tests.support.processes import UPCALL, start_process
from upcall.buoy.capture.base import AudioFormat, AudioSource
from upcall.buoy.log.reader import Log
from upcall.buoy.runtime.service import run_buoy
from upcall.buoy.state import State
from upcall.events.writers import write_events
from upcall.util.atomic_write import write_atomically

FROM_PIPE = ["--source", "-", "--rate", RATE_HZ]


def strip_source_fields(event):
    """Return `event` without its file, UTC time and buoy name."""
    return replace(event, file="", start_utc=None, buoy="")


def read_logged_events(state):
    return [strip_source_fields(detection.event) for detection in Log(state).detections()]


def start_run(state, *arguments, prefix=(), **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "bufsize": 0, "text": False}
    return start_process(*prefix, *UPCALL, "run", state.directory, *arguments, **pipes | options)


def write_samples(process, samples):
    data = memoryview(samples.tobytes())
    while data:
        data = data[process.stdin.write(data) :]


def finish_run(process):
    process.stdin.close()
    return process.wait(120)


def configure_alsa_card(directory, samples_path=None, is_32_bit_only=False):
    """Return an environment whose only input, "hydrophone", reads `samples_path`, if given."""
    # PortAudio 19.6 aborts unless some listed device fails to open, as one does on real hardware.
    lines = ["pcm.absent { type hw; card 99 }"]
    slave = "{ type null }"
    if is_32_bit_only:
        slave = "{ type lfloat; slave { pcm { type null }; format S32_LE } }"  # Only floats.
    if samples_path:
        lines.append(
            f'pcm.hydrophone {{ type file; slave.pcm {slave}; file "/dev/null"; '
            f'infile "{samples_path}"; format "raw" }}'
        )
    with write_atomically(directory / "asound.conf") as temporary_path:
        temporary_path.write_text("\n".join(lines))
    return os.environ | {"ALSA_CONFIG_PATH": str(directory / "asound.conf")}


class FakeAudioSource(AudioSource):
    """An audio source that yields the items of an iterable."""

    name = "fake"

    def __init__(self, items, rate_hz=RATE_HZ, channels=1, replay=False):
        self._items, self.is_replay = items, replay
        self.format = AudioFormat(rate_hz, channels, "int16")

    def __iter__(self):
        return iter(self._items)


def split_blocks(samples, frames=RATE_HZ // 4):
    return [block.tobytes() for block in split_samples(samples, frames)]


def run_buoy_on_blocks(directory, blocks, rate_hz=RATE_HZ):
    """Run everything that `upcall run` does for a live source, except reading the device."""
    source = FakeAudioSource(blocks, rate_hz)
    run_buoy(State(directory), audio=source, report=lambda events: write_events(events, os.devnull))
