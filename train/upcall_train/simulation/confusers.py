"""Sounds of no particular species: tones, knocks, pulse trains and surges of noise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from upcall_train.acoustics.stft import Band
from upcall_train.acoustics.waveform import Sound
from upcall_train.simulation.synthesis import (
    NO_HARMONICS_DB,
    TIME_GRID,
    Contour,
    apply_propagation,
    draw_log_uniform,
    generate_band_noise,
    generate_random_curve,
    resample_curve,
    synthesize_tone,
)


@dataclass(frozen=True)
class Unit:
    """A tonal sound that a song repeats with small changes."""

    contour: Contour
    duration_s: float
    harmonics_db: float

    def synthesize(self, rng: Generator, rate_hz: float) -> Sound:
        contour = self.contour * (1 + rng.normal(0, 0.015) + 0.005 * generate_random_curve(rng, 8))
        duration_s = self.duration_s * rng.uniform(0.93, 1.07)
        return synthesize_tone(rng, contour, duration_s, rate_hz, self.harmonics_db)


@dataclass(frozen=True)
class Confusers:
    """Synthesizes sounds on the scale of a call: in about its band, and about as long."""

    band: Band
    call_s: float
    rate_hz: float
    resembles_call: Callable[[Contour, float], bool] = lambda contour, duration_s: False
    has_call_like_songs: bool = True  # False if a repeated call-like sound would be the species.

    def synthesize_any(self, rng: Generator) -> Sound:
        kind = rng.random()
        if kind < 0.62 and (unit := self.draw_unit(rng)):
            return self.synthesize_unit(rng, unit)
        kind = rng.random()
        if kind < 0.32:
            return self.synthesize_knock(rng)
        return self._synthesize_train(rng) if kind < 0.6 else self._synthesize_surge(rng)

    def draw_unit(self, rng: Generator, may_resemble_call: bool = False) -> Unit | None:
        """Return None if the unit drawn resembles the call and must not."""
        duration_s = self.call_s * draw_log_uniform(rng, 0.15, 3.0)
        contour = self._draw_contour(rng)
        if not may_resemble_call and self.resembles_call(contour, duration_s):
            return None
        harmonics_db = rng.uniform(-14, 5) if rng.random() < 0.5 else NO_HARMONICS_DB
        return Unit(contour, duration_s, harmonics_db)

    def synthesize_unit(self, rng: Generator, unit: Unit) -> Sound:
        return self._propagate(rng, unit.synthesize(rng, self.rate_hz))

    def synthesize_knock(self, rng: Generator) -> Sound:
        duration_s = self.call_s * draw_log_uniform(rng, 0.03, 0.8)
        return self._propagate(rng, self._synthesize_burst(rng, np.exp(-5 * TIME_GRID), duration_s))

    def generate_song(
        self, rng: Generator, duration_s: float, may_resemble_call: bool
    ) -> Iterator[tuple[float, Sound, float]]:
        """Yield the start, sound and relative level in dB of a repeated phrase of up to 3 units."""
        phrase = [
            (unit, self.call_s * draw_log_uniform(rng, 0.3, 2.5), rng.normal(0, 3))
            for _ in range(rng.integers(1, 4))
            if (unit := self.draw_unit(rng, may_resemble_call))
        ]
        time_s = 0.0
        while phrase and time_s < duration_s:
            for unit, gap_s, level_db in phrase:
                yield time_s, self.synthesize_unit(rng, unit), level_db + rng.normal(0, 1.5)
                time_s += unit.duration_s + gap_s * rng.uniform(0.9, 1.1)

    def _propagate(self, rng: Generator, sound: Sound) -> Sound:
        spread_s = self.call_s * draw_log_uniform(rng, 0.04, 0.45)
        return apply_propagation(rng, sound, self.rate_hz, spread_s)

    def _draw_frequency(self, rng: Generator) -> float:
        low_hz, high_hz = self.band
        return draw_log_uniform(
            rng, max(0.7 * low_hz, high_hz / 20), min(high_hz, 0.44 * self.rate_hz)
        )

    def _draw_contour(self, rng: Generator) -> Contour:
        width_hz, kind = self.band[1] - self.band[0], rng.random()
        sweep = TIME_GRID ** draw_log_uniform(rng, 0.5, 4)
        if kind < 0.2:  # A moan.
            waver = rng.uniform(0, 0.015) * generate_random_curve(rng, 5)
            shape = rng.normal(0, 0.025) * TIME_GRID + waver
        elif kind < 0.4:
            shape = draw_log_uniform(rng, 0.05, 0.7) * sweep[::-1]
        elif kind < 0.65:
            shape = draw_log_uniform(rng, 0.05, 1.2) * sweep
        elif kind < 0.75:  # A whoop: a slow rise that ends in a leap.
            leap = TIME_GRID ** rng.uniform(7, 20)
            shape = rng.uniform(0, 0.3) * sweep + rng.uniform(0.4, 1.3) * leap
        elif kind < 0.87:  # An arch or a trough.
            arch = np.sin(np.pi * TIME_GRID ** draw_log_uniform(rng, 0.5, 2))
            shape = rng.normal(0.05, 0.2) * arch
        else:
            curve = generate_random_curve(rng, int(rng.integers(2, 8)))
            shape = draw_log_uniform(rng, 0.02, 0.15) * curve
        return np.asarray(self._draw_frequency(rng) + width_hz * (shape - shape.min()))

    def _synthesize_burst(self, rng: Generator, envelope: Contour, duration_s: float) -> Sound:
        centre_hz = self._draw_frequency(rng)
        half_width_hz = (self.band[1] - self.band[0]) * draw_log_uniform(rng, 0.03, 1.5)
        sample_count = max(round(duration_s * self.rate_hz), 8)
        band = (max(centre_hz - half_width_hz, 0), centre_hz + half_width_hz)
        return generate_band_noise(rng, band, resample_curve(envelope, sample_count), self.rate_hz)

    def _synthesize_train(self, rng: Generator) -> Sound:
        pulse_count = int(rng.integers(3, 30))
        envelope = np.outer(rng.uniform(0.3, 1, pulse_count), np.exp(-np.arange(12.0))).ravel()
        duration_s = self.call_s * min(pulse_count * draw_log_uniform(rng, 0.04, 0.4), 4)
        return self._synthesize_burst(rng, envelope, duration_s)

    def _synthesize_surge(self, rng: Generator) -> Sound:
        envelope = np.sin(np.pi * TIME_GRID) * np.exp(0.4 * generate_random_curve(rng, 10))
        return self._synthesize_burst(rng, envelope, self.call_s * draw_log_uniform(rng, 0.3, 3))
