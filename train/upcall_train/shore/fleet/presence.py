"""The daily presence of part of a store, by the steps of `upcall presence`."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from math import inf
from pathlib import Path

import polars as pl

from upcall.presence import Result
from upcall.util.utc import DAY_S
from upcall_bridge.shore.database.store import read_store
from upcall_train.presence.calls import CALL_VERDICT, merge_calls
from upcall_train.presence.effort import list_periods
from upcall_train.presence.periods import build_rows
from upcall_train.presence.sites import assign_sites, split_by_deployment
from upcall_train.presence.tallies import add_missing_detections
from upcall_train.results.loader import read_judged_detections
from upcall_train.results.shore_queries import BUOYS_QUERY, Selection
from upcall_train.results.shore_store import REVIEW_DIRECTORY_NAME, open_reader
from upcall_train.results.source import DetectionSource
from upcall_train.results.verdict_store import StreamRange
from upcall_train.review.day_calendar import UTC_DAY
from upcall_train.shore.fleet.config import FleetConfig

RECENT_DAY_COUNT = 14
# One thread bounds the memory, since the allocators keep an arena for each thread.
_EXECUTOR = ThreadPoolExecutor(1, "presence")
_HOURS_PER_DAY = 24
_COLUMNS = (
    "site", "label", "result", "detection_count", "confirmed_count", "unjudged_count",
    "reviewable_count",
)  # fmt: skip


class _TableSource(DetectionSource):
    def __init__(self, detections: pl.DataFrame, effort: pl.DataFrame) -> None:
        self._detections, self._effort = detections, effort

    def read_detections(self, offset: int = 0) -> pl.DataFrame:
        return self._detections[offset:]

    def read_effort(self) -> pl.DataFrame:
        return self._effort


def compute_daily_presence(
    directory: Path,
    config: FleetConfig,
    buoy_ids: Collection[int] | None = None,
    first_day: float = -inf,
    last_day: float = inf,
) -> pl.DataFrame:
    """Return `day`, which counts UTC days from 1970, and _COLUMNS, ordered by site and day.

    The rows are those of the sites of `buoy_ids`, or of all. A day with none is `not_available`.
    `unjudged_count` includes the detections that were not sent, and `reviewable_count` does not.
    """
    arguments = directory, config, buoy_ids, first_day, last_day
    return _EXECUTOR.submit(_compute_rows, *arguments).result()


def _compute_rows(
    directory: Path,
    config: FleetConfig,
    buoy_ids: Collection[int] | None,
    first_day: float,
    last_day: float,
) -> pl.DataFrame:
    if buoy_ids is not None:
        sites_by_buoy = read_sites(directory, config)
        sites = {site for buoy_id in buoy_ids for site in sites_by_buoy[buoy_id]}
        buoy_ids = {buoy_id for buoy_id, others in sites_by_buoy.items() if others & sites}
    selection = Selection(buoy_ids, first_day * DAY_S, (last_day + 1) * DAY_S)
    with open_reader(directory, selection) as reader:
        effort = reader.read_effort()
        source = _TableSource(reader.read_detections(), effort)
        tallies, heartbeats = reader.read_tallies(), reader.read_reported_counts()
    scope = StreamRange(reader.streams, selection.start_s - DAY_S, selection.end_s + DAY_S)
    detections = read_judged_detections(source, directory / REVIEW_DIRECTORY_NAME, scope)
    detections = detections.with_columns(verdict=CALL_VERDICT, is_drawn=False)
    unsent = add_missing_detections(tallies, heartbeats, detections, effort)
    calls = merge_calls(assign_sites(detections, config.deployments).drop_nulls("site"), "site")
    effort, unsent = (
        split_by_deployment(spans, config.deployments, {}).drop_nulls("site")
        for spans in (effort, unsent)
    )
    # A result depends only on whether there is effort, so it is not split into hours.
    hours = (
        effort.select("site", "label", period=list_periods(DAY_S))
        .explode("period")
        .unique()
        .with_columns(
            pl.col("period") * _HOURS_PER_DAY,
            effort_s=1.0,
            noise_db=pl.lit(None, pl.Float64),
            noise_unit=pl.lit(""),
        )
    )
    reviewable = calls.group_by("site", "label", period=UTC_DAY).agg(
        reviewable_count=(pl.col("verdict") == "unjudged").sum()
    )
    rows = (
        build_rows(calls, hours, unsent, "site", DAY_S, config.rules)
        .join(reviewable, ["site", "label", "period"], "left", maintain_order="left")
        .with_columns(pl.col("reviewable_count").fill_null(0))
        .select(*_COLUMNS, day="period")
        .filter(pl.col("day").is_between(first_day, last_day))
    )
    if buoy_ids is not None:
        rows = rows.filter(pl.col("site").is_in(sites))
    # Omit the classes that a site never ran, and the months up to a date from a wrong clock.
    has_data = (pl.col("result") != Result.NOT_AVAILABLE.value).any()
    month = pl.col("day").cast(pl.Date).dt.month_start()
    return rows.filter(has_data.over("site", "label"), has_data.over("site", month))


def read_sites(directory: Path, config: FleetConfig) -> dict[int, set[str]]:
    """Map each buoy's id to the sites of all of its deployments."""
    with read_store(directory) as connection:
        buoys = connection.execute(BUOYS_QUERY).fetchall()
    timelines = {
        buoy["id"]: config.deployments.find_timeline(buoy=buoy["display_name"], site=buoy["site"])
        for buoy in buoys
    }
    return {
        buoy_id: {deployment.site for _, deployment in timeline if deployment.is_deployed}
        for buoy_id, timeline in timelines.items()
    }


def list_recent_days(now_s: float) -> range:
    today = int(now_s // DAY_S)
    return range(today - RECENT_DAY_COUNT + 1, today + 1)
