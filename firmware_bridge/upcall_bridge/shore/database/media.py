"""Index evidence and audio clips, and find those of a detection."""

import sqlite3
from typing import Literal

from upcall.events.event import Event
from upcall_bridge.mqtt.clip_payload import AudioClip, decode_clip
from upcall_bridge.wire.messages import decode_message
from upcall_bridge.wire.records import Evidence

type _Table = Literal["evidence", "clips"]

_TIME_TOLERANCE_S = 0.025


def add_media(
    connection: sqlite3.Connection,
    table: _Table,
    detection: Event | Evidence,
    payload_id: int,
    buoy_id: int,
) -> None:
    connection.execute(
        f"INSERT OR IGNORE INTO {table} (payload_id, buoy_id, label, channel, start_s) "
        "VALUES (?, ?, ?, ?, ?)",
        [payload_id, buoy_id, detection.label, detection.channel, detection.start_s],
    )


def find_evidence(
    connection: sqlite3.Connection, buoy_id: int, label: str, channel: int, start_s: float
) -> Evidence | None:
    data = _find_payload(connection, "evidence", buoy_id, label, channel, start_s)
    return decode_message(data).evidence if data else None


def find_clip(
    connection: sqlite3.Connection, buoy_id: int, label: str, channel: int, start_s: float
) -> AudioClip | None:
    data = _find_payload(connection, "clips", buoy_id, label, channel, start_s)
    return decode_clip(data) if data else None


def _find_payload(
    connection: sqlite3.Connection,
    table: _Table,
    buoy_id: int,
    label: str,
    channel: int,
    start_s: float,
) -> bytes | None:
    """Search all rows of the buoy's address, because a clip does not name its instance."""
    row = connection.execute(
        f"SELECT data FROM {table} AS media JOIN payloads ON payloads.id = payload_id "
        "WHERE media.buoy_id IN (SELECT id FROM buoys WHERE (name, number) = "
        "(SELECT name, number FROM buoys WHERE id = ?1)) "
        "AND label = ?2 AND channel = ?3 AND start_s BETWEEN ?4 - ?5 AND ?4 + ?5 "
        "ORDER BY abs(start_s - ?4), media.buoy_id != ?1 LIMIT 1",
        [buoy_id, label, channel, start_s, _TIME_TOLERANCE_S],
    ).fetchone()
    return row[0] if row else None
