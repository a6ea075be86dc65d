"""Spectrograms for display. The detector's spectrogram is computed in the extension."""

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray

COLOUR_MAP = "magma"
_MIN_RANGE_DB = 20.0  # Prevents contrast scaling from making noise look like calls.


@dataclass(frozen=True)
class Spectrogram:
    """`brightness` runs from 0 to 1, one row per frequency, lowest first.

    Its columns divide the audio's duration evenly, and its rows the band.
    """

    brightness: NDArray[np.float32]
    low_hz: float
    high_hz: float


def compute_display_band(high_hz: float, rate_hz: float) -> tuple[float, float]:
    """Return the display band for a call that reaches `high_hz`, including its second harmonic.

    The top is a round number, so that similar calls are drawn to one scale.
    """
    min_top_hz = max(1.7 * high_hz, 10.0)
    decade = 10.0 ** np.floor(np.log10(min_top_hz))
    top_hz = next(step * decade for step in (1, 2, 3, 4, 5, 8, 10) if step * decade >= min_top_hz)
    return 0.0, float(min(top_hz, rate_hz / 2))


def compute_spectrogram(
    samples: NDArray[np.floating],
    rate_hz: float,
    band_hz: tuple[float, float],
    call_s: float = 1.0,
    columns: int = 600,
    rows: int = 160,
) -> Spectrogram:
    """Compute a background-normalised spectrogram, with a window suited to calls of `call_s`."""
    low_hz, high_hz = band_hz[0], min(band_hz[1], rate_hz / 2)
    audio = np.nan_to_num(np.asarray(samples, np.float32), posinf=0, neginf=0)
    if not audio.any():
        return Spectrogram(np.zeros((rows, columns), np.float32), low_hz, high_hz)
    audio = audio / np.abs(audio).max()
    audio -= audio.mean()
    if rate_hz > 5 * high_hz and len(audio) > rate_hz / high_hz:
        audio, rate_hz = soxr.resample(audio, rate_hz, 2.5 * high_hz), 2.5 * high_hz

    # The optimal window length is proportional to 1 / sqrt(sweep rate).
    window_length = int(np.clip(4 * np.sqrt(call_s / (high_hz - low_hz)) * rate_hz, 16, 4096))
    fft_size = 1 << int(max(window_length, rows * rate_hz / (high_hz - low_hz)) - 1).bit_length()
    # Pool several frames per column in long audio, so that no call falls between frames.
    frames_per_column = max(1, -(-2 * len(audio) // (window_length * columns)))
    centres = (
        (np.arange(columns * frames_per_column) + 0.5) * len(audio) / (columns * frames_per_column)
    ).astype(int)
    padded = np.pad(audio, (window_length // 2, window_length), mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, window_length)[centres]
    frames *= np.hanning(window_length).astype(np.float32)
    row_hz = low_hz + (np.arange(rows) + 0.5) * (high_hz - low_hz) / rows
    bins = np.rint(row_hz * fft_size / rate_hz).astype(int)
    power = np.abs(np.fft.rfft(frames, fft_size)[:, bins]) ** 2
    level_db = 10 * np.log10(power.reshape(columns, frames_per_column, rows).mean(axis=1).T + 1e-20)

    # Median-filter the background across rows, so that a long tonal call is not subtracted.
    background_db = np.pad(np.median(level_db, axis=1), 4, mode="edge")
    level_db -= np.median(np.lib.stride_tricks.sliding_window_view(background_db, 9), 1)[:, None]
    top_db = max(float(np.percentile(level_db, 99.9)), _MIN_RANGE_DB)
    return Spectrogram(np.clip(level_db / top_db, 0, 1).astype(np.float32), low_hz, high_hz)
