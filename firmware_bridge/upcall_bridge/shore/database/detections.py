"""Store each detection once, by the rules of `identity`."""

import json
import sqlite3

from upcall.events.event import Event
from upcall.util.sqlite import insert_row
from upcall_bridge.shore.database.buoys import get_address
from upcall_bridge.shore.identity import get_detection_key, get_origin, number_occurrences
from upcall_bridge.wire.records import Address, Message

_FIELDS = ("label", "channel", "start_s", "end_s", "low_hz", "high_hz", "score", "snr_db")
_TIME_TOLERANCE_S = 0.011  # Messages give times in steps of 0.01 s.


def convert_to_event(row: sqlite3.Row) -> Event:
    """Return a row of `detections` as an event with Unix times and no buoy."""
    return Event(**{name: row[name] for name in _FIELDS}, track=tuple(json.loads(row["track"])))


def add_detections(
    connection: sqlite3.Connection, message: Message, message_id: int, buoy_id: int
) -> None:
    if not message.detections:
        return
    buoy_ids = _list_same_origin(connection, message.address)
    for event, occurrence in number_occurrences(message):
        if not _find_equal_detections(connection, buoy_ids, event, occurrence):
            row = {name: getattr(event, name) for name in _FIELDS} | {
                "track": json.dumps(event.track),
                "occurrence": occurrence,
                "message_id": message_id,
                "buoy_id": buoy_id,
            }
            insert_row(connection, "detections", row)


def record_renumbering(connection: sqlite3.Connection, address: Address, buoy_id: int) -> None:
    """Mark the detections that were sent again before the heartbeat that says so arrived."""
    if not connection.execute(
        "UPDATE buoys SET is_renumbered = 1 WHERE id = ? AND NOT is_renumbered", [buoy_id]
    ).rowcount:
        return
    buoy_ids = _list_same_origin(connection, address)
    rows = connection.execute(  # Each pair of duplicates has a row outside the oldest buoy's.
        "SELECT * FROM detections WHERE buoy_id IN (SELECT value FROM json_each(?))",
        [json.dumps(sorted(buoy_ids)[1:])],
    ).fetchall()
    for row in rows:
        ids = _find_equal_detections(connection, buoy_ids, convert_to_event(row), row["occurrence"])
        for duplicate_id in sorted(ids)[1:]:
            connection.execute(
                "UPDATE detections SET is_duplicate = 1 WHERE id = ?", [duplicate_id]
            )


def _list_same_origin(connection: sqlite3.Connection, address: Address) -> list[int]:
    """Return the ids of the buoys whose detections `address` may repeat."""
    buoys = connection.execute(
        "SELECT *, (SELECT max(is_renumbered) FROM buoys WHERE name = b.name) AS was_renumbered "
        "FROM buoys AS b WHERE name = ? OR number = ?",
        address,
    ).fetchall()
    origins = {row["id"]: get_origin(get_address(row), row["was_renumbered"]) for row in buoys}
    origin = next(origins[row["id"]] for row in buoys if get_address(row) == address)
    return [buoy_id for buoy_id, other in origins.items() if other == origin]


def _find_equal_detections(
    connection: sqlite3.Connection, buoy_ids: list[int], event: Event, occurrence: int
) -> list[int]:
    return [
        row["id"]
        for buoy_id in buoy_ids
        for row in connection.execute(
            "SELECT * FROM detections WHERE buoy_id = ? AND occurrence = ? "
            "AND start_s BETWEEN ? AND ?",
            [
                buoy_id,
                occurrence,
                event.start_s - _TIME_TOLERANCE_S,
                event.start_s + _TIME_TOLERANCE_S,
            ],
        )
        if get_detection_key(convert_to_event(row)) == get_detection_key(event)
    ]
