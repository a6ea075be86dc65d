"""The analysis profile: how one kind of call is mapped onto the kernels' fixed grid."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from upcall.errors import ModelError
from upcall.util.validation import check_range
from upcall_ext import kernels
from upcall_ext.parameters import SpectrogramConfig, WindowConfig

BIN_COUNT = kernels.detector.CONSTANTS["bin_count"]
WINDOW_COLUMNS = kernels.detector.CONSTANTS["window_columns"]
MAX_RATE_HZ = 512_000
USABLE_BANDWIDTH = 0.45  # The fraction of a sample rate that lies below any anti-aliasing filter.
FEATURE_SETS = ("shape", "pulse", "paper")
RESAMPLING_METHODS = ("cascade", "direct")
_PULSE_WINDOW_STEPS = 15
_MAX_TRAIN_WINDOWS = 60
_MAX_CONTEXT_S = 300


@dataclass(frozen=True, kw_only=True)
class AnalysisProfile:
    """A spectrogram of BIN_COUNT bins, and a window of WINDOW_COLUMNS that steps along it."""

    feature_set: str
    rate_hz: int
    frame_samples: int  # The length of the Hann window.
    hop_samples: int
    fft_size: int
    first_line: int  # The FFT line at which bin 0 starts.
    lines_per_bin: int
    step_columns: int  # Between windows. A frame of the paper's features is two steps long.
    background_radius: int  # The background is the mean over this many columns on each side.
    declick: bool  # Whether to subtract the level that all bins of a column share.
    sweep: int  # Whether the calls rise (1), fall (-1) or do either (0).
    low_hz: float  # The calls' band.
    high_hz: float
    min_duration_s: float
    max_duration_s: float
    spacing_windows: int  # A call is the best window within this distance.
    smoothing: float  # The weight of each neighbour in a window's margin.
    resampling: str = "cascade"
    separates_overlaps: bool = False  # Whether two confident peaks are two calls if they overlap.

    def __post_init__(self) -> None:
        # The kernels validate nothing, so these limits keep a model file within their memory.
        self._check_integer("rate_hz", 1, MAX_RATE_HZ)
        self._check_integer("fft_size", 128, 2**20)
        self._check_integer("frame_samples", 8, self.fft_size)
        self._check_integer("hop_samples", 1, self.frame_samples // 2)
        self._check_integer("lines_per_bin", 1, self.fft_size // 2 // BIN_COUNT)
        self._check_integer("first_line", 1, self.fft_size // 2 - BIN_COUNT * self.lines_per_bin)
        self._check_integer("step_columns", 1, 20)
        self._check_integer("background_radius", 10, 200)
        self._check_integer("sweep", -1, 1)
        self._check_integer("spacing_windows", 1, 40)
        rules = {
            f"feature_set in {FEATURE_SETS}": self.feature_set in FEATURE_SETS,
            f"resampling in {RESAMPLING_METHODS}": self.resampling in RESAMPLING_METHODS,
            "fft_size a power of two": self.fft_size.bit_count() == 1,
            "frame_samples a multiple of 4": self.frame_samples % 4 == 0,
            "0 <= low_hz < high_hz": 0 <= self.low_hz < self.high_hz <= MAX_RATE_HZ,
            "0 < min_duration_s <= max_duration_s": (
                0 < self.min_duration_s <= self.max_duration_s < 1e6
            ),
            "smoothing from 0 to 1/3": 0 <= self.smoothing <= 1 / 3,
            f"a band below {USABLE_BANDWIDTH} of rate_hz": (
                self.top_hz <= USABLE_BANDWIDTH * self.rate_hz
            ),
        }
        if violated := [rule for rule, is_met in rules.items() if not is_met]:
            raise ModelError(f"the analysis profile must have {violated[0]}")

    def _check_integer(self, name: str, minimum: int, maximum: int) -> None:
        value = getattr(self, name)
        check_range(name, value, minimum, maximum, is_integer=True, error_type=ModelError)

    def to_record(self) -> dict[str, Any]:
        """Return the manifest's form. Keys, their order and their presence enter the model id."""
        record = {
            "features": self.feature_set,
            "rate_hz": self.rate_hz,
            "frame": self.frame_samples,
            "hop": self.hop_samples,
            "fft": self.fft_size,
            "first_line": self.first_line,
            "pool": self.lines_per_bin,
            "step": self.step_columns,
            "background": self.background_radius,
            "declick": self.declick,
            "sweep": self.sweep,
            "low_hz": self.low_hz,
            "high_hz": self.high_hz,
            "shortest_s": self.min_duration_s,
            "longest_s": self.max_duration_s,
            "spacing": self.spacing_windows,
            "smoothing": self.smoothing,
        }
        if self.resampling != "direct":
            record["resampling"] = self.resampling
        if self.separates_overlaps:
            record["separate_overlaps"] = True
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            feature_set=record["features"],
            rate_hz=record["rate_hz"],
            frame_samples=record["frame"],
            hop_samples=record["hop"],
            fft_size=record["fft"],
            first_line=record["first_line"],
            lines_per_bin=record["pool"],
            step_columns=record["step"],
            background_radius=record["background"],
            declick=record["declick"],
            sweep=record["sweep"],
            low_hz=record["low_hz"],
            high_hz=record["high_hz"],
            min_duration_s=record["shortest_s"],
            max_duration_s=record["longest_s"],
            spacing_windows=record["spacing"],
            smoothing=record["smoothing"],
            resampling=record.get("resampling", "direct"),
            separates_overlaps=bool(record.get("separate_overlaps")),
        )

    @property
    def hop_s(self) -> float:
        return self.hop_samples / self.rate_hz

    @property
    def step_s(self) -> float:
        return self.step_columns * self.hop_s

    @property
    def window_s(self) -> float:
        if self.feature_set == "shape":
            return WINDOW_COLUMNS * self.hop_s
        return (_PULSE_WINDOW_STEPS if self.feature_set == "pulse" else 2) * self.step_s

    @property
    def bin_hz(self) -> float:
        return self.lines_per_bin * self.rate_hz / self.fft_size

    @property
    def first_bin_hz(self) -> float:
        return (self.first_line + (self.lines_per_bin - 1) / 2) * self.rate_hz / self.fft_size

    @property
    def top_hz(self) -> float:
        return (self.first_line + BIN_COUNT * self.lines_per_bin) * self.rate_hz / self.fft_size

    @property
    def passband_hz(self) -> float:
        """The highest frequency that resampling must preserve."""
        return USABLE_BANDWIDTH * self.rate_hz if self.feature_set == "paper" else self.top_hz

    @property
    def min_rate_hz(self) -> int:
        return min(self.rate_hz, math.ceil(self.top_hz / USABLE_BANDWIDTH))

    @property
    def power_scale(self) -> float:
        """The factor from a sum of the spectrogram's powers to the samples' mean square."""
        # The kernel's amplitudes are doubled, each line has a mirror image, and a Hann window's
        # mean square is 3/8.
        return 2 / (4 * self.fft_size * self.frame_samples * 3 / 8)

    @cached_property
    def window_config(self) -> WindowConfig:
        """The same settings in the kernels' units."""
        # Summing lines reduces the variance of noise, so each decibel counts for more.
        independent_lines = max(self.lines_per_bin * self.frame_samples / self.fft_size, 1)
        low_bin, high_bin = (
            min(max(round((hz - self.first_bin_hz) / self.bin_hz), 0), BIN_COUNT - 1)
            for hz in (self.low_hz, self.high_hz)
        )
        is_pulse_train = self.feature_set == "pulse"
        column_limit = _MAX_TRAIN_WINDOWS * self.step_columns if is_pulse_train else WINDOW_COLUMNS
        min_columns, max_columns = (
            min(max(round(duration_s / self.hop_s), 1), column_limit)
            for duration_s in (self.min_duration_s, self.max_duration_s)
        )
        return WindowConfig(
            spectrogram=SpectrogramConfig(
                frame_samples=self.frame_samples,
                hop_samples=self.hop_samples,
                fft_size=self.fft_size,
                first_line=self.first_line,
                lines_per_bin=self.lines_per_bin,
                background_radius=self.background_radius,
                contrast=math.sqrt(math.sqrt(independent_lines)),
                declick=bool(self.declick),
                has_waveform_sums=self.feature_set == "paper",
            ),
            step_columns=self.step_columns,
            sweep=self.sweep,
            low_bin=low_bin,
            high_bin=high_bin,
            bin_offset=self.first_bin_hz / self.bin_hz,
            min_columns=min_columns,
            max_columns=max_columns,
            spacing_windows=self.spacing_windows,
            smoothing=self.smoothing,
            separates_overlaps=self.separates_overlaps,
            is_pulse_train=is_pulse_train,
            context_windows=min(max(round(_MAX_CONTEXT_S / self.step_s), 64), 500),
        )
