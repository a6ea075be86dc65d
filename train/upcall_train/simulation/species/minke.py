"""Minke whale pulse trains."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from upcall_train.acoustics.waveform import Sound
from upcall_train.simulation.species.base import Emission, Species
from upcall_train.simulation.synthesis import (
    TIME_GRID,
    apply_propagation,
    convolve_samples,
    draw_log_uniform,
    generate_band_noise,
    generate_random_curve,
    resample_curve,
)


def _synthesize_train(
    rng: Generator, times_s: NDArray[np.float64], rate_hz: float, gain_db: NDArray[np.float64]
) -> Sound:
    """Repeat one pulse at `times_s`, with levels that follow `gain_db` on TIME_GRID."""
    centre_hz = rng.triangular(70, 140, 215) if rng.random() < 0.85 else rng.uniform(200, 330)
    centre_hz = min(centre_hz, 0.43 * rate_hz)
    half_width_hz = min(rng.uniform(12, 70), 0.6 * centre_hz)
    pulse_samples = max(round(rng.uniform(0.04, 0.11) * rate_hz), 4)
    envelope = resample_curve(np.sin(np.pi * TIME_GRID**0.6), pulse_samples)
    band = centre_hz - half_width_hz, centre_hz + half_width_hz
    pulse = generate_band_noise(rng, band, envelope, rate_hz)
    response = apply_propagation(rng, pulse, rate_hz, draw_log_uniform(rng, 0.005, 0.15)).samples
    impulses = np.zeros(round(times_s[-1] * rate_hz) + 1, np.float32)
    levels_db = resample_curve(gain_db, len(times_s)) + rng.normal(0, 1.5, len(times_s))
    impulses[np.round(times_s * rate_hz).astype(int)] = 10 ** (levels_db / 20)
    return Sound(convolve_samples(impulses, response), 0, len(impulses) + pulse_samples, band)


@dataclass(frozen=True, kw_only=True)
class Minke(Species):
    @override
    def generate_bout(self, rng: Generator, rate_hz: float) -> Iterator[Emission]:
        """A train speeds up, slows down or keeps its rate, and usually fades in."""
        time_s, interval_s = 0.0, draw_log_uniform(rng, 8, 240)
        while True:
            duration_s, pulse_rate_hz = draw_log_uniform(rng, 3, 60), rng.triangular(1, 2, 4.5)
            log_ratio = rng.uniform(-0.5, 0.65) * min(duration_s / 40, 1)
            pulse_count = max(round(duration_s * pulse_rate_hz), 5)
            intervals_s = np.exp(log_ratio * np.linspace(0.5, -0.5, pulse_count)) / pulse_rate_hz
            intervals_s *= rng.normal(1, rng.uniform(0, 0.03), pulse_count)
            gain_db = -rng.uniform(0, 12) * (1 - TIME_GRID) ** 2 + generate_random_curve(rng, 4)
            times_s = np.cumsum(intervals_s) - intervals_s[0]
            sound = _synthesize_train(rng, times_s, rate_hz, gain_db)
            yield Emission(time_s, sound, rng.normal(0, 3))
            time_s += duration_s + 3 + rng.exponential(interval_s)

    @override
    def synthesize_mimic(self, rng: Generator, rate_hz: float) -> Sound:
        """Return pulses that are irregular, too slow, too fast, or as steady as an engine's."""
        match rng.integers(4):
            case 0:
                intervals_s = rng.exponential(rng.uniform(0.2, 1), rng.integers(5, 60)) + 0.02
            case 1:
                intervals_s = np.full(rng.integers(4, 20), rng.uniform(1.6, 4))
            case 2:
                intervals_s = np.full(rng.integers(20, 200), rng.uniform(0.05, 0.14))
            case _:
                interval_s = rng.uniform(0.15, 0.8)
                intervals_s = np.full(round(rng.uniform(150, 400) / interval_s), interval_s)
        times_s = np.cumsum(intervals_s) - intervals_s[0]
        return _synthesize_train(rng, times_s, rate_hz, generate_random_curve(rng, 4))


MINKE = Minke(
    label="minke",
    rate_hz=2000,
    band=(50, 240),
    call_s=15,
    confuser_s=1.0,
    snr_db=(-5, 10),
    visible_db=25,
    visibility_scale_db=2.5,
    is_pulse_train=True,
    overlap_probability=0.3,
)
