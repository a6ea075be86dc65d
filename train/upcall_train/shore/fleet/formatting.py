"""The text of the values on the fleet's pages."""

import shlex
import sqlite3
from datetime import UTC, datetime

from upcall.util.utc import DAY_S, format_unix_time
from upcall_bridge.wire.records import Address
from upcall_train.shore.fleet.position import Fix


def format_duration(duration_s: float) -> str:
    for unit, unit_s, min_s in (("d", DAY_S, 2 * DAY_S), ("h", 3600, 5400), ("min", 60, 90)):
        if duration_s >= min_s:
            return f"{duration_s / unit_s:.0f} {unit}"
    return f"{max(duration_s, 0):.0f} s"


def format_time(unix_s: float, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromtimestamp(unix_s, UTC).strftime(pattern)


def format_fix(fix: Fix) -> str:
    """Give no more decimals than the source justifies."""
    decimal_count = 2 if fix.error_km else 4
    latitude = f"{abs(fix.latitude_deg):.{decimal_count}f}°{'S' if fix.latitude_deg < 0 else 'N'}"
    longitude = (
        f"{abs(fix.longitude_deg):.{decimal_count}f}°{'W' if fix.longitude_deg < 0 else 'E'}"
    )
    return f"{latitude} {longitude}"


def format_command(address: Address, *arguments: str) -> str:
    """Quote for a POSIX shell, because the buoy chooses its name and its labels."""
    separator = ["--"] if address.name.startswith("-") else []
    return shlex.join(["upcall", "command", *separator, str(address), *arguments])


def format_evidence_command(address: Address, detection: sqlite3.Row) -> str:
    options = f"--label={detection['label']}", f"--channel={detection['channel']}"
    return format_command(address, "evidence", format_unix_time(detection["start_s"]), *options)
