"""The effect of each denoiser on call SNR, and on detection by deviation and by kurtosis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from upcall.audio import Recording
from upcall.denoising import METHODS, Denoiser, DenoisingStream
from upcall.denoising.config import SLOW_METHODS
from upcall.denoising.files import denoise_file
from upcall.waveform import moments
from upcall_train.dataset.loader import Dataset
from upcall_train.study.baseline_features import Rows, extract_waveform_moments
from upcall_train.study.frame_grid import FrameGrid
from upcall_train.study.metrics import (
    Json,
    build_frame_mask,
    compute_frame_curve,
    count_recording_frames,
    summarize_curve,
)
from upcall_train.study.moment_analysis import compute_moment_scores

NO_DENOISER = "none"
SCORING_MOMENTS = ("deviation", "kurtosis")
EMD_SAMPLE_FACTOR = 10  # EMD's sample is this many times EEMD's.


@dataclass(frozen=True)
class _FramePair:
    """The start samples of a call's frame and of the nearest call-free frame."""

    path: Path
    peak: float
    starts: tuple[int, int]
    call: tuple[int, int]  # Sample offsets within the call's frame.


@dataclass(frozen=True)
class _PairMeasurement:
    snr_db: float  # The paper's definition: broadband power of the call over that of the noise.
    rows: Rows  # The moments of the two frames.


def _find_frame_pairs(data: Dataset, grid: FrameGrid) -> Iterator[_FramePair]:
    for recording in data.recordings:
        is_call_free = np.ones(count_recording_frames(recording, grid), bool)
        for call in recording.calls:
            first, last = int(call.start_s / grid.hop_s) - 1, int(call.end_s / grid.hop_s + 0.5)
            is_call_free[max(first, 0) : last + 1] = False
        if not (recording.calls and len(noise_frames := np.flatnonzero(is_call_free))):
            continue
        with Recording(recording.path) as audio:
            peak = max(float(np.abs(block).max()) for block in audio.read_blocks()) or 1.0
        for call in recording.calls:
            middle = round((call.start_s + call.end_s) / 2 / grid.hop_s)
            frame = min(max(middle - 1, 0), len(is_call_free) - 1)
            start = frame * grid.hop
            nearest = int(noise_frames[np.abs(noise_frames - frame).argmin()])
            first, last = (round(s * grid.rate_hz) - start for s in (call.start_s, call.end_s))
            first = min(max(first, 0), 2 * grid.hop - 2)
            span = first, max(last, first + 2)
            yield _FramePair(recording.path, peak, (start, nearest * grid.hop), span)


def _read_frame(path: Path, start: int, grid: FrameGrid) -> Rows:
    with Recording(path) as audio:
        return audio.read(start, start + 2 * grid.hop)[:, 0]


def _denoise_frame(path: Path, start: int, grid: FrameGrid, denoiser: Denoiser, jobs: int) -> Rows:
    """Denoise one frame as a single block, with margins against boundary artefacts."""
    first = max(start - grid.hop // 4, 0)
    with Recording(path) as audio:
        samples = audio.read(first, start + 2 * grid.hop + grid.hop // 4)[:, 0]
    denoiser = replace(denoiser, window_s=min(grid.frame_s / 3, 60))
    stream = DenoisingStream(
        denoiser, grid.rate_hz, denoiser.get_block_layout(grid.rate_hz)[1], jobs=jobs
    )
    return np.concatenate([stream.feed(samples), stream.finish()])[start - first :][: 2 * grid.hop]


def _measure_pair(pair: _FramePair, read_frame: Callable[[int], Rows]) -> _PairMeasurement:
    call, noise = (read_frame(start) / pair.peak for start in pair.starts)
    ratio = (float(call[slice(*pair.call)].var()) + 1e-30) / (float(noise.var()) + 1e-30)
    rows = moments(np.concatenate([call, noise]), len(call), len(call))
    return _PairMeasurement(10 * float(np.log10(ratio)), rows.astype(np.float32))


def _compute_metrics(
    measurements: list[_PairMeasurement], rows: Rows, truth: NDArray[np.bool_], grid: FrameGrid
) -> Json:
    snrs_db = [round(measurement.snr_db, 2) for measurement in measurements]
    scores = compute_moment_scores(rows)
    curves = {
        name: summarize_curve(compute_frame_curve(scores[name], truth, grid))
        for name in SCORING_MOMENTS
    }
    return {"snr_db": snrs_db, "median_snr_db": np.median(snrs_db) if snrs_db else None} | curves


def _measure_dataset(
    data: Dataset,
    pairs: list[_FramePair],
    grid: FrameGrid,
    denoiser: Denoiser | None,
    temporary_directory: Path,
    jobs: int,
) -> tuple[list[_PairMeasurement], Rows]:
    """Denoise all recordings. Return each pair's measurement and the moments of every frame."""
    measurements = {}
    blocks: list[Rows] = []
    for recording in data.recordings:
        path = recording.path
        if denoiser:
            path = temporary_directory / "denoised.wav"
            calls = [(x.start_s, x.end_s) for x in recording.calls]
            denoise_file(recording.path, path, denoiser, calls, jobs)
        blocks += extract_waveform_moments(path, grid, None)
        for pair in (pair for pair in pairs if pair.path == recording.path):
            measurements[pair] = _measure_pair(pair, partial(_read_frame, path, grid=grid))
    return [measurements[pair] for pair in pairs], np.concatenate(blocks)


def compare_denoisers(
    data: Dataset,
    grid: FrameGrid,
    base_denoiser: Denoiser,
    sample_size: int,
    temporary_directory: Path,
    jobs: int,
    progress: bool,
) -> list[Json]:
    """Return results for all audio, for EMD's random sample of calls, and for EEMD's subset."""
    pairs = list(_find_frame_pairs(data, grid))
    pairs = [pairs[i] for i in np.random.default_rng(base_denoiser.seed).permutation(len(pairs))]
    truth, measurements, dataset_metrics = build_frame_mask(data.calls, data, grid), {}, {}
    show_progress = partial(tqdm, disable=not progress)
    for method in show_progress(
        [NO_DENOISER, *(m for m in METHODS if m not in SLOW_METHODS)], "denoisers"
    ):
        denoiser = None if method == NO_DENOISER else replace(base_denoiser, method=method)
        measurements[method], rows = _measure_dataset(
            data, pairs, grid, denoiser, temporary_directory, jobs
        )
        dataset_metrics[method] = _compute_metrics(measurements[method], rows, truth, grid)
    results = [{"calls": len(pairs), "frames": len(truth), "methods": dataset_metrics}]

    for slow_method, count in (
        (("emd", EMD_SAMPLE_FACTOR * sample_size), ("eemd", sample_size)) if pairs else ()
    ):
        denoise_frame = partial(
            _denoise_frame,
            grid=grid,
            denoiser=replace(base_denoiser, method=slow_method),
            jobs=jobs,
        )
        sampled_pairs = pairs[:count]
        measurements[slow_method] = [
            _measure_pair(pair, partial(denoise_frame, pair.path))
            for pair in show_progress(sampled_pairs, slow_method)
        ]
        truth, methods = np.tile([True, False], len(sampled_pairs)), {}
        for method, all_measurements in measurements.items():
            subset = all_measurements[:count]
            methods[method] = _compute_metrics(
                subset, np.concatenate([m.rows for m in subset]), truth, grid
            )
        results.append({"calls": len(sampled_pairs), "frames": len(truth), "methods": methods})
    return results
