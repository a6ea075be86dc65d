"""Parse numbers and h:mm:ss times with either decimal separator."""

import math
import re
from collections.abc import Iterable

from upcall.errors import TableError
from upcall.tables.cells import NumericCell

_MISSING = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = re.compile(r"[+-]?(?:\d+|\d*([.,])\d+|\d+\.)(?:[eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?\d{1,3}([.,'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_CLOCK = re.compile(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]\d(?:([.,])\d+)?)")
_UNIT = re.compile(r"\s?(?:s|secs?|seconds?|hz)$", re.IGNORECASE)
_MAX_CELL_LENGTH = 64


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return parse_number(cell, ".") is not None


def parse_number(cell: str, decimal_separator: str | None) -> float | None:
    """Parse a number, or an h:mm:ss time as seconds. Return None if `cell` is neither.

    `decimal_separator` disambiguates values such as 1,234.
    """
    if isinstance(cell, NumericCell):
        return float(cell)
    text = _strip_unit(cell)
    if ambiguous := _AMBIGUOUS.fullmatch(text):
        if decimal_separator is None:
            raise TableError(
                f"{cell} could have a decimal or a thousands separator: "
                "specify the decimal separator with --decimal point or --decimal comma"
            )
        return float(text.replace(ambiguous[1], "." if ambiguous[1] == decimal_separator else ""))
    if _PLAIN.fullmatch(text):
        number = float(text.replace(",", "."))
        return number if math.isfinite(number) else None
    if grouped := _GROUPED.fullmatch(text):
        return float(text.replace(grouped[1], "").replace(",", "."))
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
    return None


def _strip_unit(cell: str) -> str:
    if len(cell) > _MAX_CELL_LENGTH:
        return ""
    return _UNIT.sub("", cell) if cell[-1:].isalpha() else cell


def infer_decimal_separator(
    times: Iterable[str], other_cells: Iterable[str], separator: str
) -> str | None:
    """Return the decimal separator of a table's numbers, or None if it is ambiguous."""
    times = [_strip_unit(cell) for cell in times if cell and not isinstance(cell, NumericCell)]
    certain, uncertain = set(), set()
    for text in (
        *times,
        *(_strip_unit(cell) for cell in other_cells if not isinstance(cell, NumericCell)),
    ):
        if ambiguous := _AMBIGUOUS.fullmatch(text):
            uncertain.add(ambiguous[1])
        elif match := _PLAIN.fullmatch(text) or _GROUPED.fullmatch(text) or _CLOCK.fullmatch(text):
            certain.add(match.groups()[-1])
    if candidates := certain - {None}:
        return candidates.pop() if len(candidates) == 1 else None
    # If these were thousands separators, all times would be integers of at least 1,000 s.
    all_ambiguous = times and all(_AMBIGUOUS.fullmatch(text) for text in times)
    default = "," if separator == ";" else "."
    return (
        uncertain.pop()
        if uncertain == {default} or (len(uncertain) == 1 and all_ambiguous)
        else None
    )
