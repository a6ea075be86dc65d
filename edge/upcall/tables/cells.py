"""Parse a text file or a workbook into rows of cells."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from upcall.errors import TableError
from upcall.util.extras import require_extra

MAX_BYTES = 500_000_000
MULTIPLE_SPACES, SPACE = "  ", " "
SEPARATORS = ("\t", ";", "|", ",", MULTIPLE_SPACES, SPACE)
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


class Row(NamedTuple):
    line: int
    cells: list[str]


class NumericCell(str):
    """A workbook cell of numeric type, whose decimal separator is always a point."""


def read_bytes(path: Path) -> bytes:
    _check_size(path.stat().st_size)
    return path.read_bytes()


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise TableError(
            f"the size is {size} bytes, above the limit of {MAX_BYTES // 10**6} MB: split it"
        )


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def decode_text(data: bytes) -> str:
    import charset_normalizer

    # Tables have too few words for language detection: with a larger sample or more
    # candidate encodings, the library misdetects valid UTF-8 as Korean.
    match = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=8, threshold=10, cp_isolation=_ENCODINGS
    ).best()
    if match is None or "\0" in str(match):
        raise TableError("the file is not a text table: save it as UTF-8 CSV or as .xlsx")
    return str(match)


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """Yield the non-blank rows of `text`."""
    lines = io.StringIO(text, newline=None)
    if separator == MULTIPLE_SPACES:
        rows = enumerate((re.split(r"\s{2,}", line.strip()) for line in lines), 1)
        return _drop_blank_rows(rows)
    if separator == SPACE:
        lines = io.StringIO("\n".join(line.strip().replace("\t", " ") for line in lines))
    return _drop_blank_rows(_parse_delimited_rows(lines, separator))


def _parse_delimited_rows(lines: io.StringIO, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, cells). An unmatched quote, as Raven and Audacity write, is literal."""
    line_number = 1
    while line := lines.readline():
        line_count = 1
        if '"' not in line and separator != SPACE:
            cells = line.split(separator)
        else:
            offset = lines.tell()
            cells, line_count = _parse_quoted_row(line, lines, separator)
            if line_count == 1:
                lines.seek(offset)
        yield line_number, cells
        line_number += line_count


def _parse_quoted_row(
    first_line: str, stream: io.StringIO, separator: str
) -> tuple[list[str], int]:
    lines = [first_line]

    def iterate_lines() -> Iterator[str]:
        yield first_line
        while len(lines) < 50 and (line := stream.readline()):
            lines.append(line)
            yield line

    try:
        cells = next(csv.reader(iterate_lines(), delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return first_line.split(separator), 1
    # A quoted cell may span lines, but one that contains data rows has an unmatched quote.
    data_row_pattern = re.compile(rf"\d{re.escape(separator)}\s*\d")
    if any("\n" in cell and data_row_pattern.search(cell.partition("\n")[2]) for cell in cells):
        return first_line.split(separator), 1
    return cells, len(lines)


def _drop_blank_rows(rows: Iterable[tuple[int, list[str]]]) -> Iterator[Row]:
    for line, cells in rows:
        cells = [cell if isinstance(cell, NumericCell) else cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(line, cells)


def read_sheets(data: bytes) -> dict[str, list[Row]]:
    """Return the rows of each visible sheet of an .xlsx workbook."""
    with require_extra("train"):
        import openpyxl

    sheets = {}
    try:
        _check_size(sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).filelist))
        with warnings.catch_warnings(action="ignore"):  # openpyxl warns about unsupported styles.
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs write too small a sheet size.
                    rows = ([_format_cell(value) for value in row] for row in sheet.values)
                    sheets[sheet.title] = list(_drop_blank_rows(enumerate(rows, 1)))
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError, ValueError) as error:
        raise TableError("the file is not a readable .xlsx workbook: save it again") from error
    return sheets


def _format_cell(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        return NumericCell(int(value) if value.is_integer() else value)
    return "" if value is None else str(value)
