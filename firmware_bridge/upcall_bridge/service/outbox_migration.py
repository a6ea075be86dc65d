"""Migrate the outbox from version 1."""

import json
import sqlite3

from upcall.buoy.log.records import Fault
from upcall.events.serialization import convert_to_event
from upcall.util.sqlite import CorruptDatabaseError
from upcall_bridge.service.outbox import PendingDetection, insert_pending, write_state
from upcall_bridge.service.outbox_state import create_state


def migrate_to_version_2(connection: sqlite3.Connection) -> None:
    try:
        memory = json.loads(connection.execute("SELECT json FROM memory").fetchone()["json"])
        pending = [
            PendingDetection(
                row["id"],
                0,
                bool(row["trusted"]),
                convert_to_event({**row, "track": json.loads(row["track"])}),
            )
            for row in connection.execute("SELECT * FROM waiting ORDER BY id")
        ]
        state = create_state()
        state["identity"].update({"number": memory["number"], "sequence": memory["sequence"]})
        state["clock"] = {
            "boot_id": memory["boot_id"],
            "offset_s": memory["offset_s"],
            "saved_s": memory["saved_s"],
        }
        # Every run in a log of version 1 has the key 0.
        state["log"].update(
            {"last_id": memory["last_id"], "last_id_by_run": {"0": memory["last_id"]}}
        )
        state["schedule"] = {
            "last_detection_s_by_label": {},  # Version 1 has one time for all classes.
            "due_s": memory["due_s"],
            "is_urgent": memory["urgent"],
        }
        state["heartbeat"].update(
            {
                "confirmed_s": memory["heartbeat_s"],
                "built_s": memory["reported_s"],
                "is_requested": memory["reply_wanted"],
                "new_faults": int(Fault.OUTBOX_REPLACED) if memory["replaced"] else 0,
                "detection_count": memory["detections"],
                "health_id": memory["health_id"],
                "reported_s_by_run": {"0": memory["analysed_s"]},
            }
        )
        state["command"] = {
            "number": memory["command_number"],
            "outcome": memory["command_outcome"],
        }
        state["send"] = {"sequence": memory["sending"], "session_counter": memory["mark"]}
    except (KeyError, TypeError, ValueError) as error:
        raise CorruptDatabaseError(f"a value of version 1 is invalid: {error}") from error
    connection.executescript("""
        DROP TABLE memory;
        DROP TABLE waiting;
        ALTER TABLE sealed RENAME TO queued;
        ALTER TABLE queued DROP COLUMN is_heartbeat;
        ALTER TABLE charges ADD COLUMN is_evidence INTEGER NOT NULL DEFAULT 0;
        CREATE TABLE state (json TEXT NOT NULL, checksum INTEGER NOT NULL) STRICT;
        CREATE TABLE pending (
            id INTEGER PRIMARY KEY, label TEXT NOT NULL, score REAL NOT NULL, snr_db REAL,
            start_s REAL NOT NULL, json TEXT NOT NULL, checksum INTEGER NOT NULL,
            is_first INTEGER NOT NULL
        ) STRICT;
        CREATE INDEX pending_by_priority ON pending (is_first DESC, score DESC, snr_db DESC, id);
    """)
    for detection in pending:
        insert_pending(connection, detection)
    write_state(connection, state)
