"""Each buoy's condition, from its latest messages. No decision depends on the buoy's clock."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from upcall.buoy.log.records import Fault
from upcall.buoy.settings import Settings
from upcall.util.utc import DAY_S
from upcall_bridge.service.budget import MIN_HEARTBEAT_UNITS, Budget
from upcall_bridge.shore.database.buoys import get_address
from upcall_bridge.wire.records import Address
from upcall_train.results.shore_queries import BUOYS_QUERY
from upcall_train.shore.fleet.config import FleetConfig
from upcall_train.shore.fleet.position import Position, read_position

_HEARTBEAT_COUNT = 25
_MIN_PERIOD_COUNT = 3
_MAX_INTERVAL_S = 7 * DAY_S  # The limit of a buoy's heartbeat_hours.
_MIN_DEAF_PERIOD_S = 600
MAX_CLOCK_LEAD_S = 600
_HEARTBEATS_QUERY = """
    SELECT h.*, received_s, clock_unset FROM heartbeats AS h
    JOIN messages ON messages.id = message_id WHERE h.buoy_id = ? ORDER BY h.{} DESC LIMIT ?
"""


@dataclass(frozen=True)
class BuoyStatus:
    """`heartbeat` is the latest row of `heartbeats`, with `received_s` and `clock_unset`.

    A buoy that is not `is_active` was renumbered or is outside its deployment's dates. It is never
    silent, deaf or adrift.
    """

    id: int
    name: str
    address: Address
    site: str
    is_active: bool
    last_contact_s: float
    heartbeat: sqlite3.Row | None
    heartbeat_interval_s: float
    position: Position
    is_silent: bool
    is_deaf: bool
    is_adrift: bool
    has_low_battery: bool

    @property
    def faults(self) -> list[str]:
        bits = self.heartbeat["faults"] if self.heartbeat else 0
        return Fault(bits).list_names() if bits else []

    def list_problems(self) -> list[str]:
        """Return what needs attention, most serious first."""
        row = self.heartbeat
        conditions: dict[str, object] = {
            "adrift": self.is_adrift,
            "silent": self.is_silent,
            "not hearing": self.is_deaf,
            "low battery": self.has_low_battery,
            # A clock that is behind cannot be told from a delayed message.
            "clock ahead": row and row["time_s"] > row["received_s"] + MAX_CLOCK_LEAD_S,
            "clock unconfirmed": row and row["clock_unset"],
            **dict.fromkeys(self.faults, True),
        }
        return [name for name, is_present in conditions.items() if is_present and self.is_active]


def read_statuses(
    connection: sqlite3.Connection, config: FleetConfig, now_s: float
) -> list[BuoyStatus]:
    """Return the status of every buoy. Those that need attention come first."""
    buoys = connection.execute(BUOYS_QUERY).fetchall()
    statuses = [read_status(connection, buoy, config, now_s) for buoy in buoys]
    return sorted(
        statuses,
        key=lambda s: (
            not s.is_active, not s.is_adrift, not s.is_silent, not s.is_deaf,
            not s.list_problems(), s.name.casefold(),
        ),
    )  # fmt: skip


def read_status(
    connection: sqlite3.Connection, buoy: sqlite3.Row, config: FleetConfig, now_s: float
) -> BuoyStatus:
    """`buoy` is a row of BUOYS_QUERY."""
    # A restored buoy repeats sequence numbers, so only the order of arrival is valid for it.
    query = _HEARTBEATS_QUERY.format("id" if buoy["has_copies"] else "sequence")
    heartbeats = connection.execute(query, [buoy["id"], _HEARTBEAT_COUNT]).fetchall()
    latest = heartbeats[0] if heartbeats else None
    deployment = config.deployments.find(buoy=buoy["display_name"], site=buoy["site"], time=now_s)
    is_active = deployment.is_deployed and not buoy["is_replaced"]
    interval_s = estimate_interval_s(heartbeats)
    position = read_position(connection, buoy["id"], latest, deployment, config.watch_radius_km)
    battery_v = latest["battery_v"] if latest else None
    return BuoyStatus(
        id=buoy["id"],
        name=buoy["display_name"],
        address=get_address(buoy),
        site=deployment.site,
        is_active=is_active,
        last_contact_s=buoy["last_contact_s"],
        heartbeat=latest,
        heartbeat_interval_s=interval_s,
        position=position,
        is_silent=is_active
        and now_s - buoy["last_contact_s"] > config.silent_intervals * interval_s,
        is_deaf=is_active and latest is not None and _reports_deafness(latest),
        is_adrift=is_active and position.is_adrift,
        has_low_battery=battery_v is not None and battery_v < config.min_battery_v,
    )


def estimate_interval_s(heartbeats: Sequence[sqlite3.Row]) -> float:
    """Return the time between scheduled heartbeats. `heartbeats` has the newest first."""
    periods_s = sorted(
        row["period_s"]
        for row, previous in pairwise(heartbeats)
        # A command or a new fault causes an extra heartbeat.
        if row["command_number"] == previous["command_number"]
        and not row["faults"] & ~previous["faults"]
    )
    if len(periods_s) < _MIN_PERIOD_COUNT:
        interval_s = max([Settings.heartbeat_hours * 3600, *periods_s])
    elif heartbeats[0]["duty_percent"] < 100:
        # The buoy may be powered off between listening periods. One long period is an outage.
        interval_s = periods_s[-2]
    else:
        interval_s = median_high(periods_s[:-1])
    if heartbeats and (budget_units := heartbeats[0]["budget_units"]):
        interval_s = Budget(budget_units, interval_s / 3600, MIN_HEARTBEAT_UNITS).heartbeat_s
    return float(min(max(interval_s, 1), _MAX_INTERVAL_S))


def _reports_deafness(heartbeat: sqlite3.Row) -> bool:
    """The buoy does not set NOT_HEARING during a pause of its duty cycle."""
    expects_effort = (
        heartbeat["duty_percent"] >= 100 and heartbeat["period_s"] >= _MIN_DEAF_PERIOD_S
    )
    return bool(
        heartbeat["faults"] & Fault.NOT_HEARING or (expects_effort and not heartbeat["effort_s"])
    )
