"""What the simulator needs to know about a species."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from numpy.random import Generator

from upcall_train.acoustics.stft import Band
from upcall_train.acoustics.waveform import Sound
from upcall_train.simulation.confusers import Unit
from upcall_train.simulation.synthesis import Contour


class Emission(NamedTuple):
    start_s: float
    sound: Sound
    level_db: float  # Relative to the animal's other calls.
    unit: Unit | None = None  # For song, whose units may resemble another species' call.


@dataclass(frozen=True, kw_only=True)
class Species(ABC):
    label: str
    rate_hz: int  # The default for simulated recordings.
    band: Band  # Of the calls' fundamental.
    call_s: float  # A typical duration.
    confuser_s: float  # The time scale of the sounds that are mistaken for it.
    snr_db: tuple[float, float] = (0, 15)  # From barely visible to clear, in the call's band.
    # An analyst labels half of the calls that have this energy over the noise's power in 1 Hz.
    visible_db: float = 20
    visibility_scale_db: float = 1.3  # Of the logistic function around `visible_db`.
    loud_probability: float = 0.08  # That an animal is 15 to 50 dB above the faintest.
    is_pulse_train: bool = False  # Then energies refer to `call_s` of a train, whatever its length.
    labels_main_animal: bool = False  # Whether analysts omit a much fainter second singer.
    overlap_probability: float = 0  # That another animal's call follows or overlaps a call.

    @abstractmethod
    def generate_bout(self, rng: Generator, rate_hz: float) -> Iterator[Emission]:
        """Yield one animal's calls without end, in order, from time 0."""

    def synthesize_call(self, rng: Generator, rate_hz: float) -> Sound:
        return next(self.generate_bout(rng, rate_hz)).sound

    def synthesize_mimic(self, rng: Generator, rate_hz: float) -> Sound | None:
        """Return a sound that differs from the call in one respect, if there is a usual one."""
        return None

    def is_distinctive(self, emission: Emission) -> bool:
        """Return whether this call of the species should count as evidence of it."""
        return True

    def resembles_call(self, contour: Contour, duration_s: float) -> bool:
        """Return whether an analyst might take this tone for the call, or for a part of it."""
        return False
