"""Search audio for sounds like an example, by correlating whitened spectrograms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from upcall_train.acoustics.snr import estimate_noise_floor
from upcall_train.acoustics.stft import Band, Samples, choose_frame_length, compute_stft
from upcall_train.acoustics.waveform import Sound
from upcall_train.training.segments import TrainingSegment
from upcall_train.util import map_with_progress, subsample_evenly

_CALL_COLUMNS = 14
_CALL_BINS = 14
_STRETCH_FACTORS = (0.8, 1.0, 1.25)
_MAX_SHIFT_IN_BANDS = 0.3
_RADIUS_IN_CALLS = 0.9  # The template includes silence around the call.
_COMPRESSION_RATIO = 3.0  # Levels are linear in power below this ratio to the noise.
_BLUR_CELLS = 0.6
_NOISE_COLUMNS = 12_000
_MAX_NOISE_SAMPLES = 2**21
_EXPANSION_ROUNDS = 2
_EXPANSION_COUNT = 20
_MIN_EXPANSION_COUNT = 3
_EXPANSION_NOISE_RATIO = 0.9
_EXPANSION_SIMILARITY_RATIO = 0.6  # Of the best match, so that other sounds do not take over.
_EXTENT_LEVEL_RATIO = 0.35

type _Grid = NDArray[np.float32]


@dataclass(frozen=True)
class Matches:
    """Local maxima of similarity, best first. Times are the sounds' midpoints in their segments."""

    segment_indices: NDArray[np.intp]
    times_s: NDArray[np.float64]
    similarities: NDArray[np.float64]  # Correlation coefficients.
    strengths: NDArray[np.float64]  # Projections on the template, which also grow with SNR.
    noise_similarity: float  # A level that Gaussian noise of the same duration seldom reaches.
    duration_s: float
    band: Band


class _SearchGrid:
    """A spectrogram around one call's band, with a resolution proportional to the call's size."""

    def __init__(self, call: Sound, rate_hz: int) -> None:
        duration_s, (low_hz, high_hz) = (call.end - call.start) / rate_hz, call.band
        self.frame_samples = frame = choose_frame_length(duration_s, rate_hz, call.band)
        line_hz, margin_hz = rate_hz / frame, 1.5 * (high_hz - low_hz)
        self._frames_per_column = max(round(duration_s * rate_hz * 4 / frame / _CALL_COLUMNS), 1)
        self._lines_per_bin = max(round((high_hz - low_hz) / line_hz / _CALL_BINS), 1)
        self._first_line = max(math.floor((low_hz - margin_hz) / line_hz), 2)
        last_line = min(math.ceil((high_hz + margin_hz) / line_hz) + 2, frame // 2)
        self._bin_count = max((last_line - self._first_line) // self._lines_per_bin, 1)
        self.column_s = self._frames_per_column * frame / 4 / rate_hz
        self.offset_s = (self._frames_per_column - 1) / 2 * frame / 4 / rate_hz
        self.bin_hz = self._lines_per_bin * line_hz
        self.first_hz = (self._first_line + (self._lines_per_bin - 1) / 2) * line_hz

    def compute_power(self, samples: Samples) -> _Grid:
        lines = slice(self._first_line, self._first_line + self._bin_count * self._lines_per_bin)
        return np.asarray(np.abs(compute_stft(samples, self.frame_samples)[:, lines]) ** 2)

    def convert_to_levels(self, ratios: _Grid) -> _Grid:
        """Pool power ratios into cells and compress them, so that shape outweighs loudness."""
        column_count = len(ratios) // self._frames_per_column
        cells = ratios[: column_count * self._frames_per_column].reshape(
            column_count, self._frames_per_column, self._bin_count, self._lines_per_bin
        )
        return np.asarray(
            ndimage.gaussian_filter(
                np.log1p(cells.mean(axis=(1, 3)) / _COMPRESSION_RATIO), _BLUR_CELLS
            )
        )

    def compute_levels(self, samples: Samples) -> _Grid:
        power = self.compute_power(samples)
        # Digital silence would lower the noise estimate, and make all other audio appear loud.
        audible = power[power.any(axis=1)]
        return self.convert_to_levels(
            power / estimate_noise_floor(audible if len(audible) else power)
        )


@dataclass(frozen=True)
class _Template:
    """Levels centred on a call, whose extent is `column_count` columns and the bins `bins`."""

    levels: _Grid
    column_count: float
    bins: tuple[float, float]


def _correlate(levels: _Grid, template: _Template) -> tuple[_Grid, _Grid]:
    """Return each column's best correlation with a stretched and shifted template centred on it."""
    radius = min(math.ceil(_RADIUS_IN_CALLS * template.column_count) + 1, len(template.levels) // 2)
    low, high = template.bins
    margin = 0.4 * (high - low) + 1
    bins = np.arange(max(round(low - margin), 0), min(round(high + margin) + 1, levels.shape[1]))
    shifts = np.linspace(-1, 1, 5) * _MAX_SHIFT_IN_BANDS * (high - low)
    columns, centre = np.arange(-radius, radius + 1), len(template.levels) // 2
    variants = np.array(
        [
            ndimage.map_coordinates(
                template.levels,
                np.meshgrid(centre + columns / factor, bins + shift),
                order=1,
                mode="nearest",
            ).ravel()
            for factor, shift in product(_STRETCH_FACTORS, shifts)
        ]
    )
    variants -= variants.mean(axis=1, keepdims=True)
    variants /= np.linalg.norm(variants, axis=1, keepdims=True) + 1e-9
    padded = np.pad(levels[:, bins], ((radius, radius), (0, 0)), constant_values=np.median(levels))
    patches = np.lib.stride_tricks.sliding_window_view(padded, len(columns), axis=0)
    patches = patches.reshape(len(levels), -1)
    norms = patches.std(axis=1) * math.sqrt(patches.shape[1])
    projections = (patches @ variants.T).max(axis=1)
    return projections / (norms + 1e-3), projections


def _find_peaks(levels: _Grid, template: _Template) -> tuple[NDArray[np.intp], _Grid, _Grid]:
    similarities, strengths = _correlate(levels, template)
    maxima = ndimage.maximum_filter1d(similarities, 2 * math.ceil(template.column_count) + 1)
    columns = np.flatnonzero((similarities == maxima) & (similarities > 0))
    return columns, similarities[columns], strengths[columns]


def _cut_patch(levels: _Grid, centre: int, radius: int) -> _Grid:
    padded = np.pad(levels, ((radius, radius), (0, 0)), constant_values=np.median(levels))
    return padded[centre : centre + 2 * radius + 1]


def _match_template(
    segments: Sequence[TrainingSegment], grid: _SearchGrid, template: _Template, noise: _Grid
) -> Matches:
    peaks = map_with_progress(
        lambda segment: _find_peaks(grid.compute_levels(segment.read()), template),
        segments,
        "search",
    )
    segment_indices = np.repeat(np.arange(len(peaks)), [len(columns) for columns, _, _ in peaks])
    columns, similarities, strengths = map(np.concatenate, zip(*peaks, strict=True))
    order = np.argsort(-similarities, kind="stable")
    # The upper tail of the noise's Fisher-transformed peaks is extrapolated as an exponential.
    noise_peaks = np.arctanh([0.0, *_find_peaks(noise, template)[1].tolist()])
    tail_start = np.quantile(noise_peaks, 0.95)
    tail_scale = np.mean(noise_peaks[noise_peaks >= tail_start] - tail_start)
    noise_similarity = np.tanh(tail_start + tail_scale * math.log(max(0.1 * len(order), 20)))
    low_hz, high_hz = (grid.first_hz + index * grid.bin_hz for index in template.bins)
    return Matches(
        segment_indices[order],
        columns[order] * grid.column_s + grid.offset_s,
        similarities[order].astype(np.float64),
        strengths[order].astype(np.float64),
        float(noise_similarity),
        template.column_count * grid.column_s,
        (low_hz, high_hz),
    )


def _build_example_template(
    call: Sound, snr_db: float, rate_hz: int, grid: _SearchGrid, noise_power: _Grid
) -> _Template:
    column_count = (call.end - call.start) / rate_hz / grid.column_s
    padding = 2 * grid.frame_samples
    ratios = grid.compute_power(np.pad(call.samples, padding)) / noise_power
    bins = tuple((hz - grid.first_hz) / grid.bin_hz for hz in call.band)
    cell_count = (call.end - call.start) * 4 / rate_hz * (call.band[1] - call.band[0])
    ratios *= 10 ** (min(snr_db, 15) / 10) * cell_count / (ratios.sum() + 1e-30)
    centre_s = (padding + (call.start + call.end) / 2) / rate_hz - grid.offset_s
    levels = _cut_patch(
        grid.convert_to_levels(ratios + 1),
        round(centre_s / grid.column_s),
        math.ceil(2.5 * column_count) + 2,
    )
    return _Template(levels, column_count, (bins[0], bins[1]))


def _expand_template(
    template: _Template, matches: Matches, segments: Sequence[TrainingSegment], grid: _SearchGrid
) -> _Template:
    """Average the best matches, which reveals parts of the call that the example's noise hid."""
    best = matches.similarities[:_EXPANSION_COUNT]
    min_similarity = max(
        _EXPANSION_NOISE_RATIO * matches.noise_similarity,
        _EXPANSION_SIMILARITY_RATIO * best.max(initial=0),
    )
    if (count := int(np.sum(best > min_similarity))) < _MIN_EXPANSION_COUNT:
        return template
    radius = len(template.levels) // 2
    patches = [
        _cut_patch(
            grid.compute_levels(segments[index].read()),
            round((time_s - grid.offset_s) / grid.column_s),
            radius,
        )
        for index, time_s in zip(matches.segment_indices[:count], matches.times_s, strict=False)
    ]
    levels = np.mean([template.levels, *patches], axis=0)
    excess = levels - np.quantile(levels, 0.3)
    core = np.zeros(levels.shape, bool)
    half = math.ceil(template.column_count / 2)
    core[
        radius - half : radius + half + 1,
        max(round(template.bins[0]), 0) : round(template.bins[1]) + 1,
    ] = True
    peak = np.unravel_index(np.argmax(excess * core), levels.shape)
    regions, _ = ndimage.label(excess > _EXTENT_LEVEL_RATIO * excess[peak], np.ones((3, 3)))
    columns, bins = np.nonzero(regions == regions[peak])
    return _Template(
        _cut_patch(levels, round((columns.min() + columns.max()) / 2), radius),
        float(np.ptp(columns) + 1),
        (bins.min() - 0.5, bins.max() + 0.5),
    )


def search_similar_sounds(
    call: Sound, snr_db: float, segments: Sequence[TrainingSegment], rate_hz: int, seed: int
) -> Matches:
    """Match `call`, and then the mean of its best matches. All audio is at `rate_hz`."""
    grid = _SearchGrid(call, rate_hz)
    noise_power = np.median(
        [estimate_noise_floor(grid.compute_power(s.read())) for s in subsample_evenly(segments, 9)],
        axis=0,
    )
    sample_count = min(round(_NOISE_COLUMNS * grid.column_s * rate_hz), _MAX_NOISE_SAMPLES)
    noise = grid.compute_levels(
        np.random.default_rng(seed).standard_normal(sample_count, np.float32)
    )
    template = _build_example_template(call, snr_db, rate_hz, grid, noise_power)
    matches = _match_template(segments, grid, template, noise)
    for _ in range(_EXPANSION_ROUNDS):
        if (expanded := _expand_template(template, matches, segments, grid)) is template:
            break
        template = expanded
        matches = _match_template(segments, grid, template, noise)
    return matches
