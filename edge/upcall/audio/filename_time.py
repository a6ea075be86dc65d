"""Parse the start time that a recorder writes into a file name."""

import os
import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

from upcall.errors import UpcallError

_ZONE = (
    r"(?:(?:[-_ ]?(?:UTC|GMT)|[_ ]|(?=\+)"
    # A bare "-0400" could be a file index, so it needs a "T" in the time, a fraction or a colon.
    r"|(?(iso)|(?(fraction)|(?=-\d\d:))))"
    r"(?P<sign>[+-])(?P<hours>0\d|1[0-4]|(?<=[CT][+-])\d)(?:[-_:]?(?P<minutes>00|30|45))?(?!\d)"
    r"(?(minutes)|(?![A-Za-z]))"
    r"|(?P<utc>_?Z|[-_ ]?(?:UTC|GMT)(?![+-]\d))(?![A-Za-z]))?"
)
_FRACTION = (
    # After "_", six digits could be an end time or a serial number, unless a zone follows them or
    # "_" also separates the seconds.
    r"(?:(?:[.,]|_(?=\d{3}(?!\d)|\d{6}(?:Z|[+-]\d\d:?(?:00|30|45)(?!\d)))|(?<=_\d\d)_(?=\d{6}(?!\d)))"
    r"(?P<fraction>\d{1,9}))?(?!\d)"
)
_FOUR_DIGIT_YEAR = re.compile(
    r"(?<!\d)(?P<year>(?:19|20)\d\d)(?P<a>[-_.]?)(?P<month>\d\d)(?P=a)(?P<day>\d\d)"
    r"(?:(?P<iso>T)|[-_. $]?)(?P<hour>\d\d)(?P<b>[-_.:]?)(?P<minute>\d\d)(?P=b)(?P<second>\d\d)"
    + _FRACTION
    + _ZONE
)
_YEAR_TO_MINUTE = r"(?:19|20)\d\d(?:0[1-9]|1[012])(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])[0-5]\d"
_TWO_DIGIT_YEAR_FIELDS = (
    r"(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:(?P<iso>T)|[-_]?)"
    r"(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)" + _FRACTION + _ZONE
)
_TWO_DIGIT_YEAR = re.compile(
    # Twelve digits from "20" on could be year to minute, unless a SoundTrap's serial precedes them.
    rf"(?<!\d)(?:(?<=\d{{3}}\.)|(?<=\d{{8}}_)|(?!{_YEAR_TO_MINUTE})){_TWO_DIGIT_YEAR_FIELDS}"
)
_SANCTSOUND = re.compile(r"(?<=_)" + _TWO_DIGIT_YEAR_FIELDS)
_AMBIGUOUS_OFFSET = re.compile(r"\d{6}(-(?:0[1-9]|1[0-2])(?:00|30))\.[A-Za-z]")
_HEXADECIMAL = re.compile(r"(?=\d*[A-F])[56][0-9A-F]{7}(?=\.WAV$)", re.IGNORECASE)
_CLIP = re.compile(r"_\d+\.\d{3}s_ch\d+_")  # An exported clip's name has its recording's time.
_ZONE_OPTION_OFFSET = re.compile(r"(?:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", re.IGNORECASE)


class FilenameTimestamp(NamedTuple):
    """`time` has a zone only if the name gives one. `remainder` is the name without the time."""

    time: datetime
    remainder: str


def parse_filename_timestamp(file: str | os.PathLike[str]) -> FilenameTimestamp | None:
    name = os.path.basename(file)  # noqa: PTH119 - A Path would dominate the run time.
    if _HEXADECIMAL.match(name):
        return FilenameTimestamp(datetime.fromtimestamp(int(name[:8], 16), UTC), name[8:])
    if _CLIP.search(name):
        return None
    is_sanctsound = name.lower().startswith("sanctsound")
    for pattern in (_FOUR_DIGIT_YEAR, _SANCTSOUND if is_sanctsound else _TWO_DIGIT_YEAR):
        for match in pattern.finditer(name):
            try:
                return FilenameTimestamp(
                    _build_datetime(match), name[: match.start()] + name[match.end() :]
                )
            except ValueError:  # The digits are not a valid date.
                continue
    return None


def find_ambiguous_offset(file: str) -> str | None:
    """Return a suffix such as "-0400" that could be a UTC offset or a file index."""
    match = _AMBIGUOUS_OFFSET.search(os.path.basename(file))  # noqa: PTH119
    return match[1] if match else None


def _build_datetime(match: re.Match[str]) -> datetime:
    year, month, day, hour, minute, second = map(
        int, match.group("year", "month", "day", "hour", "minute", "second")
    )
    if year < 100:
        year += 1900 if year >= 69 else 2000
    microsecond = int((match["fraction"] or "")[:6].ljust(6, "0"))
    zone = UTC if match["utc"] else None
    if match["sign"]:
        zone = build_fixed_zone(*match.group("sign", "hours", "minutes"))
    return datetime(year, month, day, hour, minute, second, microsecond, zone)


def build_fixed_zone(sign: str, hours: str, minutes: str | None) -> timezone:
    offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
    return timezone(-offset if sign == "-" else offset)


def convert_to_utc(time: datetime, zone: tzinfo | None) -> datetime | None:
    """Return None if the zone is unknown, or if daylight saving repeats or skips `time`."""
    if time.tzinfo is None:
        time = time.replace(tzinfo=zone)
        if zone is None or time.utcoffset() != time.replace(fold=1).utcoffset():
            return None
    return time.astimezone(UTC)


def parse_start_time(file: str | os.PathLike[str], zone: tzinfo | None = None) -> datetime | None:
    """Return the time in a file's name, in UTC. `zone` applies to names that state none.

    `read_timeline` also reads the recorder's metadata, and gives the times after gaps.
    """
    timestamp = parse_filename_timestamp(file)
    return convert_to_utc(timestamp.time, zone) if timestamp else None


def parse_zone(text: str) -> tzinfo:
    """Parse a zone such as "UTC", "-05:00" or "America/New_York"."""
    if text.upper() in ("UTC", "GMT", "Z", "0"):
        return UTC
    if offset := _ZONE_OPTION_OFFSET.fullmatch(text):
        return build_fixed_zone(*offset.groups())
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(text)
    except (KeyError, ValueError, OSError):
        raise UpcallError(
            f"{text!r} is not a time zone: give UTC, an offset such as -05:00, "
            "or a name such as America/New_York"
        ) from None
