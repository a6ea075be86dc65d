"""Convert table rows to labels, and log every row that is skipped."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from upcall.errors import LabelError, TableError
from upcall.tables.cells import Row
from upcall.tables.dates import is_date_time
from upcall.tables.numbers import is_missing, is_number
from upcall_train.labels.bands import BandParser, parse_audacity_band
from upcall_train.labels.clock_columns import ClockColumns, find_clock_columns, parse_clock_span
from upcall_train.labels.column_names import TIME_FIELDS
from upcall_train.labels.label import Label, LabelOptions
from upcall_train.labels.placement import FileSpan, locate_spans
from upcall_train.labels.recording_scope import RecordingScope
from upcall_train.labels.relative_times import parse_relative_span
from upcall_train.labels.table import LabelTable, format_line_numbers

_TOTALS = {"total", "totals", "grand total", "sum"}


class LabelledRow(NamedTuple):
    """`continuations` are the parts of a label in clock time that lie in adjacent recordings."""

    row: Row
    label: Label
    continuations: tuple[FileSpan, ...] = ()

    def list_parts(self) -> list[Label]:
        return [self.label] + [
            replace(self.label, file=file, start_s=start_s, end_s=end_s)
            for file, start_s, end_s in self.continuations
        ]


def parse_label_rows(
    table: LabelTable, scope: RecordingScope, options: LabelOptions
) -> list[LabelledRow]:
    """Return one entry per selection, with class names not yet normalised."""
    clock_columns = find_clock_columns(table, scope)
    rows, band_rows = _select_rows(table, clock_columns)
    placements = _locate_rows(table, rows, clock_columns, scope, options) if clock_columns else None
    band_parser = BandParser(table, rows, scope)
    labelled_rows = []
    for index, row in enumerate(rows):
        if placements is not None and not placements[index]:
            continue
        line = row.line
        try:
            if table.header and len(row.cells) > len(table.header):
                _check_cell_alignment(table, row)
            parts = placements[index] if placements else [parse_relative_span(table, row, scope)]
            channel, band_hz = _parse_channel(table, row), band_parser.parse_band(row)
            if band_row := band_rows.get(row.line):
                line = band_row.line
                band_hz = parse_audacity_band(table, band_row)
        except (LabelError, TableError) as error:
            raise LabelError(f"line {line}: {error}") from None
        label = Label(*parts[0], *band_hz, table.get_text(row, "label"), channel)
        labelled_rows.append(LabelledRow(row, label, tuple(parts[1:])))
    if table.has_field("view"):
        labelled_rows = _merge_views(table, labelled_rows)
    if placements is None and table.has_field("view"):
        _check_cumulative_times(table, labelled_rows)
    return labelled_rows


def _select_rows(
    table: LabelTable, clock_columns: ClockColumns | None
) -> tuple[list[Row], dict[int, Row]]:
    """Return the rows with labels, and Audacity's frequency rows by the line of their label."""
    rows: list[Row] = []
    band_rows, skipped_rows = {}, []
    time_fields = list(filter(table.has_field, (*TIME_FIELDS, "start_sample", "end_sample")))
    if clock_columns:
        time_fields = [clock_columns.start, clock_columns.end or "duration"]
    for row in table.rows:
        if row.cells[0] == "\\" and rows:
            band_rows[rows[-1].line] = row
        elif _is_skippable(table, row, time_fields):
            skipped_rows.append(row)
        else:
            rows.append(row)
    # A list of recordings with blank times is a valid table with no calls.
    if skipped_rows and not rows:
        cells = [cell for row in skipped_rows for cell in row.cells]
        has_files = any(table.get_text(row, "file") for row in skipped_rows)
        if not has_files or any(map(_is_time, cells)):
            raise LabelError("no row has a time: choose the column with --column start=NAME")
    if skipped_rows:
        table.log_info(
            f"{len(skipped_rows)} rows have no call and are skipped: "
            f"{format_line_numbers([row.line for row in skipped_rows])}"
        )
    return rows, band_rows


def _locate_rows(
    table: LabelTable,
    rows: list[Row],
    columns: ClockColumns,
    scope: RecordingScope,
    options: LabelOptions,
) -> list[list[FileSpan]] | None:
    spans = []
    for row in rows:
        try:
            spans.append(parse_clock_span(table, row, columns))
        except (LabelError, TableError) as error:
            if columns.may_be_elapsed:
                return None
            raise LabelError(f"line {row.line}: {error}") from None
    return locate_spans(table, spans, columns, scope, options) if spans else None


def _is_time(cell: str) -> bool:
    return is_number(cell) or is_date_time(cell)


def _is_skippable(table: LabelTable, row: Row, time_fields: list[str]) -> bool:
    """Return whether a row is a comment, a footer or has no time. Misaligned rows are not."""
    cells = [table.get_cell(row, field) for field in time_fields]
    if row is table.rows[-1] and row.cells[0].lower().rstrip(":") in _TOTALS:
        return True
    if row.cells[0].startswith("#") or (len(row.cells) == 1 and len(table.columns.indices) > 1):
        return not any(map(_is_time, cells)) and not _has_other_separator(row)
    return all(map(is_missing, cells))


def _has_other_separator(row: Row) -> bool:
    words = row.cells[0].replace(";", " ").replace(",", " ").split()
    return not row.cells[0].startswith("#") and any(
        _is_time(first) and _is_time(second) for first, second in pairwise(words)
    )


def _parse_channel(table: LabelTable, row: Row) -> int | None:
    if (bitmap := table.get_number(row, "channel_bitmap")) is not None:
        return int(bitmap).bit_length() if int(bitmap).bit_count() == 1 else None
    if (channel := table.get_number(row, "channel")) is None:
        return None
    first_channel = table.columns.layout.first_channel if table.columns.layout else 1
    if channel < first_channel or channel % 1:
        raise LabelError(
            f"channel must be an integer of at least {first_channel}, got {channel:g}: "
            "correct it, or pass --column channel=none"
        )
    return int(channel) + 1 - first_channel


def _check_cell_alignment(table: LabelTable, row: Row) -> None:
    """Raise if an unquoted separator shifted the cells. A trailing comment is allowed."""
    if table.has_field("view") or (table.columns.layout and table.separator != ","):
        return  # Raven and PAMlab write more cells than names.
    last_index = max(table.columns.indices.values())
    trailing_cells = row.cells[min(last_index, len(table.header) - 1) :]
    if any(map(is_number, trailing_cells)) or sum(map(str.isdigit, row.cells)) > 2:
        raise LabelError(
            f"the row has {len(row.cells)} cells and the header has {len(table.header)}: "
            "name every column, and quote any cell that contains the separator"
        )


def _merge_views(table: LabelTable, labelled_rows: list[LabelledRow]) -> list[LabelledRow]:
    """Merge the rows that Raven writes for each view. The spectrogram row supplies the band."""
    selections: dict[object, LabelledRow] = {}
    for entry in labelled_rows:
        row, label, _ = entry
        key = (
            table.get_cell(row, "selection"),
            label.file,
            label.start_s,
            label.end_s,
            label.channel,
        )
        other = selections.setdefault(key, entry).label
        if other is not label:
            best = other if table.get_cell(row, "view").lower().startswith("waveform") else label
            selections[key] = entry._replace(label=replace(best, label=other.label or label.label))
    if duplicate_count := len(labelled_rows) - len(selections):
        table.log_info(f"{duplicate_count} rows repeat a selection in another view")
    return list(selections.values())


def _check_cumulative_times(table: LabelTable, labelled_rows: list[LabelledRow]) -> None:
    """Raise if Raven's Begin Time may be cumulative across several files."""
    if any(map(table.has_field, ("offset", "start_sample"))) or "start" in table.columns.overrides:
        return
    files = [entry.label.file for entry in sorted(labelled_rows, key=lambda e: e.label.start_s)]
    file_change_count = sum(first != second for first, second in pairwise(files))
    if file_change_count and file_change_count == len(set(files)) - 1:
        raise LabelError(
            "the table spans several recordings and Begin Time may be cumulative: add Raven's File "
            'Offset measurement or, if times restart in each, pass --column "start=Begin Time (s)"'
        )
