"""Decide whether a table's times are clock times, and parse them."""

import re
from functools import cache
from math import inf
from statistics import median
from typing import NamedTuple

from upcall.audio.filename_time import parse_filename_timestamp
from upcall.errors import LabelError
from upcall.tables.cells import Row
from upcall.tables.dates import (
    ClockTime,
    convert_day_number,
    convert_unix_time,
    is_date_time,
    is_time_of_day,
    parse_clock_time,
    parse_date_text,
)
from upcall.tables.numbers import is_missing, is_number, parse_number
from upcall.util.utc import DAY_S
from upcall_train.labels.columns import is_mostly
from upcall_train.labels.recording_scope import RecordingScope
from upcall_train.labels.segments import read_segments
from upcall_train.labels.table import LabelTable

_SAMPLE_ROWS = 200
_MAX_DAY_NUMBER_DURATION = 0.01  # 14 minutes as days, but shorter than a call as seconds.
_UTC_PATTERN = re.compile(r"(?<![a-z])(?:utc|gmt)(?![-+]\d)|(?:utc|gmt)$", re.IGNORECASE)
_OFFSET_PATTERN = re.compile(r"(?:utc|gmt)[-+]\d\d?(?::?\d\d)?", re.IGNORECASE)
_SECONDS_PATTERN = re.compile(r"[\W_](?:m?s|secs?|seconds)\W*$", re.IGNORECASE)


class ClockColumns(NamedTuple):
    """The fields that contain clock times.

    If `may_be_elapsed`, the cells are also valid as times from a recording's start, and are read
    so unless they fit the recordings as clock times. `utc_offset_s` is the header's zone.
    """

    start: str
    end: str | None
    may_be_elapsed: bool
    utc_offset_s: int | None


class ClockSpan(NamedTuple):
    """The times of one row. `duration_s` applies if `end` is None."""

    line: int
    file: str
    site: str
    start: ClockTime
    end: ClockTime | None
    duration_s: float


def find_clock_columns(table: LabelTable, scope: RecordingScope) -> ClockColumns | None:
    """Return the columns of clock times to read, or None if times are relative to recordings."""
    relative_fields = ("offset", "start_sample", "start", "time")
    for field in filter(table.has_field, relative_fields):
        may_be_elapsed = (
            _classify_times(table, field, scope) if field in ("start", "time") else None
        )
        if may_be_elapsed is not None:
            end = next(filter(table.has_field, ("end", "end_clock")), None)
            if end and table.has_field("duration") and _classify_times(table, end, scope) is None:
                end = None
            return ClockColumns(field, end, may_be_elapsed, _find_header_offset_s(table, field))
        if not _needs_clock_times(table, scope):
            return None
        break
    for field in filter(table.has_field, ("clock", "utc")):
        end = "end_clock" if table.has_field("end_clock") else None
        if end is None and table.has_field("end") and not table.has_field("start"):
            end = "end"
        return ClockColumns(field, end, False, _find_header_offset_s(table, field))
    return None


def _needs_clock_times(table: LabelTable, scope: RecordingScope) -> bool:
    """Return whether a table that also has relative times must be read by its clock times."""
    if not table.has_field("clock") or not table.rows:
        return False
    if not any(map(table.has_field, ("end", "duration", "end_sample"))):
        return table.has_field("end_clock")
    if table.has_field("file") or not any(map(parse_filename_timestamp, scope.paths)):
        return False
    # With an end, the clock times describe calls. A lone one may be the time of annotation.
    return table.has_field("end_clock") or (table.has_field("view") and len(scope.paths) > 1)


def _sample_cells(table: LabelTable, field: str) -> list[str]:
    rows = table.rows[:: len(table.rows) // _SAMPLE_ROWS + 1]
    return [cell for row in rows if not is_missing(cell := table.get_cell(row, field))]


def _classify_times(table: LabelTable, field: str, scope: RecordingScope) -> bool | None:
    """Return None unless `field` can be clock times, and else whether it can be elapsed times."""
    cells = _sample_cells(table, field)
    if is_mostly(is_date_time, cells):
        return False
    if is_mostly(is_time_of_day, cells):
        if not is_mostly(is_number, cells):  # They have a zone, AM or PM.
            return False
        dates = _sample_cells(table, "date")
        if not is_mostly(lambda cell: parse_date_text(cell) is not None, dates):
            return False if _fits_as_time_of_day(table, field, scope) else None
        times = [time for cell in cells if (time := parse_clock_time(cell))]
        return all(time.seconds < 3600 for time in times)
    numbers = [n for cell in cells if (n := parse_number(cell, ".")) and ":" not in cell]
    if not numbers or 2 * len(numbers) < len(cells):
        return None
    if convert_unix_time(median(numbers)):
        return False
    if not all(map(convert_day_number, numbers)) or _SECONDS_PATTERN.search(table.get_name(field)):
        return None
    ends = [parse_number(cell, ".") or 0.0 for cell in _sample_cells(table, "end")]
    if len(ends) == len(numbers) and ends != numbers:
        duration = median(end - start for start, end in zip(numbers, ends, strict=True))
        return not 0 < duration < _MAX_DAY_NUMBER_DURATION
    return not (table.columns.layout and table.columns.layout.uses_recording_clock)


def _fits_as_time_of_day(table: LabelTable, field: str, scope: RecordingScope) -> bool:
    """Return whether times with no date fit their recordings as times of day, and not otherwise."""
    if "date" in table.columns.overrides:
        return False
    read_cached_segments = cache(read_segments)
    fits_as_elapsed, has_seconds, cell, duration_s = True, False, "", inf
    for row in table.rows[:: len(table.rows) // _SAMPLE_ROWS + 1]:
        if is_missing(table.get_cell(row, field)):
            continue
        cell = table.get_cell(row, field)
        time, path = parse_clock_time(cell), scope.find_recording(table.get_text(row, "file"))
        if not (time and path and (segments := read_cached_segments(path, None))):
            return False
        first, last = segments[0], segments[-1]
        offset_s = (time.seconds - first.start_s - (first.utc_offset_s or 0)) % DAY_S
        if offset_s >= last.end_s - first.start_s:
            return False
        duration_s = last.offset_s + last.end_s - last.start_s
        fits_as_elapsed &= (parse_number(cell, ".") or 0.0) < duration_s
        has_seconds |= cell.count(":") > 1
    # In a longer recording, most times fit as times of day by chance.
    if fits_as_elapsed and not has_seconds and duration_s <= 3600 and not cell.startswith("0:"):
        raise LabelError(
            f"{cell} may be a time of day, or minutes and seconds: "
            "add a date column for the former, or pass --column date=none for the latter"
        )
    return not fits_as_elapsed


def _find_header_offset_s(table: LabelTable, field: str) -> int | None:
    for name in (table.get_name(field), table.get_name("date")):
        if (offset := _OFFSET_PATTERN.search(name)) and (
            time := parse_clock_time(f"0:00 {offset[0]}")
        ):
            return time.utc_offset_s
        if _UTC_PATTERN.search(name):
            return 0
    return None


def parse_clock_span(table: LabelTable, row: Row, columns: ClockColumns) -> ClockSpan:
    start = _parse_cell(table, row, columns.start, "date", columns.utc_offset_s)
    if start is None:
        raise LabelError("the row has no start time: fill it in or remove the row")
    if not start.seconds % 1:  # Otherwise the fraction's column repeats the cell's fraction.
        fraction_s = table.get_number(row, "fraction") or 0.0
        fraction_s += (table.get_number(row, "milliseconds") or 0.0) / 1000
        start = start._replace(seconds=start.seconds + fraction_s)
    end, duration_s = None, None
    if columns.end:
        end = _parse_cell(table, row, columns.end, "end_date", columns.utc_offset_s)
    # A spreadsheet rounds clock times to whole seconds or minutes, but not durations.
    if end is None or not end.seconds % 1:
        duration_s = table.get_number(row, "duration")
    if duration_s is not None and (end is None or duration_s % 1):
        end = None
    elif columns.end is None and columns.start not in ("start", "time") and table.has_field("end"):
        duration_s = (table.get_number(row, "end") or 0.0) - (table.get_number(row, "start") or 0.0)
    if end is None and duration_s is None and (columns.end or table.has_field("duration")):
        check_point_allowed(table, row)
    if duration_s is not None and duration_s < 0:
        raise LabelError(f"duration must be at least 0 s, got {duration_s:g} s: correct it")
    file = table.get_text(row, "file")
    if file.lower().endswith(".ltsa"):  # Triton names its spectrogram of a whole deployment.
        file = ""
    return ClockSpan(row.line, file, table.get_text(row, "site"), start, end, duration_s or 0.0)


def check_point_allowed(table: LabelTable, row: Row) -> None:
    """Raise unless `row` may leave its end blank in a table that has ends."""
    layout = table.columns.layout
    if (
        not (layout and layout.allows_blank_end)
        and table.get_cell(row, "is_box").lower() != "point"
    ):
        raise LabelError("the row has no end, unlike other rows: fill it in, or repeat the start")


def _parse_cell(
    table: LabelTable, row: Row, field: str, date_field: str, utc_offset_s: int | None
) -> ClockTime | None:
    if is_missing(cell := table.get_cell(row, field)):
        return None
    time = parse_clock_time(cell)
    if time is None and (number := parse_number(cell, ".")) is not None and ":" not in cell:
        time = convert_unix_time(number) or convert_day_number(number)
    if time is None and (date_text := parse_date_text(cell)) and table.has_field("end"):
        time = ClockTime(date_text, 0.0)  # Some programs omit a time of midnight.
    if time is None:
        raise LabelError(
            f"{table.get_name(field) or field} is {cell[:40]!r}, which is not a date and time: "
            "write it as 2024-03-01 14:32:05.3"
        )
    if not time.date_text and table.has_field(date_field):
        date_cell = table.get_cell(row, date_field)
        if (date_text := parse_date_text(date_cell)) is None:
            raise LabelError(f"date is {date_cell[:40]!r}: write it as 2024-03-01")
        time = time._replace(date_text=date_text)
    if time.utc_offset_s is None and utc_offset_s is not None:
        time = time._replace(utc_offset_s=utc_offset_s)
    return time
