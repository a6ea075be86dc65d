"""The buoy's estimate of UTC, as an offset from a monotonic clock."""

import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from upcall.buoy.state import State
from upcall.buoy.state_file import StateFileFormat
from upcall.errors import UpcallError

MIN_UTC_S = 1_735_689_600  # 2025. A receiver with no fix reports 1970, 1980 or 2000.
_MAX_UTC_S = 4_102_444_800  # 2100
TOLERANCE_S = 1.5  # Controllers report the time in whole seconds.


class ClockOffset(NamedTuple):
    """Unix time minus uptime."""

    seconds: float
    trusted: bool


_TIME_FILE = StateFileFormat(
    "offset_s_by_boot", lambda offsets: {boot: float(s) for boot, s in offsets.items()}
)


def get_uptime_s() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@cache
def get_boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _is_disciplined() -> bool:
    """Return whether the kernel reports that NTP or GPS is disciplining the system clock."""
    import ctypes

    # A zeroed struct timex only reads. States 0 to 4 are synchronised; 5 is TIME_ERROR.
    return bool(0 <= ctypes.CDLL(None).adjtimex(ctypes.create_string_buffer(512)) < 5)


def _read_given_offset(state: State) -> ClockOffset | None:
    with suppress(UpcallError, OSError):
        offset_s = (_TIME_FILE.read(state.time) or {}).get(get_boot_id())
        if offset_s is not None and MIN_UTC_S <= offset_s + get_uptime_s() < _MAX_UTC_S:
            return ClockOffset(offset_s, True)
    return None


def read_offset(state: State) -> ClockOffset:
    """Use a time given during this boot if there is one, or else the system clock."""
    return _read_given_offset(state) or ClockOffset(time.time() - get_uptime_s(), _is_disciplined())


def get_utc_time(state: State) -> tuple[float, bool]:
    """Return Unix time as the log has it, and whether it is trusted."""
    offset = read_offset(state)
    return get_uptime_s() + offset.seconds, offset.trusted


def give_time(state: State, utc_s: float) -> None:
    """Set the current time. This boot's rows are corrected; the system clock is not changed."""
    if not MIN_UTC_S <= utc_s < _MAX_UTC_S:
        raise UpcallError(f"Unix time {utc_s:.0f} is not between 2025 and 2100: wait for a fix")
    offset_s, known = utc_s - get_uptime_s(), _read_given_offset(state)
    if known is None or abs(known.seconds - offset_s) > TOLERANCE_S:
        _TIME_FILE.write(state.time, {get_boot_id(): offset_s})
