"""Fin whale 20 Hz pulses."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from typing import override

import numpy as np
from numpy.random import Generator

from upcall_train.acoustics.stft import Samples
from upcall_train.simulation.species.base import Emission, Species
from upcall_train.simulation.synthesis import (
    NO_HARMONICS_DB,
    TIME_GRID,
    Contour,
    convolve_samples,
    draw_log_uniform,
    generate_reverberation,
    synthesize_tone,
)

type _Arrival = tuple[float, float, float]  # Delay in s, amplitude, decay time in s.


def _draw_arrivals(rng: Generator) -> list[_Arrival]:
    """In deep water, bottom reflections arrive seconds after the pulse."""
    delay_s, arrivals = draw_log_uniform(rng, 0.8, 5), []
    if rng.random() < 0.6:
        arrivals.append((0.0, draw_log_uniform(rng, 0.2, 1.5), draw_log_uniform(rng, 0.15, 1.5)))
    amplitude = 1.0
    for bounce in range(1, rng.integers(1, 5)):
        amplitude *= rng.uniform(0.25, 0.9)
        arrivals.append((bounce * delay_s, amplitude, draw_log_uniform(rng, 0.02, 0.8)))
    return arrivals


def _build_response(rng: Generator, arrivals: list[_Arrival], rate_hz: float) -> Samples:
    length_s = max((delay_s + 3 * decay_s for delay_s, _, decay_s in arrivals), default=0)
    response = np.zeros(round(length_s * rate_hz) + 8, np.float32)
    response[0] = 1
    for delay_s, amplitude, decay_s in arrivals:
        tail = generate_reverberation(rng, max(round(decay_s * rate_hz), 1))
        response[round(delay_s * rate_hz) :][: len(tail)] += amplitude * tail
    return response


@dataclass(frozen=True, kw_only=True)
class Fin(Species):
    @override
    def generate_bout(self, rng: Generator, rate_hz: float) -> Iterator[Emission]:
        """Pulses come at one interval or at two in turn, with rests and lower back-beats."""
        start_hz, end_hz = rng.triangular(21, 25, 36), rng.uniform(15, 19)
        duration_s, exponent = rng.uniform(0.7, 1.3), draw_log_uniform(rng, 1, 2)
        intervals_s = [draw_log_uniform(rng, 8, 24 if rng.random() < 0.8 else 45)] * 2
        intervals_s[1] *= rng.uniform(1.15, 1.8) if rng.random() < 0.3 else 1
        jitter = draw_log_uniform(rng, 0.008, 0.06) if rng.random() < 0.85 else 0.35
        back_beat_probability = rng.choice([0, 0.1, 0.2, 0.45])
        back_beat_hz = rng.uniform(18.5, 21.5), rng.uniform(16, 18)
        arrivals, time_s = _draw_arrivals(rng), 0.0
        for index in count():
            is_back_beat = rng.random() < back_beat_probability
            top_hz, bottom_hz = back_beat_hz if is_back_beat else (start_hz, end_hz)
            contour = bottom_hz + (top_hz - bottom_hz) * TIME_GRID[::-1] ** exponent
            pulse = synthesize_tone(rng, contour, duration_s, rate_hz, NO_HARMONICS_DB)
            samples = convolve_samples(pulse.samples, _build_response(rng, arrivals, rate_hz))
            level_db = rng.normal(-3 * is_back_beat, 1.5)
            yield Emission(time_s, replace(pulse, samples=samples), level_db)
            time_s += intervals_s[index % 2] * np.exp(rng.normal(0, jitter))
            time_s += rng.uniform(30, 150) if rng.random() < 0.03 else 0

    @override
    def resembles_call(self, contour: Contour, duration_s: float) -> bool:
        is_in_band = 14 < contour[-1] < 22 and contour[-1] - 3 < contour[0] and contour.max() < 38
        return bool(is_in_band and 0.25 < duration_s < 2)


FIN = Fin(
    label="fin",
    rate_hz=2000,
    band=(14, 36),
    call_s=1.0,
    confuser_s=1.0,
    snr_db=(9, 24),
    visible_db=19,
    visibility_scale_db=2.5,
    labels_main_animal=True,
)
