"""Estimate confidence intervals by resampling blocks of audio.

Calls come in bouts and noise in episodes, so events are not independent. Blocks of time nearly are.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from upcall.errors import UpcallError
from upcall.util.intervals import Span
from upcall_train.evaluation.metrics import DetectionCurve

_TARGET_BLOCK_COUNT = 40
_MIN_BLOCK_S, _MAX_BLOCK_S = 20.0, 900.0
_MIN_BLOCK_CALL_DURATIONS = 4


def compute_bootstrap_interval(
    compute_statistic: Callable[[NDArray[np.int64]], ArrayLike],
    block_count: int,
    confidence: float = 0.95,
    resample_count: int = 2000,
    seed: int = 0,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the lower and upper percentile bounds of a statistic, which may be an array.

    `compute_statistic` takes the number of times that a resample draws each block. For a paired
    interval, apply those counts to both systems and return the difference.
    """
    if block_count < 2:
        raise UpcallError(f"block_count must be at least 2, got {block_count}")
    rng = np.random.default_rng(seed)
    draws = (rng.integers(block_count, size=block_count) for _ in range(resample_count))
    values = [compute_statistic(np.bincount(draw, minlength=block_count)) for draw in draws]
    tail = (1 - confidence) / 2
    low, high = np.quantile(np.asarray(values, np.float64), [tail, 1 - tail], axis=0)
    return low, high


def choose_block_s(total_s: float, call_durations_s: Sequence[float]) -> float:
    """Return a block length that gives enough blocks, each longer than several calls."""
    call_s = float(np.median(call_durations_s)) if call_durations_s else 0.0
    preferred_s = min(total_s / _TARGET_BLOCK_COUNT, _MAX_BLOCK_S)
    return max(preferred_s, _MIN_BLOCK_S, _MIN_BLOCK_CALL_DURATIONS * call_s)


class BlockGrid:
    """Divides each recording's reviewed time into equal blocks, of about its `block_s`.

    `recordings` holds (reviewed spans, block_s). Blocks are numbered through all of them, and
    `hours` holds the length of each.
    """

    def __init__(self, recordings: Iterable[tuple[Sequence[Span], float]]) -> None:
        self._grids: list[tuple[int, NDArray[np.float64]]] = []
        self.hours: list[float] = []
        for spans, block_s in recordings:
            bounds_s = np.array(spans, np.float64).reshape(-1, 2)
            durations_s = bounds_s[:, 1] - bounds_s[:, 0]
            total_s = math.fsum(durations_s)
            count = max(round(total_s / block_s), 1)
            cuts_s = np.arange(1, count) * total_s / count
            # Convert the cuts from reviewed time to time in the recording.
            reviewed_ends_s = durations_s.cumsum()
            indices = np.searchsorted(reviewed_ends_s, cuts_s)
            edges_s = bounds_s[indices, 1] - (reviewed_ends_s[indices] - cuts_s)
            self._grids.append((len(self.hours), edges_s))
            self.hours += [total_s / count / 3600] * count

    def find_blocks(self, recording_index: int, times_s: Sequence[float]) -> list[int]:
        first_block, edges_s = self._grids[recording_index]
        return [first_block + int(index) for index in np.searchsorted(edges_s, times_s, "right")]


@dataclass(frozen=True)
class BlockedScores:
    """A detector's candidates, with the block of each. A hit belongs to the block of its call."""

    scores: NDArray[np.float64]
    is_hit: NDArray[np.bool_]
    blocks: NDArray[np.int64]
    call_counts: NDArray[np.int64]  # By block.
    hours: NDArray[np.float64]  # By block.

    @cached_property
    def _score_levels(self) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        negated_scores, indices = np.unique(-self.scores, return_inverse=True)
        return -negated_scores, indices

    def compute_curve(self, block_weights: NDArray[np.int64] | None = None) -> DetectionCurve:
        """Return the curve of a resample that holds each block `block_weights` times."""
        if block_weights is None:
            block_weights = np.ones(len(self.hours), np.int64)
        levels, indices = self._score_levels
        weights = block_weights[self.blocks]
        counts, hit_counts = (
            np.bincount(indices, each, len(levels)).astype(np.int64)
            for each in (weights, weights * self.is_hit)
        )
        is_present = counts > 0
        return DetectionCurve(
            levels[is_present],
            hit_counts[is_present].cumsum(),
            (counts - hit_counts)[is_present].cumsum(),
            int(block_weights @ self.call_counts),
            float(block_weights @ self.hours),
        )
