"""Choose a threshold from a validation curve."""

import numpy as np
from scipy import special

from upcall_train.evaluation.metrics import DetectionCurve

_SMOOTHING_SIGMA = 0.5  # In log odds: the typical change of a score after a refit.


def choose_threshold(curve: DetectionCurve, false_per_hour: float | None) -> float:
    """Return the lowest threshold within `false_per_hour`, or else the one with the best F1.

    F1 is smoothed over thresholds first, so that no single event determines the result.
    """
    candidates = np.arange(-5, 8, 0.05)
    margins = special.logit(np.clip(curve.thresholds, 1e-9, 1 - 1e-9))
    if false_per_hour is not None and (exceeds_rate := curve.false_per_hour > false_per_hour).any():
        # The midpoint to the next higher score passes the same events with a safety margin.
        first = int(np.argmax(exceeds_rate))
        middle = special.expit(margins[max(first - 1, 0) : first + 1].mean())
        return min(round(float(max(middle, curve.thresholds[first] + 1e-6)), 6), 1)
    hits, false_alarms = (
        np.diff(counts, prepend=0) for counts in (curve.hit_counts, curve.false_alarm_counts)
    )
    f1 = []
    for candidate in candidates:
        passed = special.ndtr((margins - candidate) / _SMOOTHING_SIGMA)
        f1.append(2 * (passed @ hits) / (passed @ (hits + false_alarms) + curve.call_count + 1e-9))
    near_optimal = candidates[f1 >= np.max(f1) - 0.005]
    return round(float(special.expit(np.median(near_optimal))), 4)


def find_threshold_for_recall(curve: DetectionCurve, recall: float) -> float:
    """Return the highest threshold that reaches `recall`, and at least 0.5."""
    return float(curve.thresholds[curve.recall >= recall].max(initial=0.5))
