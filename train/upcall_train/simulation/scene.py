"""Mix sounds into a background, each at a stated level."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import ndimage

from upcall_train.acoustics.snr import compute_band_power, estimate_noise_density
from upcall_train.acoustics.stft import Samples, compute_stft
from upcall_train.acoustics.waveform import Sound
from upcall_train.labels import Label
from upcall_train.simulation.confusers import Confusers


class Scene:
    """A copy of a background. Its noise is measured with FFTs of `frame_samples`."""

    def __init__(self, background: Samples, rate_hz: float, frame_samples: int) -> None:
        self.samples = background.copy()
        self.rate_hz = rate_hz
        self.duration_s = len(background) / rate_hz
        self._background, self._frame_samples = background, frame_samples
        self._densities: dict[int, NDArray[np.float64]] = {}

    def _measure_noise_power(self, start: int, sound: Sound) -> float:
        block_size = 32 * self._frame_samples
        block = min(start, len(self.samples) - 1) // block_size
        if block not in self._densities:
            first = max(min(block * block_size, len(self.samples) - block_size), 0)
            self._densities[block] = estimate_noise_density(
                self._background[first : first + block_size], self._frame_samples, self.rate_hz
            )
        return compute_band_power(self._densities[block], self.rate_hz, sound.band)

    def add_sound(self, sound: Sound, start_s: float, snr_db: float) -> Label:
        """Mix in as much of the sound as fits, and return its extent."""
        start = round(start_s * self.rate_hz)
        power = self._measure_noise_power(max(start, 0), sound) * 10 ** (snr_db / 10)
        first = start - sound.start
        part = sound.samples[max(-first, 0) : max(len(self.samples) - first, 0)]
        gain = math.sqrt(power / (sound.power + 1e-30))
        self.samples[max(first, 0) : max(first, 0) + len(part)] += gain * part
        return Label("", start_s, start_s + (sound.end - sound.start) / self.rate_hz, *sound.band)

    def add_at_energy(self, sound: Sound, start_s: float, energy_db: float) -> Label:
        """`energy_db` is the sound's energy over the noise's power in 1 Hz."""
        duration_s = (sound.end - sound.start) / self.rate_hz
        cell_count = duration_s * (sound.band[1] - sound.band[0])
        return self.add_sound(sound, start_s, energy_db - 10 * math.log10(cell_count))

    def add_call(self, sound: Sound, start_s: float, energy_db: float) -> tuple[Label, float]:
        """Like `add_at_energy`. Also returns the call's energy over all that masks it, in dB."""
        first = max(round(start_s * self.rate_hz), 0)
        span = slice(first, first + sound.end - sound.start + self._frame_samples)
        masker = self.samples[span].copy()
        label = self.add_at_energy(sound, start_s, energy_db)
        if len(masker) < 2:
            return label, -90
        call_power, masker_power = (
            np.abs(compute_stft(samples, self._frame_samples)) ** 2
            for samples in (self.samples[span] - masker, masker)
        )
        ratios = call_power / (ndimage.uniform_filter(masker_power, (9, 3), mode="nearest") + 1e-30)
        return label, 10 * math.log10(max(float(ratios.sum()) / 4, 1e-9))

    def add_confuser(
        self, sound: Sound, start_s: float, snr_db: float, confusers: Confusers
    ) -> None:
        """Add a sound with at least the energy that a call would have at `snr_db`."""
        call_hz = (confusers.band[1] - confusers.band[0]) / 4
        bandwidth_db = 10 * math.log10(call_hz / (sound.band[1] - sound.band[0] + 1e-3))
        self.add_sound(sound, start_s, snr_db + max(bandwidth_db, 0))

    def add_random_confusers(
        self,
        rng: Generator,
        confusers: Confusers,
        mean_interval_s: float,
        draw_snr_db: Callable[[], float],
    ) -> None:
        for _ in range(rng.poisson(self.duration_s / mean_interval_s)):
            start_s = rng.uniform(-0.5 * confusers.call_s, self.duration_s)
            self.add_confuser(confusers.synthesize_any(rng), start_s, draw_snr_db(), confusers)

    def add_confuser_song(
        self,
        rng: Generator,
        confusers: Confusers,
        snr_db: float,
        span: tuple[float, float] | None = None,
    ) -> None:
        start_s, end_s = span or (-rng.uniform(0, 3) * confusers.call_s, self.duration_s)
        # Only repetition can tell a call-like unit from a call, and a clip shows none.
        may_resemble_call = (
            confusers.has_call_like_songs and self.duration_s > 10 * confusers.call_s
        )
        for time_s, sound, level_db in confusers.generate_song(
            rng, end_s - start_s, may_resemble_call
        ):
            self.add_confuser(sound, start_s + time_s, snr_db + level_db, confusers)
