"""Read the effort that is recorded beside a detections file."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from upcall.errors import UpcallError
from upcall.events.effort_file import EFFORT_COLUMNS, EffortRow, get_effort_path
from upcall.events.levels import DB_RE_1_UPA, DBFS
from upcall.util.table_output import unescape_csv_cell
from upcall.util.utc import parse_utc
from upcall_train.results.effort_reader import read_effort
from upcall_train.results.native_csv import read_native_csv
from upcall_train.results.tables import EFFORT_SCHEMA, build_table, parse_unix_time

_IS_NATIVE = pl.col("effort_s").is_not_null() & pl.col("level_unit").is_in(["", DBFS, DB_RE_1_UPA])


def read_effort_beside(detections_path: Path) -> pl.DataFrame:
    """Read NAME.effort.csv or else NAME.heartbeats.csv. With neither, return no rows."""
    if (path := get_effort_path(detections_path)).is_file():
        table = read_native_csv(path, EFFORT_COLUMNS, EFFORT_SCHEMA, _add_unix_times)
        if table is not None and table.select(_IS_NATIVE.all(ignore_nulls=False)).item():
            return table
        return build_effort_table(read_effort(path))
    if (path := detections_path.with_suffix(".heartbeats.csv")).is_file():
        try:
            return build_table(_read_heartbeats(path), EFFORT_SCHEMA)
        except (csv.Error, KeyError, TypeError, ValueError) as error:
            raise UpcallError(f"{path} is malformed: write it again with `upcall shore`") from error
    return build_table([], EFFORT_SCHEMA)


def build_effort_table(rows: Iterable[EffortRow]) -> pl.DataFrame:
    records = (
        row._asdict()
        | {
            "start_time_s": row.start_utc and row.start_utc.timestamp(),
            "end_time_s": row.end_utc and row.end_utc.timestamp(),
        }
        for row in rows
    )
    return build_table(records, EFFORT_SCHEMA)


def _add_unix_times(block: pl.DataFrame) -> pl.DataFrame:
    return block.with_columns(
        start_time_s=parse_unix_time(block["start_utc"]),
        end_time_s=parse_unix_time(block["end_utc"]),
    )


def _read_heartbeats(path: Path) -> Iterator[dict[str, Any]]:
    """Yield rows with no label, because a version 1 heartbeat does not name its classes."""
    with path.open(newline="", encoding="utf-8-sig") as stream:
        for row in csv.DictReader(stream):
            end_s = parse_utc(row["time_utc"]).timestamp()
            if (period_s := int(row["period_s"])) and (effort_s := int(row["effort_s"])):
                yield {
                    "buoy": unescape_csv_cell(row.get("buoy") or ""),
                    "start_time_s": end_s - period_s,
                    "end_time_s": end_s,
                    "effort_s": effort_s,
                    "model": row.get("model"),
                }
