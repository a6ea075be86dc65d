"""The duty cycle's schedule."""

from math import inf
from typing import NamedTuple

from upcall.buoy.settings import Settings


class DutyPhase(NamedTuple):
    is_paused: bool
    end_s: float  # An uptime.


def get_duty_phase(settings: Settings, now_s: float, start_s: float, offset_s: float) -> DutyPhase:
    """Return the phase at the uptime `now_s`. `offset_s` is Unix time minus uptime.

    Each period listens first. Unless they are aligned to UTC, periods count from the run's
    `start_s`, so that a buoy that keeps restarting still analyses audio.
    """
    listen_s, period_s = settings.listen_s, settings.period_s
    if not (listen_s and period_s and listen_s < period_s):
        return DutyPhase(False, inf)
    # The remainder keeps the precision that a sum with a Unix time would lose.
    origin_s = -(offset_s % period_s) if settings.align_duty_cycle else start_s
    cycle_count, phase_s = divmod(now_s - origin_s, period_s)
    is_paused = phase_s >= listen_s
    end_s = cycle_count * period_s + (period_s if is_paused else listen_s)
    return DutyPhase(is_paused, origin_s + end_s)
