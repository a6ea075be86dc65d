"""Find a session's detections by time, site and class."""

from bisect import bisect_left
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from upcall.errors import UpcallError
from upcall.util.utc import DAY_S
from upcall_train.presence.sites import assign_sites
from upcall_train.results.recording_effort import infer_effort
from upcall_train.results.tables import NUMBER, TEXT
from upcall_train.review.options import ReviewOptions
from upcall_train.review.session import REMOVED_CODE, ReviewSession

type Indices = NDArray[np.uint32]


class Scope(NamedTuple):
    """A filter. `day` counts UTC days from 1970."""

    label: str | None = None
    site: str | None = None
    day: int | None = None


class Effort(NamedTuple):
    table: pl.DataFrame
    warning: str = ""


class DetectionIndex:
    """Hold the session's lock while using this, and call `update` after acquiring it.

    `axis_s` is Unix time if `is_utc`, and NaN for a detection with no time. Otherwise it is the
    offset in the concatenated recordings.
    """

    def __init__(self, review: ReviewSession, options: ReviewOptions) -> None:
        self._review, self._options = review, options
        times_s = review.table["time_s"]
        self.is_utc = times_s.null_count() < len(times_s) or not len(times_s)
        self._effort: Effort | None = None
        self._sites = pl.Series("site", dtype=TEXT)
        self.axis_s = self._compute_axis_s(review.table)
        self._time_order = np.argsort(self.axis_s, kind="stable").astype(np.uint32)

    def update(self) -> None:
        """Index the rows that the session has gained."""
        if len(rows := self._review.table[len(self.axis_s) :]):
            added_s = self._compute_axis_s(rows)
            order = np.argsort(added_s, kind="stable")
            positions = np.searchsorted(self.axis_s[self._time_order], added_s[order], "right")
            self._time_order = np.insert(self._time_order, positions, order + len(self.axis_s))
            self.axis_s = np.r_[self.axis_s, added_s]

    def _compute_axis_s(self, rows: pl.DataFrame) -> NDArray[np.float64]:
        offsets_s = rows["time_s"] if self.is_utc else self.convert_offsets(rows, "start_s")
        return offsets_s.to_numpy()

    def convert_offsets(self, rows: pl.DataFrame, column: str) -> pl.Series:
        """Convert offsets in each row's file to offsets in the concatenated recordings."""
        starts = rows.select("file").join(self._file_starts, "file", "left", maintain_order="left")
        return starts["origin_s"] + rows[column]

    @cached_property
    def _file_starts(self) -> pl.DataFrame:
        tables = (self._review.table, self.read_effort().table)
        return (
            pl.concat(table.select("file", "end_s") for table in tables)
            .group_by("file")
            .agg(pl.col("end_s").max().fill_null(0))
            .sort(pl.col("file").cast(pl.String))
            .select("file", origin_s=(pl.col("end_s").cum_sum() - pl.col("end_s")).cast(NUMBER))
        )

    def read_effort(self) -> Effort:
        """Return the recorded effort, or else that of the recordings. Needs no lock."""
        if self._effort is None or self._review.source.is_live:
            self._effort = self._read_effort()
        return self._effort

    def _read_effort(self) -> Effort:
        warning, options = "", self._options
        try:
            if len(table := self._review.source.read_effort()):
                return Effort(table)
        except UpcallError as error:
            warning = str(error)
        table = infer_effort(self._review.table, options.scanned, options.zone)
        if self.is_utc and table["start_time_s"].null_count():
            warning = warning or "recordings with no UTC time are excluded; see --timezone"
        if len(table) and not options.scanned:
            warning = warning or "only recordings with a detection count; --scanned adds the rest"
        return Effort(table, warning)

    def get_sites(self) -> pl.Series:
        """Return each row's site, which is null outside its deployment."""
        if len(rows := self._review.table[len(self._sites) : len(self.axis_s)]):
            sites = assign_sites(rows, self._options.deployments)["site"]
            self._sites = pl.concat([self._sites, sites])
        return self._sites

    def find_in_range(self, start_s: float, end_s: float) -> Indices:
        """Return the detections that start in a half-open range of the axis, in time order."""
        first, stop = (
            bisect_left(self._time_order, True, key=lambda index: not self.axis_s[index] < limit_s)
            for limit_s in (start_s, end_s)
        )
        return self._remove_deleted(self._time_order[first:stop])

    def find_in_scope(self, scope: Scope) -> Indices:
        """Return the detections in time order. A relabelled one is in both of its classes."""
        review = self._review
        if scope.day is None:
            indices = self._remove_deleted(self._time_order)
        else:
            indices = self.find_in_range(scope.day * DAY_S, (scope.day + 1) * DAY_S)
        if scope.site is not None:
            indices = indices[self.get_sites().gather(indices).eq_missing(scope.site).to_numpy()]
        if scope.label is not None:
            relabelled = [i for i, label in review.assigned_labels.items() if label == scope.label]
            is_detected = (review.table["label"].gather(indices) == scope.label).to_numpy()
            indices = indices[is_detected | np.isin(indices, relabelled)]
        return indices

    def _remove_deleted(self, indices: Indices) -> Indices:
        return indices[self._review.codes[indices] != REMOVED_CODE]
