"""Sei whale downsweeps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.random import Generator

from upcall_train.acoustics.waveform import Sound
from upcall_train.simulation.species.base import Emission, Species
from upcall_train.simulation.synthesis import (
    NO_HARMONICS_DB,
    TIME_GRID,
    Contour,
    apply_propagation,
    draw_log_uniform,
    generate_random_curve,
    synthesize_tone,
)


def _create_sweep(rng: Generator, start_hz: float, end_hz: float) -> Contour:
    """The sweep slows as it falls."""
    decay = np.exp(-rng.uniform(0.3, 2.8) * TIME_GRID)
    shape = (decay - decay[-1]) / (1 - decay[-1]) + 0.01 * generate_random_curve(rng, 5)
    return np.asarray(end_hz + (start_hz - end_hz) * shape)


@dataclass(frozen=True, kw_only=True)
class Sei(Species):
    @override
    def generate_bout(self, rng: Generator, rate_hz: float) -> Iterator[Emission]:
        """Calls come alone, in pairs or in triplets, about 3.5 s from start to start."""
        start_hz, end_hz = rng.triangular(62, 82, 112), rng.triangular(26, 34, 45)
        if rng.random() < 0.1:  # The lower variant.
            start_hz, end_hz = rng.uniform(48, 58), rng.uniform(27, 33)
        duration_s, interval_s = rng.triangular(0.9, 1.4, 2.1), draw_log_uniform(rng, 20, 200)
        harmonics_db = rng.uniform(-22, -4) if rng.random() < 0.3 else NO_HARMONICS_DB
        time_s, spread_s = 0.0, draw_log_uniform(rng, 0.03, 0.45)
        while True:
            for _ in range(rng.choice([1, 1, 2, 2, 3])):
                contour = _create_sweep(rng, start_hz, end_hz) * rng.normal(1, 0.03)
                sound = synthesize_tone(
                    rng, contour, duration_s * rng.normal(1, 0.07), rate_hz, harmonics_db
                )
                sound = apply_propagation(rng, sound, rate_hz, spread_s)
                yield Emission(time_s, sound, rng.normal(0, 2))
                time_s += rng.uniform(3, 4.2)
            time_s += 5 + rng.exponential(interval_s)

    @override
    def synthesize_mimic(self, rng: Generator, rate_hz: float) -> Sound:
        """Return a sweep that is too long, too high, or as short as a fin whale's 40 Hz call."""
        start_hz, end_hz, duration_s = rng.uniform(60, 100), rng.uniform(28, 45), 1.4
        match rng.integers(3):
            case 0:
                duration_s = rng.uniform(0.25, 0.6)
            case 1:
                duration_s = rng.uniform(3.2, 5)
            case _:
                start_hz, end_hz = rng.uniform(90, 170), rng.uniform(55, 85)
                duration_s = rng.uniform(0.8, 2.5)
        sound = synthesize_tone(
            rng, _create_sweep(rng, start_hz, end_hz), duration_s, rate_hz, NO_HARMONICS_DB
        )
        return apply_propagation(rng, sound, rate_hz, draw_log_uniform(rng, 0.03, 0.3))

    @override
    def resembles_call(self, contour: Contour, duration_s: float) -> bool:
        is_in_band = 22 < contour[-1] < 52 and 1.5 * contour[-1] < contour[0] < 125
        return bool(is_in_band and 0.7 < duration_s < 2.6)


SEI = Sei(label="sei", rate_hz=2000, band=(26, 112), call_s=1.4, confuser_s=1.2, snr_db=(2, 17))
