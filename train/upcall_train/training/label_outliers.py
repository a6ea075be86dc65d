"""Find labels whose duration or band is far from the rest of their class, and neutralize them."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from upcall.util.intervals import merge_spans, subtract_spans
from upcall_train.acoustics.call_extraction import LabelledChannel, get_call_band
from upcall_train.dataset.loader import LabelledRecording
from upcall_train.labels import Label

_MIN_OUTLIER_RATIO = 3.0  # To the median.
_MIN_OUTLIER_SIGMAS = 4.0
_MAD_TO_SIGMA = 1.4826
# Distant values that have this many neighbours within the ratio are a call type, not errors.
_MIN_CLUSTER_SIZE = 5
_MIN_CLUSTER_FRACTION = 0.02
_CLUSTER_RATIO = 1.6
_MAX_LISTED_LABELS = 10

_logger = logging.getLogger(__name__)


def mask_outliers(values: Sequence[float]) -> NDArray[np.bool_]:
    """Mask the positive `values` that are isolated and far from the median, on a log scale."""
    if len(values) < 3:
        return np.zeros(len(values), bool)
    logs = np.log(np.maximum(values, 1e-6))
    deviations = np.abs(logs - np.median(logs))
    sigma = _MAD_TO_SIGMA * float(np.median(deviations))
    is_distant = deviations > max(math.log(_MIN_OUTLIER_RATIO), _MIN_OUTLIER_SIGMAS * sigma)
    ordered, radius = np.sort(logs), math.log(_CLUSTER_RATIO)
    cluster_sizes = ordered.searchsorted(logs + radius) - ordered.searchsorted(logs - radius)
    min_size = max(_MIN_CLUSTER_SIZE, _MIN_CLUSTER_FRACTION * len(logs))
    return np.asarray(is_distant & (cluster_sizes < min_size))


def format_labels(labels: Sequence[Label]) -> str:
    """Return one indented line per label, up to _MAX_LISTED_LABELS."""
    lines = [
        f"{x.file}: {x.label}, {x.start_s:.3f} to {x.end_s:.3f} s"
        + (f", {x.low_hz or 0:g} to {x.high_hz:g} Hz" if x.high_hz else "")
        for x in labels[:_MAX_LISTED_LABELS]
    ]
    if len(labels) > len(lines):
        lines.append(f"and {len(labels) - len(lines)} more")
    return "".join(f"\n  {line}" for line in lines)


def _find_band_outliers(calls: Sequence[Label]) -> list[Label]:
    """Compare upper bounds and centres. A lower bound near 0 Hz has no stable logarithm."""
    bounded = [call for call in calls if get_call_band(call, (0, 0))[1]]
    bands = [get_call_band(call, (0, 0)) for call in bounded]
    is_outlier = mask_outliers([high for _, high in bands]) | mask_outliers(list(map(sum, bands)))
    return [bounded[index] for index in np.flatnonzero(is_outlier)]


def _remove_calls(
    recording: LabelledRecording, removed: set[Label], max_call_s: float
) -> LabelledRecording:
    """Drop calls, and mark as unreviewed the audio in which their true extent may lie."""
    calls, reviewed = [x for x in recording.calls if x not in removed], recording.reviewed
    for outlier in removed.intersection(recording.calls):
        start_s, end_s = outlier.start_s, outlier.end_s
        # If calls within the span have their own labels, one of its two times is wrong.
        # Otherwise it may enclose a whole bout.
        if end_s - start_s > max_call_s and not any(
            call.label == outlier.label and start_s < call.start_s < end_s for call in calls
        ):
            reviewed = subtract_spans(reviewed, [(start_s, end_s)])
        for time_s in (start_s, end_s):
            reviewed = subtract_spans(reviewed, [(time_s - max_call_s, time_s + max_call_s)])
    reviewed = merge_spans([*reviewed, *((x.start_s, x.end_s) for x in (*calls, *recording.noise))])
    return replace(recording, calls=calls, reviewed=reviewed)


def exclude_outliers(sources: Sequence[LabelledChannel], label: str) -> list[LabelledChannel]:
    """Drop the calls of `label` that have an outlying duration, and clear outlying bands."""
    calls = [
        call
        for recording, _ in sources
        for call in recording.calls
        if call.label == label and not recording.is_clip
    ]
    durations_s = np.array([call.end_s - call.start_s for call in calls])
    is_outlier = mask_outliers(durations_s.tolist())
    if duration_outliers := [calls[index] for index in np.flatnonzero(is_outlier)]:
        _logger.warning(
            "%s: these labels are excluded, because their duration is far from the median of "
            "%.3g s:%s",
            label,
            np.median(durations_s),
            format_labels(duration_outliers),
        )
    if band_outliers := _find_band_outliers([calls[i] for i in np.flatnonzero(~is_outlier)]):
        _logger.warning(
            "%s: the frequency bounds of these labels are ignored, because they are far from the "
            "median:%s",
            label,
            format_labels(band_outliers),
        )
    unbounded = {call: replace(call, low_hz=None, high_hz=None) for call in band_outliers}
    results = []
    for recording, channel in sources:
        if duration_outliers:
            max_call_s = float(durations_s[~is_outlier].max())
            recording = _remove_calls(recording, set(duration_outliers), max_call_s)
        corrected = [unbounded.get(call, call) for call in recording.calls]
        results.append(LabelledChannel(replace(recording, calls=corrected), channel))
    return results
