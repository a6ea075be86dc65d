"""The plain values that the kernels take and return.

The kernels do not validate them: their memory safety rests on the ranges stated here, which the
caller must check.
"""

from typing import NamedTuple


class SpectrogramConfig(NamedTuple):
    """Classes with equal values, on the same samples, can share one SpectrogramBuffer."""

    frame_samples: int  # A multiple of 4, from 8 to `fft_size`.
    hop_samples: int  # From 1 to half a frame.
    fft_size: int  # A power of two, at least 128.
    first_line: int  # At least 1. The last bin must end below line `fft_size` / 2.
    lines_per_bin: int
    background_radius: int  # In columns, from 10 to 200.
    contrast: float
    declick: bool
    has_waveform_sums: bool  # True for waveform features, False for shape features.


class WindowConfig(NamedTuple):
    spectrogram: SpectrogramConfig
    step_columns: int  # From 1 to 20.
    sweep: int  # -1, 0 or 1.
    low_bin: int  # The calls' band, within the spectrogram.
    high_bin: int
    bin_offset: float  # The frequency of bin 0, in bins.
    min_columns: int  # The calls' duration, from 1 column to the window's length.
    max_columns: int  # For pulse trains, up to 60 steps.
    spacing_windows: int  # From 1 to 40.
    smoothing: float
    separates_overlaps: bool  # Whether two confident peaks are two calls, even if they overlap.
    is_pulse_train: bool  # Whether to use pulse features instead of ridge features.
    context_windows: int  # The history of the context stage, from 64 to 500.


class TreeTables(NamedTuple):
    """Boosted trees in the layout of `include/tree_predictor.h`."""

    splits: bytes
    leaves: bytes
    depth: int
    feature_count: int
    base_margin: float
    function_address: int = 0  # Of a compiled function to call instead, or 0.


class FeatureInfo(NamedTuple):
    name: str
    stage: str  # The first ensemble that sees it.
    direction: int  # The monotone constraint on the margin: -1, 1, or 0 for none.


class Candidate(NamedTuple):
    """A measured peak of the margins, in spectrogram coordinates."""

    start_column: float
    end_column: float
    low_bin: float
    high_bin: float
    margin: float
    snr: float  # A power ratio.
    track_bins: list[float]
    context_row: bytes  # float32 features, if requested and there is enough history.
    peak_db: float = 0.0  # The level of its strongest cell, on the spectrogram's scale.
    relative_power: float = 0.0  # The mean power in its band, relative to that cell. 0 if unknown.
