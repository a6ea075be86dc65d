"""Parse the cells of a deployments table. Each function raises TableError for an invalid cell."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from math import log10

from upcall.errors import TableError
from upcall.events.levels import CALIBRATION_RANGE_DB
from upcall.tables.dates import (
    ClockTime,
    compute_midnight_s,
    convert_day_number,
    parse_clock_time,
    parse_date_text,
)
from upcall.tables.numbers import parse_number
from upcall.util.utc import DAY_S

_METRES_PER_FOOT = 0.3048
_UNIT = re.compile(r"\s*(?:db.*|m|ft|v)$", re.IGNORECASE)
_COORDINATE = re.compile(
    r"([-+nsew]?)\s*(\d{1,3}(?:\.\d+)?)(?:[-\s°º˚d:]+(\d\d?(?:\.\d+)?)"
    r"(?:[-\s'\u2032\u2019:]+(\d\d?(?:\.\d+)?))?)?[\s°º˚'\"\u2032\u2033\u2019\u201d]*([nsew]?)"
)


def parse_quantity(cell: str, decimal_separator: str | None = "") -> float:
    """Parse a number with an optional unit. By default a single comma or point is decimal."""
    text = _UNIT.sub("", cell) if cell[-1:].isalpha() else cell
    if decimal_separator == "":
        decimal_separator = "," if "," in text else "."
    try:
        number = parse_number(text, decimal_separator)
    except TableError:
        raise TableError("the separator is ambiguous: omit any thousands separator") from None
    if number is None:
        raise TableError("expected a number")
    return number


def parse_depth_m(cell: str, unit: str, decimal_separator: str | None) -> float:
    is_feet = unit in ("ft", "feet") or cell.lower().endswith("ft")
    return abs(parse_quantity(cell, decimal_separator)) * (_METRES_PER_FOOT if is_feet else 1)


def parse_coordinate(cell: str, hemispheres: str, unit: str) -> float:
    """Parse degrees, minutes and seconds. `hemispheres` is "ns" or "ew"; `unit` may end in one."""
    if re.fullmatch(r"-?\d[.,]\d+[eE][-+]\d\d", cell):  # A spreadsheet's scientific format.
        cell = f"{parse_quantity(cell):.10f}"
    match = _COORDINATE.fullmatch(cell.lower().replace(",", "."))
    if match is None:
        raise TableError("expected degrees such as -70.25, 70.25 W or 70°15.0'W")
    prefix, degrees, minutes, seconds, suffix = match.groups("")
    marks = {prefix, suffix} - {"", "+"}
    if not marks and (stated := re.fullmatch(r"(?:.*deg(?:rees)?)?([sw])", unit)):
        marks = {stated[1]}
    if marks - {"-", *hemispheres} or (hemispheres[0] in marks and len(marks) > 1):
        raise TableError(f"expected a sign, or one of {' and '.join(hemispheres.upper())}")
    minutes_value, seconds_value = float(minutes or 0), float(seconds or 0)
    value = float(degrees) + minutes_value / 60 + seconds_value / 3600
    is_negative = bool(marks - {hemispheres[0]})
    if hemispheres == "ew" and not is_negative and 180 < value <= 360:
        return value - 360
    limit = 90 if hemispheres == "ns" else 180
    if value > limit or max(minutes_value, seconds_value) >= 60:
        raise TableError(f"expected at most {limit} degrees, with minutes and seconds below 60")
    return -value if is_negative else value


def parse_timezone(cell: str) -> tzinfo:
    """Parse a zone, or an offset in hours, to which a spreadsheet reduces +2."""
    from upcall.audio.filename_time import parse_zone  # Its package imports NumPy.

    if re.fullmatch(r"[-+]?1?\d(?:[.,]\d+)?", cell):
        minutes = round(60 * parse_quantity(cell))
        cell = f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    return parse_zone(cell)


def list_date_orders(cells: Iterable[str]) -> list[str]:
    """Return the orders of day and month in which every date in `cells` is valid."""
    dates = [text for cell in cells if (text := parse_date_text(cell))]
    orders = [o for o in ("dmy", "mdy") if all(compute_midnight_s(d, o) is not None for d in dates)]
    return orders or ["dmy", "mdy"]


def parse_time_s(cell: str, orders: list[str], zone: tzinfo | None, is_end: bool) -> float:
    """Parse a Unix time. An end without a time of day includes the whole date."""
    clock = parse_clock_time(cell)
    if clock is None and (date_text := parse_date_text(cell)):
        clock = ClockTime(date_text, 0)
    elif clock is None and re.fullmatch(r"\d{5}[.,]\d+", cell):
        clock = convert_day_number(parse_quantity(cell))
    if clock is None or not clock.date_text:
        raise TableError("expected a date such as 2026-03-01 or 2026-03-01 14:30")
    midnights_s = {compute_midnight_s(clock.date_text, order) for order in orders}
    if len(midnights_s) > 1 or (midnight_s := midnights_s.pop()) is None:
        raise TableError("the date is ambiguous or invalid: write it as YYYY-MM-DD")
    # A workbook stores a date as its midnight, so only a stated zone marks an exact midnight.
    is_whole_date = not clock.seconds and clock.utc_offset_s is None
    time_s = midnight_s + clock.seconds + DAY_S * (is_end and is_whole_date)
    if clock.utc_offset_s is None and zone:
        return datetime.fromtimestamp(time_s, UTC).replace(tzinfo=zone).timestamp()
    return time_s - (clock.utc_offset_s or 0)


def compute_calibration_db(values: Mapping[str, float]) -> float | None:
    """Return the level in dB re 1 uPa of a sample of 1.0. Makers differ in the sign they print."""
    if "calibration_db" in values:
        calibration_db = abs(values["calibration_db"])
    elif "sensitivity_db" in values:
        peak_volts = abs(values.get("peak_volts") or values.get("peak_to_peak_volts", 0) / 2)
        if not peak_volts:
            raise TableError(
                "sensitivity_db needs peak_volts, the converter's full scale: add it, "
                "or give an end-to-end value as calibration_db"
            )
        sensitivity_db = -abs(values["sensitivity_db"])
        calibration_db = 20 * log10(peak_volts) - sensitivity_db - values.get("gain_db", 0)
    else:
        return None
    low_db, high_db = CALIBRATION_RANGE_DB
    if not low_db <= calibration_db <= high_db:
        raise TableError(
            f"the calibration must be in [{low_db}, {high_db}] dB re 1 uPa at full scale, "
            f"got {calibration_db:g}"
        )
    return calibration_db
