"""Change the sample rate, with each output tied to its absolute index in the stream.

A file can therefore be split among jobs with identical results. Only the band that a model
analyses is free of aliasing, which makes the filter much shorter than a general resampler's.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcall_ext import kernels

_STOPBAND_DB = 90
_PHASES_PER_OUTPUT = 2048  # Keeps the phase quantisation error 65 dB below the signal.
_TAP_BLOCK = 16


@lru_cache(maxsize=16)
def _design_filters(
    rate_hz: int, new_rate_hz: int, passband_hz: float, cutoff_hz: float
) -> NDArray[np.float32]:
    """Return a Kaiser-windowed sinc, with one row per polyphase branch."""
    transition = 2 * (cutoff_hz - passband_hz) / rate_hz
    length = (_STOPBAND_DB - 7.95) / (2.285 * 2 * math.pi * transition)
    taps = _TAP_BLOCK * math.ceil(length / _TAP_BLOCK)
    up = new_rate_hz // math.gcd(rate_hz, new_rate_hz)
    phases = min(up, math.ceil(_PHASES_PER_OUTPUT * new_rate_hz / rate_hz))
    fractions = (np.arange(phases) + (0.5 if phases < up else 0)) / phases
    time = np.arange(taps) - (taps // 2 - 1) - fractions[:, None]
    window = np.i0(0.1102 * (_STOPBAND_DB - 8.7) * np.sqrt(1 - (2 * time / taps) ** 2))
    rows = window * np.sinc(time * (2 * cutoff_hz) / rate_hz)
    rows = np.round(rows / rows.sum(axis=1, keepdims=True), 14)  # Removes libm rounding noise.
    return np.asarray(rows, np.float32)


class Resampler:
    """A streaming resampler. Outputs that need input from before the start are NaN.

    `cutoff_hz` is the middle of the transition band, and by default the lower Nyquist frequency.
    """

    def __init__(
        self, rate_hz: int, new_rate_hz: int, passband_hz: float, cutoff_hz: float | None = None
    ) -> None:
        divisor = math.gcd(rate_hz, new_rate_hz)
        self._up, self._down = new_rate_hz // divisor, rate_hz // divisor
        cutoff_hz = cutoff_hz or min(rate_hz, new_rate_hz) / 2
        filters = _design_filters(rate_hz, new_rate_hz, passband_hz, cutoff_hz)
        self._half_length = int(filters.shape[1]) // 2
        self._kernel = kernels.resample.PolyphaseFilter(filters, self._up, self._down)
        self.reset()

    def reset(self, start_sample: int = 0) -> int:
        """Restart at input index `start_sample`, and return the index of the first output."""
        first_output_index = -(-start_sample * self._up // self._down)
        centre, fraction = divmod(first_output_index * self._down, self._up)
        self._kernel.reset(fraction, start_sample - (centre - self._half_length + 1))
        return first_output_index

    def feed(self, samples: NDArray[Any]) -> NDArray[np.float32]:
        """Resample the next int16 or float32 samples."""
        out = np.empty(len(samples) * self._up // self._down + 2, np.float32)
        return out[: self._kernel.feed(samples, out)]

    def finish(self) -> NDArray[np.float32]:
        """Return no samples: the last outputs would need input from beyond the end."""
        return np.empty(0, np.float32)
