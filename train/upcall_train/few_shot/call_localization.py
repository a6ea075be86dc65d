"""Find the call in a clip whose call duration, band and noise level are all unknown."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from upcall.model.profile import USABLE_BANDWIDTH
from upcall_train.acoustics.snr import estimate_noise_floor
from upcall_train.acoustics.stft import Band, Samples, compute_stft, invert_stft
from upcall_train.acoustics.waveform import Sound

MIN_SAMPLE_COUNT = 24
_MIN_FRAME_SAMPLES = 16
_MAX_FRAMES_PER_CLIP = 300
_MIN_FRAMES_PER_CLIP = 3.0
_MIN_BIN_INDEX = 3  # Lower bins contain the DC offset.
_NOISE_DYNAMIC_RANGE = 1e-6  # Keeps the empty band of an upsampled clip from being amplified.
_REGION_RATIO = 3.0  # Of smoothed power to noise, for a cell to be part of a sound.
_MIN_EVIDENCE = 14.0  # White noise seldom reaches it.
_CALL_DYNAMIC_RANGE = 0.02  # Cells below this fraction of the peak are reverberation or leakage.
_EDGE_ENERGY_FRACTION = 0.03
_CENTRE_SPREAD = 0.15  # In half-lengths of the clip.
_EDGE_PRIORITY = 0.04
_MIN_TIGHT_FRACTION = 0.4  # Of the clip. A longer call biases the noise estimate of its bins.
_MIN_DEFAULT_HZ = 9.0  # Lower sounds are usually flow noise or cable strum.

type _Grid = NDArray[np.float32]


@dataclass(frozen=True)
class _Region:
    """Connected spectrogram cells above the noise. `evidence` is their summed log power ratio.

    `priority` also favours the centre of the clip.
    """

    evidence: float
    priority: float
    frame_samples: int
    ratios: _Grid
    mask: NDArray[np.bool_]

    @property
    def mean_ratio(self) -> float:
        """The mean power ratio, weighted by amplitude. A mismatched frame length lowers it."""
        amplitudes = np.sqrt(self.ratios[self.mask])
        return float(np.sum(amplitudes**3) / (amplitudes.sum() + 1e-9))

    @property
    def balance(self) -> float:
        """1 if the region is resolved equally in time and frequency, and less otherwise."""
        # A frame is four hops long and resolves about two bins.
        frame_count, bin_count = self.mask.any(axis=1).sum() / 4, self.mask.any(axis=0).sum() / 2
        return float(min(frame_count, bin_count) / max(frame_count, bin_count, 1))

    @property
    def time_fraction(self) -> float:
        return float(self.mask.any(axis=1).mean())


def _estimate_noise_across_frequency(power: _Grid, site_noise: _Grid | None) -> _Grid:
    """Estimate each bin's noise from other bins, for a clip that the call fills from end to end.

    Taking the louder of the two sides keeps a sloping spectrum from appearing as a call.
    Peaks that are also in `site_noise`, a spectrum of any gain and resolution, are noise too.
    """
    spectrum = power.mean(axis=0)
    bin_indices = np.unique(np.geomspace(2, len(spectrum) - 2, 64).round().astype(int))
    levels = [
        max(
            np.quantile(spectrum[max(int(index / 2.5), 1) : index + 1], 0.2),
            np.quantile(spectrum[index : int(index * 2.5) + 1], 0.2),
        )
        for index in bin_indices
    ]
    # A low quantile underestimates the mean, by more with fewer frames.
    noise = np.interp(np.arange(len(spectrum)), bin_indices, levels) * (1 + 4 / len(power))
    if site_noise is not None:
        edges = np.linspace(0, 1, len(spectrum))
        smooth = ndimage.uniform_filter1d(site_noise, max(len(site_noise) // len(spectrum), 1))
        shape = np.interp(edges, np.linspace(0, 1, len(site_noise)), smooth) + 1e-30
        noise = np.maximum(noise, shape * np.quantile(spectrum / shape, 0.3))
    return np.asarray(noise, np.float32)


def _find_region(
    samples: Samples,
    frame_samples: int,
    relative_band: Band,
    site_noise: _Grid | None,
    is_tight: bool,
) -> _Region:
    """Return the strongest region. `relative_band` is in fractions of the sample rate."""
    power = np.abs(compute_stft(samples, frame_samples)) ** 2
    noise = estimate_noise_floor(power)
    # A quantile of few frames is imprecise, and underestimates would appear as sounds.
    noise = np.maximum(noise, ndimage.uniform_filter1d(noise, 5, mode="nearest") * 0.8)
    if is_tight:
        noise = np.minimum(noise, _estimate_noise_across_frequency(power, site_noise))
    noise = np.maximum(noise, _NOISE_DYNAMIC_RANGE * power[:, _MIN_BIN_INDEX:].mean(axis=0).max())
    ratios = ndimage.uniform_filter(power / (noise + 1e-30), (3, 2), mode="nearest")
    low_index, high_index = (round(edge * frame_samples) for edge in relative_band)
    ratios[:, : max(low_index, _MIN_BIN_INDEX)] = ratios[:, high_index + 1 :] = 0
    if not is_tight:  # The outermost frames contain the discontinuity of the padding.
        ratios[:2] = ratios[-2:] = 0
    regions, region_count = ndimage.label(ratios > _REGION_RATIO, np.ones((3, 3)))
    if not region_count:
        return _Region(0, 0, frame_samples, ratios, regions > 0)
    weights = np.log(np.maximum(ratios / _REGION_RATIO, 1))
    evidence = np.bincount(regions.ravel(), weights.ravel())
    # A clip is usually centred on its call, so a neighbouring sound must be far stronger to win.
    offsets = np.linspace(-1, 1, len(ratios))[:, None]
    mean_offsets = np.bincount(regions.ravel(), (weights * offsets).ravel()) / (evidence + 1e-9)
    priorities = np.maximum(evidence - _MIN_EVIDENCE / 2, 1e-3 * evidence) * (
        _EDGE_PRIORITY + np.exp(-0.5 * (mean_offsets / _CENTRE_SPREAD) ** 2)
    )
    best = int(np.argmax(priorities[1:])) + 1
    return _Region(
        float(evidence[best]), float(priorities[best]), frame_samples, ratios, regions == best
    )


def _find_best_region(
    samples: Samples, relative_band: Band, site_noise: _Grid | None, is_tight: bool
) -> _Region:
    """Return the region at the frame length that resolves it best."""
    max_length = len(samples) / _MIN_FRAMES_PER_CLIP
    if is_tight:  # A clip of a few dozen samples needs a longer frame to resolve its band.
        max_length = max(max_length, min(len(samples) / 1.2, 4 * _MIN_FRAME_SAMPLES))
    frame_lengths = [
        1 << exponent
        for exponent in range(_MIN_FRAME_SAMPLES.bit_length() - 1, 24)
        if len(samples) / _MAX_FRAMES_PER_CLIP <= 1 << exponent <= max_length
    ] or [_MIN_FRAME_SAMPLES]
    regions = [
        _find_region(samples, length, relative_band, site_noise, is_tight)
        for length in frame_lengths
    ]
    # Priority alone favours the longest frames, which spread a loud call over more cells.
    return max(regions, key=lambda region: region.priority * region.mean_ratio * region.balance)


def _find_extent(weights: _Grid) -> tuple[float, float]:
    """Return the fractional indices that enclose all but the tails of `weights`."""
    cumulative = np.cumulative_sum(weights, dtype=np.float64, include_initial=True)
    fractions = [_EDGE_ENERGY_FRACTION, 1 - _EDGE_ENERGY_FRACTION]
    first, last = np.interp(fractions, cumulative / cumulative[-1], np.arange(len(cumulative)))
    return float(first - 0.5), float(last - 0.5)


def localize_call(
    samples: Samples, rate_hz: float, band_hz: Band | None = None, site_noise: _Grid | None = None
) -> tuple[Sound, float] | None:
    """Return the clip with all but its call masked, and the call's SNR in dB. None if no call."""
    low_hz, high_hz = band_hz or (_MIN_DEFAULT_HZ, rate_hz)
    relative_band = low_hz / rate_hz, min(high_hz / rate_hz, USABLE_BANDWIDTH)
    region = _find_best_region(samples, relative_band, site_noise, is_tight=False)
    if region.evidence < _MIN_EVIDENCE or region.time_fraction > _MIN_TIGHT_FRACTION:
        tight = _find_best_region(samples, relative_band, site_noise, is_tight=True)
        # A clip of a few dozen samples has too few cells to reach _MIN_EVIDENCE.
        min_evidence = min(_MIN_EVIDENCE, 0.05 * len(samples))
        if tight.evidence >= min_evidence and tight.time_fraction > _MIN_TIGHT_FRACTION:
            region = tight
        elif region.evidence < _MIN_EVIDENCE:
            return None
    ratios, frame_samples = region.ratios * region.mask, region.frame_samples
    floor = max(_CALL_DYNAMIC_RANGE * float(np.quantile(ratios[region.mask], 0.98)), _REGION_RATIO)
    weights = np.sqrt(np.maximum(ratios - floor, 0))
    first_frame, last_frame = _find_extent(weights.sum(axis=1))
    low_bin, high_bin = _find_extent(weights.sum(axis=0))
    start = max(round(first_frame * frame_samples / 4), 0)
    end = min(max(round(last_frame * frame_samples / 4), start + 1), len(samples))
    gains = ndimage.maximum_filter(region.mask, 3) * np.clip(1 - 2 / (region.ratios + 1e-6), 0, 1)
    masked = invert_stft(compute_stft(samples, frame_samples) * gains, frame_samples)
    box = region.ratios[
        max(round(first_frame), 0) : round(last_frame) + 1, round(low_bin) : round(high_bin) + 1
    ]
    band = low_bin * rate_hz / frame_samples, high_bin * rate_hz / frame_samples
    snr_db = 10 * math.log10(max(float(box.mean()) - 1, 0.1))
    return Sound(masked[: len(samples)], start, end, band), snr_db
