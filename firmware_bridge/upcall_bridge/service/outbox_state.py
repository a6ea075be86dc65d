"""What the bridge keeps between runs, grouped by the module that writes it.

The keys are the stored format. Times are on the monotonic clock of `BuoyClient`.
"""

import os
from typing import TypedDict

from upcall_bridge.wire.records import Outcome


class Identity(TypedDict):
    number: int  # Part of the buoy's address.
    instance: int
    fingerprint: str | None  # Of the machine and the directory, to notice a copy.
    copied_ms: int  # The Unix time at which the directory was copied, or 0.
    sequence: int


class ClockState(TypedDict):
    boot_id: str
    offset_s: float
    saved_s: float


class LogCursor(TypedDict):
    last_id: int  # Of the last row read, and the key of its run.
    last_run_key: int
    last_id_by_run: dict[str, int]
    corrupt_count: int


class ScheduleState(TypedDict):
    last_detection_s_by_label: dict[str, float]
    due_s: float | None
    is_urgent: bool


class HeartbeatState(TypedDict):
    confirmed_s: float | None  # When the last confirmed heartbeat was built.
    built_s: float | None
    is_requested: bool
    units: int  # What the last heartbeat cost.
    new_faults: int  # The bridge's own, since the last heartbeat.
    reported_faults: int
    detection_count: int  # Since the last heartbeat.
    reported_lost_count: int
    health_id: int
    health_run_key: int
    reported_s_by_run: dict[str, float]


class CommandState(TypedDict):
    number: int
    outcome: int


class EvidenceRequest(TypedDict):
    log_id: int
    run_key: int
    start_s: float  # The detection's Unix time, as the shore knows it.


class EvidenceState(TypedDict):
    """The requests that are in no message yet, the oldest first."""

    automatic: list[EvidenceRequest]
    commanded: list[EvidenceRequest]


class SendState(TypedDict):
    """The send whose outcome is not yet known: its message (0 for none) and the link's counter."""

    sequence: int
    session_counter: int | None


class OutboxState(TypedDict):
    identity: Identity
    clock: ClockState
    log: LogCursor
    schedule: ScheduleState
    heartbeat: HeartbeatState
    command: CommandState
    evidence: EvidenceState
    send: SendState


def create_state() -> OutboxState:
    return {
        "identity": {
            "number": int.from_bytes(os.urandom(3)),
            "instance": 0,
            "fingerprint": None,
            "copied_ms": 0,
            "sequence": 0,
        },
        "clock": {"boot_id": "", "offset_s": 0, "saved_s": 0},
        "log": {"last_id": 0, "last_run_key": 0, "last_id_by_run": {}, "corrupt_count": 0},
        "schedule": {"last_detection_s_by_label": {}, "due_s": None, "is_urgent": False},
        "heartbeat": {
            "confirmed_s": None,
            "built_s": None,
            "is_requested": False,
            "units": 2,
            "new_faults": 0,
            "reported_faults": 0,
            "detection_count": 0,
            "reported_lost_count": 0,
            "health_id": 0,
            "health_run_key": 0,
            "reported_s_by_run": {},
        },
        "command": {"number": 0, "outcome": Outcome.NONE},
        "evidence": {"automatic": [], "commanded": []},
        "send": {"sequence": 0, "session_counter": None},
    }


def raise_fault(state: OutboxState, fault: int) -> None:
    """Report `fault` in a heartbeat as soon as the budget allows."""
    state["heartbeat"]["new_faults"] |= int(fault)
    state["heartbeat"]["is_requested"] = True
