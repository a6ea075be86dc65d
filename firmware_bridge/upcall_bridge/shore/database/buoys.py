"""Find or create the row of a message's sender."""

import sqlite3

from upcall.util.sqlite import insert_row
from upcall_bridge.shore.identity import format_sender
from upcall_bridge.wire.records import Address, Message


def get_address(buoy: sqlite3.Row) -> Address:
    return Address(buoy["name"], buoy["number"])


def find_buoy(connection: sqlite3.Connection, message: Message) -> int:
    """Return the sender's id. The first buoy with a name keeps it, and namesakes get addresses."""
    namesakes = connection.execute(
        "SELECT * FROM buoys WHERE name = ?", [message.address.name]
    ).fetchall()
    rows = [row for row in namesakes if row["number"] == message.address.number]
    has_copies = any(row["has_copies"] for row in rows)
    instance = message.instance if has_copies else 0
    for row in rows:
        if row["instance"] == instance:
            return int(row["id"])
    display_name = format_sender(message, has_namesake=bool(namesakes), has_copies=has_copies)
    values = {"instance": instance, "display_name": display_name, "has_copies": has_copies}
    return insert_row(connection, "buoys", message.address._asdict() | values)


def find_device_owner(connection: sqlite3.Connection, device: str) -> int | None:
    """Return the id of the buoy that last used the modem `device`."""
    row = connection.execute(
        "SELECT buoys.id FROM buoys JOIN payloads ON payloads.id = last_payload_id "
        "WHERE device = ? AND device != '' ORDER BY last_contact_s DESC",
        [device],
    ).fetchone()
    return row[0] if row else None


def record_contact(connection: sqlite3.Connection, buoy_id: int, payload: sqlite3.Row) -> None:
    """Use the session's time, so that a post that is retried days later is not a new contact."""
    contact_s = min(payload["session_s"] or payload["received_s"], payload["received_s"])
    connection.execute(
        "UPDATE buoys SET last_contact_s = :contact_s, last_payload_id = :payload_id "
        "WHERE id = :buoy_id AND last_contact_s <= :contact_s",
        {"contact_s": contact_s, "payload_id": payload["id"], "buoy_id": buoy_id},
    )
