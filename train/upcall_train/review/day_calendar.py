"""The result of each site, day and class, by the same rule and counts as `upcall presence`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl

from upcall.presence import decide_result, get_min_confirmed
from upcall.util.utc import DAY_S
from upcall_train.presence.calls import CALL_VERDICT_TYPE, merge_calls
from upcall_train.presence.effort import list_periods
from upcall_train.presence.sites import split_by_deployment
from upcall_train.results.tables import TEXT
from upcall_train.review.detection_index import DetectionIndex, Indices, Scope
from upcall_train.review.options import ReviewOptions
from upcall_train.review.session import REMOVED_CODE, ReviewSession

COLUMNS = (
    "site", "day", "label", "result", "min_confirmed", "detection_count", "confirmed_count",
    "unjudged_count",
)  # fmt: skip
_VERDICTS_BY_CODE = pl.Series(
    "verdict", ["unjudged", "confirmed", "rejected", "unsure"], CALL_VERDICT_TYPE
)
UTC_DAY = (pl.col("time_s") // DAY_S).cast(pl.Int64)
_EPOCH = date(1970, 1, 1)
_MAX_FILLED_GAP_DAYS = 400  # A longer gap is between deployments, or comes from a wrong clock.


class CellKey(NamedTuple):
    site: str
    day: int
    label: str


def format_day(day: int) -> str:
    return (_EPOCH + timedelta(days=day)).isoformat()


def parse_day(text: str) -> int:
    return (date.fromisoformat(text) - _EPOCH).days


class DayCalendar:
    """Hold the session's lock while using this. A change recounts only its own site and day."""

    def __init__(self, review: ReviewSession, index: DetectionIndex, options: ReviewOptions):
        self._review, self._index, self._options = review, index, options
        self._counts: dict[CellKey, Counter[str]] = {}
        self._unsent_counts = Counter[CellKey]()
        self._revision = review.changes.revision
        effort = review.source.read_effort()
        self._analysed = {key for key, _ in self._split_by_day(effort)}
        if options.read_tallies:
            tallies = options.read_tallies(review.table, effort).rename({"detected_as": "label"})
            for key, count in self._split_by_day(tallies, "count"):
                self._unsent_counts[key] += int(count)
        if index.is_utc:
            self._count_all_calls()

    def _count_all_calls(self) -> None:
        """Merge the detections of one call only on days with a verdict, whose result it affects."""
        codes = self._review.codes
        rows = self._review.table.select("label", self._index.get_sites(), day=UTC_DAY)
        is_judged_day = rows["day"].is_in(rows["day"].filter(codes != 0).unique().implode())
        counts = rows.filter(~is_judged_day).group_by("site", "day", "label").len()
        for *key, count in counts.drop_nulls().rows():
            self._counts[CellKey(*key)] = Counter(unjudged=count)
        is_counted = is_judged_day & pl.Series(codes != REMOVED_CODE)
        self._count_calls(is_counted.arg_true().to_numpy())

    def _split_by_day(
        self, spans: pl.DataFrame, column: str = "effort_s"
    ) -> list[tuple[CellKey, float]]:
        spans = spans.select(
            "file", "buoy", "site", "label", "start_time_s", "end_time_s", "effort_s", total=column
        )
        totals = (
            split_by_deployment(spans.drop_nulls(), self._options.deployments, {})
            .drop_nulls("site")
            .select("site", "label", "total", day=list_periods(DAY_S))
            .explode("day")
            .group_by("site", "day", "label")
            .agg(pl.col("total").sum())
            .filter(pl.col("total") > 0)
        )
        return [(CellKey(*key), total) for *key, total in totals.rows()]

    def _count_calls(self, indices: Indices) -> None:
        review = self._review
        assigned_labels = pl.DataFrame(
            [list(review.assigned_labels), list(review.assigned_labels.values())],
            {"index": pl.UInt32(), "assigned": TEXT},
            orient="col",
        )
        columns = ("file", "buoy", "run", "channel", "label", "time_s", "start_s", "end_s")
        rows = (
            review.table.select(columns)[indices]
            .with_columns(
                self._index.get_sites().gather(indices),
                _VERDICTS_BY_CODE.gather(review.codes[indices]),
                index=indices, detected_as="label", is_drawn=False,
            )
            .join(assigned_labels, on="index", how="left", maintain_order="left")
            .with_columns(label=pl.coalesce("assigned", "label"))
            .drop_nulls("site")
        )  # fmt: skip
        counts = merge_calls(rows, "site").group_by("site", UTC_DAY, "label", "verdict").len()
        for site, day, label, verdict, count in counts.rows():
            self._counts.setdefault(CellKey(site, day, label), Counter())[verdict] = count

    def _find_days(self, indices: list[int]) -> set[tuple[str, int]]:
        sites, times_s = self._index.get_sites(), self._review.table["time_s"]
        pairs = ((sites[index], times_s[index]) for index in indices)
        return {
            (site, int(time_s // DAY_S)) for site, time_s in pairs if None not in (site, time_s)
        }

    def _recount_changes(self) -> None:
        for site, day in self._find_days(self._review.changes.list_changed(self._revision)):
            for label in self._review.labels:
                self._counts.get(CellKey(site, day, label), Counter()).clear()
            self._count_calls(self._index.find_in_scope(Scope(site=site, day=day)))
        self._revision = self._review.changes.revision

    def list_changed_cells(self, indices: list[int]) -> list[tuple[object, ...]]:
        """Return the rows of COLUMNS for the days of these detections."""
        self._recount_changes()
        days = self._find_days(indices)
        keys = (CellKey(*site_day, label) for site_day in days for label in self._review.labels)
        return [self._build_row(key) for key in keys if key in self._counts]

    def list_cells(self) -> list[tuple[object, ...]]:
        """Return the rows of COLUMNS for each site's classes, from its first day to its last."""
        self._recount_changes()
        days: defaultdict[str, set[int]] = defaultdict(set)
        labels: defaultdict[str, set[str]] = defaultdict(set)
        for site, day, label in (*self._counts, *self._analysed, *self._unsent_counts):
            days[site].add(day)
            labels[site].update([label] if label else self._review.labels)
        return [
            self._build_row(CellKey(site, day, label))
            for site in days
            for day in _fill_gaps(sorted(days[site]))
            for label in labels[site]
        ]

    def _build_row(self, key: CellKey) -> tuple[object, ...]:
        counts = self._counts.get(key) or Counter()
        min_confirmed = get_min_confirmed(key.label, self._options.rules)
        result = decide_result(
            min_confirmed,
            effort_s=key in self._analysed or (key.site, key.day, "") in self._analysed,
            confirmed_count=counts["confirmed"],
            unsure_count=counts["unsure"],
            unjudged_count=counts["unjudged"] + self._unsent_counts[key],
        )
        return (
            key.site, format_day(key.day), key.label, result, min_confirmed, counts.total(),
            counts["confirmed"], counts["unjudged"],
        )  # fmt: skip


def _fill_gaps(days: list[int]) -> Iterable[int]:
    for day, next_day in zip(days, [*days[1:], days[-1] + 1], strict=True):
        yield from range(day, next_day if next_day - day <= _MAX_FILLED_GAP_DAYS else day + 1)
