"""How much may be spent, and when. The cap holds over any 24 hours, not only the calendar day."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from upcall.util.utc import DAY_S
from upcall_bridge.wire.messages import MAX_MESSAGE_BYTES

UNIT_BYTES = 50
MAX_MESSAGE_UNITS = math.ceil(MAX_MESSAGE_BYTES / UNIT_BYTES)
MIN_HEARTBEAT_UNITS = 2
_AUTOMATIC_EVIDENCE_FRACTION = 0.25  # Of the allowance.


def count_billing_units(size_bytes: int) -> int:
    """Return what a message costs. An empty one, which is a mailbox check, is not free."""
    return max(1, math.ceil(size_bytes / UNIT_BYTES))


class Charge(NamedTuple):
    time_s: float
    units: int
    from_reserve: bool = False
    is_evidence: bool = False

    def to_record(self) -> dict[str, float]:
        return {
            "time_s": self.time_s,
            "units": self.units,
            "from_reserve": self.from_reserve,
            "is_evidence": self.is_evidence,
        }


class RemainingBudget(NamedTuple):
    """The units left: for heartbeats, for all else, and for all else at the pace of a day.

    `evidence_units` were spent on evidence. They reduce `allowance`, but not the pace.
    """

    reserve: int
    allowance: int
    paced: int
    evidence_units: int = 0


class Budget:
    """A day's units, split into a reserve that only heartbeats use and an allowance.

    Heartbeats are spaced out until they take at most a quarter, but there is one every day.
    """

    def __init__(self, daily_units: int, heartbeat_hours: float, heartbeat_units: int) -> None:
        # A heartbeat lists every class only if that leaves room for four of them a day.
        self.max_heartbeat_units = min(
            max(daily_units // 16, MIN_HEARTBEAT_UNITS), MAX_MESSAGE_UNITS
        )
        self.heartbeat_units = heartbeat_units = min(heartbeat_units, self.max_heartbeat_units)
        affordable = daily_units // (4 * heartbeat_units)
        self.heartbeat_s = max(heartbeat_hours * 3600, DAY_S / max(affordable, 1))
        spare_attempts = min(affordable, 1)
        self.reserve = heartbeat_units * (
            math.ceil(round(DAY_S / self.heartbeat_s, 6)) + spare_attempts
        )
        self.allowance = daily_units - self.reserve
        self.burst = math.ceil(self.allowance / 2)

    def compute_remaining(self, newest_first: Iterable[Charge], now_s: float) -> RemainingBudget:
        """Pacing lets half of the allowance go at once and spreads the rest over the day.

        Without it a noisy morning would leave nothing for a whale in the afternoon.
        """
        reserve, spent, paced, evidence_units = self.reserve, 0, self.burst, 0
        # Paced messages leave these units unspent, so that a flood of one class does not delay
        # another's first call. After evidence the cap is reached earlier, so more are needed.
        first_call_units: float = min(self.allowance // 16, 4)
        for charge in newest_first:
            if (age_s := now_s - charge.time_s) >= DAY_S:
                break
            if charge.from_reserve:
                reserve -= charge.units
            elif charge.is_evidence:
                evidence_units += charge.units
                first_call_units += charge.units * (1 - age_s / DAY_S)
            else:
                spent += charge.units
                earned = int((self.allowance - self.burst) * age_s / DAY_S)
                paced = min(paced, self.burst + earned - spent)
        allowance = self.allowance - spent - evidence_units
        paced = min(paced, allowance - min(int(first_call_units), self.allowance // 4))
        return RemainingBudget(reserve, allowance, paced, evidence_units)

    def can_afford_evidence(self, remaining: RemainingBudget, *, is_commanded: bool) -> bool:
        """Evidence must leave a burst for detections. Automatic evidence also has a daily limit."""
        max_units = self.allowance * (1 if is_commanded else _AUTOMATIC_EVIDENCE_FRACTION)
        return (
            remaining.allowance - MAX_MESSAGE_UNITS >= self.burst
            and remaining.evidence_units + MAX_MESSAGE_UNITS <= max_units
        )
