"""North Atlantic blue whale song: a constant A part, a falling B part, or both as one unit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import override

import numpy as np
from numpy.random import Generator

from upcall_train.simulation.species.base import Emission, Species
from upcall_train.simulation.synthesis import (
    NO_HARMONICS_DB,
    TIME_GRID,
    Contour,
    apply_propagation,
    draw_log_uniform,
    synthesize_tone,
)


@dataclass(frozen=True, kw_only=True)
class Blue(Species):
    @override
    def generate_bout(self, rng: Generator, rate_hz: float) -> Iterator[Emission]:
        # The range allows for the decline of the song's frequency over decades.
        a_hz, fall_hz = rng.triangular(16.8, 18.7, 19.6), rng.uniform(1.5, 3.4)
        a_s, b_s, a_level_db = rng.uniform(6, 17), rng.uniform(7, 15), rng.uniform(-10, 3)
        kind_probabilities = rng.dirichlet([1.2, 0.7, 0.4])  # Both parts, A alone, B alone.
        interval_s = rng.uniform(62, 82) if rng.random() < 0.8 else draw_log_uniform(rng, 35, 150)
        exponent, time_s, spread_s = rng.uniform(0.8, 2), 0.0, draw_log_uniform(rng, 0.2, 5)
        while True:
            kind = rng.choice(3, p=kind_probabilities)
            b_start_s = a_s * (kind != 2)
            duration_s = b_start_s + b_s * (kind != 1)
            b_fraction = np.clip((TIME_GRID * duration_s - b_start_s) / b_s, 0, 1)
            contour = a_hz - 0.2 * TIME_GRID - fall_hz * b_fraction**exponent
            gain_db = np.where(b_fraction > 0, 0, a_level_db)
            sound = synthesize_tone(rng, contour, duration_s, rate_hz, NO_HARMONICS_DB, gain_db)
            yield Emission(
                time_s, apply_propagation(rng, sound, rate_hz, spread_s), rng.normal(0, 2)
            )
            time_s += interval_s * rng.normal(1, 0.03) * (2 if rng.random() < 0.08 else 1)

    @override
    def resembles_call(self, contour: Contour, duration_s: float) -> bool:
        is_in_band = contour.min() > 14 and 16 < contour.max() < 20.2
        return bool(is_in_band and contour[-1] < contour[0] + 0.5 and 4 < duration_s < 32)


BLUE = Blue(
    label="blue",
    rate_hz=2000,
    band=(13.5, 20),
    call_s=18,
    confuser_s=12,
    visible_db=14,
    overlap_probability=0.3,
    visibility_scale_db=1.5,
)
