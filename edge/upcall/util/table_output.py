"""Write text tables to a file or to standard output, with every text cell kept as text."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from upcall.util.atomic_write import write_atomically
from upcall.util.output_guard import OutputKind, check_replaceable

type Output = str | os.PathLike[str] | None

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_LINE_BREAKS_TO_SPACES = str.maketrans("\t\r\n", "   ")


@contextmanager
def open_output(output: Output, kind: OutputKind) -> Iterator[TextIO]:
    """Open a file that appears only when complete, or standard output for None or "-"."""
    if output is None or output == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
        yield sys.stdout
        sys.stdout.flush()
        return
    check_replaceable(output, kind)
    with (
        write_atomically(Path(output)) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
    ):
        yield stream


def describe_csv_kind(description: str, first_columns: Sequence[str]) -> OutputKind:
    """Return the kind of the CSV files whose header starts with `first_columns`."""
    return OutputKind(description, re.escape(",".join(first_columns)).encode() + rb"[,\r\n]")


def write_csv(rows: Iterable[Iterable[object]], output: Output, kind: OutputKind) -> None:
    """Write rows, the header first, escaping every string cell."""
    with open_output(output, kind) as stream:
        csv.writer(stream, lineterminator="\n").writerows(
            [escape_csv_cell(cell) if isinstance(cell, str) else cell for cell in row]
            for row in rows
        )


def remove_line_breaks(text: str) -> str:
    return text.translate(_LINE_BREAKS_TO_SPACES)


def escape_csv_cell(text: str) -> str:
    """Return a cell that a spreadsheet does not evaluate as a formula."""
    text = remove_line_breaks(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


def unescape_csv_cell(cell: str) -> str:
    is_escaped = cell[:1] == "'" and cell[1:].lstrip().startswith(_FORMULA_PREFIXES)
    return cell[1:] if is_escaped else cell


def escape_csv_path(file: str) -> str:
    """Return a cell that a spreadsheet does not evaluate, and that still opens as a path."""
    return f"./{file}" if file[:1].isspace() or file.startswith(_FORMULA_PREFIXES) else file
