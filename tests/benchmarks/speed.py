"""Print the speed table of docs/speed.md: python -m tests.benchmarks.speed [DATA]

The audio is DATA/right-whale/train, or else simulated. Every result is processor time, the best of
several interleaved rounds of the workload and its baseline.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

import upcall
from tests.benchmarks import archive, baselines, trees
from tests.benchmarks.harness import (
    Workload,
    compare_timings,
    detect_in_blocks,
    load_benchmark_audio,
)
from tests.support.audio import RATE_HZ

DAY_S = 86_400


class Row(NamedTuple):
    title: str
    measurement: str
    baseline: str
    ratio: str


def build_row(title, upcall_rate, name, baseline_rate):
    """Build a row from two rates in audio seconds per second."""
    return Row(
        title,
        f"{upcall_rate:,.0f} x",
        f"{name}: {baseline_rate:,.0f} x",
        f"{upcall_rate / baseline_rate:.2f}",
    )


def measure_detector(samples, _):
    detector = upcall.Detector("right-whale", RATE_HZ)
    workload = Workload(len(samples) / RATE_HZ, lambda: detect_in_blocks(detector, [samples]))
    upcall_rate, cnn, fft = compare_timings(
        workload, baselines.create_cnn_workload(), baselines.create_fft_workload(), rounds=40
    )
    yield build_row("`Detector`, samples to events", upcall_rate, "cnn", cnn)
    yield build_row("The same", upcall_rate, "fft", fft)


def measure_day(samples, directory):
    soundfile.write(path := directory / "day.wav", np.resize(samples, DAY_S * RATE_HZ), RATE_HZ)
    for model in ("right-whale", "north-atlantic"):
        arguments = archive.build_detect_arguments(path, "--jobs", 1, "--model", model)
        upcall_rate = cnn = 0
        for _ in range(4):
            [cost] = archive.measure_commands(arguments, rounds=1)
            upcall_rate = max(upcall_rate, DAY_S / cost.cpu_s)
            cnn = max(cnn, *compare_timings(baselines.create_cnn_workload(30), rounds=3))
        yield build_row(f"`upcall detect`, `{model}`, 24 hours", upcall_rate, "cnn", cnn)


def measure_moments(*_):
    rate_hz = baselines.MOMENTS_RATE_HZ
    hour = baselines.generate_noise(3600 * rate_hz)
    workload = Workload(3600, lambda: upcall.moments(hour, rate_hz, rate_hz // 2))
    upcall_rate, scipy, read = compare_timings(
        workload,
        baselines.create_scipy_moments_workload(hour[: 180 * rate_hz]),
        baselines.create_memory_read_workload(hour),
    )
    yield build_row("`upcall.moments`, 8 kHz, 1 s frames at 50 %", upcall_rate, "scipy", scipy)
    yield build_row("The same", upcall_rate, "read", read)


def measure_high_rates(samples, directory):
    model, path, duration_s = upcall.load_model(), directory / "high.wav", 900
    for rate_hz in (48_000, 96_000):
        resampled = soxr.resample(samples[: duration_s * RATE_HZ], RATE_HZ, rate_hz)
        soundfile.write(path, resampled, rate_hz)
        workload = Workload(len(resampled) / rate_hz, lambda: upcall.detect(path, model, jobs=1))
        upcall_rate, baseline_rate = compare_timings(
            workload, baselines.create_soxr_workload(path), rounds=7
        )
        title = f"`upcall.detect`, {rate_hz // 1000} kHz 16-bit WAV"
        yield build_row(title, upcall_rate, "soxr", baseline_rate)


def measure_compiled_trees(samples, _):
    model = upcall.load_model()
    ensemble, rows = model.classes[0].trees, trees.select_gated_rows(model.classes[0], samples)
    workload = trees.create_tree_workload(trees.compile_trees(model), rows, ensemble)
    upcall_rate, baseline_rate = compare_timings(
        workload, trees.create_onnx_workload(ensemble, rows), rounds=30
    )
    cells = (
        f"{1e6 / upcall_rate:.2f} µs",
        f"ONNX Runtime: {1e6 / baseline_rate:.1f} µs",
        f"{upcall_rate / baseline_rate:.2f}",
    )
    yield Row("Compiled trees, a row at a time", *cells)


def measure_start(samples, directory):
    soundfile.write(path := directory / "short.wav", samples[: 10 * RATE_HZ], RATE_HZ)
    imports = ["-c", "import numpy, soundfile, soxr"]
    upcall_s, imports_s = (
        cost.cpu_s
        for cost in archive.measure_commands(
            archive.build_detect_arguments(path), imports, rounds=15
        )
    )
    cells = f"{1000 * upcall_s:.0f} ms", f"imports: {1000 * imports_s:.0f} ms"
    title = "`upcall detect`, a 10 s file, start to exit"
    yield Row(title, *cells, f"{upcall_s / imports_s:.2f} of the time")


def main(data=None):
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Or idle threads would slow the baseline's imports.
    samples = load_benchmark_audio(data)
    print(f"{len(samples) / RATE_HZ / 60:.0f} minutes of {'real' if data else 'simulated'} audio.")
    print('"x" is times real time.\n')
    print("| Work | upcall | Baseline | Times as fast |\n|---|---|---|---|")
    for measure in (
        measure_detector,
        measure_day,
        measure_moments,
        measure_high_rates,
        measure_compiled_trees,
        measure_start,
    ):
        with tempfile.TemporaryDirectory() as directory:
            for row in measure(samples, Path(directory)):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
