"""Background noise: coloured and non-stationary, with ship tonals and clicks."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from upcall_train.acoustics.stft import Samples
from upcall_train.simulation.synthesis import draw_log_uniform


def _generate_drift(rng: Generator, sample_count: int, period_samples: float) -> Samples:
    """Interpolate linearly between standard normal values that are `period_samples` apart."""
    period = max(round(period_samples), 1)
    knots = rng.standard_normal(sample_count // period + 2, np.float32)
    ramp = np.arange(period, dtype=np.float32) / np.float32(period)
    return np.asarray((knots[:-1, None] + np.diff(knots)[:, None] * ramp).ravel()[:sample_count])


def _generate_coloured_noise(rng: Generator, sample_count: int, gain: Samples) -> Samples:
    spectrum = rng.standard_normal(2 * len(gain), np.float32).view(np.complex64) * gain
    return np.asarray(fft.irfft(spectrum)[:sample_count] * len(gain) ** 0.5, np.float32)


def generate_ocean_noise(rng: Generator, sample_count: int, rate_hz: float) -> Samples:
    """Return noise of about unit power in each 1000 Hz near 100 Hz."""

    def generate_drift(min_period_s: float, max_period_s: float) -> Samples:
        period_s = draw_log_uniform(rng, min_period_s, max_period_s)
        return _generate_drift(rng, sample_count, period_s * rate_hz)

    hz = fft.rfftfreq(2 * fft.next_fast_len(sample_count // 2 + 1, real=True), 1 / rate_hz)
    octaves = np.log2(np.maximum(hz, 20) / 100, dtype=np.float32)
    ripple_db = np.interp(octaves, np.linspace(-3, 6, 40), rng.normal(0, rng.uniform(0, 2.5), 40))
    gain = 10 ** ((rng.uniform(-6, 0.5) * octaves + ripple_db.astype(np.float32)) / 20)
    noise = _generate_coloured_noise(rng, sample_count, gain)
    for _ in range(rng.choice([0, 0, 1, 2, 3])):  # Flow, strumming and engines come and go.
        centre, width = rng.uniform(-2.3, 2), draw_log_uniform(rng, 0.08, 1.5)
        band_gain = gain * np.exp(-np.minimum(((octaves - centre) / width) ** 2, 30))
        envelope = np.exp(generate_drift(0.15, 3) * rng.uniform(0.3, 1))
        level = draw_log_uniform(rng, 0.3, 2)
        noise += level * envelope * _generate_coloured_noise(rng, sample_count, band_gain)
    noise *= np.exp(generate_drift(0.1, 5) * rng.uniform(0, 0.2))
    for _ in range(rng.choice([0, 0, 1, 2, 4, 8])):  # A ship's tonals waver and fade.
        tone_hz = draw_log_uniform(rng, min(35, 0.1 * rate_hz), min(450, 0.45 * rate_hz))
        deviation = generate_drift(0.5, 8) * draw_log_uniform(rng, 0.001, 0.03)
        cycles = np.cumsum(1 + deviation, dtype=np.float64) * (tone_hz / rate_hz)
        phase = np.float32(2 * np.pi) * (cycles - np.floor(cycles)).astype(np.float32)
        level = gain[np.searchsorted(hz, tone_hz)] * draw_log_uniform(rng, 3, 25) / rate_hz**0.5
        noise += level * np.exp(generate_drift(0.4, 6) * rng.uniform(0, 0.7)) * np.sin(phase)
    if rng.random() < 0.15:  # Shrimp, rain and moorings click.
        click_count = int(sample_count / rate_hz * draw_log_uniform(rng, 0.3, 20))
        amplitudes = rng.standard_t(2, click_count).clip(-20, 20) * draw_log_uniform(rng, 2, 15)
        noise[rng.integers(sample_count, size=click_count)] += amplitudes
    return np.asarray(noise * (rate_hz / 2000) ** 0.5, np.float32)
