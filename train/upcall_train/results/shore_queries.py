"""Read a shore store's detections, effort and tallies as tables."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from itertools import batched
from math import inf
from typing import Any, NamedTuple

import polars as pl

from upcall.buoy.log.records import Fault
from upcall.events.levels import DB_RE_1_UPA, DBFS
from upcall_bridge.shore.effort import UNKNOWN_LABEL, VERSION_1_LABELS
from upcall_train.results.tables import (
    BUOY_STREAM_PREFIX,
    DETECTION_SCHEMA,
    EFFORT_SCHEMA,
    INTEGER,
    NUMBER,
    TEXT,
    Schema,
    concat_contiguous,
    conform_table,
)

# Detections that a buoy made and did not send. `file` and `effort_s` are empty: they let a row be
# split like a row of effort.
UNSENT_SCHEMA: Schema = {
    "file": TEXT, "buoy": TEXT, "site": TEXT, "detected_as": TEXT, "count": INTEGER,
    "lost_count": INTEGER, "start_time_s": NUMBER, "end_time_s": NUMBER, "effort_s": NUMBER,
}  # fmt: skip
# The addresses of a renumbered buoy share its name as their site.
BUOYS_QUERY = """
    SELECT *,
    CASE WHEN EXISTS (SELECT 1 FROM buoys WHERE name = b.name AND is_renumbered)
        THEN name ELSE '' END AS site,
    EXISTS (
        SELECT 1 FROM buoys WHERE name = b.name AND is_renumbered AND number != b.number
        AND last_contact_s > b.last_contact_s
    ) AS is_replaced
    FROM buoys AS b
"""
_BATCH_ROWS = 2000  # Converting a batch holds the GIL.
_MARGIN_S = 600  # Covers the latency between a call and the heartbeat that counts it.
_DETECTIONS = """
    SELECT buoy_id, label, channel, start_s AS time_s, start_s AS stream_s,
    start_s - CAST(start_s / 86400 AS INTEGER) * 86400 AS start_s,
    end_s - CAST(start_s / 86400 AS INTEGER) * 86400 AS end_s,
    low_hz, high_hz, score, snr_db, {track} AS track
    FROM detections AS d WHERE NOT is_duplicate AND {condition}
"""
# From JSON to the table's text. One decimal is finer than a message's steps, and saves memory.
_COMPACT_TRACK = pl.col("track").str.replace_all(r"(\.\d)\d*|[\[\],]", "$1")
_HEARTBEAT_IN_SPAN = "h.buoy_id = :id AND time_s >= :start_s AND time_s - period_s <= :end_s"
_EFFORT = f"""
    SELECT h.buoy_id, label, time_s - max(period_s, c.effort_s) AS start_time_s,
    time_s AS end_time_s, c.effort_s, noise_db, c.threshold, model,
    CASE WHEN noise_db IS NULL THEN '' WHEN is_calibrated THEN '{DB_RE_1_UPA}' ELSE '{DBFS}' END
    AS level_unit
    FROM heartbeats AS h JOIN class_statuses AS c ON heartbeat_id = h.id
    WHERE {_HEARTBEAT_IN_SPAN} AND c.effort_s > 0
"""
_VERSION_1_EFFORT = f"""
    SELECT h.buoy_id, time_s - max(period_s, effort_s) AS start_time_s, time_s AS end_time_s,
    effort_s, model FROM heartbeats AS h JOIN messages ON messages.id = message_id
    WHERE {_HEARTBEAT_IN_SPAN} AND effort_s > 0 AND is_version_1
"""
# In a period in which the model changed, a detection could be from either model.
_LABELS_OF_MODEL = """
    SELECT DISTINCT label FROM (
        SELECT *, lag(model, 1, model) OVER (ORDER BY sequence) AS previous_model
        FROM heartbeats WHERE buoy_id = :id
    ) AS h JOIN detections AS d ON d.buoy_id = :id AND start_s BETWEEN time_s - period_s AND time_s
    WHERE model = :model AND previous_model = :model
"""
_DAILY_EFFORT = """
    SELECT buoy_id, min(time_s - max(period_s, effort_s)) AS start_time_s,
    max(time_s) AS end_time_s, sum(effort_s) AS effort_s FROM heartbeats
    WHERE buoy_id = :id AND effort_s > 0 GROUP BY CAST(time_s / 86400 AS INTEGER)
"""
_TALLIES = """
    SELECT buoy_id, label AS detected_as, count, first_s AS start_time_s, last_s + 1 AS end_time_s
    FROM tallies WHERE buoy_id = :id AND last_s >= :start_s AND first_s <= :end_s
"""
_REPORTED_COUNTS = f"""
    SELECT buoy_id, detections AS count, faults & {Fault.DETECTIONS_LOST:d} > 0 AS lost_count,
    time_s - period_s AS start_time_s, time_s AS end_time_s
    FROM heartbeats AS h WHERE {_HEARTBEAT_IN_SPAN} AND (detections OR lost_count)
"""


class Selection(NamedTuple):
    """Buoys, or None for all, and a range of Unix time."""

    buoy_ids: Collection[int] | None = None
    start_s: float = -inf
    end_s: float = inf


class StoreReader:
    """Each table covers `selection`, and may have rows just outside its range."""

    def __init__(self, connection: sqlite3.Connection, selection: Selection) -> None:
        self._connection, self._selection = connection, selection
        self.buoys = [
            buoy
            for buoy in connection.execute(BUOYS_QUERY)
            if selection.buoy_ids is None or buoy["id"] in selection.buoy_ids
        ]
        self._names = pl.DataFrame(
            [(buoy["id"], buoy["display_name"], buoy["site"]) for buoy in self.buoys],
            {"buoy_id": pl.Int64, "buoy": TEXT, "site": TEXT},
            orient="row",
        ).with_columns(stream=(BUOY_STREAM_PREFIX + pl.col("buoy").cast(pl.String)).cast(TEXT))

    @property
    def streams(self) -> list[str]:
        return self._names["stream"].to_list()

    def read_detections(self) -> pl.DataFrame:
        """Return DETECTION_SCHEMA with empty tracks, in no particular order."""
        condition = "buoy_id = :id AND d.start_s BETWEEN :start_s AND :end_s"
        query = _DETECTIONS.format(track="''", condition=condition)
        return self._read_table(query, self._list_heartbeat_spans(), DETECTION_SCHEMA)

    def read_new_detections(self, after_id: int, with_tracks: bool) -> pl.DataFrame:
        """Return every buoy's detections with an id above `after_id`, in order of arrival."""
        track = "track" if with_tracks else "''"
        query = _DETECTIONS.format(track=track, condition="id > :id ORDER BY id")
        return self._read_table(query, [{"id": after_id}], DETECTION_SCHEMA)

    def read_effort(self) -> pl.DataFrame:
        """Return a row for each class of each heartbeat."""
        effort = self._read_table(_EFFORT, self._list_spans(), EFFORT_SCHEMA)
        unlabelled = self._read_table(_VERSION_1_EFFORT, self._list_spans(), EFFORT_SCHEMA)
        ids = {buoy["display_name"]: buoy["id"] for buoy in self.buoys}
        labelled = (
            rows.with_columns(label=pl.lit(label, TEXT))
            for (buoy, model), rows in unlabelled.group_by("buoy", "model")
            for label in self._infer_labels(ids[buoy], str(model))
        )
        return pl.concat([effort, *labelled])

    def read_daily_effort(self) -> pl.DataFrame:
        """Return about one row for each buoy and day, with the time analysed for any class."""
        return self._read_table(_DAILY_EFFORT, self._list_spans(), EFFORT_SCHEMA)

    def read_tallies(self) -> pl.DataFrame:
        return self._read_table(_TALLIES, self._list_heartbeat_spans(), UNSENT_SCHEMA)

    def read_reported_counts(self) -> pl.DataFrame:
        """Return the heartbeats that count a detection or report a loss."""
        return self._read_table(_REPORTED_COUNTS, self._list_spans(), UNSENT_SCHEMA)

    def _infer_labels(self, buoy_id: int, model: str) -> Collection[str]:
        """A version 1 heartbeat names its model, and no class."""
        if labels := VERSION_1_LABELS.get(int(model, 16)):
            return labels
        rows = self._connection.execute(_LABELS_OF_MODEL, {"id": buoy_id, "model": model})
        return [row[0] for row in rows] or [UNKNOWN_LABEL]

    def _list_spans(self) -> list[dict[str, float]]:
        _, start_s, end_s = self._selection
        return [{"id": buoy["id"], "start_s": start_s, "end_s": end_s} for buoy in self.buoys]

    def _list_heartbeat_spans(self) -> Iterator[dict[str, float]]:
        """Widen each span to its heartbeats' periods, so that their counts can be checked."""
        for span in self._list_spans():
            start_s, end_s = self._connection.execute(
                "SELECT min(coalesce(min(time_s - period_s), :start_s), :start_s), "
                "max(coalesce(max(time_s), :end_s), :end_s) "
                f"FROM heartbeats AS h WHERE {_HEARTBEAT_IN_SPAN}",
                span,
            ).fetchone()
            yield span | {"start_s": start_s - _MARGIN_S, "end_s": end_s + _MARGIN_S}

    def _read_table(
        self, query: str, parameter_sets: Iterable[dict[str, Any]], schema: Schema
    ) -> pl.DataFrame:
        cursor = self._connection.cursor()
        cursor.row_factory = None
        rows = (row for parameters in parameter_sets for row in cursor.execute(query, parameters))
        tables = [pl.DataFrame(schema=dict(schema))]
        for batch in batched(rows, _BATCH_ROWS, strict=False):
            types = {name: schema.get(name, pl.Int64()) for name, *_ in cursor.description}
            table = pl.DataFrame(list(zip(*batch, strict=True)), types, orient="col")
            table = table.join(self._names, "buoy_id", "left", maintain_order="left")
            if "track" in types:
                table = table.with_columns(_COMPACT_TRACK)
            tables.append(conform_table(table, schema))
        return concat_contiguous(tables)
