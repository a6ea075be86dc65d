"""A sound with its extent, and transformations of it."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from upcall_train.acoustics.stft import Band, Samples


@dataclass(frozen=True)
class Sound:
    """A waveform whose direct arrival spans samples `start` to `end`. Echoes may follow."""

    samples: Samples
    start: int
    end: int
    band: Band

    @property
    def power(self) -> float:
        return float(np.square(self.samples).sum()) / (self.end - self.start)


def stretch_and_shift(
    sound: Sound, rate_hz: float, stretch_factor: float, shift_hz: float
) -> Sound:
    """Stretch a sound in time by `stretch_factor`, then shift its spectrum by `shift_hz`."""
    size = fft.next_fast_len(len(sound.samples), real=True)
    new_size = fft.next_fast_len(round(size * stretch_factor), real=True)
    stretch_factor, lines = new_size / size, round(shift_hz * new_size / rate_hz)
    spectrum = fft.rfft(sound.samples, size)
    spectrum = np.pad(spectrum, (lines, 0)) if lines >= 0 else spectrum[-lines:]
    low_hz, high_hz = (hz / stretch_factor + shift_hz for hz in sound.band)
    return Sound(
        fft.irfft(spectrum, new_size)[: round(len(sound.samples) * stretch_factor)],
        round(sound.start * stretch_factor),
        max(round(sound.end * stretch_factor), round(sound.start * stretch_factor) + 1),
        (max(low_hz, 0), max(high_hz, 1)),
    )


def reverse_sound(sound: Sound) -> Sound:
    count = len(sound.samples)
    return Sound(sound.samples[::-1], count - sound.end, count - sound.start, sound.band)
