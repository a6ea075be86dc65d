"""Bin detections and effort into equal time intervals."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import polars as pl
from numpy.typing import NDArray

from upcall.util.utc import DAY_S
from upcall_train.results import Verdict

_MAX_BINS = 400
_BIN_WIDTHS_S = (60, 600, 3600, 3 * 3600, 6 * 3600)


@dataclass(frozen=True)
class Timeline:
    """`counts[i]` has the number of detections with each verdict in bin i."""

    start_s: float
    bin_width_s: int
    counts: list[list[int]]
    effort_s: list[float]


def build_timeline(
    times_s: NDArray[np.float64],
    codes: NDArray[np.uint8],
    effort: pl.DataFrame,
    range_s: tuple[float, float] | None = None,
) -> Timeline:
    """Bin `range_s`, or else all of the data. `effort` has its spans on the axis of `times_s`."""
    ends_s = np.nextafter(effort["end_time_s"].to_numpy(), -np.inf)
    all_times_s = np.r_[times_s, effort["start_time_s"].to_numpy(), ends_s]
    if not len(all_times_s):
        return Timeline(0, _BIN_WIDTHS_S[0], [], [])
    first_s, last_s = all_times_s.min(), all_times_s.max()
    if range_s:
        first_s, last_s = np.clip([range_s[0], np.nextafter(range_s[1], -np.inf)], first_s, last_s)
    bin_width_s = _choose_bin_width_s(last_s - first_s)
    bounds_s = bin_width_s * np.arange(first_s // bin_width_s, last_s // bin_width_s + 2)
    is_shown = (times_s >= bounds_s[0]) & (times_s < bounds_s[-1])
    bins = ((times_s[is_shown] - bounds_s[0]) / bin_width_s).astype(np.intp)
    counts = np.bincount(
        bins * len(Verdict) + codes[is_shown], minlength=(len(bounds_s) - 1) * len(Verdict)
    )
    # The classes and channels of one site analyse the same time, so they are not added.
    effort_s = np.zeros(len(bounds_s) - 1)
    for _, site in effort.group_by("site"):
        streams = site.partition_by("label", "channel")
        effort_s += np.max([_sum_effort_s(spans, bounds_s) for spans in streams], axis=0)
    return Timeline(
        float(bounds_s[0]),
        bin_width_s,
        counts.reshape(-1, len(Verdict)).tolist(),
        effort_s.round(1).tolist(),
    )


def _sum_effort_s(spans: pl.DataFrame, bounds_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """Cumulative effort is piecewise linear, with a knot at each span's start and end."""
    starts_s, ends_s, effort_s = spans.select("start_time_s", "end_time_s", "effort_s").to_numpy().T
    fractions = effort_s / (ends_s - starts_s)
    knots_s = np.r_[starts_s, ends_s]
    order = np.argsort(knots_s, kind="stable")
    slopes = np.cumsum(np.r_[fractions, -fractions][order])
    cumulative_s = np.r_[0, np.cumsum(slopes[:-1] * np.diff(knots_s[order]))]
    return np.diff(np.interp(bounds_s, knots_s[order], cumulative_s))


def _choose_bin_width_s(span_s: float) -> int:
    widths_s = (width_s for width_s in _BIN_WIDTHS_S if span_s <= _MAX_BINS * width_s)
    return next(widths_s, DAY_S * ceil(span_s / DAY_S / _MAX_BINS))
