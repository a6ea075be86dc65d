"""Heartbeats and tallies as tables, and a few lines of summary for each buoy."""

from collections.abc import Iterator

from upcall.buoy.log.records import Fault
from upcall.util.table_output import Output, describe_csv_kind, write_csv
from upcall.util.utc import format_unix_time
from upcall_bridge.shore.message_store import (
    MessageStore,
    find_last_heartbeat,
    find_sequence_conflicts,
)
from upcall_bridge.wire.record_codecs import convert_heartbeat_to_record
from upcall_bridge.wire.records import Address, Heartbeat, Message, Outcome

HEARTBEAT_COLUMNS = (
    "buoy", "address", "sequence", "time_utc", "clock", "period_s", "effort_s", "detections",
    "waiting", "noise_dbfs", "faults", "model", "threshold", "duty_percent", "budget_units",
    "spent_units", "command_number", "command_outcome", "battery_v", "latitude_deg",
    "longitude_deg", "lost", "class_thresholds", "class_effort_s",
)  # fmt: skip
TALLY_COLUMNS = ("buoy", "sequence", "label", "count", "first_utc", "last_utc", "best_score")
HEARTBEATS_OUTPUT = describe_csv_kind("a table of heartbeats", HEARTBEAT_COLUMNS[:5])
TALLIES_OUTPUT = describe_csv_kind("a table of tallies", TALLY_COLUMNS)
_OUTCOME_NAMES: dict[int, str] = {
    Outcome.NONE: "none",
    Outcome.DONE: "done",
    Outcome.FAILED: "failed",
    Outcome.INTERRUPTED: "interrupted",
}
_MAX_GAPS_SHOWN = 50


def _format_faults(heartbeat: Heartbeat) -> str:
    return "; ".join(Fault(heartbeat.faults).list_names())


def _format_outcome(heartbeat: Heartbeat) -> str:
    return _OUTCOME_NAMES.get(heartbeat.command_outcome, str(heartbeat.command_outcome))


def _build_heartbeat_row(name: str, message: Message, heartbeat: Heartbeat) -> list[object]:
    running = [status for status in heartbeat.classes if status.threshold is not None]
    record = convert_heartbeat_to_record(heartbeat) | {
        "buoy": name,
        "address": str(message.address),
        "sequence": message.sequence,
        "time_utc": format_unix_time(heartbeat.time_s),
        "clock": "unconfirmed" if message.clock_unset else "set",
        "faults": _format_faults(heartbeat),
        "model": f"{heartbeat.model:016x}" if heartbeat.model else "",
        "command_number": heartbeat.command_number or "",
        "command_outcome": _format_outcome(heartbeat) if heartbeat.command_number else "",
        "lost": heartbeat.lost,
        "class_thresholds": " ".join(f"{each.label}={each.threshold}" for each in running),
        "class_effort_s": " ".join(f"{each.label}={each.effort_s}" for each in heartbeat.classes),
    }
    return [record[column] for column in HEARTBEAT_COLUMNS]


def write_heartbeats(store: MessageStore, output: Output) -> None:
    rows = (
        _build_heartbeat_row(name, message, message.heartbeat)
        for name, message in store.name_messages()
        if message.heartbeat
    )
    write_csv([HEARTBEAT_COLUMNS, *rows], output, HEARTBEATS_OUTPUT)


def write_tallies(store: MessageStore, output: Output) -> None:
    rows = (
        [
            name,
            message.sequence,
            tally.label,
            tally.count,
            format_unix_time(tally.first_s),
            format_unix_time(tally.last_s),
            tally.best_score,
        ]
        for name, message in store.name_messages()
        for tally in message.tallies
    )
    write_csv([TALLY_COLUMNS, *rows], output, TALLIES_OUTPUT)


def summarize_store(store: MessageStore) -> Iterator[str]:
    gaps = store.find_sequence_gaps()
    for address, messages in store.group_by_buoy().items():
        yield from _summarize_buoy(address, messages, gaps[address.number])
    if store.duplicate_count:
        yield f"Duplicate messages dropped: {store.duplicate_count}"


def _summarize_buoy(address: Address, messages: list[Message], gaps: list[range]) -> Iterator[str]:
    detection_count = sum(len(message.detections) for message in messages)
    yield f"{address}: messages {len(messages)}, detections {detection_count}"
    if conflicts := find_sequence_conflicts(messages):
        yield (
            f"  Conflict: messages differ and share a sequence number, from {conflicts[0]} on. "
            "This buoy's state was copied to another buoy, or restored from an image"
        )
    if tallied_count := sum(tally.count for message in messages for tally in message.tallies):
        yield f"  Over the budget, so only tallied: {tallied_count} more"
    if gaps:
        spans = [f"{gap[0]} to {gap[-1]}" if len(gap) > 1 else str(gap[0]) for gap in gaps]
        more = ", ..." if len(spans) > _MAX_GAPS_SHOWN else ""
        yield f"  Gap in sequence, missing messages: {', '.join(spans[:_MAX_GAPS_SHOWN])}{more}"
    if untimed := [m.sequence for m in messages if m.clock_unset and m.detections]:
        yield f"  The clock had no time fix in {len(untimed)} of the messages, up to {untimed[-1]}"
    if heartbeat := find_last_heartbeat(messages):
        parts = [
            f"listened {heartbeat.effort_s} s of {heartbeat.period_s}",
            f"faults: {_format_faults(heartbeat) or 'none'}",
        ]
        if heartbeat.waiting:
            parts.append(f"detections waiting: {heartbeat.waiting}")
        if heartbeat.lost:
            parts.append(f"detections lost from the log: {heartbeat.lost}")
        if heartbeat.battery_v is not None:
            parts.append(f"battery {heartbeat.battery_v} V")
        if heartbeat.command_number:
            parts.append(f"command {heartbeat.command_number} {_format_outcome(heartbeat)}")
        yield f"  Last heartbeat {format_unix_time(heartbeat.time_s)}: {', '.join(parts)}"
