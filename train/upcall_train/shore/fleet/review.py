"""Mount the review page, with a calendar that is limited to one buoy or to recent days."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

import polars as pl
from flask import Blueprint, Response, abort, g, request, url_for

from upcall.errors import UpcallError
from upcall.presence import get_min_confirmed
from upcall.util.utc import DAY_S
from upcall_train.results.shore_queries import Selection
from upcall_train.results.shore_store import REVIEW_DIRECTORY_NAME, StoreSource, open_reader
from upcall_train.review import ReviewSession, day_calendar
from upcall_train.review.blueprint import create_blueprint
from upcall_train.review.detection_index import Effort, Indices, Scope
from upcall_train.review.opening import open_session
from upcall_train.review.options import ReviewOptions
from upcall_train.review.view_model import DetectionViewModel
from upcall_train.shore.access import get_login_name
from upcall_train.shore.fleet.config import FleetConfig
from upcall_train.shore.fleet.presence import compute_daily_presence, list_recent_days, read_sites
from upcall_train.shore.service import ShoreService


class FleetViewModel(DetectionViewModel):
    """Query the store for each request, because a calendar of all sites and days is too large."""

    def __init__(self, review: ReviewSession, service: ShoreService, config: FleetConfig) -> None:
        options = ReviewOptions(
            default_order="day", deployments=config.deployments, rules=config.rules
        )
        super().__init__(review, options)
        self._directory, self._config = service.directory, config

    def sort_indices(self, by: str, scope: Scope | None = None) -> Indices:
        if by == "informative":  # It needs SciPy, and memory that ingest should not depend on.
            raise UpcallError("This order is only in `upcall review STORE`: choose another")
        return super().sort_indices(by, scope)

    def describe_summary(self) -> dict[str, Any]:
        return super().describe_summary() | {"home_url": url_for("fleet.show_fleet")}

    def describe_detections(self, indices: list[int]) -> list[dict[str, Any]]:
        return [
            row | {"url": None if row["is_drawn"] else _build_detection_url(row)}
            for row in super().describe_detections(indices)
        ]

    def describe_days(self) -> dict[str, Any]:
        if g.buoy_id is None:
            first_day = list_recent_days(time.time())[0]
            rows = compute_daily_presence(self._directory, self._config, first_day=first_day)
        elif g.buoy_id in read_sites(self._directory, self._config):
            rows = compute_daily_presence(self._directory, self._config, [g.buoy_id])
        else:
            abort(404)
        return self._format_cells(rows) | {"undated_count": 0}

    def describe_update(self, since_revision: int) -> dict[str, Any]:
        update = super().describe_update(since_revision)
        if cells := {(row["site"], int(row["axis_s"] // DAY_S)) for row in update["changed"]}:
            sites, days = zip(*cells, strict=True)
            buoy_ids = self._find_buoy_ids(set(sites))
            update["days"] = self._format_cells(
                compute_daily_presence(
                    self._directory, self._config, buoy_ids, min(days), max(days)
                )
            )
        return update

    def read_effort(self, scope: Scope) -> Effort:
        buoy_ids = None if scope.site is None else self._find_buoy_ids({scope.site})
        if scope.day is None:
            with open_reader(self._directory, Selection(buoy_ids)) as reader:
                return Effort(reader.read_daily_effort())
        selection = Selection(buoy_ids, scope.day * DAY_S, (scope.day + 1) * DAY_S)
        with open_reader(self._directory, selection) as reader:
            return Effort(reader.read_effort())

    def describe_rows(self, buoy: str, rows: Sequence[sqlite3.Row]) -> list[dict[str, Any]]:
        """Return the verdict and the URLs of each of `buoy`'s `rows` of the table `detections`."""
        self.review.refresh_source()
        candidates = (
            self.review.table.select("buoy", "label", "channel", "time_s")
            .with_row_index()
            .filter(
                pl.col("buoy") == buoy, pl.col("time_s").is_in([row["start_s"] for row in rows])
            )
        )
        indices = {tuple(key): index for index, _, *key in reversed(candidates.rows())}
        descriptions = self.describe_detections(
            [indices[row["label"], row["channel"], row["start_s"]] for row in rows]
        )
        for row, description in zip(rows, descriptions, strict=True):
            selection = {key: description[key] for key in ("site", "day", "label", "id")}
            description["review_url"] = build_review_url(row["buoy_id"], **selection)
        return descriptions

    def _find_buoy_ids(self, sites: set[str]) -> list[int]:
        sites_by_buoy = read_sites(self._directory, self._config)
        return [buoy_id for buoy_id, others in sites_by_buoy.items() if others & sites]

    def _format_cells(self, rows: pl.DataFrame) -> dict[str, Any]:
        rules = {n: get_min_confirmed(n, self._config.rules) for n in rows["label"].unique()}
        rows = rows.with_columns(
            pl.col("day").cast(pl.Date).cast(pl.String),
            # Tallied detections cannot be judged, so they must not hold a day in the queue.
            unjudged_count="reviewable_count",
            min_confirmed=pl.col("label").replace_strict(rules, return_dtype=pl.Int64),
        )
        return {"columns": day_calendar.COLUMNS, "rows": rows.select(day_calendar.COLUMNS).rows()}


def _build_detection_url(description: dict[str, Any]) -> str:
    return url_for(
        "fleet.show_detection",
        buoy=description["buoy"],
        label=description["detected_as"],
        channel=description["channel"],
        start_s=description["axis_s"],
    )


def build_review_url(buoy_id: int, **selection: object) -> str:
    """The page reads `site`, an ISO `day`, `label` and a detection's `id` from the fragment."""
    return f"{url_for('buoy_review.review.get_page', buoy_id=buoy_id)}#{urlencode(selection)}"


def register_review(service: ShoreService, config: FleetConfig) -> FleetViewModel:
    """Labels are not exported, because that loads every verdict into memory."""
    directory, stack = service.directory / REVIEW_DIRECTORY_NAME, service.exit_stack
    source = StoreSource(service.directory, directory, with_tracks=False)
    review = stack.enter_context(open_session(source, directory))
    view_model = FleetViewModel(review, service, config)
    mount = Blueprint("fleet_review", __name__)
    mount.register_blueprint(create_blueprint(view_model, get_login_name))

    @mount.url_value_preprocessor
    def pop_buoy_id(_endpoint: str | None, values: dict[str, Any] | None) -> None:
        g.buoy_id = values.pop("buoy_id", None) if values else None

    @mount.after_request
    def announce_verdict(response: Response) -> Response:
        if request.method == "POST":
            service.wake_workers()
        return response

    service.app.register_blueprint(mount, url_prefix="/review")
    service.app.register_blueprint(
        mount, name="buoy_review", url_prefix="/buoys/<int:buoy_id>/review"
    )
    return view_model
