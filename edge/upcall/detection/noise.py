"""Each class's in-band noise, from the spectrogram on which it is detected."""

from bisect import bisect_left
from math import log10
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcall.model.model import ClassModel
from upcall.model.profile import BIN_COUNT
from upcall_ext import kernels

_BLOCK_S = 1.0


class PowerSum(NamedTuple):
    """The sum of the mean squares of `column_count` spectrogram columns."""

    total: float = 0.0
    column_count: float = 0.0

    def add(self, other: "PowerSum") -> "PowerSum":
        return PowerSum(self.total + other.total, self.column_count + other.column_count)

    @property
    def level_dbfs(self) -> float | None:
        return 10 * log10(self.total / self.column_count) if self.total > 0 else None


class NoiseMeter:
    """Holds one class's in-band power in blocks of about a second, until they are discarded.

    Blocks are aligned to the absolute column index, so chunking does not change them. A block
    belongs to the span that contains its centre. Times are on the scale of the events'.
    """

    def __init__(self, class_model: ClassModel) -> None:
        profile = class_model.profile
        block_columns = max(round(_BLOCK_S / profile.hop_s), 1)
        self._block_s = block_columns * profile.hop_s
        self._radius_s = self._block_s / 2 + class_model.frame_radius_s
        self._power_scale = profile.power_scale
        # Each bin is weighted by the fraction of its width that lies within the band.
        edges_hz = profile.first_bin_hz + (np.arange(BIN_COUNT + 1) - 0.5) * profile.bin_hz
        weights = np.diff(edges_hz.clip(profile.low_hz, profile.high_hz)) / profile.bin_hz
        self.kernel = kernels.detector.BandMeter(weights.tolist(), block_columns)
        self._blocks: NDArray[np.float64] = np.empty((0, 3))

    def _find_blocks(self, start_s: float, end_s: float) -> slice:
        if data := self.kernel.pop_blocks():
            self._blocks = np.concatenate([self._blocks, np.frombuffer(data).reshape(-1, 3)])
        first, stop = (time_s / self._block_s - 0.5 for time_s in (start_s, end_s))
        indices = self._blocks[:, 0]
        return slice(bisect_left(indices, first), bisect_left(indices, stop))

    def sum_power(self, start_s: float, end_s: float) -> PowerSum:
        blocks = self._find_blocks(start_s, end_s)
        _, total, column_count = self._blocks[blocks].sum(axis=0).tolist()
        return PowerSum(total * self._power_scale, column_count)

    def exclude_span(self, start_s: float, end_s: float) -> None:
        """Leave out every block that the samples of this span could have affected."""
        blocks = self._find_blocks(start_s - self._radius_s, end_s + self._radius_s)
        self._blocks[blocks, 1:] = 0

    def discard_before(self, time_s: float) -> None:
        blocks = self._find_blocks(time_s, time_s)
        self._blocks = self._blocks[blocks.stop :].copy()
