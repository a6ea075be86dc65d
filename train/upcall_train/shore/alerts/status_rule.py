"""Alert when a buoy becomes silent, deaf or adrift."""

import sqlite3
from collections.abc import Iterator

from upcall.util.utc import DAY_S
from upcall_bridge.shore.database.store import ShoreStore
from upcall_train.shore.alerts.database import (
    AlertDatabase,
    find_last_alert,
    read_checkpoint,
    write_checkpoint,
)
from upcall_train.shore.alerts.records import Alert, AlertKind
from upcall_train.shore.alerts.text import format_minute
from upcall_train.shore.fleet.config import FleetConfig
from upcall_train.shore.fleet.status import BuoyStatus, read_statuses

MIN_REPEAT_S = DAY_S
MAX_GRACE_S = 6 * 3600
_MIN_OUTAGE_S = 30


class StatusRule:
    def __init__(self, store: ShoreStore, database: AlertDatabase, config: FleetConfig) -> None:
        self._store, self._database, self._config = store, database, config

    def raise_alerts(self, now_s: float) -> bool:
        """Return whether any was raised. One transaction puts them all in the same digest."""
        with self._store.read() as store:
            statuses = read_statuses(store, self._config, now_s)
        faults = {
            (alert.kind, alert.buoy): alert
            for status in statuses
            for alert in _list_faults(status, now_s)
        }
        has_raised = False
        with self._database.open_transaction() as connection:
            is_in_grace_period = _update_grace_period(connection, now_s)
            alerted = set(map(tuple, connection.execute("SELECT kind, buoy FROM conditions")))
            connection.executemany(
                "DELETE FROM conditions WHERE kind = ? AND buoy = ?", alerted - faults.keys()
            )
            for key, alert in faults.items():
                if key in alerted or (alert.kind == AlertKind.SILENT and is_in_grace_period):
                    continue
                # A fault that returns sooner is alerted later, if it is still present then.
                if not find_last_alert(connection, alert, now_s - MIN_REPEAT_S, now_s + 1):
                    connection.execute("INSERT INTO conditions (kind, buoy) VALUES (?, ?)", key)
                    self._database.add_alert(connection, alert, now_s)
                    has_raised = True
        return has_raised


def _list_faults(status: BuoyStatus, now_s: float) -> Iterator[Alert]:
    if status.is_adrift:
        position = status.position
        assert position.fix
        detail = (
            f"{position.drift_km:.1f} km from its station, at "
            f"{position.fix.latitude_deg:.4f}, {position.fix.longitude_deg:.4f}"
        )
        yield Alert(AlertKind.ADRIFT, status.name, now_s, detail=detail)
    if status.is_silent:
        detail = f"last contact {format_minute(status.last_contact_s)}"
        yield Alert(AlertKind.SILENT, status.name, now_s, detail=detail)
    if status.is_deaf:
        yield Alert(AlertKind.DEAF, status.name, now_s, detail=", ".join(status.faults))


def _update_grace_period(connection: sqlite3.Connection, now_s: float) -> bool:
    """Return whether buoys may be silent only because the service was down.

    Providers retry with exponential back-off, so a post can be late by the outage's length again.
    """
    outage_s = now_s - (read_checkpoint(connection, "status_check_s") or now_s)
    end_s = read_checkpoint(connection, "grace_end_s")
    if outage_s >= _MIN_OUTAGE_S:
        end_s = max(end_s, now_s + min(outage_s, MAX_GRACE_S))
        write_checkpoint(connection, "grace_end_s", end_s)
    write_checkpoint(connection, "status_check_s", now_s)
    return 0 < end_s - now_s <= MAX_GRACE_S + 1
