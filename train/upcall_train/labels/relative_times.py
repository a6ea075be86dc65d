"""Parse times that count from the start of a recording."""

from upcall.errors import LabelError
from upcall.tables.cells import Row
from upcall_train.labels.clock_columns import check_point_allowed
from upcall_train.labels.placement import FileSpan
from upcall_train.labels.recording_scope import RecordingScope
from upcall_train.labels.table import LabelTable


def parse_relative_span(table: LabelTable, row: Row, scope: RecordingScope) -> FileSpan:
    file = table.get_text(row, "file")
    uses_samples = table.has_field("start_sample") and not table.has_field("offset")
    if uses_samples and table.has_field("start"):  # Only Raven's Begin Time may be cumulative.
        uses_samples = bool(file) and table.columns.layout is not None
    if uses_samples:
        rate_hz = scope.find_rate_hz(file)
        if rate_hz or not _starts_in_first_file(table, row):
            return FileSpan(file, *_parse_samples(table, row, rate_hz))
    return FileSpan(file, *_parse_seconds(table, row))


def _starts_in_first_file(table: LabelTable, row: Row) -> bool:
    """Return whether the times in seconds and in samples count from the same origin."""
    start_s, end_s, start_sample, end_sample = (
        table.get_number(row, field) for field in ("start", "end", "start_sample", "end_sample")
    )
    if start_s is None or start_sample is None or not end_s or not end_sample:
        return False
    return abs(start_s * end_sample / end_s - start_sample) <= 2


def _parse_samples(table: LabelTable, row: Row, rate_hz: int | None) -> tuple[float, float]:
    if rate_hz is None:
        raise LabelError(
            f"{table.get_name('start_sample')} needs the sample rate of "
            f"{table.get_text(row, 'file') or 'a recording'}, which is not found: "
            "pass the recordings' directory, and the table with --labels"
        )
    start_sample = table.get_number(row, "start_sample")
    if start_sample is None or start_sample < 0:
        raise LabelError(f"the start sample must be at least 0, got {start_sample}: correct it")
    if table.has_field("start"):  # The end sample may count from the start of the next file.
        begin_s, end_s = _parse_seconds(table, row)
        duration_s = end_s - begin_s
    elif (end_sample := table.get_number(row, "end_sample")) is not None:
        duration_s = (end_sample - start_sample) / rate_hz
    else:
        duration_s = table.get_number(row, "duration") or 0.0
    if duration_s < 0:
        raise LabelError(f"end is {-duration_s:g} s before start: correct it")
    return start_sample / rate_hz, round(start_sample / rate_hz + duration_s, 9)


def _parse_seconds(table: LabelTable, row: Row) -> tuple[float, float]:
    begin_s, offset_s = table.get_number(row, "start"), None
    if table.has_field("offset"):
        offset_s = table.get_number(row, "offset")
    elif not table.has_field("start"):
        begin_s = table.get_number(row, "time")
    if begin_s is None and (offset_s is None or table.has_field("start")):
        raise LabelError("the row has no start time: fill it in or remove the row")
    if offset_s is None and table.has_field("offset"):
        raise LabelError("the row has no file offset: fill it in or remove the row")
    if begin_s is None:
        begin_s = offset_s or 0.0
    elif offset_s is not None and abs(begin_s - offset_s) > 0.01 and not table.has_field("file"):
        raise LabelError("the table spans several recordings: add Raven's Begin File measurement")
    start_s = begin_s if offset_s is None else offset_s
    if start_s < 0:
        raise LabelError(f"start must be at least 0 s, got {start_s:g} s: correct it")
    if (end_s := table.get_number(row, "end")) is not None:
        if end_s < begin_s:
            column_number = table.columns.indices["end"] + 1
            may_be_decimal = not table.header and all(map(str.isdigit, row.cells))
            raise LabelError(
                f"end ({end_s:g} s) is before start ({begin_s:g} s): correct it or, "
                f"if that column contains durations, pass --column duration={column_number}"
                + "; if each row is one number, pass --decimal comma"
                * may_be_decimal
            )
        return start_s, end_s if start_s == begin_s else round(start_s + end_s - begin_s, 9)
    if (duration_s := table.get_number(row, "duration")) is not None:
        if duration_s < 0:
            raise LabelError(f"duration must be at least 0 s, got {duration_s:g} s: correct it")
        return start_s, round(start_s + duration_s, 9)
    if table.has_field("end") or table.has_field("duration"):
        check_point_allowed(table, row)
    return start_s, start_s
