"""Open the outbox, and rebuild it from its backup if it is corrupt, missing or out of date.

The backup is a snapshot, written after each new message or command and before anything is sent.
A rebuilt outbox therefore repeats only messages that the shore recognises as duplicates.
"""

import json
import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from upcall.buoy.log.records import Fault
from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall.util.atomic_write import fsync_path
from upcall.util.checked_file import read_checked_file, write_checked_file
from upcall.util.format_version import check_format_version
from upcall.util.sqlite import (
    DATABASE_ERRORS,
    DatabaseFormat,
    insert_row,
    is_corruption_error,
    open_database,
)
from upcall_bridge.service.outbox import Outbox, PendingDetection, insert_pending, write_state
from upcall_bridge.service.outbox_migration import migrate_to_version_2
from upcall_bridge.service.outbox_state import OutboxState, create_state, raise_fault

OUTBOX_FORMAT = DatabaseFormat(
    Path(__file__).with_name("outbox.sql").read_text(), [migrate_to_version_2]
)
_PRAGMAS = "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL; PRAGMA cache_size = -256"
_PREALLOCATED_BYTES = 300_000  # Of the journal, so that a full disk can still be reported.
_BACKUP_BYTES = 64_000
_BOARD_SERIAL_PATH = Path("/proc/device-tree/serial-number")

_logger = logging.getLogger(__name__)

type Snapshot = dict[str, Any]


def _get_revision(state: OutboxState) -> tuple[int, int]:
    return state["identity"]["sequence"], state["command"]["number"]


def _get_journal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-journal")


class _Backup:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._stored_key: object = None

    def read_snapshot(self) -> Snapshot | None:
        if not (content := read_checked_file(self._path)):
            return None
        snapshot: Snapshot = json.loads(zlib.decompress(content))
        check_format_version(snapshot["version"], OUTBOX_FORMAT.version, self._path)
        return snapshot

    def update(self, outbox: Outbox) -> None:
        """Write a snapshot if a message has been queued or confirmed, or a command accepted."""
        queued = outbox.list_queued_messages()
        key = _get_revision(outbox.state), len(queued), len(outbox.state["evidence"]["commanded"])
        if key == self._stored_key:
            return
        snapshot = {
            "version": OUTBOX_FORMAT.version,
            "state": outbox.state,
            "pending": outbox.list_pending_json(),
            "queued": [
                {"sequence": each.sequence, "payload": each.payload.hex()} for each in queued
            ],
            "charges": [charge.to_record() for charge in reversed(outbox.list_charges(0))],
        }
        content = zlib.compress(json.dumps(snapshot).encode(), level=1)
        with suppress(OSError):  # A full disk must not stop the heartbeat that reports it.
            write_checked_file(self._path, content, sync=True, min_size=_BACKUP_BYTES)
            self._stored_key = key


def _create_outbox(path: Path, snapshot: Snapshot | None, *, is_replacement: bool) -> None:
    snapshot = snapshot or {"state": create_state(), "pending": [], "queued": [], "charges": []}
    if is_replacement:
        raise_fault(snapshot["state"], Fault.OUTBOX_REPLACED)
        snapshot["state"]["send"]["session_counter"] = None  # It may be many sessions old.
    temporary_path = path.with_suffix(".new")
    temporary_path.unlink(missing_ok=True)
    with (
        closing(open_database(temporary_path, OUTBOX_FORMAT, "PRAGMA journal_mode = OFF")) as db,
        db,
    ):
        for text in snapshot["pending"]:
            insert_pending(db, PendingDetection.from_record(json.loads(text)))
        for record in snapshot["queued"]:
            insert_row(db, "queued", record | {"payload": bytes.fromhex(record["payload"])})
        for record in snapshot["charges"]:
            insert_row(db, "charges", record)
        write_state(db, snapshot["state"])
    _get_journal_path(path).write_bytes(bytes(_PREALLOCATED_BYTES))
    temporary_path.replace(path)
    fsync_path(path.parent)


def _find_defect(path: Path, snapshot: Snapshot | None) -> str | None:
    """Return why the existing outbox must be rebuilt, if it must."""
    try:
        with closing(open_database(path, OUTBOX_FORMAT, _PRAGMAS)) as connection:
            state = Outbox(connection).state
    except DATABASE_ERRORS as error:
        if not is_corruption_error(error):
            raise
        return f"corrupt ({error})"
    is_same_buoy = (
        snapshot and snapshot["state"]["identity"]["number"] == state["identity"]["number"]
    )
    if snapshot and is_same_buoy and _get_revision(snapshot["state"]) > _get_revision(state):
        return "older than its backup"
    return None


def _detect_copy(outbox: Outbox, marker_path: Path) -> None:
    """Raise a fault if STATE was restored or cloned, which no file's content can show.

    No copy keeps a file's inode change time, and a cloned SD card runs on another board.
    """
    try:
        if not marker_path.exists():
            marker_path.touch()
        changed_ns = marker_path.stat().st_ctime_ns
    except OSError:
        return
    serial = _BOARD_SERIAL_PATH.read_bytes().hex() if _BOARD_SERIAL_PATH.exists() else ""
    if (fingerprint := f"{serial}:{changed_ns}") == outbox.state["identity"]["fingerprint"]:
        return
    with outbox.transaction() as state:
        identity = state["identity"]
        if identity["fingerprint"] is not None:
            _logger.warning("%s was copied or restored", marker_path.parent.parent)
            identity["instance"] = int.from_bytes(os.urandom(2)) or 1
            identity["copied_ms"] = changed_ns // 10**6
            state["send"]["session_counter"] = None  # It may be another modem's.
            raise_fault(state, Fault.STATE_COPIED)
        identity["fingerprint"] = fingerprint


@contextmanager
def open_outbox(state: State) -> Iterator[Outbox]:
    """Open, create, migrate or rebuild the outbox. A file that is replaced is kept beside it."""
    path, backup = state.outbox, _Backup(state.outbox_backup)
    path.parent.mkdir(parents=True, exist_ok=True)
    snapshot = backup.read_snapshot()
    try:
        if not path.exists():
            _create_outbox(path, snapshot, is_replacement=snapshot is not None)
        elif defect := _find_defect(path, snapshot):
            kept_path = path.with_suffix(f".damaged-{os.urandom(4).hex()}")
            kept_path.hardlink_to(path)
            _create_outbox(path, snapshot, is_replacement=True)
            _logger.warning("%s was %s, and is kept as %s", path, defect, kept_path.name)
        with closing(open_database(path, OUTBOX_FORMAT, _PRAGMAS)) as connection:
            outbox = Outbox(connection)
            _detect_copy(outbox, path.with_name("instance"))
            backup.update(outbox)
            outbox.on_commit = lambda: backup.update(outbox)
            yield outbox
    except sqlite3.Error as error:
        raise UpcallError(f"{path}: {error}") from error
