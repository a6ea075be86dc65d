"""Feature extraction for the baselines: one row per frame, computed in blocks of frames."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from upcall.audio import Recording
from upcall.denoising import Denoiser
from upcall.denoising.offline import iterate_denoised_blocks
from upcall.waveform import moments
from upcall_train.study.frame_grid import COLUMNS_PER_HOP, FrameGrid

Rows = NDArray[np.float32]

MOMENTS = ("mean", "deviation", "skewness", "kurtosis")
IMAGE_COLUMNS = 4 * COLUMNS_PER_HOP + 4  # Two frames, plus a margin for random shifts.
IMAGE_ROWS = 44

_BLOCK_FRAMES = 120  # The background is the median over one block.
_FRAME_COLUMNS = 2 * COLUMNS_PER_HOP
_MARGIN_COLUMNS = (IMAGE_COLUMNS - _FRAME_COLUMNS) // 2
_FFT_BATCH_SIZE = 64  # FFTs per batch. Limits the peak memory measured for each baseline.
_MEL_FILTER_COUNT = 26
_MFCC_COUNT = 13


def create_paper_denoiser(method: str, grid: FrameGrid) -> Denoiser:
    """Return a denoiser with the paper's mode selection, which keeps a fixed number of modes."""
    return Denoiser(method, grid.band_hz, min_band_fraction=0)


def extract_waveform_moments(path: Path, grid: FrameGrid, method: str | None) -> Iterator[Rows]:
    """Yield the paper's features: four moments of the denoised, peak-normalised waveform."""
    with Recording(path) as recording:
        step = _BLOCK_FRAMES * grid.hop
        segments: Iterator[Rows] = (
            recording.read(i, i + step) for i in range(0, recording.frames, step)
        )
        if method:
            denoiser, shape = create_paper_denoiser(method, grid), (recording.frames, 1)
            segments = iterate_denoised_blocks(
                recording.read, shape, grid.rate_hz, denoiser, jobs=1
            )
        yield _compute_normalised_moments(segments, grid)


def _compute_normalised_moments(segments: Iterator[Rows], grid: FrameGrid) -> Rows:
    """Compute moments in one pass, then scale the mean and deviation by the peak amplitude."""
    blocks, remainder, peak = [], np.zeros(0, np.float32), 0.0
    for segment in segments:
        remainder = np.concatenate([remainder, segment[:, 0]])
        peak = max(peak, float(np.abs(segment).max(initial=0)))
        blocks.append(moments(remainder, 2 * grid.hop, grid.hop))
        remainder = remainder[len(blocks[-1]) * grid.hop :]
    rows = np.concatenate(blocks).astype(np.float32)
    rows[:, :2] /= peak or 1
    return rows


def _compute_bin_frequencies(grid: FrameGrid) -> NDArray[np.floating]:
    """Return the frequency of each spectrogram bin, in Hz."""
    # The optimal window length is proportional to 1 / sqrt(sweep rate).
    window_s = 1.5 * np.sqrt(grid.call_s / (grid.high_hz - grid.low_hz))
    samples = max(window_s * grid.rate_hz, 2 * grid.hop / COLUMNS_PER_HOP, 16)
    return np.fft.rfftfreq(1 << round(np.log2(samples)), 1 / grid.rate_hz)


def _iterate_spectrograms(
    path: Path, grid: FrameGrid, filter_bank: NDArray[np.floating]
) -> Iterator[Rows]:
    """Yield blocks of filter-bank power, with `_MARGIN_COLUMNS` extra columns on each side."""
    length, step = 2 * (len(filter_bank) - 1), grid.hop // COLUMNS_PER_HOP
    window = np.hanning(length).astype(np.float32)
    used_bins = np.flatnonzero(filter_bank.any(axis=1))
    bins = slice(used_bins[0], used_bins[-1] + 1)
    filters = filter_bank[bins].astype(np.float32)
    with Recording(path) as recording:
        frames = grid.count_frames(recording.frames)
        for block in np.array_split(np.arange(frames), max(frames // _BLOCK_FRAMES, 1)):
            columns = (len(block) + 1) * COLUMNS_PER_HOP + 2 * _MARGIN_COLUMNS
            start = int(block[0]) * grid.hop - _MARGIN_COLUMNS * step + (step - length) // 2
            stop = start + (columns - 1) * step + length
            samples = recording.read(start, stop)[:, 0]
            padding = max(-start, 0), max(stop - recording.frames, 0)
            samples = np.pad(samples - samples.mean(), padding, "reflect")
            windows = sliding_window_view(samples, length)[::step]
            power = np.empty((columns, filters.shape[1]), np.float32)
            for first in range(0, columns, _FFT_BATCH_SIZE):
                cells = np.fft.rfft(windows[first : first + _FFT_BATCH_SIZE] * window)[:, bins]
                power[first : first + _FFT_BATCH_SIZE] = (
                    cells.real**2 + cells.imag**2
                ) @ filters + 1e-30
            yield power


def _build_triangular_filters(
    frequencies_hz: NDArray[np.floating], edges_hz: NDArray[np.floating]
) -> Rows:
    """Return one triangular filter (column) per inner edge, each covering at least one bin."""
    widths_hz = ((edges_hz[2:] - edges_hz[:-2]) / 2).clip(min=frequencies_hz[1])
    offsets_hz = frequencies_hz[:, None] - edges_hz[1:-1]
    weights = 1 - abs(offsets_hz) / widths_hz
    return np.asarray(weights.clip(min=0), np.float32)


def _widen_band(grid: FrameGrid) -> tuple[float, float]:
    """Return the call band, widened to include a harmonic and confusers."""
    return grid.low_hz / 1.5, min(1.6 * grid.high_hz, grid.rate_hz / 2)


def _compute_frame_means(columns: Rows) -> Rows:
    frames = sliding_window_view(columns[_MARGIN_COLUMNS:-_MARGIN_COLUMNS], _FRAME_COLUMNS, axis=0)
    return np.asarray(frames[::COLUMNS_PER_HOP].mean(axis=-1))


def extract_band_energy(
    path: Path, grid: FrameGrid, share: float, background: str | None
) -> Iterator[Rows]:
    """Yield dB in the central fraction `share` of the band, relative to `background`.

    `background` is "band" (median of the total), "bin" (median of each filter) or None.
    The parameter names are keys in results.json.
    """
    margin_hz = (1 - share) * (grid.high_hz - grid.low_hz) / 2
    edges_hz = np.linspace(grid.low_hz + margin_hz, grid.high_hz - margin_hz, 18)
    for power in _iterate_spectrograms(
        path, grid, _build_triangular_filters(_compute_bin_frequencies(grid), edges_hz)
    ):
        if background == "band":
            power = power.sum(axis=1, keepdims=True)
        level = np.median(power, axis=0) if background else 1
        yield 10 * np.log10(
            _compute_frame_means(np.mean(power / level, 1, np.float64, keepdims=True))
        )


def extract_mfccs(path: Path, grid: FrameGrid, in_band: bool, whitened: bool) -> Iterator[Rows]:
    """Yield 13 mel-frequency cepstral coefficients, over the call band or all frequencies."""
    low_hz, high_hz = _widen_band(grid) if in_band else (0, grid.rate_hz / 2)
    edges_hz = np.geomspace(700 + low_hz, 700 + high_hz, _MEL_FILTER_COUNT + 2) - 700  # Mel-spaced.
    phases = (
        np.outer(np.arange(_MEL_FILTER_COUNT) + 0.5, np.arange(_MFCC_COUNT))
        * np.pi
        / _MEL_FILTER_COUNT
    )
    for power in _iterate_spectrograms(
        path, grid, _build_triangular_filters(_compute_bin_frequencies(grid), edges_hz)
    ):
        level = np.log(np.median(power, axis=0)) if whitened else 0
        yield ((np.log(_compute_frame_means(power)) - level) @ np.cos(phases)).astype(np.float32)


def extract_images(path: Path, grid: FrameGrid) -> Iterator[Rows]:
    """Yield a spectrogram around each frame, normalised by row and column medians."""
    edges_hz = np.linspace(*_widen_band(grid), IMAGE_ROWS + 2)
    for power in _iterate_spectrograms(
        path, grid, _build_triangular_filters(_compute_bin_frequencies(grid), edges_hz)
    ):
        level = np.sqrt(power)
        level /= np.median(level, axis=0)
        level /= np.maximum(np.median(level, axis=1, keepdims=True), 1)
        log_level = np.log1p(level) - np.float32(np.log(2))
        yield sliding_window_view(log_level, IMAGE_COLUMNS, axis=0)[::COLUMNS_PER_HOP]
