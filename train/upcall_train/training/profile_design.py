"""Derive an analysis profile from the statistics of the labelled calls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from upcall.errors import LabelError, UpcallError
from upcall.model.profile import BIN_COUNT, USABLE_BANDWIDTH, WINDOW_COLUMNS, AnalysisProfile
from upcall_train.acoustics.band_estimation import estimate_call_band
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.acoustics.stft import Band

_PAPER_RATE_HZ = 8000
_MAX_CALL_S = 300.0
_MIN_STANDARD_RATE_HZ = 125  # The standard rates are its multiples by a power of two.
_COLUMNS_PER_PULSE = 12
_PULSE_STEP_COLUMNS = 20
LOW_SMOOTHING = 0.1


@dataclass(frozen=True)
class ProfileOverrides:
    """Profile parameters set by the user."""

    rate_hz: int | None = None
    band_hz: Band | None = None
    window_s: float | None = None


@dataclass(frozen=True)
class CallStatistics:
    band: Band
    shortest_s: float
    median_s: float
    longest_s: float
    gap_s: float  # A low quantile of the interval between consecutive midpoints.
    rate_hz: int  # The analysis sample rate.


def validate_band(band_hz: Band | None) -> None:
    if band_hz and not 0 <= band_hz[0] < band_hz[1]:
        raise UpcallError(
            f"band_hz must have 0 <= low < high, got {band_hz[0]:g} to {band_hz[1]:g} Hz"
        )


def compute_call_statistics(
    sources: Sequence[LabelledChannel], label: str, features: str, overrides: ProfileOverrides
) -> CallStatistics:
    lengths_s, gaps_s = [], []
    for recording, _ in sources:
        spans = np.array([(x.start_s, x.end_s) for x in recording.calls if x.label == label])
        if len(spans):
            lengths_s += list(spans[:, 1] - spans[:, 0])
            centres_s = np.sort(spans.mean(axis=1))
            gaps_s += np.diff(centres_s).tolist()
    shortest_s, median_s, longest_s = map(float, np.quantile(lengths_s, [0.05, 0.5, 0.95]))
    if median_s > _MAX_CALL_S:
        raise LabelError(
            f"the calls of {label!r} last about {median_s:.0f} s, and the limit is "
            f"{_MAX_CALL_S:.0f}: label single calls, in seconds"
        )
    low_hz, high_hz = overrides.band_hz or estimate_call_band(sources, label)
    recording = min(
        (source.recording for source in sources), key=lambda recording: recording.rate_hz
    )
    if (overrides.rate_hz or 0) > recording.rate_hz:
        raise LabelError(
            f"{recording.path} is sampled at {recording.rate_hz} Hz: --rate cannot be more"
        )
    limit_hz = USABLE_BANDWIDTH * min(recording.rate_hz, overrides.rate_hz or recording.rate_hz)
    if (2 * low_hz + high_hz) / 3 > limit_hz or (
        overrides.band_hz and high_hz > limit_hz / USABLE_BANDWIDTH / 2
    ):
        limiting_source = (
            "--rate" if limit_hz < USABLE_BANDWIDTH * recording.rate_hz else recording.path
        )
        raise LabelError(
            f"{limiting_source}: a sample rate of {limit_hz / USABLE_BANDWIDTH:.0f} Hz is too low "
            f"for calls from {low_hz:.0f} to {high_hz:.0f} Hz: use at least "
            f"{high_hz / USABLE_BANDWIDTH:.0f} Hz, or set --band"
        )
    # Leave bandwidth for a second harmonic and for a short resampling filter.
    target_rate_hz = 5 * high_hz if features == "shape" else max(_PAPER_RATE_HZ, 2.5 * high_hz)
    rate_hz = recording.rate_hz
    if rate_hz > (2.2 if features == "shape" else 1) * target_rate_hz:
        octaves = max(math.ceil(math.log2(0.7 * target_rate_hz / _MIN_STANDARD_RATE_HZ)), 0)
        rate_hz = min(_MIN_STANDARD_RATE_HZ << octaves, rate_hz)
    gap_s = float(np.quantile(gaps_s, 0.02)) if gaps_s else math.inf
    band = low_hz, min(high_hz, limit_hz)
    return CallStatistics(
        band, shortest_s, median_s, longest_s, gap_s, overrides.rate_hz or rate_hz
    )


def _round_to_standard(value: float) -> int:
    """Round to 2, 3, 4, 6, 8, 12 and so on, so that similar calls can share a spectrogram."""
    octave = 1 << max(int(math.log2(max(value, 1))), 0)
    return min(
        (octave, 3 * octave // 2, 2 * octave), key=lambda n: abs(math.log(n / max(value, 1)))
    )


def _choose_frequency_grid(calls: CallStatistics, frame: int) -> tuple[int, int, int]:
    """Return the FFT size, first line and lines per bin for BIN_COUNT bins over the band."""
    low_hz, high_hz = calls.band
    width_hz = high_hz - low_hz
    fft_size = max(1 << (frame - 1).bit_length(), 128)
    if width_hz * fft_size / calls.rate_hz < 10 and fft_size < 4 * frame:
        fft_size *= 2
    line_hz, usable = calls.rate_hz / fft_size, int(USABLE_BANDWIDTH * fft_size)
    bin_hz = max(width_hz / BIN_COUNT, min(0.75 * calls.rate_hz / frame, width_hz / 20))
    lines_per_bin = max(min(math.ceil(bin_hz / line_hz - 0.15), (usable - 1) // BIN_COUNT), 1)
    spare_hz = max(BIN_COUNT * lines_per_bin * line_hz - width_hz, 0)
    first_line = round(
        max(low_hz - spare_hz / 4, 0.6 * low_hz if spare_hz < 2 * low_hz else 0) / line_hz
    )
    first_line -= first_line % (
        1 << max(min(first_line // 4, lines_per_bin * 4).bit_length() - 1, 0)
    )  # Quantize.
    first_line = max(first_line, round(1.5 * fft_size / frame))
    return fft_size, max(min(first_line, usable - BIN_COUNT * lines_per_bin), 1), lines_per_bin


def design_profile(
    calls: CallStatistics,
    features: str,
    overrides: ProfileOverrides,
    scale: float = 1,
    declick: bool = False,
) -> AnalysisProfile:
    """Return a profile with a window of about two calls. `scale` multiplies window and frame."""
    rate_hz, (low_hz, high_hz) = calls.rate_hz, calls.band
    hop_s = scale * max(calls.median_s / 26, min(calls.longest_s, 3 * calls.median_s) / 38)
    frame_s = max(hop_s * 8 / 3, scale * min(8 / (high_hz - low_hz), calls.median_s))
    hop_s = max(hop_s, frame_s / 5)
    if overrides.window_s and features == "shape":
        hop_s = overrides.window_s / WINDOW_COLUMNS
        frame_s = min(max(frame_s, 2 * hop_s), 5 * hop_s)
    step = int(np.clip(round(min(calls.median_s / 4.5, calls.shortest_s / 3) / hop_s), 2, 5))
    hop = (
        max(round(hop_s * rate_hz), 1)
        if overrides.window_s
        else _round_to_standard(hop_s * rate_hz)
    )
    if features == "paper":
        half = max(round((overrides.window_s or 1.0) * rate_hz / 2), 1)
        step = min(range(1, 21), key=lambda n: (half % n > 0, abs(math.log(half / n / hop))))
        hop = half // step
    frame = max(4 * _round_to_standard(frame_s * rate_hz / 4), 4 * math.ceil(hop / 2), 8)
    fft_size, first_line, lines_per_bin = _choose_frequency_grid(calls, frame)
    spacing_s = min(0.45 * calls.gap_s, max(0.8 * calls.median_s, 8 * hop / rate_hz))
    return AnalysisProfile(
        feature_set=features,
        rate_hz=rate_hz,
        frame_samples=frame,
        hop_samples=hop,
        fft_size=fft_size,
        first_line=first_line,
        lines_per_bin=lines_per_bin,
        step_columns=step,
        background_radius=50,
        declick=declick,
        sweep=0,
        low_hz=float(f"{low_hz:.4g}"),
        high_hz=float(f"{high_hz:.4g}"),
        min_duration_s=float(f"{0.6 * calls.shortest_s:.3g}"),
        max_duration_s=float(f"{1.1 * calls.longest_s:.3g}"),
        spacing_windows=int(np.clip(round(spacing_s * rate_hz / (hop * step)), 1, 40)),
        smoothing=0.25 if features == "shape" else 0,
    )


def enable_dense_peaks(profile: AnalysisProfile) -> AnalysisProfile:
    """Return `profile` with the peak picking for calls that touch or overlap."""
    return replace(profile, spacing_windows=1, smoothing=LOW_SMOOTHING, separates_overlaps=True)


def design_pulse_profile(
    calls: CallStatistics, pulse_rate_hz: float, pulse_band: Band
) -> AnalysisProfile:
    """Return a profile whose columns resolve the pulses of a train.

    The modulation is measured within `pulse_band`.
    """
    hop = _round_to_standard(calls.rate_hz / pulse_rate_hz / _COLUMNS_PER_PULSE)
    frame = max(4 * _round_to_standard(0.6 * hop), 4 * math.ceil(hop / 2), 8)
    fft_size, first_line, lines_per_bin = _choose_frequency_grid(calls, frame)
    step_s = _PULSE_STEP_COLUMNS * hop / calls.rate_hz
    return replace(
        design_profile(calls, "shape", ProfileOverrides()),
        feature_set="pulse",
        low_hz=float(f"{pulse_band[0]:.4g}"),
        high_hz=float(f"{pulse_band[1]:.4g}"),
        frame_samples=frame,
        hop_samples=hop,
        fft_size=fft_size,
        first_line=first_line,
        lines_per_bin=lines_per_bin,
        step_columns=_PULSE_STEP_COLUMNS,
        spacing_windows=int(np.clip(round(0.3 * calls.median_s / step_s), 1, 40)),
    )
