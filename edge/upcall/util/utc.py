"""Format and parse UTC times."""

from datetime import UTC, datetime, timedelta

HOUR_S = 3600
DAY_S = 86_400
_HALF_MILLISECOND = timedelta(microseconds=500)


def format_utc(time: datetime | None) -> str:
    """Return ISO 8601 to the nearest millisecond, or an empty string for None."""
    if time is None:
        return ""
    return (time.astimezone(UTC) + _HALF_MILLISECOND).isoformat(timespec="milliseconds")[:-6] + "Z"


def format_unix_time(unix_s: float) -> str:
    return format_utc(datetime.fromtimestamp(unix_s, UTC))


def parse_utc(text: str) -> datetime:
    """Parse ISO 8601, as UTC unless it states a zone. Raises ValueError."""
    time = datetime.fromisoformat(text.strip().upper())
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
