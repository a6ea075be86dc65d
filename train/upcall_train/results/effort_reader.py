"""Read an effort file, as upcall wrote it or as a spreadsheet saved it again."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from upcall.deployments.values import list_date_orders, parse_time_s
from upcall.errors import TableError
from upcall.events.effort_file import EFFORT_COLUMNS, EffortRow
from upcall.events.levels import DB_RE_1_UPA, DBFS
from upcall.tables import cells
from upcall.tables.cells import Row
from upcall.tables.numbers import infer_decimal_separator, is_missing, parse_number
from upcall.util.table_output import unescape_csv_cell

_REQUIRED_COLUMNS = ("label", "effort_s")
_TEXT_COLUMNS = ("file", "buoy", "site", "label", "model", "species")
_TIME_COLUMNS = ("start_utc", "end_utc")
_INTEGER_COLUMNS = ("channel", "rate_hz", "bit_depth", "channel_count")
_NUMBER_COLUMNS = ("start_s", "end_s", "effort_s", "noise_db", "threshold", "low_hz", "high_hz")
_LEVEL_UNITS = {"dbfs": DBFS, "db re 1 upa": DB_RE_1_UPA, "db re 1 \u03bcpa": DB_RE_1_UPA}
_MAX_HEADER_SEARCH_ROWS = 100
_SAMPLE_ROW_COUNT = 1000  # Rows from which the decimal separator is inferred.


def read_effort(path: str | os.PathLike[str]) -> Iterator[EffortRow]:
    """Yield the rows of an effort file. Raises TableError."""
    try:
        parser = _EffortParser(cells.decode_text(cells.read_bytes(Path(path))))
        yield from map(parser.parse_row, parser.iterate_rows())
    except (OSError, TableError) as error:
        raise TableError(f"{path}: {error}") from error


def _find_header(text: str) -> tuple[str, Row, list[str]]:
    """Return the separator, the header, and its names in the spelling of EFFORT_COLUMNS."""
    for separator in cells.SEPARATORS[:4]:
        for row in islice(cells.split_rows(text, separator), _MAX_HEADER_SEARCH_ROWS):
            names = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in row.cells]
            if set(_REQUIRED_COLUMNS) <= set(names):
                return separator, row, names
    raise TableError(f"an effort file must have the columns {' and '.join(_REQUIRED_COLUMNS)}")


class _EffortParser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._separator, self._header, self._names = _find_header(text)
        self._date_orders = list_date_orders(self._list_cells(_TIME_COLUMNS))
        self._decimal_separator = infer_decimal_separator(
            (), self._list_cells(_NUMBER_COLUMNS, _SAMPLE_ROW_COUNT), self._separator
        )

    def iterate_rows(self) -> Iterator[Row]:
        rows = cells.split_rows(self._text, self._separator)
        return (r for r in rows if r.line > self._header.line and r.cells != self._header.cells)

    def _list_cells(self, columns: tuple[str, ...], row_count: int | None = None) -> Iterator[str]:
        for row in islice(self.iterate_rows(), row_count):
            yield from (c for n, c in zip(self._names, row.cells, strict=False) if n in columns)

    def parse_row(self, row: Row) -> EffortRow:
        record = dict(zip(self._names, row.cells, strict=False))
        values: dict[str, Any] = {"label": ""}
        for column in EFFORT_COLUMNS:
            cell = record.get(column, "")
            try:
                if cell if column in _TEXT_COLUMNS else not is_missing(cell):
                    values[column] = self._parse_cell(column, cell)
                elif column == "effort_s":
                    raise TableError("expected a number")
            except TableError as error:
                raise TableError(f"line {row.line}: {column} is {cell[:40]!r}: {error}") from None
        return EffortRow(**values)

    def _parse_cell(self, column: str, cell: str) -> Any:
        if column in _TEXT_COLUMNS:
            return cell if column == "file" else unescape_csv_cell(cell)
        if column in _TIME_COLUMNS:
            return datetime.fromtimestamp(parse_time_s(cell, self._date_orders, None, False), UTC)
        if column == "level_unit":
            if (unit := _LEVEL_UNITS.get(cell.casefold())) is None:
                raise TableError(f"expected {DBFS} or {DB_RE_1_UPA}")
            return unit
        number = parse_number(cell.replace("\u2212", "-"), self._decimal_separator)
        if number is None:
            raise TableError("expected a number")
        return round(number) if column in _INTEGER_COLUMNS else number
