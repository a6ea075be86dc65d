"""Find the detections that a buoy made and that the shore output does not list."""

import csv
from collections.abc import Callable
from pathlib import Path

import polars as pl

from upcall.buoy.log.records import Fault
from upcall.errors import UpcallError
from upcall.util.table_output import unescape_csv_cell
from upcall.util.utc import parse_utc
from upcall_bridge.shore.database.store import is_store
from upcall_train.results.shore_queries import UNSENT_SCHEMA
from upcall_train.results.shore_store import open_reader
from upcall_train.results.tables import build_table

# A heartbeat counts a detection when it is logged, which is later than the call's start.
_LATENCY_MARGIN_S = 300
(_LOSS_FAULT,) = Fault.DETECTIONS_LOST.list_names()


def read_tallies(source: Path, detections: pl.DataFrame, effort: pl.DataFrame) -> pl.DataFrame:
    """Return the spans of tallies, and of heartbeats whose detections did not arrive."""
    if is_store(source):
        with open_reader(source) as reader:
            tallies, heartbeats = reader.read_tallies(), reader.read_reported_counts()
        return add_missing_detections(tallies, heartbeats, detections, effort)
    if source.is_dir():
        return build_table([], UNSENT_SCHEMA)
    tallies = _read_table(source.with_suffix(".tallies.csv"), _convert_tally)
    heartbeats = _read_table(source.with_suffix(".heartbeats.csv"), _convert_heartbeat)
    return add_missing_detections(tallies, heartbeats, detections, effort)


def add_missing_detections(
    tallies: pl.DataFrame, heartbeats: pl.DataFrame, detections: pl.DataFrame, effort: pl.DataFrame
) -> pl.DataFrame:
    """Extend `tallies` with the `heartbeats` that count more than arrived, or report a loss."""
    heartbeats = heartbeats.filter((pl.col("count") > 0) | (pl.col("lost_count") > 0))
    if heartbeats.is_empty():
        return tallies
    calls = detections.select("buoy", start_time_s="time_s", end_time_s="time_s", count=1)
    received = pl.concat([calls.drop_nulls(), tallies.select(calls.columns)])
    from_s = pl.col("start_time_s") - _LATENCY_MARGIN_S
    to_s = pl.col("end_time_s") + _LATENCY_MARGIN_S
    started_count = _count_before(heartbeats, to_s, received, "start_time_s")
    ended_count = _count_before(heartbeats, from_s, received, "end_time_s")
    missing = heartbeats.with_columns(
        count=(pl.col("count") - started_count + ended_count).clip(0) + pl.col("lost_count")
    ).filter(pl.col("count") > 0)
    # A heartbeat's count is for all classes, so the missing detections may be of any.
    labels = effort.select("buoy", detected_as="label").unique()
    missing = missing.drop("detected_as").join(labels, on="buoy")
    return pl.concat([tallies, missing.select(tallies.columns)])


def _count_before(
    spans: pl.DataFrame, limit_s: pl.Expr, received: pl.DataFrame, column: str
) -> pl.Series:
    """Sum, for each span, its buoy's `received` counts whose `column` is below `limit_s`."""
    totals = received.sort(column).select(
        "buoy", time_s=column, total=pl.col("count").cum_sum().over("buoy")
    )
    limits = spans.select("buoy", time_s=limit_s).with_row_index().sort("time_s")
    matched = limits.join_asof(
        totals, on="time_s", by="buoy", allow_exact_matches=False, check_sortedness=False
    )
    return matched.sort("index")["total"].fill_null(0)


def _read_table(path: Path, convert: Callable[[dict[str, str]], dict[str, object]]) -> pl.DataFrame:
    if not path.is_file():
        return build_table([], UNSENT_SCHEMA)
    try:
        with path.open(newline="", encoding="utf-8-sig") as stream:
            return build_table(map(convert, csv.DictReader(stream)), UNSENT_SCHEMA)
    except (AttributeError, csv.Error, KeyError, TypeError, ValueError) as error:
        raise UpcallError(f"{path} is malformed: write it again with `upcall shore`") from error


def _convert_tally(row: dict[str, str]) -> dict[str, object]:
    return {
        "buoy": unescape_csv_cell(row["buoy"]),
        "detected_as": unescape_csv_cell(row["label"]),
        "count": int(row["count"]),
        "start_time_s": parse_utc(row["first_utc"]).timestamp(),
        "end_time_s": parse_utc(row["last_utc"]).timestamp() + 1,  # Times are whole seconds.
    }


def _convert_heartbeat(row: dict[str, str]) -> dict[str, object]:
    end_s = parse_utc(row["time_utc"]).timestamp()
    return {
        "buoy": unescape_csv_cell(row["buoy"]),
        "count": int(row["detections"]),
        "lost_count": int(_LOSS_FAULT in row.get("faults", "")),
        "start_time_s": end_s - int(row["period_s"]),
        "end_time_s": end_s,
    }
