"""Each denoiser on one core, at two lengths, and the VMD kernel against vmdpy."""

import time

import numpy as np
import pytest
from vmdpy import VMD

import upcall
from tests.support.audio import generate_sweeps
from upcall.denoising.vmd import compute_variational_modes

RATE_HZ = 8000
BAND_HZ = (80, 250)

pytestmark = pytest.mark.benchmark(timer=time.process_time)


def generate_continuous_sweeps(seconds):
    return 300.0 * generate_sweeps(range(seconds), seconds, 15, rate_hz=RATE_HZ).astype(float)


@pytest.mark.parametrize(
    ("method", "seconds"),
    [(method, seconds) for method in ("subtraction", "wiener", "vmd") for seconds in (30, 300)]
    + [("emd", 3), ("emd", 30), ("eemd", 2)],
)
def test_denoise(benchmark, method, seconds):
    samples = generate_continuous_sweeps(seconds)
    upcall.denoise(samples[:99], RATE_HZ, method, jobs=1, trials=1)  # Imports are not timed.
    arguments, options = (samples, RATE_HZ, method), {"band_hz": BAND_HZ, "jobs": 1}
    benchmark.pedantic(upcall.denoise, arguments, options, rounds=1 if "emd" in method else 3)
    benchmark.extra_info["times_real_time"] = speed = seconds / benchmark.stats["min"]
    print(f"\n{method}, {seconds} s: {speed:.3g} times real time")
    assert "emd" in method or speed >= 20


def test_vmd_against_vmdpy(benchmark):
    samples, start_s = generate_continuous_sweeps(1), time.process_time()
    expected, _, centres = VMD(samples, 2000, 0, 5, 0, 1, 0)
    baseline_s = time.process_time() - start_s
    actual = benchmark.pedantic(
        compute_variational_modes, (samples, 5, 2000, len(centres) - 1, 0), rounds=10
    )
    benchmark.extra_info["times_vmdpy"] = ratio = baseline_s / benchmark.stats["min"]
    error = np.abs(actual - expected).max()
    print(
        f"\nvmdpy takes {baseline_s:.2f} s, {ratio:.0f} times as long; modes differ by {error:.1e}"
    )
    assert ratio >= 50
    assert error < 1e-4
