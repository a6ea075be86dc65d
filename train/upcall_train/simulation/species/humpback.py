"""Humpback song: units repeat within phrases, and a phrase repeats for the length of a theme."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, override

import numpy as np
from numpy.random import Generator

from upcall_train.acoustics.waveform import Sound
from upcall_train.simulation.confusers import Unit
from upcall_train.simulation.species.base import Emission, Species
from upcall_train.simulation.species.right_whale import NORTH_ATLANTIC_RIGHT_WHALE
from upcall_train.simulation.synthesis import (
    NO_HARMONICS_DB,
    TIME_GRID,
    Contour,
    apply_propagation,
    draw_log_uniform,
    generate_random_curve,
    resample_curve,
)


class _PhraseEntry(NamedTuple):
    unit: Unit
    repeat_count: int
    gap_s: float
    level_db: float


def _draw_unit(rng: Generator) -> Unit:
    """Shapes are in octaves above `low_hz`."""
    kind = rng.choice(10, p=[0.13, 0.13, 0.15, 0.1, 0.18, 0.06, 0.06, 0.05, 0.06, 0.08])
    low_hz, duration_s = draw_log_uniform(rng, 110, 800), draw_log_uniform(rng, 0.6, 3)
    ramp = TIME_GRID ** draw_log_uniform(rng, 0.6, 3)
    harmonics_db = rng.uniform(-20, 4) if rng.random() < 0.75 else NO_HARMONICS_DB
    match kind:
        case 0:  # A moan.
            shape = rng.normal(0, 0.1) * TIME_GRID
        case 1:  # An arch.
            shape = rng.uniform(0.1, 1) * np.sin(np.pi * TIME_GRID ** draw_log_uniform(rng, 0.5, 2))
            low_hz = draw_log_uniform(rng, 110, 450)
        case 2:  # A downsweep.
            shape = rng.uniform(0.2, 1.8) * (ramp[::-1] if rng.random() < 0.5 else 1 - ramp)
            low_hz, duration_s = draw_log_uniform(rng, 60, 750), draw_log_uniform(rng, 0.4, 2.5)
        case 3:  # An upsweep.
            shape, duration_s = rng.uniform(0.2, 1.3) * ramp, draw_log_uniform(rng, 0.4, 2.2)
            low_hz = draw_log_uniform(rng, 90, 500)
        case 4:  # A whoop.
            shape = rng.uniform(1, 2.8) * TIME_GRID ** draw_log_uniform(rng, 1.2, 6)
            low_hz, duration_s = draw_log_uniform(rng, 80, 650), draw_log_uniform(rng, 0.25, 1.5)
        case 5:  # A cry that steps between two pitches.
            shape = rng.normal(0, 0.3) * np.tanh((TIME_GRID - rng.uniform(0.3, 0.7)) * 12)
        case 6:  # A grunt or a groan, whose energy is in its harmonics.
            shape, harmonics_db = rng.normal(0, 0.4) * ramp, rng.uniform(0, 12)
            low_hz, duration_s = draw_log_uniform(rng, 45, 130), draw_log_uniform(rng, 0.25, 2.5)
        case 7:  # A trill.
            shape = rng.uniform(0.1, 0.8) * (TIME_GRID * rng.integers(3, 9) % 1)
            duration_s = rng.uniform(1.2, 4)
        case 8:  # A downsweep that only its context tells from a sei whale's call.
            shape = rng.uniform(0.5, 1.3) * TIME_GRID[::-1] ** rng.uniform(1, 2.5)
            low_hz, duration_s = rng.uniform(44, 65), draw_log_uniform(rng, 0.7, 3.5)
        case _:  # An upsweep that only its context tells from a right whale's call.
            contour = NORTH_ATLANTIC_RIGHT_WHALE.draw_contour(rng) * rng.uniform(1, 1.3)
            leap_hz = rng.choice([0, rng.uniform(100, 400)]) * TIME_GRID**24
            return Unit(contour + leap_hz, rng.uniform(0.5, 1.6), harmonics_db)
    shape = shape + rng.uniform(0, 0.07) * generate_random_curve(rng, 7)
    return Unit(low_hz * 2 ** (shape - shape.min()), duration_s, harmonics_db)


def _draw_phrase(rng: Generator) -> list[_PhraseEntry]:
    return [
        _PhraseEntry(
            unit,
            int(rng.integers(1, 8 if unit.duration_s < 0.9 else 3)),
            draw_log_uniform(rng, 0.4, 2.6),
            rng.normal(0, 5),
        )
        for unit in (_draw_unit(rng) for _ in range(rng.integers(2, 5)))
    ]


def _drift_entry(rng: Generator, entry: _PhraseEntry) -> _PhraseEntry:
    contour = entry.unit.contour * np.exp(rng.normal(0, 0.025) + rng.normal(0, 0.03) * TIME_GRID)
    duration_s = entry.unit.duration_s * np.exp(rng.normal(0, 0.05))
    return entry._replace(
        unit=replace(entry.unit, contour=contour, duration_s=duration_s),
        repeat_count=max(entry.repeat_count + round(rng.normal(0, 0.35)), 1),
    )


def _add_roughness(rng: Generator, sound: Sound, rate_hz: float) -> Sound:
    """Modulate the sound with noise, which fills the space between its harmonics."""
    knot_count = round(len(sound.samples) / rate_hz * draw_log_uniform(rng, 60, 600)) + 2
    noise = resample_curve(rng.normal(size=knot_count), len(sound.samples))
    return replace(sound, samples=sound.samples * (1 + draw_log_uniform(rng, 0.02, 0.7) * noise))


@dataclass(frozen=True, kw_only=True)
class Humpback(Species):
    @override
    def generate_bout(self, rng: Generator, rate_hz: float) -> Iterator[Emission]:
        """Units differ in level, so only fragments of a distant song exceed the noise."""
        time_s, fading_db, spread_s = 0.0, 0.0, draw_log_uniform(rng, 0.03, 0.45)
        while True:
            phrase = _draw_phrase(rng)
            for _ in range(rng.integers(3, 14)):
                fading_db = 0.85 * fading_db + rng.normal(0, 1.8)
                for unit, repeat_count, gap_s, level_db in phrase:
                    for _ in range(repeat_count):
                        if unit.contour.min() < 0.4 * rate_hz:
                            sound = self._synthesize(rng, unit, rate_hz, spread_s)
                            unit_db = level_db + fading_db + rng.normal(0, 1.5)
                            yield Emission(time_s, sound, unit_db, unit)
                        time_s += unit.duration_s + gap_s * rng.uniform(0.85, 1.15)
                phrase = [_drift_entry(rng, entry) for entry in phrase]
            if rng.random() < 0.12:  # The singer surfaces.
                time_s += rng.uniform(10, 60)

    def _synthesize(self, rng: Generator, unit: Unit, rate_hz: float, spread_s: float) -> Sound:
        sound = unit.synthesize(rng, rate_hz)
        if unit.harmonics_db > -8:  # Units that are rich in harmonics are also rough.
            sound = _add_roughness(rng, sound, rate_hz)
        low_hz, high_hz = sound.band
        # Levels refer to the band, which must therefore hold most of the energy.
        high_hz = min(high_hz * (4 if unit.harmonics_db > 0 else 1), 0.45 * rate_hz)
        return apply_propagation(rng, replace(sound, band=(low_hz, high_hz)), rate_hz, spread_s)

    @override
    def synthesize_call(self, rng: Generator, rate_hz: float) -> Sound:
        bout = self.generate_bout(rng, rate_hz)
        return next(emission.sound for emission in bout if self.is_distinctive(emission))

    @override
    def synthesize_mimic(self, rng: Generator, rate_hz: float) -> Sound:
        return NORTH_ATLANTIC_RIGHT_WHALE.synthesize_call(rng, rate_hz)

    @override
    def is_distinctive(self, emission: Emission) -> bool:
        unit, right_whale = emission.unit, NORTH_ATLANTIC_RIGHT_WHALE
        return not (unit and right_whale.resembles_call(unit.contour, unit.duration_s))

    @override
    def resembles_call(self, contour: Contour, duration_s: float) -> bool:
        return duration_s > 0.3


HUMPBACK = Humpback(
    label="humpback",
    rate_hz=4000,
    band=(60, 900),
    call_s=1.3,
    confuser_s=1.3,
    visible_db=21,
    visibility_scale_db=2,
    loud_probability=0.35,
    labels_main_animal=True,
)
