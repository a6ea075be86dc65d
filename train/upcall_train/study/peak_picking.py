"""Convert a baseline's frame scores to events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from upcall.events.event import Event
from upcall_train.study.frame_grid import FrameGrid

Scores = NDArray[np.floating]


@dataclass(frozen=True)
class PeakPicker:
    """Selects frames whose smoothed score is the maximum within `apart` frames on either side.

    The field names are keys in results.json.
    """

    slope: float  # log-odds = slope * score + offset
    offset: float
    blur: float = 0.0  # Smoothing weight of each adjacent frame.
    apart: int = 1

    def compute_probability(self, scores: Scores) -> Scores:
        log_odds = self.slope * scores.astype(np.float64) + self.offset
        return np.exp(-np.logaddexp(0, -log_odds))

    def pick_events(self, scores: Scores, grid: FrameGrid, file: str) -> list[Event]:
        """Return one event per peak, with the median call duration and the call band."""
        weights = [self.blur, 1 - 2 * self.blur, self.blur]
        smoothed = np.convolve(np.pad(scores, 1, "edge"), weights, "valid")
        padded = np.pad(smoothed, self.apart, constant_values=-np.inf)
        windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * self.apart + 1)
        peak_indices = np.flatnonzero(windows.argmax(axis=1) == self.apart)

        # Parabolic interpolation gives the peak time at sub-frame resolution.
        edge_padded = np.pad(smoothed, 1, "edge")
        rise = smoothed[peak_indices] - edge_padded[peak_indices]
        fall = smoothed[peak_indices] - edge_padded[peak_indices + 2]
        centres_s = (peak_indices + 1 + (rise - fall) / (2 * (rise + fall) + 1e-300)) * grid.hop_s
        starts_s = centres_s - grid.call_s / 2
        probabilities = self.compute_probability(smoothed[peak_indices])
        return [
            Event(
                start_s, start_s + grid.call_s, *grid.band_hz, "call", probability, 0.0, file=file
            )
            for start_s, probability in zip(starts_s.tolist(), probabilities.tolist(), strict=True)
        ]
