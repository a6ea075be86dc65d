import os
import subprocess
import sys

import numpy as np
import pytest
from vmdpy import VMD

from upcall.denoising.vmd import compute_variational_modes


def generate_noisy_sweep(length, noise=0.3):
    n = np.arange(length)
    sweep = np.sin(2 * np.pi * (0.02 * n + 0.01 * n**2 / length))
    return sweep + np.random.default_rng(length).normal(0, noise, length)


def test_two_tones_decompose_into_two_modes():
    n = np.arange(2000)
    tones = np.array([np.cos(2 * np.pi * 0.03 * n), 0.5 * np.cos(2 * np.pi * 0.3 * n)])
    modes = compute_variational_modes(tones.sum(axis=0), modes=2)
    np.testing.assert_allclose(modes[:, 200:-200], tones[:, 200:-200], atol=2e-3)


@pytest.mark.parametrize(
    ("length", "modes", "penalty", "noise"),
    [(1000, 5, 2000, 0.3), (514, 3, 500, 3.0), (62, 5, 2000, 0.01)],
)
def test_modes_match_vmdpy(length, modes, penalty, noise):
    samples = generate_noisy_sweep(length, noise)
    expected, _, centres = VMD(samples, penalty, 0, modes, 0, 1, 1e-9)
    # vmdpy's list of centres starts with the first guess.
    actual = compute_variational_modes(
        samples, modes, penalty, iterations=len(centres) - 1, tolerance=0
    )
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)


def test_one_iteration_equals_wiener_filter_at_every_length():
    for length in range(2, 130):
        samples = generate_noisy_sweep(length)
        spectrum = np.fft.rfft(np.pad(samples, (length // 2, (length + 1) // 2), "symmetric"))
        spectrum /= 1 + 50 * np.fft.rfftfreq(2 * length) ** 2
        spectrum[-1] = spectrum[-2]
        expected = np.fft.irfft(spectrum)[length // 2 :][:length]
        np.testing.assert_allclose(
            compute_variational_modes(samples, 1, 50, iterations=1)[0], expected, atol=1e-6
        )


@pytest.mark.parametrize("gain", [0, 1e-30, 1e30])
def test_modes_scale_with_gain(gain):
    samples = generate_noisy_sweep(501)
    np.testing.assert_allclose(
        compute_variational_modes(samples * gain),
        compute_variational_modes(samples) * gain,
        atol=1e-4 * gain,
    )


def test_portable_build_is_bit_identical():
    script = (
        "import numpy; from upcall.denoising.vmd import compute_variational_modes;"
        "print(compute_variational_modes(numpy.random.default_rng(0).normal(size=300)).tobytes().hex())"
    )
    portable = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"UPCALL_PORTABLE": "1"}, text=True
    )
    assert (
        portable.strip()
        == compute_variational_modes(np.random.default_rng(0).normal(size=300)).tobytes().hex()
    )
