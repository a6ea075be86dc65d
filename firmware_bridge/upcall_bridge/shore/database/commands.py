"""The queue of signed commands, and their outcomes."""

import json
import os
import sqlite3
import sys
import time
from enum import StrEnum
from pathlib import Path

from upcall.errors import UpcallError
from upcall.util.sqlite import insert_row
from upcall.util.utc import format_unix_time
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.wire.commands import (
    MAX_COMMAND_BYTES,
    SIGNATURE_BYTES,
    Action,
    Command,
    parse_command,
)
from upcall_bridge.wire.records import Address, Heartbeat, Outcome

_MAX_FILE_BYTES = 10_000


class CommandStatus(StrEnum):
    QUEUED = "queued"
    SENT = "sent"  # The provider or the broker has it.
    DONE = "done"
    FAILED = "failed"
    INTERRUPTED = "interrupted"
    SUPERSEDED = "superseded"  # The buoy reported a later command, and no outcome for this one.
    CANCELLED = "cancelled"


_STATUS_BY_OUTCOME: dict[int, CommandStatus] = {
    Outcome.DONE: CommandStatus.DONE,
    Outcome.FAILED: CommandStatus.FAILED,
    Outcome.INTERRUPTED: CommandStatus.INTERRUPTED,
}


def parse_command_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text.strip().lower().removeprefix("0x"))
    except ValueError as error:
        raise UpcallError(
            "the command must be the hexadecimal line that `upcall command` prints"
        ) from error


def read_command(source: str) -> bytes:
    """`source` is hexadecimal, a binary or hexadecimal file, or "-" for standard input."""
    if source == "-":
        data = sys.stdin.buffer.read(_MAX_FILE_BYTES)
    elif os.path.lexists(source):
        with Path(source).open("rb") as file:
            data = file.read(_MAX_FILE_BYTES)
    else:
        return parse_command_hex(source)
    if b"\xc0" <= data[:1] <= b"\xcf":  # The first byte of a binary command.
        return data
    return parse_command_hex(data.decode(json.detect_encoding(data), errors="replace"))


def queue_command(store: ShoreStore, data: bytes, queued_by: str) -> int:
    """Queue `data` for the buoy that it names, and return its id. Only the buoy verifies it."""
    if len(data) > MAX_COMMAND_BYTES:
        raise UpcallError(f"a command has at most {MAX_COMMAND_BYTES} bytes, got {len(data)}")
    buoy_number, command = parse_command(data[:-SIGNATURE_BYTES])
    with store.write() as connection:
        buoy = connection.execute(
            "SELECT id FROM buoys WHERE number = ? ORDER BY last_contact_s DESC", [buoy_number]
        ).fetchone()
        if not buoy:
            raise UpcallError(
                f"no message has arrived from buoy @{buoy_number:06x}, so it has no route"
            )
        keys = {"buoy_id": buoy["id"], "number": command.number}
        existing = connection.execute(
            "SELECT id, status, data FROM commands WHERE buoy_id = :buoy_id AND number = :number",
            keys,
        ).fetchone()
        if existing and existing["data"] == data and existing["status"] != CommandStatus.CANCELLED:
            return int(existing["id"])
        last_number = _find_last_number(connection, buoy["id"])
        if existing or command.number <= last_number:
            raise UpcallError(
                f"command number {command.number} is already used, or not above the buoy's last, "
                f"{last_number}: run `upcall command` again"
            )
        row = {"description": describe_command(command), "queued_by": queued_by, "data": data}
        return insert_row(connection, "commands", keys | row | {"queued_s": time.time()})


def cancel_command(store: ShoreStore, command_id: int) -> None:
    with store.write() as connection:
        if not connection.execute(
            "UPDATE commands SET status = 'cancelled' WHERE id = ? AND status = 'queued'",
            [command_id],
        ).rowcount:
            raise UpcallError(f"command id {command_id} is not queued, so it cannot be cancelled")


def describe_command(command: Command) -> str:
    match command.action:
        case Action.THRESHOLD:
            arguments = f"{'default' if command.threshold is None else command.threshold}"
        case Action.DUTY:
            arguments = f"{command.listen_s} {command.period_s}"
        case Action.BUDGET:
            arguments = str(command.budget_units)
        case Action.EVIDENCE:
            arguments = format_unix_time(command.start_s)
        case _:
            arguments = ""
    return " ".join(filter(None, [command.action.name.lower(), arguments, command.label]))


def record_outcome(
    connection: sqlite3.Connection, address: Address, heartbeat: Heartbeat, heartbeat_id: int
) -> None:
    """A heartbeat reports only the last accepted command. Heartbeats arrive in any order."""
    if not (status := _STATUS_BY_OUTCOME.get(heartbeat.command_outcome)):
        return
    connection.execute(
        "UPDATE commands SET heartbeat_id = :heartbeat_id, error_message = NULL, "
        "status = CASE number WHEN :number THEN :status ELSE 'superseded' END "
        "WHERE buoy_id IN (SELECT id FROM buoys WHERE number = :buoy_number) "
        "AND (number = :number AND status NOT IN ('done', 'failed', :status) "
        "OR number < :number AND status IN ('queued', 'sent'))",
        {
            "heartbeat_id": heartbeat_id,
            "number": heartbeat.command_number,
            "status": status,
            "buoy_number": address.number,
        },
    )


def _find_last_number(connection: sqlite3.Connection, buoy_id: int) -> int:
    """Return the highest number that was sent to the buoy or that it reported."""
    row = connection.execute(
        "SELECT max("
        "(SELECT coalesce(max(number), 0) FROM commands WHERE buoy_id = :id AND status = 'sent'), "
        "(SELECT coalesce(max(command_number), 0) FROM heartbeats WHERE buoy_id = :id))",
        {"id": buoy_id},
    ).fetchone()
    return int(row[0])
