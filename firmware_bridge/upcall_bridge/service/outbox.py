"""Unsent detections and messages, and what has been spent, in a transactional SQLite file."""

import json
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from upcall.events.event import Event
from upcall.events.serialization import convert_to_event, convert_to_record
from upcall.util.sqlite import CorruptDatabaseError, insert_row
from upcall.util.utc import DAY_S
from upcall_bridge.errors import MessageError
from upcall_bridge.service.budget import MAX_MESSAGE_UNITS, Charge
from upcall_bridge.service.outbox_state import OutboxState
from upcall_bridge.wire.messages import decode_message, encode_message
from upcall_bridge.wire.records import Message, Tally

_BEST_FIRST = "is_first DESC, score DESC, snr_db DESC, id"
_ALL_BUT_BEST = f"SELECT id FROM pending ORDER BY {_BEST_FIRST} LIMIT -1 OFFSET ?"


class PendingDetection(NamedTuple):
    """A detection whose times are Unix seconds. The outbox assigns `id`.

    `is_first` marks the call that ended a quiet period of its class.
    """

    log_id: int
    run_key: int
    is_trusted: bool
    event: Event
    id: int = 0
    is_first: bool = False

    def to_record(self) -> dict[str, Any]:
        event = {
            key: value
            for key, value in convert_to_record(self.event).items()
            if value or value == 0
        }
        event |= {"first": True} if self.is_first else {}
        return event | {"log_id": self.log_id, "run_key": self.run_key, "trusted": self.is_trusted}

    @classmethod
    def from_record(cls, record: dict[str, Any], row_id: int = 0) -> "PendingDetection":
        event = convert_to_event({"label": ""} | record)
        return cls(
            record["log_id"], record["run_key"], record["trusted"], event, row_id, "first" in record
        )


class QueuedMessage(NamedTuple):
    sequence: int
    is_heartbeat: bool
    payload: bytes
    is_evidence: bool = False

    @property
    def has_detections(self) -> bool:
        return not (self.is_heartbeat or self.is_evidence)


def _convert_to_queued(message: Message, payload: bytes) -> QueuedMessage:
    return QueuedMessage(message.sequence, bool(message.heartbeat), payload, bool(message.evidence))


def _build_checked_row(value: object) -> dict[str, Any]:
    text = json.dumps(value, separators=(",", ":"))
    return {"json": text, "checksum": zlib.crc32(text.encode())}


def _get_checked_json(row: sqlite3.Row | None) -> str:
    if row is None or zlib.crc32(str(row["json"]).encode()) != row["checksum"]:
        raise CorruptDatabaseError("a row is missing or fails its checksum")
    return str(row["json"])


def _parse_checked_row(row: sqlite3.Row | None) -> Any:
    return json.loads(_get_checked_json(row))


def write_state(connection: sqlite3.Connection, state: OutboxState) -> None:
    """Store `state` with the row counts, which show later whether a row has been lost."""
    connection.execute("DELETE FROM state")
    insert_row(connection, "state", _build_checked_row(state | {"rows": _count_rows(connection)}))


def _count_rows(connection: sqlite3.Connection) -> list[int]:
    query = "SELECT (SELECT count(*) FROM pending), (SELECT count(*) FROM queued)"
    return list(connection.execute(query).fetchone())


def insert_pending(connection: sqlite3.Connection, detection: PendingDetection) -> None:
    row = _build_query_columns(detection) | _build_checked_row(detection.to_record())
    insert_row(connection, "pending", row)


def _build_query_columns(detection: PendingDetection) -> dict[str, Any]:
    record = convert_to_record(detection.event) | {"is_first": detection.is_first}
    return {key: record[key] for key in ("label", "score", "snr_db", "start_s", "is_first")}


class Outbox:
    """Change it only inside `transaction`, which stores `state` together with the tables.

    Construction checks every row, and raises CorruptDatabaseError. `on_commit` follows each commit.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self.on_commit: Callable[[], None] = lambda: None
        record = _parse_checked_row(connection.execute("SELECT * FROM state").fetchone())
        row_counts = record.pop("rows")
        self.state: OutboxState = record
        (integrity,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        if integrity != "ok" or row_counts != _count_rows(connection):
            raise CorruptDatabaseError(f"rows are missing or misplaced ({integrity})")
        self.list_pending(-1, by_score=False)
        self.list_queued_messages()
        for charge in self.list_charges(0):
            if (
                not 0 < charge.units <= MAX_MESSAGE_UNITS
                or charge.time_s > record["clock"]["saved_s"]
            ):
                raise CorruptDatabaseError(f"{charge} is impossible")

    @contextmanager
    def transaction(self) -> Iterator[OutboxState]:
        previous = json.dumps(self.state)
        try:
            with self._connection:
                yield self.state
                write_state(self._connection, self.state)
        except BaseException:
            self.state = json.loads(previous)
            raise
        self.on_commit()

    def add_pending(self, detection: PendingDetection) -> None:
        insert_pending(self._connection, detection)

    def count_pending(self) -> int:
        return _count_rows(self._connection)[0]

    def has_pending(self, pending_id: int) -> bool:
        query = "SELECT 1 FROM pending WHERE id = ?"
        return self._connection.execute(query, (pending_id,)).fetchone() is not None

    def count_first_calls(self) -> int:
        query = "SELECT count(*) FROM pending WHERE is_first = 1"
        return int(self._connection.execute(query).fetchone()[0])

    def has_evidence_requests(self) -> bool:
        return any(self.state["evidence"].values())

    def list_pending(self, max_count: int, *, by_score: bool) -> list[PendingDetection]:
        """Return the best pending detections, or else the oldest. A `max_count` of -1 is all."""
        query = f"SELECT * FROM pending ORDER BY {_BEST_FIRST if by_score else 'id'} LIMIT ?"
        detections = []
        for row in self._connection.execute(query, (max_count,)):
            detections.append(PendingDetection.from_record(_parse_checked_row(row), row["id"]))
            if any(row[k] != v for k, v in _build_query_columns(detections[-1]).items()):
                raise CorruptDatabaseError(f"pending row {row['id']} is inconsistent")
        return detections

    def list_pending_json(self) -> list[str]:
        """Return every pending detection as it is stored, which is far quicker than parsing it."""
        rows = self._connection.execute("SELECT json, checksum FROM pending ORDER BY id")
        return [_get_checked_json(row) for row in rows]

    def compute_tallies(self, keep_count: int) -> list[Tally]:
        """Sum all but the best `keep_count` detections by class, the most frequent first."""
        query = f"""
            SELECT label, count(*), min(start_s), max(start_s), max(score) FROM pending
            WHERE id IN ({_ALL_BUT_BEST}) GROUP BY label ORDER BY count(*) DESC, label"""
        return [Tally(*row) for row in self._connection.execute(query, (keep_count,))]

    def enqueue_message(
        self, message: Message, ids: Iterable[int] = (), keep_count: int = 0
    ) -> QueuedMessage:
        """Store `message` in place of the detections `ids` and of those that its tallies sum."""
        if message.tallies:
            labels = json.dumps([tally.label for tally in message.tallies])
            tallied = f"id IN ({_ALL_BUT_BEST}) AND label IN (SELECT value FROM json_each(?))"
            self._connection.execute(f"DELETE FROM pending WHERE {tallied}", (keep_count, labels))
        self._connection.executemany("DELETE FROM pending WHERE id = ?", [(i,) for i in ids])
        payload = encode_message(message)
        insert_row(self._connection, "queued", {"sequence": message.sequence, "payload": payload})
        self.state["identity"]["sequence"] = message.sequence
        return _convert_to_queued(message, payload)

    def list_queued_messages(self) -> list[QueuedMessage]:
        queued = []
        for row in self._connection.execute(
            "SELECT sequence, payload FROM queued ORDER BY sequence"
        ):
            try:
                message = decode_message(row["payload"])
            except (MessageError, TypeError) as error:
                raise CorruptDatabaseError(f"message {row['sequence']}: {error}") from error
            queued.append(
                _convert_to_queued(message, row["payload"])._replace(sequence=row["sequence"])
            )
        return queued

    def remove_message(self, sequence: int) -> None:
        self._connection.execute("DELETE FROM queued WHERE sequence = ?", (sequence,))

    def add_charge(self, charge: Charge) -> int:
        """Record a cost, and return its id for `refund_charge`."""
        self._connection.execute("DELETE FROM charges WHERE time_s <= ?", (charge.time_s - DAY_S,))
        return insert_row(self._connection, "charges", charge.to_record())

    def refund_charge(self, charge_id: int) -> None:
        self._connection.execute("DELETE FROM charges WHERE id = ?", (charge_id,))

    def list_charges(self, now_s: float) -> list[Charge]:
        """Return the charges of the last 24 hours, the newest first."""
        query = """
            SELECT time_s, units, from_reserve, is_evidence FROM charges
            WHERE time_s > ? ORDER BY id DESC"""
        return [Charge(*row) for row in self._connection.execute(query, (now_s - DAY_S,))]
