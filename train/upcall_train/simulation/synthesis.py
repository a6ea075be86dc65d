"""Synthesize tones and noise bursts, and apply multipath propagation."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft

from upcall_train.acoustics.stft import Band, Samples
from upcall_train.acoustics.waveform import Sound

type Contour = NDArray[np.float64]  # Hz, at the times of TIME_GRID.

TIME_GRID = np.linspace(0, 1, 48)
NO_HARMONICS_DB = -40.0
_COSINES = np.cos(np.pi * np.outer(TIME_GRID, np.arange(1, 11)))


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def generate_random_curve(rng: Generator, term_count: int) -> NDArray[np.float64]:
    """Return a smooth random curve on TIME_GRID, with a standard deviation of about 1."""
    return np.asarray(
        _COSINES[:, :term_count] @ rng.normal(0, math.sqrt(2 / term_count), term_count)
    )


def resample_curve(curve: NDArray[np.float64], sample_count: int) -> Samples:
    positions = np.arange(sample_count) * ((len(curve) - 1) / max(sample_count - 1, 1))
    return np.interp(positions, np.arange(len(curve)), curve).astype(np.float32)


def synthesize_tone(
    rng: Generator,
    contour: Contour,
    duration_s: float,
    rate_hz: float,
    harmonics_db: float,
    gain_db: NDArray[np.float64] | float = 0,
) -> Sound:
    """Return a tone with an uneven envelope, times `gain_db` on TIME_GRID.

    `harmonics_db` is the level of the second harmonic relative to the fundamental.
    """
    sample_count = max(round(duration_s * rate_hz), 8)
    frequencies_hz = resample_curve(contour, sample_count)
    min_hz, max_hz = float(contour.min()), float(contour.max())
    cycles = np.cumsum(frequencies_hz, dtype=np.float64) / rate_hz
    phase = np.float32(2 * np.pi) * (cycles - np.floor(cycles)).astype(np.float32)
    ramps = np.minimum(
        TIME_GRID / rng.uniform(0.04, 0.55), (1 - TIME_GRID) / rng.uniform(0.04, 0.35)
    )
    envelope = np.sin(np.pi / 2 * np.minimum(ramps, 1))
    envelope_db = (
        gain_db
        + rng.normal(-0.5, 5) * (TIME_GRID - 0.5)
        + rng.uniform(0.5, 2.4) * generate_random_curve(rng, 6)
    )
    samples = np.zeros(sample_count, np.float32)
    for harmonic in range(1, 9 if harmonics_db > NO_HARMONICS_DB else 2):
        level_db = float(harmonics_db - 3 * (harmonic - 2) + rng.normal(0, 3)) * (harmonic > 1)
        limit_hz = 0.45 * rate_hz / harmonic
        if level_db > -30 and min_hz < limit_hz:
            partial = 10 ** (level_db / 20) * np.sin(harmonic * phase + rng.uniform(0, 7))
            if max_hz > limit_hz:  # It fades out before it would alias.
                partial *= np.clip((1.06 - frequencies_hz / limit_hz) / 0.06, 0, 1)
            samples += partial
    samples *= resample_curve(envelope * 10 ** (envelope_db / 20), sample_count)
    margin_hz = max(0.015 * (min_hz + max_hz), 2 / duration_s)
    band = max(min_hz - margin_hz, 1), max_hz + margin_hz
    return Sound(samples, 0, sample_count, band)


def generate_band_noise(rng: Generator, band: Band, envelope: Samples, rate_hz: float) -> Sound:
    """Return noise in `band`, with a second-order roll-off, multiplied by `envelope`."""
    fft_size = fft.next_fast_len(len(envelope) + 16, real=True)
    hz = fft.rfftfreq(fft_size, 1 / rate_hz)
    gain = 1 / (1 + ((2 * hz - band[0] - band[1]) / (band[1] - band[0])) ** 4)
    spectrum = fft.rfft(rng.standard_normal(fft_size, np.float32)) * gain.astype(np.float32)
    return Sound(fft.irfft(spectrum, fft_size)[: len(envelope)] * envelope, 0, len(envelope), band)


def convolve_samples(samples: Samples, response: Samples) -> Samples:
    sample_count = len(samples) + len(response)
    size = fft.next_fast_len(sample_count, real=True)
    product = fft.rfft(samples, size) * fft.rfft(response, size)
    return np.asarray(fft.irfft(product, size)[:sample_count], np.float32)


def generate_reverberation(rng: Generator, decay_samples: int) -> Samples:
    """Return a diffuse impulse response of unit energy, three time constants long."""
    decay = np.exp(-np.arange(3 * decay_samples) / decay_samples)
    tail = rng.standard_normal(3 * decay_samples) * decay
    return np.asarray(tail / np.linalg.norm(tail), np.float32)


def apply_propagation(rng: Generator, sound: Sound, rate_hz: float, spread_s: float) -> Sound:
    """Add up to five echoes within about `spread_s`, and usually diffuse reverberation."""
    if rng.random() < 0.08:  # Deep water, or a source close by.
        return sound
    spread = max(round(spread_s * rate_hz), 2)
    response = np.zeros(3 * spread, np.float32)
    if rng.random() < 0.8:
        response += generate_reverberation(rng, spread) * draw_log_uniform(rng, 0.4, 5)
    response[0] += 1
    for delay in rng.integers(1, spread + spread // 2, rng.integers(0, 6)):
        response[delay] += rng.uniform(-1.3, 1.3) * math.exp(-delay / spread / 2)
    # The extent moves with the energy.
    delay = round(float((np.arange(len(response)) * response) @ response / (response @ response)))
    samples = convolve_samples(sound.samples, response)
    return Sound(samples, sound.start + delay // 2, sound.end + delay, sound.band)
