"""Order detections so that the first verdicts are the most informative for training."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import special, stats

_MAX_POOL_SIZE = 1500
_MAX_SELECTED_COUNT = 300
_SCORE_WEIGHT = 2.0  # Of the score among the descriptors.
_CONFIDENT_MARGIN_SCALE = 4.0  # In log odds. A confident false alarm is costly, so this is wide.
_DOUBTFUL_MARGIN_SCALE = 1.5


def _compute_descriptors(events: pl.DataFrame) -> NDArray[np.float64]:
    """Return each event's score, SNR, duration, band and slope, as ranks in (0, 1]."""
    track = pl.col("track").str.split(" ").cast(pl.List(pl.Float64), strict=False).list
    values = events.select(
        "score", "snr_db", pl.col("end_s") - pl.col("start_s"), "low_hz", "high_hz",
        track.last() - track.first(),
    ).to_numpy()  # fmt: skip
    ranks = np.asarray(stats.rankdata(np.nan_to_num(values), axis=0) / len(events))
    ranks[:, 0] *= _SCORE_WEIGHT
    return ranks


def _select_representatives(events: pl.DataFrame, weights: NDArray[np.float64]) -> list[int]:
    """Greedily pick the event that is most similar to those that no earlier pick represents."""
    descriptors = _compute_descriptors(events)
    norms = np.square(descriptors).sum(axis=1)
    distances = np.sqrt(np.maximum(norms[:, None] + norms - 2 * descriptors @ descriptors.T, 0))
    files = np.unique(events["file"].to_list(), return_inverse=True)[1]
    similarities = np.exp(-2 * distances - 0.5 * (files[:, None] != files)).astype(np.float32)
    coverage, selected = np.zeros(len(events), np.float32), list[int]()
    for _ in range(min(_MAX_SELECTED_COUNT, len(events))):
        gains = np.maximum(similarities - coverage, 0) @ weights.astype(np.float32)
        gains[selected] = -1
        selected.append(int(np.argmax(gains)))
        coverage = np.maximum(coverage, similarities[selected[-1]])
    return selected


def order_by_information(events: pl.DataFrame, thresholds: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return indices of `events`: first a varied set of uncertain ones, then by uncertainty.

    `thresholds` gives each event's decision threshold.
    """
    scores = np.nan_to_num(events["score"].to_numpy(), nan=1.0)
    score_margins, threshold_margins = special.logit(np.clip([scores, thresholds], 1e-4, 1 - 1e-4))
    margins = score_margins - threshold_margins
    scales = np.where(margins > 0, _CONFIDENT_MARGIN_SCALE, _DOUBTFUL_MARGIN_SCALE)
    weights = np.exp(-0.5 * (margins / scales) ** 2)
    by_uncertainty = np.argsort(-weights, kind="stable")
    # Systematic sampling in proportion to the weights bounds the cost for any number of events.
    cumulative = np.cumsum(weights[by_uncertainty])
    positions = (np.arange(_MAX_POOL_SIZE) + 0.5) * cumulative[-1] / _MAX_POOL_SIZE
    pool, counts = np.unique(
        by_uncertainty[np.searchsorted(cumulative, positions)], return_counts=True
    )
    first = pool[_select_representatives(events[pool], counts / 1.0)]
    return np.concatenate([first, by_uncertainty[~np.isin(by_uncertainty, first)]])
