"""Denoiser parameters as stored in a model, and the block sizes derived from them."""

import math
from dataclasses import dataclass
from typing import Any

from upcall.errors import ModelError, UpcallError
from upcall.util.validation import check_range

SPECTRAL_METHODS = ("subtraction", "wiener")
SLOW_METHODS = ("emd", "eemd")
METHODS = (*SPECTRAL_METHODS, *SLOW_METHODS, "vmd")

FRAMES_PER_BLOCK = 8
# Without lookahead, a call at the start of a file would dominate the noise estimate.
LOOKAHEAD_BLOCKS = 4

_DEFAULT_MODE_COUNTS = {"emd": (10, 3), "eemd": (7, 3), "vmd": (5, 2)}  # (computed, kept)
_WINDOW_BITS = (6, 17)
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**64 - 1),
    "window_s": (0.001, 60.0),
    "noise_s": (1.0, 600.0),
    "oversubtraction": (0.0, 100.0),
    "floor": (0.0, 1.0),
    "smoothing_frames": (0, FRAMES_PER_BLOCK - 1),
    "residue": (0.0, 1.0),
    "modes": (1, 32),
    "keep": (1, 32),
    "min_band_fraction": (0.0, 1.0),
    "sifts": (1, 999),
    "trials": (1, 10_000),
    "trial_noise": (0.0, 10.0),
    "iterations": (1, 10_000),
    "penalty": (1.0, 1e9),
}


@dataclass(frozen=True, slots=True)
class Denoiser:
    """A method and its parameters. The defaults are the paper's, where it gives them."""

    method: str
    band_hz: tuple[float, float] | None = None  # The modes with most energy here are kept.
    seed: int = 0
    window_s: float = 0.128  # 1024 samples at 8 kHz.
    noise_s: float = 16.0
    oversubtraction: float = 4.0
    floor: float = 0.02
    smoothing_frames: int = 2
    residue: float = 0.1
    modes: int | None = None
    keep: int | None = None
    sifts: int = 10
    trials: int = 100
    trial_noise: float = 0.1
    iterations: int = 300
    penalty: float = 2000.0
    min_band_fraction: float = 0.5  # Minimum fraction of a kept mode's energy inside `band_hz`.

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UpcallError(f"there is no denoiser {self.method!r}: use {', '.join(METHODS)}")
        for name, (minimum, maximum) in _RANGES.items():
            if (value := getattr(self, name)) is not None or name not in ("modes", "keep"):
                check_range(name, value, minimum, maximum, is_integer=isinstance(minimum, int))
        if self.band_hz is not None:
            low_hz, high_hz = map(float, self.band_hz)
            if not 0 <= low_hz < high_hz < math.inf:
                raise UpcallError(
                    f"the band is {low_hz:g} to {high_hz:g} Hz: give 0 or more, then a higher limit"
                )
            object.__setattr__(self, "band_hz", (low_hz, high_hz))
        if not self.is_spectral and self.keep and self.keep > self.mode_counts[0]:
            raise UpcallError(f"keep is {self.keep}, but there are {self.mode_counts[0]} modes")

    def to_record(self) -> dict[str, Any]:
        """Return the manifest's form. The keys and their order enter the model id."""
        record: dict[str, Any] = {
            "method": self.method,
            "band_hz": self.band_hz,
            "seed": self.seed,
            "window_s": self.window_s,
            "noise_s": self.noise_s,
            "oversubtraction": self.oversubtraction,
            "floor": self.floor,
            "smoothing_frames": self.smoothing_frames,
            "residue": self.residue,
            "modes": self.modes,
            "keep": self.keep,
            "sifts": self.sifts,
            "trials": self.trials,
            "trial_noise": self.trial_noise,
            "iterations": self.iterations,
            "penalty": self.penalty,
        }
        if self.min_band_fraction:  # Version 1 has no such key, and its model ids must not change.
            record["min_band_fraction"] = self.min_band_fraction
        return record

    @classmethod
    def from_record(cls, record: Any) -> "Denoiser":
        try:
            return cls(
                method=record["method"],
                band_hz=record["band_hz"],
                seed=record["seed"],
                window_s=record["window_s"],
                noise_s=record["noise_s"],
                oversubtraction=record["oversubtraction"],
                floor=record["floor"],
                smoothing_frames=record["smoothing_frames"],
                residue=record["residue"],
                modes=record["modes"],
                keep=record["keep"],
                sifts=record["sifts"],
                trials=record["trials"],
                trial_noise=record["trial_noise"],
                iterations=record["iterations"],
                penalty=record["penalty"],
                min_band_fraction=record.get("min_band_fraction", 0.0),
            )
        except (KeyError, TypeError, ValueError, OverflowError, UpcallError) as error:
            raise ModelError(f"the model's denoiser is not valid: {error}") from error

    @property
    def is_spectral(self) -> bool:
        return self.method in SPECTRAL_METHODS

    @property
    def mode_counts(self) -> tuple[int, int]:
        """The number of modes to compute, and the maximum number to keep."""
        mode_count, keep_count = _DEFAULT_MODE_COUNTS[self.method]
        mode_count = self.modes or mode_count
        return mode_count, self.keep or min(keep_count, mode_count)

    @property
    def buoy_error_message(self) -> str | None:
        """The error message if a buoy cannot run this denoiser, otherwise None."""
        if self.method not in SLOW_METHODS:
            return None
        return (
            f"{self.method.upper()} needs SciPy and more CPU time than a buoy has: "
            "train with --denoise subtraction, wiener or vmd"
        )

    def get_window_length(self, rate_hz: float) -> int:
        """Return `window_s` in samples, rounded to the nearest power of two."""
        min_bits, max_bits = _WINDOW_BITS
        return 1 << min(max(round(math.log2(self.window_s * rate_hz)), min_bits), max_bits)

    def get_block_layout(self, rate_hz: float) -> tuple[int, int]:
        """Return the hop and the overlap between consecutive blocks, in samples."""
        window = self.get_window_length(rate_hz)
        if self.is_spectral:
            return FRAMES_PER_BLOCK * window // 2, window // 2
        return 8 * window, 2 * window

    def count_context_blocks(self, rate_hz: float) -> tuple[int, int]:
        """Return the numbers of earlier and later blocks on which a block's output depends."""
        if not self.is_spectral:
            return 0, 0
        span_blocks = round(self.noise_s * rate_hz / self.get_block_layout(rate_hz)[0])
        return max(span_blocks - LOOKAHEAD_BLOCKS - 1, LOOKAHEAD_BLOCKS), LOOKAHEAD_BLOCKS

    def get_memory_s(self, rate_hz: float) -> float:
        """Return the maximum age of the input on which an output sample depends."""
        return self._compute_context_s(self.count_context_blocks(rate_hz)[0], rate_hz)

    def get_latency_s(self, rate_hz: float) -> float:
        """Return the maximum delay between an input sample and its output."""
        return self._compute_context_s(self.count_context_blocks(rate_hz)[1], rate_hz)

    def _compute_context_s(self, block_count: int, rate_hz: float) -> float:
        hop, overlap = self.get_block_layout(rate_hz)
        return ((block_count + 1) * hop + overlap) / rate_hz
