"""Detect a sudden rise in the detection rate, which usually indicates mooring noise."""

from upcall.buoy.log.reader import Log
from upcall.util.utc import DAY_S

_BASELINE_DAYS = 14
_MIN_DETECTIONS = 50
_MIN_RATE_RATIO = 10


def is_flooded(log: Log, now_utc_s: float) -> bool:
    """Return whether the last day's rate, per second analysed, is far above the baseline's."""
    day_start_s = now_utc_s - DAY_S
    if (count := log.count_detections(day_start_s)) < _MIN_DETECTIONS:
        return False
    baseline_start_s = day_start_s - _BASELINE_DAYS * DAY_S
    baseline_count = max(log.count_detections(baseline_start_s) - count, 1)
    analysed_s = log.sum_analysed_s(day_start_s)
    baseline_s = log.sum_analysed_s(baseline_start_s) - analysed_s
    if not baseline_s >= analysed_s > 0:
        return False
    return count / analysed_s > _MIN_RATE_RATIO * baseline_count / baseline_s
