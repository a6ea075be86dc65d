"""Read a deployments table from CSV or .xlsx."""

import logging
import os
from collections.abc import Callable
from itertools import zip_longest
from math import inf
from pathlib import Path, PureWindowsPath

from upcall.deployments import values
from upcall.deployments.columns import PARS_COLUMNS, match_column
from upcall.deployments.lookup import Deployment, Deployments
from upcall.errors import TableError, UpcallError
from upcall.tables import cells
from upcall.tables.cells import Row
from upcall.tables.numbers import infer_decimal_separator, is_missing, is_number
from upcall.util.table_output import unescape_csv_cell

MAX_BYTES = 5_000_000
_MAX_HEADER_SEARCH_ROWS = 100
_KEY_FIELDS = ("site", "site_code", "directory", "buoy")
_CALIBRATION_FIELDS = (
    "calibration_db", "sensitivity_db", "gain_db", "peak_volts", "peak_to_peak_volts",
)  # fmt: skip
_DEPTH_FIELDS = ("depth_m", "deployment_water_depth_m")

_logger = logging.getLogger(__name__)


def read_deployments(path: str | os.PathLike[str]) -> Deployments:
    """Read a table. Raises one TableError that lists every invalid row."""
    path = Path(path)
    try:
        separator, header, rows = _read_rows(path)
        parser = _RowParser(header, rows, separator)
    except TableError as error:
        raise TableError(f"{path}: {error}") from None
    deployments, errors = [], []
    for row in rows:
        try:
            deployments.append(parser.parse_row(row))
        except TableError as error:
            errors.append(f"{path}: line {row.line}: {error}")
    if errors:
        raise TableError("\n".join(errors))
    if parser.unused_names:
        _logger.info("%s: these columns are not used: %s", path, ", ".join(parser.unused_names))
    return Deployments(deployments, path)


def _read_rows(path: Path) -> tuple[str, list[str], list[Row]]:
    """Return the separator, header and rows of the sheet or separator with most known columns."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise TableError(f"the size must be at most {MAX_BYTES} bytes, got {size}")
    data = cells.read_bytes(path)
    if cells.is_workbook(data):
        tables = [("", rows) for rows in cells.read_sheets(data).values()]
    else:
        text = cells.decode_text(data)
        tables = [
            (s, list(cells.split_rows(text, s))) for s in cells.SEPARATORS if s != cells.SPACE
        ]
    candidates = [
        (_count_fields(row), separator, rows, index)
        for separator, rows in tables
        for index, row in enumerate(rows[:_MAX_HEADER_SEARCH_ROWS])
    ]
    count, separator, rows, index = max(candidates, key=lambda c: c[0], default=(0, "", [], 0))
    if not count:
        raise TableError("no header has a column named site, directory or buoy: add one")
    header = rows[index].cells
    body = [row for row in rows[index + 1 :] if row.cells != header and not _is_comment(row)]
    if body and _is_unit_row(body[0], header):
        pairs = zip_longest(header, body.pop(0).cells, fillvalue="")
        header = [f"{name} ({unit})" if unit else name for name, unit in pairs]
    if not body:
        raise TableError("no rows follow the header: add one for each deployment")
    return separator, header, body


def _is_comment(row: Row) -> bool:
    return row.cells[0].startswith(("# ", "```"))


def _is_unit_row(row: Row, header: list[str]) -> bool:
    """Return whether `row` has no number, and no site, directory or buoy."""
    filled = [name for name, cell in zip(header, row.cells, strict=False) if cell]
    return not _count_fields(Row(row.line, filled)) and not any(map(is_number, row.cells))


def _count_fields(row: Row) -> int:
    fields = {match[0] for cell in row.cells if (match := match_column(cell[:100]))}
    return 0 if fields.isdisjoint(_KEY_FIELDS) else len(fields)


class _RowParser:
    def __init__(self, header: list[str], rows: list[Row], separator: str) -> None:
        self._header = header
        self._indices: dict[str, int] = {}
        self._units: dict[str, str] = {}
        matches = {i: match for i, name in enumerate(header) if (match := match_column(name[:100]))}
        for field in dict.fromkeys(field for field, _ in matches.values()):
            indices = [index for index, match in matches.items() if match[0] == field]
            # A column with the field's own name takes precedence over a synonym.
            indices = [i for i in indices if header[i].casefold() == field] or indices
            if len(indices) > 1:
                names = " and ".join(repr(header[index]) for index in indices[:2])
                raise TableError(f"the columns {names} both give {field}: rename or merge them")
            self._indices[field], self._units[field] = indices[0], matches[indices[0]][1]
        self.unused_names = [
            name for i, name in enumerate(header) if name and i not in self._indices.values()
        ]
        self._date_orders = values.list_date_orders(
            self._get_cell(row, field) for row in rows for field in ("start", "end")
        )
        numeric_fields = ("latitude", "longitude", *_DEPTH_FIELDS, *_CALIBRATION_FIELDS)
        self._decimal_separator = infer_decimal_separator(
            (), (self._get_cell(row, field) for row in rows for field in numeric_fields), separator
        )

    def _get_cell(self, row: Row, field: str) -> str:
        index = self._indices.get(field, len(row.cells))
        cell = unescape_csv_cell(row.cells[index]) if index < len(row.cells) else ""
        if field in _KEY_FIELDS:
            return cell
        if is_missing(cell):
            return ""
        return cell.replace("\u2212", "-") if "\u2212" in cell else cell

    def _parse_cell[T](self, row: Row, field: str, parse: Callable[[str, str], T]) -> T | None:
        """Return `parse(cell, unit)`, or None for a blank cell."""
        if not (cell := self._get_cell(row, field)):
            return None
        try:
            return parse(cell, self._units[field])
        except UpcallError as error:
            name = self._header[self._indices[field]]
            raise TableError(f"{name} is {cell[:40]!r}: {error}") from None

    def parse_row(self, row: Row) -> Deployment:
        if len(row.cells) > len(self._header):
            raise TableError(
                f"{len(row.cells)} cells are under {len(self._header)} column names: "
                "quote any cell that contains the separator"
            )
        site, site_code, directory, buoy = (str(self._get_cell(row, f)) for f in _KEY_FIELDS)
        site = site or site_code
        if not (site or directory or buoy):
            raise TableError("site, directory and buoy are all blank: give at least one")
        zone = self._parse_cell(row, "timezone", lambda cell, _: values.parse_timezone(cell))

        def parse_time_s(cell: str, unit: str, is_end: bool) -> float:
            if "local" in unit and zone is None:
                raise TableError("a local time needs a timezone")
            local_zone = zone if "local" in unit else None
            return values.parse_time_s(cell, self._date_orders, local_zone, is_end)

        start_s = self._parse_cell(row, "start", lambda c, u: parse_time_s(c, u, False)) or -inf
        end_s = self._parse_cell(row, "end", lambda c, u: parse_time_s(c, u, True)) or inf
        if end_s <= start_s:
            raise TableError("end must be later than start")
        depth_m, water_depth_m = (
            self._parse_cell(
                row, f, lambda c, u: values.parse_depth_m(c, u, self._decimal_separator)
            )
            for f in _DEPTH_FIELDS
        )
        calibration = {
            field: number
            for field in _CALIBRATION_FIELDS
            if (number := self._parse_cell(row, field, lambda c, _: values.parse_quantity(c)))
            is not None
        }
        pars = {name: str(cell) for name in PARS_COLUMNS if (cell := self._get_cell(row, name))}
        if water_depth_m is not None:
            pars["deployment_water_depth_m"] = f"{water_depth_m:g}"
        return Deployment(
            site or buoy or PureWindowsPath(directory).name,
            directory,
            buoy,
            start_s,
            end_s,
            self._parse_cell(row, "latitude", lambda c, u: values.parse_coordinate(c, "ns", u)),
            self._parse_cell(row, "longitude", lambda c, u: values.parse_coordinate(c, "ew", u)),
            depth_m,
            zone,
            values.compute_calibration_db(calibration),
            pars,
            row.line,
        )
