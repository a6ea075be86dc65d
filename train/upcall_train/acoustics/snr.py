"""Measure a call's SNR and separate it from its noise.

SNR everywhere is the call's mean power over its span against the noise's power in its band. The
noise is first flattened, so that a tonal at the band's edge does not dominate the estimate.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from upcall_train.acoustics.stft import (
    Band,
    Samples,
    choose_frame_length,
    compute_stft,
    get_band_bins,
    invert_stft,
)

_MIN_SNR_DB = -20.0


def estimate_noise_floor(power: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return each bin's mean noise power, from a low quantile to exclude calls and clicks."""
    position = 0.35 * (len(power) - 1)
    index = int(position)
    below, above = np.sort(power, axis=0)[[index, min(index + 1, len(power) - 1)]]
    quantile = below + (position - index) * (above - below)  # np.quantile is 5 times as slow.
    return np.asarray(quantile / -math.log(0.65) + 1e-30, np.float32)


def estimate_noise_density(samples: Samples, frame: int, rate_hz: float) -> NDArray[np.float64]:
    """Return the noise power per Hz in each bin of a `frame`-point FFT, from up to 100 frames."""
    power = np.abs(compute_stft(samples[: 100 * frame], frame)) ** 2
    return np.asarray(estimate_noise_floor(power), np.float64) * frame / rate_hz


def compute_band_power(density: NDArray[np.float64], rate_hz: float, band: Band) -> float:
    inside = density[get_band_bins(band, 2 * (len(density) - 1), rate_hz)]
    return float(np.exp(np.log(inside).mean()) * (band[1] - band[0]))


def isolate_call(
    samples: Samples, rate_hz: float, start_s: float, end_s: float, band: Band
) -> tuple[Samples, float]:
    """Return `samples` with the noise around the call masked, and the SNR of the call in dB."""
    frame = choose_frame_length(end_s - start_s, rate_hz, band)
    spectra = compute_stft(samples, frame)
    power = np.abs(spectra) ** 2
    noise = estimate_noise_floor(power)
    first, last = (round(s * rate_hz * 4 / frame) for s in (start_s, end_s))
    bins = get_band_bins(band, frame, rate_hz)
    ratio = power[min(first, len(power) - 1) : last + 1, bins].mean(0) / noise[bins]
    snr_db = 10 * math.log10(max(ratio.mean() - 1, 10 ** (_MIN_SNR_DB / 10)))
    smooth = ndimage.uniform_filter(power / noise, (3, 2), mode="nearest")
    mask = np.clip(1 - 2.2 / (smooth + 1e-6), 0, 1)
    mask[:, : max(bins.start - 1, 1)] = 0
    mask[:, bins.stop + 1 :] *= smooth[:, bins.stop + 1 :] > 6  # Only clear harmonics.
    mask[: max(first - 1, 0)] = mask[last + 3 :] = 0
    return invert_stft(spectra * mask, frame)[: len(samples)], snr_db


def measure_prominence(samples: Samples, frame: int, span: tuple[int, int]) -> NDArray[np.float32]:
    """Return each bin's peak level within `span`, in dB above its noise floor."""
    power = np.abs(compute_stft(samples, frame)) ** 2
    first, last = (4 * edge // frame for edge in span)
    if len(power) > 8:  # The outermost frames contain padding artefacts.
        power[:2], power[-2:] = power[2], power[-3]
    peaks = ndimage.uniform_filter1d(power, 3, axis=0)[first : last + 1].max(axis=0)
    return np.asarray(10 * np.log10(peaks / estimate_noise_floor(power) + 1e-3))


def find_prominent_band(
    calls: Sequence[NDArray[np.float32]], others: Sequence[NDArray[np.float32]], bin_hz: float
) -> Band:
    """Return the band in which `calls` are more prominent than the background spans `others`."""
    excess_db = np.mean(calls, axis=0)
    excess_db -= np.mean(others, axis=0) if len(others) > 2 else np.quantile(excess_db, 0.3)
    excess_db[:2] = 0  # These bins hold the DC offset.
    # Averaged over a tenth of the frequency, so that thousands of high bins raise no false peak.
    index = np.arange(len(excess_db))
    low, high = (
        np.maximum(index - index // 20 - 1, 0),
        np.minimum(index + index // 20 + 2, len(excess_db)),
    )
    total = np.cumulative_sum(excess_db, dtype=np.float64, include_initial=True)
    excess_db = (total[high] - total[low]) / (high - low)
    excess_db -= min(np.median(excess_db), 0)
    runs, count = ndimage.label(excess_db >= 0.25 * excess_db.max())
    areas = ndimage.sum_labels(excess_db, runs, np.arange(1, count + 1))
    inside = np.flatnonzero(np.isin(runs, 1 + np.flatnonzero(areas >= 0.6 * areas.max())))
    return float(max(int(inside[0]) - 1, 1) * bin_hz), float((inside[-1] + 1) * bin_hz)
