"""Test whether an adapted model, or a new threshold, is significantly better than the base."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from upcall_train.evaluation.metrics import DetectionCurve
from upcall_train.training.validation import SegmentScores, pool_scores

_SIGNIFICANCE_LEVEL = 0.025  # One-sided.
_RESAMPLE_COUNT = 400
_MIN_BOOTSTRAP_CALLS = 5

type Results = Sequence[SegmentScores]


def _has_significant_gain(
    base: Results,
    candidate: Results,
    compute_gain: Callable[[DetectionCurve, DetectionCurve], float],
) -> bool:
    """Run a paired bootstrap over segments, because events within a segment are correlated."""
    if sum(result.call_count for result in base) < _MIN_BOOTSTRAP_CALLS:
        return False
    resamples = np.random.default_rng(0).integers(len(base), size=(_RESAMPLE_COUNT, len(base)))
    gains = [
        compute_gain(*(pool_scores([results[i] for i in indices]) for results in (base, candidate)))
        for indices in resamples.tolist()
    ]
    return bool(np.quantile(gains, _SIGNIFICANCE_LEVEL) > 0)


def _count_events(results: Results, threshold: float, is_hit: bool) -> np.typing.NDArray[np.int64]:
    return np.array(
        [
            np.sum((np.array(r.scores) >= threshold) & (np.array(r.is_hit) == is_hit))
            for r in results
        ]
    )


def _has_fewer_false_alarms(base: Results, adapted: Results, threshold: float) -> bool:
    """Run a sign test over segments. The adapted model must also lose no hits."""
    if _count_events(adapted, threshold, True).sum() < _count_events(base, threshold, True).sum():
        return False
    changes = _count_events(adapted, threshold, False) - _count_events(base, threshold, False)
    p_value = stats.binom.cdf(np.sum(changes > 0), np.count_nonzero(changes), 0.5)
    return bool(changes.sum() < 0 and p_value < _SIGNIFICANCE_LEVEL)


def is_adaptation_better(base: Results, adapted: Results, base_threshold: float) -> bool:
    """Compare the base's results with the adapted model's out-of-fold results, pair by pair."""
    if pool_scores(adapted).average_precision < pool_scores(base).average_precision:
        return False
    return _has_fewer_false_alarms(base, adapted, base_threshold) or _has_significant_gain(
        base, adapted, lambda before, after: after.average_precision - before.average_precision
    )


def is_threshold_better(results: Results, base_threshold: float, threshold: float) -> bool:
    def compute_f1_gain(curve: DetectionCurve, _: DetectionCurve) -> float:
        return curve.get_metrics_at(threshold)["f1"] - curve.get_metrics_at(base_threshold)["f1"]

    return _has_significant_gain(results, results, compute_f1_gain)
