"""The half-overlapping frames on which every method is scored."""

from dataclasses import dataclass

COLUMNS_PER_HOP = 10


@dataclass(frozen=True)
class FrameGrid:
    """Frame geometry, and the band and median duration of the training calls.

    The field names are keys in results.json.
    """

    rate_hz: int
    hop: int  # In samples, a multiple of COLUMNS_PER_HOP. A frame is two hops.
    low_hz: float
    high_hz: float
    call_s: float

    @property
    def hop_s(self) -> float:
        return self.hop / self.rate_hz

    @property
    def frame_s(self) -> float:
        return 2 * self.hop_s

    @property
    def band_hz(self) -> tuple[float, float]:
        return self.low_hz, self.high_hz

    def count_frames(self, sample_count: int) -> int:
        return max(sample_count // self.hop - 1, 0)
