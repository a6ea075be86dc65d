"""Training scenes of a simulated species among other species and confusers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np
from numpy.random import Generator
from scipy import special

from upcall.model.profile import AnalysisProfile
from upcall_train.acoustics.stft import Samples
from upcall_train.acoustics.waveform import Sound
from upcall_train.labels import Label
from upcall_train.simulation.confusers import Confusers
from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.scene import Scene
from upcall_train.simulation.species import HUMPBACK, SPECIES
from upcall_train.simulation.species.base import Emission, Species
from upcall_train.simulation.synthesis import draw_log_uniform
from upcall_train.training.segments import TrainingSegment, create_synthetic_segment

_NEGATIVE_WEIGHT = 3.0  # Calls are far rarer at sea than in these scenes.
_SECONDARY_DB = 10  # Analysts label half of the calls that are this far below the main animal's.


class _SceneBuilder:
    """Add confusers before calls, because a call's visibility depends on what masks it."""

    def __init__(
        self, rng: Generator, background: Samples, species: Species, profile: AnalysisProfile
    ) -> None:
        self._rng, self._species, self._rate_hz = rng, species, profile.rate_hz
        self.scene = Scene(background, profile.rate_hz, profile.fft_size)
        band = profile.first_bin_hz, profile.top_hz
        self.confusers = Confusers(band, species.confuser_s, self._rate_hz, species.resembles_call)
        self.other_species = [
            other
            for name, other in SPECIES.items()
            if other.label != species.label and name != "southern-right-whale"
            if other.band[0] < 0.75 * band[1] and other.band[1] > band[0]
        ]
        self._calls: list[Label] = []
        self._certainties: list[float] = []

    def _draw_excess_db(self, loud_probability: float = 0.05) -> float:
        rng = self._rng
        return rng.uniform(15, 50) if rng.random() < loud_probability else rng.gamma(2.1, 4.4)

    def draw_energy_db(self, species: Species) -> float:
        return (
            species.visible_db
            - 3 * species.visibility_scale_db
            + self._draw_excess_db(species.loud_probability)
        )

    def draw_confuser_snr_db(self) -> float:
        call_cells = self.confusers.call_s * (self.confusers.band[1] - self.confusers.band[0]) / 4
        return float(
            self._species.visible_db - 3.4 - 10 * np.log10(call_cells) + self._draw_excess_db()
        )

    def add_call(self, sound: Sound, start_s: float, energy_db: float, weight: float = 1) -> Label:
        """Add a call whose soft target is the probability that an analyst would label it."""
        species, length_db = self._species, 0.0
        if species.is_pulse_train:
            length_db = 10 * np.log10((sound.end - sound.start) / self._rate_hz / species.call_s)
        call, visible_db = self.scene.add_call(sound, start_s, energy_db + length_db)
        excess = (visible_db - length_db - species.visible_db) / species.visibility_scale_db
        self._calls.append(call)
        self._certainties.append(weight * float(special.expit(excess)))
        return call

    def generate_bout(self, species: Species) -> Iterator[Emission]:
        """Yield one animal's calls within the scene. It may begin or fall silent part-way."""
        rng, start_s, end_s = self._rng, 0.0, self.scene.duration_s
        if rng.random() < 0.35:
            start_s = rng.uniform(0, 0.9 * end_s)
        elif rng.random() < 0.2:
            end_s *= rng.uniform(0.2, 1)
        start_s -= rng.uniform(0, 6) * species.call_s
        bout = species.generate_bout(rng, self._rate_hz)
        for emission in takewhile(lambda emission: start_s + emission.start_s < end_s, bout):
            if (time_s := start_s + emission.start_s) > -0.3 * species.call_s:
                yield emission._replace(start_s=time_s)

    def add_other_bout(
        self, species: Species, offset_db: float = 0, may_resemble_call: bool = False
    ) -> None:
        energy_db, resembles_call = self.draw_energy_db(species), self._species.resembles_call
        for start_s, sound, level_db, unit in self.generate_bout(species):
            if may_resemble_call or not (unit and resembles_call(unit.contour, unit.duration_s)):
                self.scene.add_at_energy(sound, start_s, energy_db + offset_db + level_db)

    def add_mimics(self, mean_interval_s: float) -> None:
        rng, duration_s = self._rng, self.scene.duration_s
        for _ in range(rng.poisson(duration_s / mean_interval_s)):
            if mimic := self._species.synthesize_mimic(rng, self._rate_hz):
                mimic_s = (mimic.end - mimic.start) / self._rate_hz
                length_db = 10 * np.log10(max(mimic_s / self._species.call_s, 1))
                energy_db = self._species.visible_db - 1 + self._draw_excess_db() + length_db
                self.scene.add_at_energy(mimic, rng.uniform(-mimic_s / 2, duration_s), energy_db)

    def add_periodic_confuser(self) -> None:
        """Air guns, sonars and machines repeat one sound at a fixed interval."""
        rng, call_s = self._rng, self.confusers.call_s
        sound, snr_db = self.confusers.synthesize_any(rng), self.draw_confuser_snr_db()
        interval_s = call_s * draw_log_uniform(rng, 3, 30)
        for start_s in np.arange(rng.uniform(0, interval_s), self.scene.duration_s, interval_s):
            self.scene.add_confuser(sound, start_s, snr_db + rng.normal(0, 1), self.confusers)

    def build_segment(self, fold: int) -> TrainingSegment:
        return replace(
            create_synthetic_segment(self.scene.samples, self._rate_hz, fold, self._calls),
            certainties=self._certainties,
            negative_weight=_NEGATIVE_WEIGHT,
        )


def synthesize_dense_scene(
    rng: Generator, background: Samples, species: Species, profile: AnalysisProfile, fold: int
) -> TrainingSegment:
    """Fill a short background with independent calls and confusers, to teach the calls' shape."""
    builder = _SceneBuilder(rng, background, species, profile)
    scene, confusers, call_s = builder.scene, builder.confusers, species.call_s
    if has_song := rng.random() < 0.22 and species is not HUMPBACK:
        scene.add_confuser_song(rng, confusers, builder.draw_confuser_snr_db())
    elif rng.random() < 0.2:
        builder.add_other_bout(builder.other_species[rng.integers(len(builder.other_species))])
    if rng.random() < 0.75:
        interval_s = call_s * draw_log_uniform(rng, 1.2, 9.6)
        scene.add_random_confusers(rng, confusers, interval_s, builder.draw_confuser_snr_db)
    builder.add_mimics(28 * call_s)
    gap_s = call_s * draw_log_uniform(rng, 1.5, 12) * (2 if has_song else 1)
    time_s = rng.uniform(-0.15 * call_s, min(gap_s, scene.duration_s - 0.6 * call_s))
    while time_s < scene.duration_s - 0.7 * call_s:
        energy_db = builder.draw_energy_db(species)
        if rng.random() < 0.1:  # A calling whale makes other sounds too.
            is_knock = rng.random() < 0.6
            other = confusers.synthesize_knock(rng) if is_knock else confusers.synthesize_any(rng)
            other_s = time_s + rng.normal(-0.1, 0.4) * call_s
            scene.add_at_energy(other, other_s, energy_db + rng.normal(0, 5))
        call = builder.add_call(species.synthesize_call(rng, profile.rate_hz), time_s, energy_db)
        if rng.random() < species.overlap_probability:  # Another whale answers at once.
            time_s = call.end_s + rng.uniform(-0.3, 0.5) * call_s
        else:
            time_s = call.end_s + 0.5 * call_s + rng.exponential(gap_s)
    return builder.build_segment(fold)


def synthesize_soundscape(
    rng: Generator,
    background: Samples,
    species: Species,
    profile: AnalysisProfile,
    may_resemble_call: bool,
) -> TrainingSegment:
    """Fill minutes of background with bouts and song at natural rates.

    Song units that resemble the call are for the context stage: shape alone must accept them.
    """
    builder = _SceneBuilder(rng, background, species, profile)
    for other in builder.other_species:
        if rng.random() < (0.45 if other is HUMPBACK else 0.2):
            for animal in range(rng.choice([1, 1, 2, 3, 4])):
                offset_db = -4 * animal - (4 if other is HUMPBACK else 0)
                builder.add_other_bout(other, offset_db, may_resemble_call)
    if rng.random() < 0.5:
        interval_s = species.confuser_s * draw_log_uniform(rng, 4, 150)
        builder.scene.add_random_confusers(
            rng, builder.confusers, interval_s, builder.draw_confuser_snr_db
        )
    if rng.random() < 0.15:
        builder.add_periodic_confuser()
    if rng.random() < 0.25:
        builder.add_mimics(species.call_s * draw_log_uniform(rng, 10, 200))
    animal_count = rng.choice([0, 0, 1, 1, 1, 2, 3]) * (
        3 if species.is_pulse_train and rng.random() < 0.5 else 1
    )
    energies_db = [builder.draw_energy_db(species) for _ in range(animal_count)]
    for energy_db in sorted(energies_db, reverse=True):
        deficit_db = max(energies_db) - energy_db if species.labels_main_animal else 0
        weight = float(special.expit((_SECONDARY_DB - deficit_db) / 2.5))
        for emission in builder.generate_bout(species):
            builder.add_call(
                emission.sound,
                emission.start_s,
                energy_db + emission.level_db,
                weight * species.is_distinctive(emission),
            )
    return builder.build_segment(0)


def synthesize_empty_scene(rng: Generator, duration_s: float, rate_hz: int) -> TrainingSegment:
    """Return noise alone, in which a detector spends most of its time."""
    sample_count = round(duration_s * rate_hz)
    samples = (
        rng.standard_normal(sample_count, np.float32)
        if rng.random() < 0.15
        else generate_ocean_noise(rng, sample_count, rate_hz)
    )
    segment = create_synthetic_segment(samples, rate_hz, 0, [])
    return replace(segment, negative_weight=_NEGATIVE_WEIGHT)
