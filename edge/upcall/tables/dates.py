"""Parse dates and clock times: text, Unix times and spreadsheet day numbers."""

import calendar
import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from upcall.util.utc import DAY_S

DATE_ORDERS = ("dmy", "mdy", "ymd")
MIN_UNIX_TIME_S = 3e8  # 1979. No recording is this long.

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_DAY_NUMBER_EPOCHS = (25_569, 719_529)  # 1970-01-01 in Excel and in MATLAB.
_MAX_DAY_COUNT = 47_482  # From 1970 to 2100.
_MAX_CELL_LENGTH = 64
_MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>\d{4}[-/._]\d\d?[-/._]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)|(?:19|20)\d{6}"
    rf"|{_DAY}[-/ ]?{_MONTH}[-/, ]*(?:\d{{4}}|\d\d)|{_MONTH}[-/ ]{_DAY}[-/, ]+\d{{4}}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?)"
)
_ZONE = (
    r"\s*(?P<meridiem>[ap]\.?m\.?)?\s*(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<zone_hours>[01]?\d)(?::?(?P<zone_minutes>[0-5]\d))?)?"
)
_TIME_OF_DAY = re.compile(
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?" + _ZONE,
    re.IGNORECASE,
)
_DATE_ONLY = re.compile(_DATE + r"(?:[T ]00:00(?::00(?:\.0+)?)?Z?)?", re.IGNORECASE)
_DATE_TIME = re.compile(
    _DATE + r"(?:[T_-]|,?\s+|(?<=\d{8}))(?P<hour>[01]\d|2[0-3]|\d(?=:))[-:._]?(?P<minute>[0-5]\d)"
    r"(?:[-:._]?(?P<second>[0-5]\d(?:[.,]\d+)?))?" + _ZONE,
    re.IGNORECASE,
)


class ClockTime(NamedTuple):
    """A date and time whose day and month order may be unresolved.

    `date_text` is empty for a time of day. `seconds` count from that date's midnight.
    `utc_offset_s` is None if no zone is stated.
    """

    date_text: str
    seconds: float
    utc_offset_s: int | None = None


def is_date(cell: str) -> bool:
    return bool(_DATE_ONLY.fullmatch(cell))


def is_date_time(cell: str) -> bool:
    return len(cell) <= _MAX_CELL_LENGTH and bool(_DATE_TIME.fullmatch(cell))


def is_time_of_day(cell: str) -> bool:
    return len(cell) <= _MAX_CELL_LENGTH and bool(_TIME_OF_DAY.fullmatch(cell))


def parse_date_text(cell: str) -> str | None:
    """Return the date in a cell that contains a date, with or without a time."""
    match = _DATE_ONLY.fullmatch(cell) or _DATE_TIME.fullmatch(cell[:_MAX_CELL_LENGTH])
    if match is None and cell.isdecimal() and (day := convert_day_number(float(cell))):
        return date.fromordinal(_EPOCH_ORDINAL + int(day.seconds // DAY_S)).isoformat()
    return match["date"] if match else None


def parse_clock_time(cell: str) -> ClockTime | None:
    """Parse a date and time, or a time of day. Return None if `cell` is neither."""
    if len(cell) > _MAX_CELL_LENGTH:
        return None
    if match := _DATE_TIME.fullmatch(cell):
        date_text = match["date"]
    elif match := _TIME_OF_DAY.fullmatch(cell):
        date_text = ""
    else:
        return None
    hour = int(match["hour"])
    if meridiem := match["meridiem"]:
        hour = hour % 12 + 12 * (meridiem[0] in "pP")
    utc_offset_s = 0 if match["utc"] else None
    if match["sign"]:
        minutes = 60 * int(match["zone_hours"]) + int(match["zone_minutes"] or 0)
        utc_offset_s = -60 * minutes if match["sign"] == "-" else 60 * minutes
    second = float((match["second"] or "0").replace(",", "."))
    return ClockTime(date_text, 3600 * hour + 60 * int(match["minute"]) + second, utc_offset_s)


def convert_day_number(number: float) -> ClockTime | None:
    """Convert an Excel or MATLAB day number. Return None unless it is from 1970 to 2100."""
    for epoch in _DAY_NUMBER_EPOCHS:
        if 0 <= number - epoch < _MAX_DAY_COUNT:
            # Eight decimals, as spreadsheets export, resolve about a millisecond.
            return ClockTime("1970-01-01", round((number - epoch) * DAY_S, 3))
    return None


def convert_unix_time(number: float) -> ClockTime | None:
    """Convert seconds or milliseconds since 1970. Return None unless it is from 1979 to 2100."""
    for seconds in (number, number / 1000):
        if MIN_UNIX_TIME_S <= seconds < _MAX_DAY_COUNT * DAY_S:
            return ClockTime("1970-01-01", seconds, 0)
    return None


@lru_cache(maxsize=16_384)
def compute_midnight_s(date_text: str, order: str) -> int | None:
    """Return the seconds from 1970 to a date's midnight, or None if it is invalid in `order`.

    `order` is ignored if the date has a leading four-digit year or a month name.
    """
    parts = re.findall(r"\d+", date_text)
    if month_name := re.search(_MONTH, date_text, re.IGNORECASE):
        parts.insert(1, str(_MONTHS[month_name[0][:3].lower()]))
        order = "dmy"
    elif len(parts) == 1:
        parts = [date_text[:4], date_text[4:6], date_text[6:]]
    if len(parts[0]) == 4:
        order = "ymd"
    values = dict(zip(order, map(int, parts), strict=True))
    year, month, day = values["y"], values["m"], values["d"]
    if year < 100:
        year += 1900 if year >= 69 else 2000
    if not (1900 <= year < 2200 and 1 <= month <= 12):
        return None
    if not 1 <= day <= calendar.monthrange(year, month)[1]:
        return None
    return (date(year, month, day).toordinal() - _EPOCH_ORDINAL) * DAY_S
