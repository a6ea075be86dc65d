"""The short-time Fourier transform used to measure and extract calls."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Samples = NDArray[np.float32]
Band = tuple[float, float]


def choose_frame_length(duration_s: float, rate_hz: float, band: Band | None = None) -> int:
    """Return a frame length, a multiple of 4, that resolves both a call's contour and its band."""
    frame_s = duration_s / 8
    if band:
        frame_s = max(frame_s, min(6 / (band[1] - band[0]), duration_s))
    return 4 * int(fft.next_fast_len(max(round(frame_s * rate_hz / 4), 4), real=True))


@lru_cache(maxsize=32)
def _create_hann_window(frame: int) -> Samples:
    return np.hanning(frame + 1)[:-1].astype(np.float32)


def _split_frames(samples: Samples, frame: int) -> Samples:
    """Return a view of reflection-padded frames, a quarter of a frame apart."""
    # On a short sound, np.pad and sliding_window_view take as long as the FFTs.
    half, hop = frame // 2, frame // 4
    if len(samples) > half:
        padded = np.concatenate([samples[half:0:-1], samples, samples[-2 : -half - 2 : -1]])
    else:
        padded = np.pad(samples, half, "reflect")
    shape = (len(padded) - frame) // hop + 1, frame
    return np.ndarray(shape, padded.dtype, padded, 0, (hop * padded.itemsize, padded.itemsize))


def compute_stft(samples: Samples, frame: int) -> NDArray[np.complex64]:
    """Rows are frames centred on every quarter of a frame; their powers sum to the signal's."""
    is_finite = np.isfinite(samples)
    if is_finite.all() and len(samples):
        centred = samples - samples.mean()
    else:
        mean = np.mean(samples, where=is_finite) if is_finite.any() else 0
        centred = np.where(is_finite, samples - mean, 0)
    frames = _split_frames(centred, frame)
    window = _create_hann_window(frame) / (frame * math.sqrt(3 / 16))
    return np.asarray(fft.rfft(frames * window))


def invert_stft(spectra: NDArray[np.complex64], frame: int) -> Samples:
    quarters = (fft.irfft(spectra, frame) * _create_hann_window(frame)).reshape(len(spectra), 4, -1)
    out = np.zeros((len(spectra) + 3, frame // 4), np.float32)
    for k in range(4):
        out[k : k + len(spectra)] += quarters[:, k]
    return np.asarray(out.ravel()[frame // 2 :] * (frame * math.sqrt(3 / 16) / 1.5), np.float32)


def get_band_bins(band: Band, frame: int, rate_hz: float) -> slice:
    low, high = (min(round(hz * frame / rate_hz), frame // 2) for hz in band)
    return slice(low, high + 1)
