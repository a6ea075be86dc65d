"""The audio and the timer that the speed benchmarks share."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from tests.support.audio import RATE_HZ
from upcall.audio import find_audio
from upcall_train import simulate


class Workload(NamedTuple):
    """A function to time, and the amount that it processes: seconds of audio, or rows."""

    amount: float
    run: Callable[[], object]


def compare_timings(*workloads, rounds=15):
    """Return each workload's best amount per CPU second, over interleaved rounds."""

    def measure_cpu_s(workload):
        start_s = time.process_time()
        workload.run()
        return time.process_time() - start_s

    min_times_s = np.min(
        [[measure_cpu_s(workload) for workload in workloads] for _ in range(rounds)], axis=0
    )
    return [
        workload.amount / best_s for workload, best_s in zip(workloads, min_times_s, strict=True)
    ]


def load_benchmark_audio(data=None):
    """Return 2 kHz int16 audio: all of DATA/right-whale/train, or else 45 simulated minutes."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        if data is None:
            simulate(temporary_directory, minutes=45, calls_per_minute=1.2, rate_hz=RATE_HZ)
        paths = find_audio(
            temporary_directory if data is None else Path(data, "right-whale", "train")
        )
        recordings = [soundfile.read(path, dtype="int16") for path in paths]
    if any(rate_hz != RATE_HZ or samples.ndim > 1 for samples, rate_hz in recordings):
        raise SystemExit(f"{data}: the recordings must have one channel at {RATE_HZ} Hz")
    return np.concatenate([samples for samples, _ in recordings])


def detect_in_blocks(detector, blocks):
    return [event for block in blocks for event in detector.feed(block)] + detector.finish()
