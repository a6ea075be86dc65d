"""Alert on each buoy's first detection of a class and day that awaits review."""

import sqlite3
from dataclasses import replace

from upcall.deployments import Deployments
from upcall.util.utc import DAY_S
from upcall_bridge.shore.database.store import ShoreStore
from upcall_train.shore.alerts.database import (
    AlertDatabase,
    find_alert_of_day,
    read_checkpoint,
    write_checkpoint,
)
from upcall_train.shore.alerts.records import Alert, AlertKind
from upcall_train.shore.alerts.settings import AlertSettings
from upcall_train.shore.alerts.verdicts import RecentVerdicts, read_verdict_version
from upcall_train.shore.fleet.status import MAX_CLOCK_LEAD_S

MAX_AGE_S = DAY_S
_BATCH_ROWS = 500
_QUERY = """
    SELECT t.id, label, {columns}, display_name, clock_unset,
    min(coalesce(session_s, messages.received_s), messages.received_s) AS contact_s
    FROM {table} AS t JOIN buoys ON buoys.id = t.buoy_id JOIN messages ON messages.id = message_id
    JOIN payloads ON payloads.id = payload_id WHERE t.id > ? ORDER BY t.id LIMIT ?
"""
_SOURCES = (
    (AlertKind.DETECTION, "detections", "start_s, score"),
    (AlertKind.TALLY, "tallies", "last_s AS start_s, best_score AS score"),
)


class DetectionRule:
    def __init__(
        self,
        store: ShoreStore,
        database: AlertDatabase,
        settings: AlertSettings,
        deployments: Deployments,
    ) -> None:
        self._store, self._database = store, database
        self._settings, self._deployments = settings, deployments
        self._verdicts: RecentVerdicts | None = None

    def raise_alerts(self, now_s: float) -> bool:
        """Process one batch of the store's new rows, and return whether there were any."""
        row_count = 0
        for kind, table, columns in _SOURCES:
            with self._database.open_transaction() as connection:
                last_id = read_checkpoint(connection, table)
            with self._store.read() as store:
                query = _QUERY.format(table=table, columns=columns)
                rows = store.execute(query, [last_id, _BATCH_ROWS]).fetchall()
                if not rows:
                    (max_id,) = store.execute(f"SELECT ifnull(max(id), 0) FROM {table}").fetchone()
            if rows:
                self._process_rows(kind, table, rows, now_s)
            elif max_id < last_id:  # The store was restored from a backup, and will reuse ids.
                with self._database.open_transaction() as connection:
                    write_checkpoint(connection, table, max_id)
            row_count += len(rows)
        return row_count > 0

    def _process_rows(
        self, kind: AlertKind, table: str, rows: list[sqlite3.Row], now_s: float
    ) -> None:
        directory = self._store.directory
        if not self._verdicts or self._verdicts.version != read_verdict_version(directory):
            self._verdicts = RecentVerdicts(directory, now_s - MAX_AGE_S - DAY_S)
        with self._database.open_transaction() as connection:
            for row in rows:
                alert = self._build_alert(kind, row)
                deployment = self._deployments.find(buoy=alert.buoy, time=alert.time_s)
                if now_s - alert.time_s > MAX_AGE_S:
                    alert = Alert(AlertKind.BACKLOG, alert.buoy, now_s, alert.label)
                if _is_needed(connection, alert, deployment.site, self._verdicts):
                    self._database.add_alert(connection, alert, now_s)
            write_checkpoint(connection, table, rows[-1]["id"])

    def _build_alert(self, kind: AlertKind, row: sqlite3.Row) -> Alert:
        time_s, detail = row["start_s"], f"score {row['score']:.2f}"
        age_s = row["contact_s"] - time_s
        if age_s < -MAX_CLOCK_LEAD_S or (row["clock_unset"] and age_s > MAX_AGE_S):
            time_s, detail = row["contact_s"], f"{detail}, time of arrival: the clock is wrong"
        is_urgent = self._settings.is_urgent(row["label"])
        return Alert(kind, row["display_name"], time_s, row["label"], detail, is_urgent)


def _is_needed(
    connection: sqlite3.Connection, alert: Alert, site: str, verdicts: RecentVerdicts
) -> bool:
    last = find_alert_of_day(connection, alert)
    if alert.kind == AlertKind.BACKLOG:
        return not last
    if find_alert_of_day(connection, replace(alert, kind=AlertKind.DAY_DETECTED, buoy=site)):
        return False
    if alert.kind == AlertKind.TALLY:
        return not (last or find_alert_of_day(connection, replace(alert, kind=AlertKind.DETECTION)))
    # A verdict allows another alert, so that a rejected false alarm cannot hide a later whale.
    if last and not verdicts.has_verdict(alert.buoy, alert.label, last["time_s"]):
        return False
    return not verdicts.has_verdict(alert.buoy, alert.label, alert.time_s)
