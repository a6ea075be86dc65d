"""Group one destination's alerts into notifications, send them, and retry failures."""

import logging
import sqlite3
import time
import uuid
from typing import Protocol

from upcall.util.sqlite import insert_row
from upcall.util.utc import DAY_S
from upcall_train.shore.alerts.database import AlertDatabase, convert_to_alert
from upcall_train.shore.alerts.records import DeliveryError, Notification

URGENT_INTERVAL_S = 3  # Merges a burst, such as a broker's queue after an outage.
FIRST_RETRY_S = 2
MAX_RETRY_S = 300
MAX_RETRY_AFTER_S = 3600

logger = logging.getLogger(__name__)


class Destination(Protocol):
    @property
    def name(self) -> str:
        """Identifies its queue, and is safe to log."""

    def send_notification(self, notification: Notification) -> None:
        """Return once the receiver has accepted it, or raise DeliveryError."""


class Dispatcher:
    """Each runs on its own thread, so that a failing destination delays no other."""

    def __init__(
        self, database: AlertDatabase, destination: Destination, digest_interval_s: float
    ) -> None:
        self._database, self._destination, self._name = database, destination, destination.name
        self._digest_interval_s = digest_interval_s

    def send_next(self, now_s: float) -> bool:
        """Attempt the first notification that is due, and return whether one was delivered."""
        # A notification is committed before it is sent, so a repeat after a kill is identical.
        with self._database.open_transaction() as connection:
            for is_urgent in (True, False):
                if self._is_due(connection, now_s, is_urgent=is_urgent):
                    self._create_notification(connection, now_s, is_urgent=is_urgent)
            # An attempt beyond the longest delay means that the clock was set back.
            row = connection.execute(
                "SELECT * FROM notifications WHERE destination = ? AND sent_s IS NULL "
                "AND next_attempt_s NOT BETWEEN ? AND ? "
                "ORDER BY is_urgent DESC, next_attempt_s, id LIMIT 1",
                [self._name, now_s + 0.001, now_s + 2 * MAX_RETRY_AFTER_S],
            ).fetchone()
            if not row:
                return False
            notification = _read_notification(connection, row)
            # If the disk is full this fails, and nothing is sent that could not be recorded.
            retry_s = min(FIRST_RETRY_S * 2 ** min(row["attempt_count"], 20), MAX_RETRY_S)
            connection.execute(
                "UPDATE notifications SET attempt_count = attempt_count + 1, next_attempt_s = ? "
                "WHERE id = ?",
                [now_s + retry_s, row["id"]],
            )
        start_s = time.monotonic()
        try:
            self._destination.send_notification(notification)
        except DeliveryError as error:
            delay_s = max(retry_s, min(error.retry_after_s, MAX_RETRY_AFTER_S))
            self._record_failure(row, error, now_s + time.monotonic() - start_s + delay_s)
            return False
        with self._database.open_transaction() as connection:
            connection.execute(
                "UPDATE notifications SET sent_s = ?, error_message = NULL WHERE id = ?",
                [now_s, row["id"]],
            )
        return True

    def _record_failure(
        self, row: sqlite3.Row, error: DeliveryError, next_attempt_s: float
    ) -> None:
        if str(error) != row["error_message"]:
            logger.warning("An alert to %s failed, and will be retried: %s", self._name, error)
        with self._database.open_transaction() as connection:
            connection.execute(
                "UPDATE notifications SET next_attempt_s = ?, error_message = ? WHERE id = ?",
                [next_attempt_s, str(error), row["id"]],
            )

    def _is_due(self, connection: sqlite3.Connection, now_s: float, *, is_urgent: bool) -> bool:
        last = connection.execute(
            "SELECT created_s, sent_s FROM notifications WHERE destination = ? AND is_urgent = ? "
            "ORDER BY created_s DESC LIMIT 1",
            [self._name, is_urgent],
        ).fetchone()
        if not last:
            return True
        # Alerts accumulate behind an undelivered digest, but it may never be accepted.
        digest_interval_s = DAY_S if last["sent_s"] is None else self._digest_interval_s
        interval_s = URGENT_INTERVAL_S if is_urgent else digest_interval_s
        return bool(abs(now_s - last["created_s"]) >= interval_s)

    def _create_notification(
        self, connection: sqlite3.Connection, now_s: float, *, is_urgent: bool
    ) -> None:
        waiting = connection.execute(
            "SELECT alert_id FROM deliveries JOIN alerts ON alerts.id = alert_id "
            "WHERE notification_id IS NULL AND destination = ? AND is_urgent = ?",
            [self._name, is_urgent],
        ).fetchall()
        if waiting:
            row = {"destination": self._name, "is_urgent": is_urgent, "created_s": now_s}
            row_id = insert_row(connection, "notifications", row | {"uid": str(uuid.uuid4())})
            connection.executemany(
                "UPDATE deliveries SET notification_id = ? WHERE alert_id = ? AND destination = ?",
                [(row_id, alert_id, self._name) for (alert_id,) in waiting],
            )


def _read_notification(connection: sqlite3.Connection, row: sqlite3.Row) -> Notification:
    alerts = connection.execute(
        "SELECT alerts.* FROM deliveries JOIN alerts ON alerts.id = alert_id "
        "WHERE notification_id = ? ORDER BY alert_id",
        [row["id"]],
    )
    by_uid = {alert["uid"]: convert_to_alert(alert) for alert in alerts}
    return Notification(row["uid"], row["created_s"], by_uid)
