"""What the review page shows of a session: orders, details, the timeline and the calendar."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from math import isfinite
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from upcall.util.utc import DAY_S, format_utc
from upcall_train.presence.sites import split_by_deployment
from upcall_train.results.verdict_store import VerdictRecord
from upcall_train.review import day_calendar
from upcall_train.review.detection_index import DetectionIndex, Effort, Indices, Scope
from upcall_train.review.display import DisplayScale, compute_scale
from upcall_train.review.media import View
from upcall_train.review.options import ReviewOptions
from upcall_train.review.session import REMOVED_CODE, ReviewSession
from upcall_train.review.timeline import build_timeline
from upcall_train.review.verdict_input import apply_box

ORDERS = ("day", "time", "best", "worst", "threshold", "informative")
_MAX_NEIGHBOURS = 150
_MAX_SCALE_SAMPLES = 1000


class DetectionViewModel:
    """Thread-safe. A class with no threshold uses its minimum score instead."""

    def __init__(self, review: ReviewSession, options: ReviewOptions | None = None) -> None:
        self.review, self.options = review, options or ReviewOptions()
        self._index = DetectionIndex(review, self.options)
        self._calendar: day_calendar.DayCalendar | None = None
        self._scales: dict[str, DisplayScale] = {}
        self._add_scales(review.table)

    @contextmanager
    def _lock_session(self) -> Iterator[None]:
        with self.review.lock:
            if len(rows := self.review.table[len(self._index.axis_s) :]):
                self._add_scales(rows)
                self._index.update()
            yield

    def _add_scales(self, rows: pl.DataFrame) -> None:
        thresholds = self.options.thresholds
        for label in rows["label"].unique(maintain_order=True):
            if label not in self._scales:
                members = (rows["label"] == label).arg_true()
                threshold = thresholds.get(label) if isinstance(thresholds, Mapping) else thresholds
                if threshold is None:
                    threshold = float(np.min(_get_scores(rows, members.to_numpy())))
                sample = rows[members.gather_every(len(members) // _MAX_SCALE_SAMPLES + 1)]
                self._scales[label] = compute_scale(sample, threshold, self.review.source)

    def sort_indices(self, by: str, scope: Scope | None = None) -> Indices:
        """Return the sorted indices of the detections in `scope`. Ties keep time order."""
        with self._lock_session():
            indices, table = self._index.find_in_scope(scope or Scope()), self.review.table
            by_label = {label: scale.threshold for label, scale in self._scales.items()}
        if by == "time" or not len(indices):
            return indices
        keys = _get_scores(table, indices)
        if by in ("threshold", "informative"):
            labels = table["label"].gather(indices)
            thresholds = labels.replace_strict(by_label, return_dtype=pl.Float64).to_numpy()
            keys = abs(keys - thresholds)
        if by == "informative":
            # SciPy is slow to import.
            from upcall_train.review.informative_order import order_by_information

            return indices[order_by_information(table[indices], thresholds)]
        return indices[np.argsort(-keys if by in ("best", "day") else keys, kind="stable")]

    def find_nearest(self, axis_s: float, scope: Scope, code: int | None) -> int | None:
        """Return the detection in `scope`, with the verdict `code`, that is nearest in time."""
        with self._lock_session():
            indices = self._index.find_in_scope(scope)
            if code is not None:
                indices = indices[self.review.codes[indices] == code]
            distances_s = abs(self._index.axis_s[indices] - axis_s)
        distances_s[np.isnan(distances_s)] = np.inf
        return int(indices[distances_s.argmin()]) if len(indices) else None

    def get_view(self, index: int, zoom: float = 1.0, band: float = 1.0) -> View:
        with self._lock_session():
            event = self.review.get_detection(index).event
            return self._scales[event.label].get_view(event, zoom, band)

    def describe_summary(self) -> dict[str, Any]:
        with self._lock_session():
            return {
                "revision": self.review.changes.revision,
                "counts": self.review.code_counts[:REMOVED_CODE].tolist(),
                "labels": self.review.labels,
                "classes": [asdict(scale) for scale in self._scales.values()],
            }

    def describe_update(self, since_revision: int) -> dict[str, Any]:
        """Return what a page at `since_revision` needs to become current."""
        with self._lock_session():
            changed = self.review.changes.list_changed(since_revision)
            cells = self._calendar.list_changed_cells(changed) if self._calendar else []
            return {
                "summary": self.describe_summary(),
                "row_count": len(self.review.table),
                "changed": self.describe_detections(changed),
                "days": {"columns": day_calendar.COLUMNS, "rows": cells},
            }

    def describe_days(self) -> dict[str, Any]:
        with self._lock_session():
            if not self._calendar or self.review.source.is_live:
                self._calendar = day_calendar.DayCalendar(self.review, self._index, self.options)
            return {
                "columns": day_calendar.COLUMNS,
                "rows": self._calendar.list_cells(),
                "undated_count": self.review.table["time_s"].null_count(),
            }

    def describe_detections(self, indices: list[int]) -> list[dict[str, Any]]:
        with self._lock_session():
            records = self.review.read_records(indices)
            return [self._describe_detection(index, records.get(index)) for index in indices]

    def _describe_detection(self, index: int, record: VerdictRecord | None) -> dict[str, Any]:
        detection = self.review.get_detection(index)
        event, time = detection.event, detection.event.start_utc
        call = apply_box(detection, record.box).event if record and record.box else event
        view = self._scales[event.label].get_view(event)
        deployment = self.options.deployments.find(
            file=event.file, buoy=event.buoy, time=time, site=event.site
        )
        return _replace_non_finite(
            start_s=event.start_s, length_s=event.end_s - event.start_s, score=event.score,
            snr_db=event.snr_db, span_s=view.end_s - view.start_s, top_hz=view.top_hz,
            axis_s=float(self._index.axis_s[index]),
        ) | {
            "id": index,
            "code": int(self.review.codes[index]),
            "label": record.label if record else event.label,
            "detected_as": event.label,
            "box": _replace_non_finite(
                start_s=call.start_s - event.start_s, end_s=call.end_s - event.start_s,
                low_hz=call.low_hz, high_hz=call.high_hz,
            ),
            "track": call.track if all(map(isfinite, call.track)) else (),
            "file": event.file,
            "channel": event.channel,
            "buoy": event.buoy,
            "site": deployment.site,
            "start_utc": time and format_utc(time),
            "day": time and time.date().isoformat(),
            "analyst": record.analyst if record else "",
            "comment": record.comment if record else "",
            "is_drawn": bool(record and record.is_drawn),
        }  # fmt: skip

    def describe_neighbours(self, index: int, zoom: float) -> list[dict[str, Any]]:
        """Return the other detections of any class on the same channel, within the view."""
        with self._lock_session():
            view, table = self.get_view(index, zoom), self.review.table
            time_s = self._index.axis_s[index]
            # A long call may start before the view.
            margin_s = 2 * max(scale.call_s for scale in self._scales.values())
            if isfinite(time_s):
                nearby = self._index.find_in_range(
                    time_s + view.start_s - margin_s, time_s + view.end_s
                )
                offsets_s = self._index.axis_s[nearby] - time_s
            else:
                nearby = np.flatnonzero(np.isnan(self._index.axis_s)).astype(np.uint32)
                offsets_s = table["start_s"].gather(nearby).to_numpy() - table["start_s"][index]
            lengths_s = (table["end_s"].gather(nearby) - table["start_s"].gather(nearby)).to_numpy()
            is_shown = (offsets_s + lengths_s > view.start_s) & (offsets_s < view.end_s)
            is_shown &= (nearby != index) & (self.review.codes[nearby] != REMOVED_CODE)
            for name in ("file", "buoy", "channel"):
                is_shown &= (table[name].gather(nearby) == table[name][index]).to_numpy()
            nearby, offsets_s = nearby[is_shown], offsets_s[is_shown]
            nearest = abs(offsets_s).argsort()[:_MAX_NEIGHBOURS]
            neighbours = self.describe_detections(nearby[nearest].tolist())
        return [
            neighbour | {"offset_s": float(offset_s)}
            for neighbour, offset_s in zip(neighbours, offsets_s[nearest], strict=True)
        ]

    def read_effort(self, scope: Scope) -> Effort:
        """Return effort that covers at least `scope`."""
        return self._index.read_effort()

    def describe_timeline(
        self, scope: Scope, range_s: tuple[float, float] | None
    ) -> dict[str, Any]:
        effort, warning = self.read_effort(scope)
        with self._lock_session():
            indices = self._index.find_in_scope(scope)
            times_s, codes = self._index.axis_s[indices], self.review.codes[indices]
        if not self._index.is_utc:
            effort = effort.with_columns(
                start_time_s=self._index.convert_offsets(effort, "start_s"),
                end_time_s=self._index.convert_offsets(effort, "end_s"),
            )
        if scope.label is not None:
            effort = effort.filter(pl.col("label").is_in([scope.label, ""]))
        if scope.day is not None:
            start_s, end_s = scope.day * DAY_S, (scope.day + 1) * DAY_S
            effort = effort.filter(pl.col("start_time_s") < end_s, pl.col("end_time_s") > start_s)
            range_s = range_s or (start_s, end_s)
        effort = effort.drop_nulls(["start_time_s", "end_time_s"])
        effort = split_by_deployment(effort, self.options.deployments, {})
        if scope.site is not None:
            effort = effort.filter(pl.col("site") == scope.site)
        is_dated = ~np.isnan(times_s)
        return vars(build_timeline(times_s[is_dated], codes[is_dated], effort, range_s)) | {
            "utc": self._index.is_utc,
            "warning": warning,
            "undated_count": int((~is_dated).sum()),
        }


def _get_scores(table: pl.DataFrame, indices: Indices) -> NDArray[np.float64]:
    """A detection with no score, such as a drawn call, counts as certain."""
    return table["score"].gather(indices).fill_nan(1).fill_null(1).to_numpy()


def _replace_non_finite(**values: float) -> dict[str, Any]:
    return {name: value if isfinite(value) else None for name, value in values.items()}
