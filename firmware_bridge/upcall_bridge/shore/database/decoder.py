"""Decode pending payloads into the other tables."""

import logging
import sqlite3

from upcall.errors import UpcallError
from upcall.util.sqlite import insert_row
from upcall_bridge.errors import MessageError
from upcall_bridge.mqtt.clip_payload import decode_clip
from upcall_bridge.mqtt.topics import parse_topic
from upcall_bridge.shore.database import buoys, detections, media
from upcall_bridge.shore.database.commands import record_outcome
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.shore.identity import reports_renumbering
from upcall_bridge.shore.payload import Source
from upcall_bridge.wire.messages import decode_message
from upcall_bridge.wire.record_codecs import convert_heartbeat_to_record
from upcall_bridge.wire.records import Address, Heartbeat, Message

logger = logging.getLogger(__name__)


def decode_pending(store: ShoreStore, max_count: int = 20) -> int:
    """Decode up to `max_count` payloads in one transaction, and return how many there were."""
    with store.write() as connection:
        payloads = connection.execute(
            "SELECT * FROM payloads WHERE is_pending ORDER BY id LIMIT ?", [max_count]
        ).fetchall()
        for payload in payloads:
            buoy_id, error_message = _try_payload(connection, payload)
            if buoy_id := buoy_id or buoys.find_device_owner(connection, payload["device"]):
                buoys.record_contact(connection, buoy_id, payload)
            connection.execute(
                "UPDATE payloads SET is_pending = 0, buoy_id = ?, error_message = ? WHERE id = ?",
                [buoy_id, error_message, payload["id"]],
            )
    return len(payloads)


def retry_invalid_payloads(store: ShoreStore) -> None:
    """Make undecoded payloads pending again, since an upgrade may have added their version."""
    with store.write() as connection:
        connection.execute(
            "UPDATE payloads SET is_pending = 1 WHERE error_message IS NOT NULL AND source != ?",
            [Source.UNKNOWN],
        )


def check_topic(topic: str, address: Address) -> None:
    """The broker authenticates only the topic, so a buoy could otherwise impersonate another."""
    if parse_topic(topic)[0] != address:
        raise MessageError(f"it names the buoy {address}, and arrived on the topic {topic}")


def _try_payload(
    connection: sqlite3.Connection, payload: sqlite3.Row
) -> tuple[int | None, str | None]:
    """Return the sender's id or an error message, so that no payload blocks those after it."""
    connection.execute("SAVEPOINT payload")
    try:
        return _decode_payload(connection, payload), None
    except sqlite3.OperationalError:
        raise  # The disk is full or failing, so the payload stays pending.
    except Exception as error:
        connection.execute("ROLLBACK TO payload")
        is_unexpected = not isinstance(error, UpcallError)
        logger.warning(
            "Payload %d is kept undecoded: %s", payload["id"], error, exc_info=is_unexpected
        )
        return None, str(error)


def _decode_payload(connection: sqlite3.Connection, payload: sqlite3.Row) -> int | None:
    """Return the sender's id, or None for a mailbox check."""
    if not payload["data"]:
        return None
    if payload["source"] == Source.MQTT_CLIP:
        clip = decode_clip(payload["data"])
        check_topic(payload["device"], clip.address)
        buoy_id = buoys.find_buoy(connection, Message(clip.address, 0))
        media.add_media(connection, "clips", clip.detection, payload["id"], buoy_id)
        return buoy_id
    message = decode_message(payload["data"])
    if payload["source"] == Source.MQTT:
        check_topic(payload["device"], message.address)
    same_sequence = connection.execute(
        "SELECT messages.buoy_id, data FROM buoys JOIN messages ON messages.buoy_id = buoys.id "
        "JOIN payloads ON payloads.id = payload_id WHERE name = ? AND number = ? AND sequence = ?",
        [*message.address, message.sequence],
    ).fetchall()
    for row in same_sequence:
        if row["data"] == payload["data"]:
            return int(row["buoy_id"])
    if same_sequence:
        connection.execute(
            "UPDATE buoys SET has_copies = 1 WHERE name = ? AND number = ?", message.address
        )
    buoy_id = buoys.find_buoy(connection, message)
    _add_message(connection, message, payload, buoy_id)
    return buoy_id


def _add_message(
    connection: sqlite3.Connection, message: Message, payload: sqlite3.Row, buoy_id: int
) -> None:
    row = {
        "payload_id": payload["id"],
        "buoy_id": buoy_id,
        "sequence": message.sequence,
        "instance": message.instance,
        "received_s": payload["received_s"],
        "clock_unset": message.clock_unset,
        "is_version_1": message.is_version_1,
    }
    message_id = insert_row(connection, "messages", row)
    keys = {"message_id": message_id, "buoy_id": buoy_id}
    if reports_renumbering(message):
        detections.record_renumbering(connection, message.address, buoy_id)
    detections.add_detections(connection, message, message_id, buoy_id)
    if message.evidence:
        media.add_media(connection, "evidence", message.evidence, payload["id"], buoy_id)
    for tally in message.tallies:
        insert_row(connection, "tallies", keys | vars(tally))
    if heartbeat := message.heartbeat:
        heartbeat_id = _add_heartbeat(connection, heartbeat, keys | {"sequence": message.sequence})
        record_outcome(connection, message.address, heartbeat, heartbeat_id)


def _add_heartbeat(
    connection: sqlite3.Connection, heartbeat: Heartbeat, keys: dict[str, int]
) -> int:
    row = convert_heartbeat_to_record(heartbeat) | keys
    row |= {"model": f"{heartbeat.model:016x}", "lost": heartbeat.lost}
    heartbeat_id = insert_row(connection, "heartbeats", row)
    for status in heartbeat.classes:
        insert_row(connection, "class_statuses", {"heartbeat_id": heartbeat_id} | vars(status))
    return heartbeat_id
