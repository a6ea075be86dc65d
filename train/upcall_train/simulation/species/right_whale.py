"""Right whale up-calls."""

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

type Range = tuple[float, float, float]  # Minimum, mode, maximum.


def _draw_from_range(rng: Generator, limits: Range) -> float:
    """Most draws are a mean of three, because real calls cluster near the mode."""
    return float(rng.triangular(*limits, size=3 if rng.random() < 0.7 else 1).mean())


@dataclass(frozen=True, kw_only=True)
class RightWhale(Species):
    duration_s: Range
    start_hz: Range
    rise_hz: Range

    def draw_contour(self, rng: Generator) -> Contour:
        shape = TIME_GRID ** draw_log_uniform(rng, 0.85, 3.2)
        if rng.random() < 0.12:  # It levels off at the top.
            shape = np.sin(shape * np.pi / 2) ** rng.uniform(1, 2.2)
        if rng.random() < 0.25:  # It dips before it rises.
            shape = shape + rng.uniform(0, 0.18) * np.exp(-TIME_GRID / 0.12)
        if rng.random() < 0.25:  # It ends steeply.
            shape = shape + rng.uniform(0.2, 1.3) * TIME_GRID ** draw_log_uniform(rng, 3, 14)
        shape = shape + rng.uniform(0, 0.03) * generate_random_curve(rng, 6)
        start_hz, rise_hz = (_draw_from_range(rng, hz) for hz in (self.start_hz, self.rise_hz))
        return np.asarray(start_hz + rise_hz * shape)

    @override
    def generate_bout(self, rng: Generator, rate_hz: float) -> Iterator[Emission]:
        """One whale's calls are alike, and come at irregular intervals, often in clusters."""
        usual_contour, usual_s = self.draw_contour(rng), _draw_from_range(rng, self.duration_s)
        variability, time_s = rng.uniform(0.2, 0.9), 0.0
        interval_s, spread_s = draw_log_uniform(rng, 8, 400), self._draw_spread_s(rng)
        while True:
            contour = usual_contour + variability * (self.draw_contour(rng) - usual_contour)
            duration_s = usual_s + variability * (_draw_from_range(rng, self.duration_s) - usual_s)
            sound = self._synthesize(rng, contour, duration_s, rate_hz, spread_s)
            yield Emission(time_s, sound, rng.normal(0, 3))
            mean_gap_s = 4 if rng.random() < 0.3 else interval_s
            time_s += 1.3 * duration_s + rng.exponential(mean_gap_s)

    @override
    def synthesize_call(self, rng: Generator, rate_hz: float) -> Sound:
        contour, duration_s = self.draw_contour(rng), _draw_from_range(rng, self.duration_s)
        if rng.random() < 0.1:  # A close call shows all of its slow start.
            duration_s = self.duration_s[2] * rng.uniform(0.7, 1.1)
        return self._synthesize(rng, contour, duration_s, rate_hz, self._draw_spread_s(rng))

    def _draw_spread_s(self, rng: Generator) -> float:
        return self.call_s * draw_log_uniform(rng, 0.04, 0.45)

    def _synthesize(
        self, rng: Generator, contour: Contour, duration_s: float, rate_hz: float, spread_s: float
    ) -> Sound:
        harmonics_db = rng.uniform(-24, 0) if rng.random() < 0.45 else NO_HARMONICS_DB
        # The top of a wide sweep is weak, and shows only when the call is loud.
        height = np.clip((contour - contour.min()) / self.rise_hz[1] - 0.8, 0, None)
        gain_db = -max(rng.uniform(-6, 20), 0) * height
        sound = synthesize_tone(rng, contour, duration_s, rate_hz, harmonics_db, gain_db)
        return apply_propagation(rng, sound, rate_hz, spread_s)

    @override
    def synthesize_mimic(self, rng: Generator, rate_hz: float) -> Sound:
        """Return a humpback's upsweep that ends in a loud leap, or that starts too high."""
        contour, duration_s = self.draw_contour(rng), 1.15 * rng.triangular(*self.duration_s)
        harmonics_db = rng.uniform(-25, 0)
        if rng.random() < 0.15:
            contour = contour - contour[0] + self.start_hz[2] * rng.uniform(1.15, 1.7)
            sound = synthesize_tone(rng, contour, duration_s, rate_hz, harmonics_db)
        else:
            contour = contour[0] + (contour - contour[0]) * rng.uniform(0.4, 1)
            if rng.random() < 0.4:  # It holds its pitch before the leap.
                held = np.minimum(TIME_GRID * rng.uniform(1.2, 1.6), 1)
                contour = np.interp(held, TIME_GRID, contour) + rng.uniform(0, 30)
            sweep = synthesize_tone(rng, contour, duration_s, rate_hz, harmonics_db)
            leap_contour = contour[-1] + rng.uniform(140, 400) * TIME_GRID ** rng.uniform(1, 2)
            leap_s = self.call_s * rng.uniform(0.05, 0.14)
            leap = synthesize_tone(rng, leap_contour, leap_s, rate_hz, NO_HARMONICS_DB)
            gain = draw_log_uniform(rng, 1.1, 3)
            samples = np.concatenate([sweep.samples[: sweep.end * 19 // 20], gain * leap.samples])
            sound = Sound(samples, 0, len(samples), sweep.band)
        return apply_propagation(rng, sound, rate_hz, self._draw_spread_s(rng))

    @override
    def resembles_call(self, contour: Contour, duration_s: float) -> bool:
        top = int(np.argmax(contour))
        bottom = int(np.argmin(contour[: top + 1]))
        rise_hz, rising_fraction = contour[top] - contour[bottom], (top - bottom) / len(contour)
        return bool(
            rising_fraction > 0.6
            and np.diff(contour).max() < 0.16 * rise_hz
            and 0.9 * self.duration_s[0] < duration_s < 1.25 * self.duration_s[2]
            and 0.9 * self.start_hz[0] < contour[bottom] < 1.05 * self.start_hz[2]
            and 0.8 * self.rise_hz[0] < rise_hz < 1.3 * self.rise_hz[2]
        )


NORTH_ATLANTIC_RIGHT_WHALE = RightWhale(
    label="upcall",
    rate_hz=2000,
    band=(55, 405),
    call_s=0.85,
    confuser_s=0.85,
    overlap_probability=0.25,
    loud_probability=0.14,
    duration_s=(0.5, 0.85, 1.9),
    start_hz=(55, 86, 145),
    rise_hz=(40, 90, 260),
)
SOUTHERN_RIGHT_WHALE = RightWhale(
    label="upcall",
    rate_hz=8000,
    band=(50, 330),
    call_s=0.6,
    confuser_s=0.6,
    overlap_probability=0.25,
    loud_probability=0.14,
    duration_s=(0.25, 0.5, 1.5),
    start_hz=(48, 75, 150),
    rise_hz=(35, 75, 180),
)
