"""Locate the table in a file: its sheet or separator, its header and its columns."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from upcall.errors import LabelError, TableError
from upcall.tables.cells import (
    SEPARATORS,
    SPACE,
    Row,
    decode_text,
    is_workbook,
    read_sheets,
    split_rows,
)
from upcall.tables.dates import is_date, is_date_time, is_time_of_day
from upcall.tables.numbers import infer_decimal_separator, is_missing, is_number, parse_number
from upcall.util.table_output import unescape_csv_cell
from upcall_train.labels.column_names import BAND_FIELDS, TIME_FIELDS, is_unit, match_column_name
from upcall_train.labels.columns import (
    ColumnMapping,
    count_header_fields,
    map_named_columns,
)
from upcall_train.labels.formats import check_text_format, read_label_bytes
from upcall_train.labels.label import LabelOptions
from upcall_train.labels.positional_columns import map_positional_columns

_MAX_HEADER_SEARCH_ROWS = 100
_SAMPLE_ROWS = 5000
_SEPARATOR_SAMPLE_CHARACTERS = 200_000
_COLUMN_OPTION_HINT = "name the columns with --column start=NAME --column end=NAME"

_log = logging.getLogger(__name__)


@dataclass
class LabelTable:
    """A parsed table. `header` is empty if the file has none."""

    path: Path
    header: list[str]
    rows: list[Row]
    columns: ColumnMapping
    decimal_separator: str | None = None
    separator: str = ""

    def has_field(self, field: str) -> bool:
        return field in self.columns.indices

    def get_name(self, field: str) -> str:
        """Return the header of the column of `field`, or an empty string."""
        index = self.columns.indices.get(field, len(self.header))
        return self.header[index] if index < len(self.header) else ""

    def get_cell(self, row: Row, field: str) -> str:
        index = self.columns.indices.get(field, len(row.cells))
        return row.cells[index] if index < len(row.cells) else ""

    def get_text(self, row: Row, field: str) -> str:
        return unescape_csv_cell(str(self.get_cell(row, field)))

    def get_number(self, row: Row, field: str) -> float | None:
        """Parse a cell as seconds or hertz. Return None if it is blank."""
        if (index := self.columns.indices.get(field)) is None or index >= len(row.cells):
            return None
        cell = row.cells[index]
        if (
            self.decimal_separator == "."
            and cell.replace(".", "", 1).isdecimal()
            and len(cell) < 30
        ):
            return float(cell) * self.columns.scales.get(field, 1.0)  # Fast path.
        if is_missing(cell):
            return None
        number = parse_number(cell, self.decimal_separator)
        if number is None:
            expected = "seconds from the recording's start" if field in TIME_FIELDS else "a number"
            raise LabelError(
                f"{field} is {cell[:40]!r}, which is not {expected}: "
                f"correct it, or choose another column with --column {field}=NAME"
            )
        return number if ":" in cell else number * self.columns.scales.get(field, 1.0)

    def log_info(self, message: str) -> None:
        _log.info("%s: %s", self.path, message)


def format_line_numbers(lines: Sequence[int]) -> str:
    return f"line {', '.join(map(str, lines[:10]))}{', ...' * (len(lines) > 10)}"


@contextmanager
def prefix_errors(path: Path) -> Iterator[None]:
    """Re-raise LabelError, TableError and OSError as a LabelError prefixed with `path`."""
    try:
        yield
    except (LabelError, TableError) as error:
        raise LabelError(f"{path}: {error}") from None
    except OSError as error:
        raise LabelError(f"{path}: {error.strerror}") from error


def read_table(path: Path, options: LabelOptions, log_notes: bool = True) -> LabelTable:
    data = read_label_bytes(path)
    if is_workbook(data):
        separator, rows = "", _choose_sheet(read_sheets(data), options)
    else:
        text = decode_text(data)
        check_text_format(text)
        separator = _choose_separator(text[:_SEPARATOR_SAMPLE_CHARACTERS], options)
        rows = list(split_rows(text, separator))
    table = _build_table(path, rows, separator, options.columns)
    table.separator = separator
    table.decimal_separator = options.decimal or _infer_table_decimal_separator(table, separator)
    for note in table.columns.notes if log_notes else ():
        table.log_info(note)
    return table


def _infer_table_decimal_separator(table: LabelTable, separator: str) -> str | None:
    rows = table.rows[:: len(table.rows) // _SAMPLE_ROWS + 1]
    times, other_cells = (
        [table.get_cell(row, field) for field in fields if table.has_field(field) for row in rows]
        for fields in (TIME_FIELDS, (*BAND_FIELDS, "score", "snr", "fraction"))
    )
    return infer_decimal_separator(times, other_cells, separator)


def _count_leading_numbers(cells: list[str]) -> int:
    """Count up to two clock times, or numbers at the start of a row or after one text cell."""
    is_numeric = [is_number(cell) for cell in [cell for cell in cells if cell][:3]]
    clock_count = sum(map(is_date_time, cells))
    if not clock_count and any(map(is_date, cells)):
        clock_count = sum(map(is_time_of_day, cells))
    return max(sum(is_numeric[:2] if is_numeric[0] else is_numeric[1:]), min(clock_count, 2))


def _find_header(rows: list[Row], overrides: Mapping[str, str]) -> tuple[int, int]:
    """Return the header's field count (0 if there is no header) and its row index."""
    leading_rows = rows[:_MAX_HEADER_SEARCH_ROWS]
    first_data_index = next(
        (index for index, row in enumerate(leading_rows) if _count_leading_numbers(row.cells)),
        len(leading_rows),
    )
    # A row that names one field is a header only if it directly precedes the first data row.
    field_counts = [count_header_fields(row.cells, overrides) for row in leading_rows]
    above = first_data_index - 1 if first_data_index < len(leading_rows) else 0
    field_counts = [
        count if count > 1 or index == above else 0 for index, count in enumerate(field_counts)
    ]
    best = max(field_counts, default=0)
    return best, field_counts.index(best) if best else 0


def _count_numbers(rows: list[Row]) -> int:
    return sum(_count_leading_numbers(row.cells) for row in rows[:_MAX_HEADER_SEARCH_ROWS])


def _choose_separator(text: str, options: LabelOptions) -> str:
    """Return the first separator that yields a header, or else the one with the most numbers."""

    def score_separator(separator: str) -> tuple[int, int]:
        rows = list(islice(split_rows(text, separator), _MAX_HEADER_SEARCH_ROWS))
        if field_count := _find_header(rows, options.columns)[0]:
            return min(field_count, 1 if separator == SPACE else 2), 0  # Names may contain spaces.
        return 0, 0 if separator == options.decimal else _count_numbers(rows)

    return max(SEPARATORS, key=score_separator)


def _choose_sheet(sheets: dict[str, list[Row]], options: LabelOptions) -> list[Row]:
    if options.sheet is not None:
        names = [name for name in sheets if name.casefold() == options.sheet.casefold()]
    else:
        names = [name for name, rows in sheets.items() if _find_header(rows, options.columns)[0]]
        names = (
            names
            or [name for name, rows in sheets.items() if _count_numbers(rows)]
            or [*sheets][:1]
        )
    if len(names) != 1:
        raise LabelError(f"choose one of the sheets {', '.join(names or sheets)} with --sheet NAME")
    return sheets[names[0]]


def _build_table(
    path: Path, rows: list[Row], separator: str, overrides: Mapping[str, str]
) -> LabelTable:
    if not rows:
        return LabelTable(path, [], [], ColumnMapping())
    field_count, index = _find_header(rows, overrides)
    if field_count:
        header, body = rows[index].cells, rows[index + 1 :]
        if not body:
            _check_header_only(rows, separator)
        body = [row for row in body if row.cells != header]  # Concatenated tables repeat it.
        if body and _is_unit_row(body[0].cells):
            pairs = zip_longest(header, body.pop(0).cells, fillvalue="")
            header = [_append_unit(name, unit) for name, unit in pairs]
        table = LabelTable(path, header, body, map_named_columns(header, body, overrides))
        skipped = [row for row in rows[:index] if _count_leading_numbers(row.cells) > 1]
    else:
        skipped, body = _split_title(rows, separator, overrides)
        table = LabelTable(path, [], body, map_positional_columns(body, overrides))
        if separator == SPACE and table.has_field("label"):
            _rejoin_labels(table)
    if skipped:
        table.columns.notes.append(
            f"line {skipped[-1].line} and any above it are skipped as a title"
        )
    return table


def _check_header_only(rows: list[Row], separator: str) -> None:
    """Raise unless the last row is a header and no other row has data, so that no call is lost."""
    header = rows[-1].cells
    is_prose = separator == SPACE and not all(map(match_column_name, header))
    has_data = any(_count_leading_numbers(row.cells) > 1 for row in rows[:-1])
    if is_prose or has_data or any(map(is_number, header)):
        preview = " ".join(header)[:100]
        raise LabelError(
            f"line {rows[-1].line} ({preview!r}) resembles a header, but no rows follow it: "
            "put the column names above the rows, or empty the file if it has no calls"
        )


def _is_unit_row(cells: list[str]) -> bool:
    return any(map(is_unit, cells)) and not any(map(is_number, cells))


def _append_unit(name: str, unit: str) -> str:
    name_with_unit = f"{name} ({unit})"
    return name_with_unit if is_unit(unit) and match_column_name(name_with_unit) else name


def _split_title(
    rows: list[Row], separator: str, overrides: Mapping[str, str]
) -> tuple[list[Row], list[Row]]:
    """Return the title rows and the data rows of a table with no recognised header."""
    counts = [_count_leading_numbers(row.cells) for row in rows[:_MAX_HEADER_SEARCH_ROWS]]
    median_count = sorted(counts)[len(counts) // 2] or max(counts)
    has_numeric_override = any(name.isdigit() for name in overrides.values())
    if not median_count and not has_numeric_override:
        preview = ", ".join(
            max(rows[:_MAX_HEADER_SEARCH_ROWS], key=lambda row: len(row.cells)).cells
        )[:100]
        raise LabelError(f"no time column was found in {preview!r}: {_COLUMN_OPTION_HINT}")
    first = next(index for index, count in enumerate(counts) if count >= median_count)
    while first and rows[first - 1].cells[1:] and is_number(rows[first - 1].cells[0]):
        first -= 1  # A malformed data row must raise an error, not count as a title.
    if first and not has_numeric_override:
        above = rows[first - 1].cells
        width = len(rows[first].cells)
        if len(above) == width or (separator != SPACE and len(above) > 1):
            preview = ", ".join(above)[:100]
            raise LabelError(f"no time column was found in {preview!r}: {_COLUMN_OPTION_HINT}")
    return rows[:first], rows[first:]


def _rejoin_labels(table: LabelTable) -> None:
    """Rejoin multi-word labels in the last column of a space-separated table."""
    index = table.columns.indices["label"]
    if index == max(table.columns.indices.values()):
        for row in table.rows:
            row.cells[index:] = [" ".join(row.cells[index:])]
