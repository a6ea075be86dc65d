"""Estimate the pulse rate of calls that are pulse trains."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from upcall_train.acoustics.stft import Band, Samples

_MIN_PULSE_COUNT = 5
_MIN_PEAK_RATIO = 12  # Over the modulation spectrum's local median. Noise seldom reaches it.
_MIN_PULSED_FRACTION = 0.4


def _measure_pulse_rate(samples: Samples, rate_hz: float, band: Band) -> float | None:
    duration_s = len(samples) / rate_hz
    low, high = (round(hz * duration_s) for hz in band)
    spectrum = fft.rfft(np.nan_to_num(samples))[low:high]
    if len(spectrum) < 16 * _MIN_PULSE_COUNT:
        return None
    envelope = np.abs(fft.ifft(spectrum))
    power = np.abs(fft.rfft((envelope - envelope.mean()) * np.hanning(len(envelope)))) ** 2
    ratios = power / (ndimage.median_filter(power, 41) + 1e-30)
    ratios[:_MIN_PULSE_COUNT] = 0
    # The first strong peak is the fundamental, although a harmonic may be stronger.
    peak = int(np.argmax(ratios >= max(ratios.max() / 2, _MIN_PEAK_RATIO)))
    return peak / duration_s if peak else None


def estimate_pulse_rate(calls: Sequence[Samples], rate_hz: float, band: Band) -> float | None:
    """Return the median pulses per second, or None if too few of the calls are pulsed."""
    rates = [rate for samples in calls if (rate := _measure_pulse_rate(samples, rate_hz, band))]
    is_pulsed = len(rates) >= max(_MIN_PULSED_FRACTION * len(calls), 1)
    return float(np.median(rates)) if is_pulsed else None
