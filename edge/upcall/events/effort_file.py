"""The effort file, which accompanies a file of detections and lists what was analysed."""

import csv
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from upcall.util.table_output import (
    Output,
    describe_csv_kind,
    escape_csv_cell,
    escape_csv_path,
    open_output,
)
from upcall.util.utc import format_utc

EFFORT_SUFFIX = ".effort.csv"
EFFORT_COLUMNS = (
    "file", "buoy", "site", "channel", "label", "start_s", "end_s", "start_utc", "end_utc",
    "effort_s", "noise_db", "level_unit", "model", "species", "threshold", "rate_hz", "bit_depth",
    "channel_count", "low_hz", "high_hz",
)  # fmt: skip
EFFORT_OUTPUT = describe_csv_kind("a table of effort", EFFORT_COLUMNS[:5])


class EffortRow(NamedTuple):
    """A span within one UTC hour, of which `effort_s` was analysed for the class `label`.

    `start_s` and `end_s` are offsets in `file`. `noise_db` is the mean power from `low_hz` to
    `high_hz`. A value that is not known is None or empty.
    """

    label: str
    effort_s: float
    file: str = ""
    buoy: str = ""
    site: str = ""
    channel: int | None = None
    start_s: float | None = None
    end_s: float | None = None
    start_utc: datetime | None = None
    end_utc: datetime | None = None
    noise_db: float | None = None
    level_unit: str = ""
    model: str = ""
    species: str = ""
    threshold: float | None = None
    rate_hz: int | None = None
    bit_depth: int | None = None
    channel_count: int | None = None
    low_hz: float | None = None
    high_hz: float | None = None


def get_effort_path(detections_path: str | os.PathLike[str]) -> Path:
    """Return the effort file of a detections file, or of a directory that `detect` wrote."""
    path = Path(detections_path)
    if path.is_dir() or os.fspath(detections_path).endswith(os.sep):
        return path / f"scan{EFFORT_SUFFIX}"
    return path.with_suffix(EFFORT_SUFFIX)


def _format_row(row: EffortRow) -> list[object]:
    record = row._asdict() | {
        "file": escape_csv_path(row.file),
        "start_utc": format_utc(row.start_utc),
        "end_utc": format_utc(row.end_utc),
    }
    record |= {key: escape_csv_cell(record[key]) for key in ("buoy", "site", "label", "species")}
    return [record[column] for column in EFFORT_COLUMNS]


@contextmanager
def open_effort_file(output: Output) -> Iterator[Callable[[Iterable[EffortRow]], None]]:
    """Yield a function that appends rows. The file appears only when it is complete."""
    with open_output(output, EFFORT_OUTPUT) as stream:
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(EFFORT_COLUMNS)
        yield lambda rows: table.writerows(map(_format_row, rows))


def write_effort(rows: Iterable[EffortRow], output: Output) -> None:
    with open_effort_file(output) as append_rows:
        append_rows(rows)
