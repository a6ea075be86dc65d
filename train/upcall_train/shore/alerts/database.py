"""STORE/alerts.sqlite, and the transaction in which alerts are raised."""

import sqlite3
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from upcall.errors import UpcallError
from upcall.util.sqlite import DatabaseFormat, insert_row, open_database
from upcall.util.utc import DAY_S
from upcall_train.shore.alerts.records import Alert, AlertKind

DATABASE_NAME = "alerts.sqlite"
_FORMAT = DatabaseFormat(
    files(__package__).joinpath("schema.sql").read_text(), application_id=0x5550414C
)
_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"


def convert_to_alert(row: sqlite3.Row) -> Alert:
    kind, is_urgent = AlertKind(row["kind"]), bool(row["is_urgent"])
    return Alert(kind, row["buoy"], row["time_s"], row["label"], row["detail"], is_urgent)


def read_checkpoint(connection: sqlite3.Connection, name: str) -> float:
    row = connection.execute("SELECT value FROM checkpoints WHERE name = ?", [name]).fetchone()
    return float(row[0]) if row else 0


def write_checkpoint(connection: sqlite3.Connection, name: str, value: float) -> None:
    connection.execute("REPLACE INTO checkpoints (name, value) VALUES (?, ?)", [name, value])


def find_last_alert(
    connection: sqlite3.Connection, alert: Alert, start_s: float, end_s: float
) -> sqlite3.Row | None:
    """Return the last alert of the same kind, buoy and label with time_s in [start_s, end_s)."""
    row: sqlite3.Row | None = connection.execute(
        "SELECT * FROM alerts WHERE kind = ? AND buoy = ? AND label = ? "
        "AND time_s >= ? AND time_s < ? ORDER BY id DESC LIMIT 1",
        [alert.kind, alert.buoy, alert.label, start_s, end_s],
    ).fetchone()
    return row


def find_alert_of_day(connection: sqlite3.Connection, alert: Alert) -> sqlite3.Row | None:
    """Like `find_last_alert`, for the UTC day of `alert`."""
    start_s = alert.time_s // DAY_S * DAY_S
    return find_last_alert(connection, alert, start_s, start_s + DAY_S)


class AlertDatabase:
    """Thread-safe. `destinations` are the names of those that are configured now."""

    def __init__(self, directory: Path, destinations: Sequence[str]) -> None:
        self.destinations = destinations
        self._lock = threading.Lock()
        try:
            self._connection = open_database(directory / DATABASE_NAME, _FORMAT, _PRAGMAS)
        except sqlite3.Error as error:
            raise UpcallError(f"cannot open {directory / DATABASE_NAME}: {error}") from error

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._connection:
            yield self._connection

    def add_alert(self, connection: sqlite3.Connection, alert: Alert, now_s: float) -> None:
        """Queue `alert` for each destination, in the transaction that records its cause."""
        row = vars(alert) | {"uid": str(uuid.uuid4()), "created_s": now_s}
        alert_id = insert_row(connection, "alerts", row)
        for destination in self.destinations:
            insert_row(connection, "deliveries", {"alert_id": alert_id, "destination": destination})
