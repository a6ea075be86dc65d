"""The buoy's status. The running process is queried, so that it need not write to the SD card."""

import json
import socket
import struct
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from upcall.buoy.health.system_metrics import read_disk_free_mb
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import NO_FAULT, Fault
from upcall.buoy.model_store import history
from upcall.buoy.state import State
from upcall.errors import UpcallError

_RESPONSE_TIMEOUT_S = 3.0
_UCRED = struct.Struct("iII")  # The PID, UID and GID that SO_PEERCRED returns.


@dataclass(frozen=True, kw_only=True)
class BuoyStatus:
    """`hearing` means that live audio is being analysed, or that the duty cycle has paused it."""

    running: bool
    hearing: bool
    reason: str
    faults: Fault = NO_FAULT
    source: str = ""
    rate_hz: int | None = None
    model: str = ""
    model_name: str = ""
    backend: str = ""
    thresholds: dict[str, float] = field(default_factory=dict)
    level_db: float | None = None
    peak_db: float | None = None
    time_trusted: bool = False
    disk_free_mb: float | None = None
    detections: int = 0
    last_detection_utc_s: float | None = None
    analysed_s: float = 0.0

    def to_record(self) -> dict[str, Any]:
        return {
            "running": self.running,
            "hearing": self.hearing,
            "reason": self.reason,
            "faults": int(self.faults),
            "source": self.source,
            "rate_hz": self.rate_hz,
            "model": self.model,
            "model_name": self.model_name,
            "backend": self.backend,
            "thresholds": self.thresholds,
            "level_db": self.level_db,
            "peak_db": self.peak_db,
            "time_trusted": self.time_trusted,
            "disk_free_mb": self.disk_free_mb,
            "detections": self.detections,
            "last_detection_utc_s": self.last_detection_utc_s,
            "analysed_s": self.analysed_s,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        return cls(
            faults=Fault(record["faults"]),
            running=record["running"],
            hearing=record["hearing"],
            reason=record["reason"],
            source=record["source"],
            rate_hz=record["rate_hz"],
            model=record["model"],
            model_name=record["model_name"],
            backend=record["backend"],
            thresholds=record["thresholds"],
            level_db=record["level_db"],
            peak_db=record["peak_db"],
            time_trusted=record["time_trusted"],
            disk_free_mb=record["disk_free_mb"],
            detections=record["detections"],
            last_detection_utc_s=record["last_detection_utc_s"],
            analysed_s=record["analysed_s"],
        )


def get_socket_address(state: State) -> str:
    """Return an abstract socket address, which leaves no file in STATE and cannot go stale."""
    status = state.directory.stat()
    return f"\0upcall-1-{status.st_dev}-{status.st_ino}"


def _connect_to_runtime(connection: socket.socket, state: State) -> None:
    connection.settimeout(_RESPONSE_TIMEOUT_S)
    connection.connect(get_socket_address(state))


def query_runtime_pid(state: State) -> int | None:
    """Return the PID of `upcall run` as the kernel reports it, or None if it is not listening."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        _connect_to_runtime(connection, state)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
        return int(_UCRED.unpack(credentials)[0])
    return None


def query_runtime_status(state: State) -> BuoyStatus:
    """Return what the running process reports, without reading the log."""
    if not state.is_running():
        return BuoyStatus(running=False, hearing=False, reason="upcall run is not running")
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            _connect_to_runtime(connection, state)
            with connection.makefile("rb") as response:
                return BuoyStatus.from_record(json.load(response))
    except (OSError, ValueError):
        return BuoyStatus(running=True, hearing=False, reason="upcall run does not respond")


def get_status(state: State) -> BuoyStatus:
    """Return the running process's report, with the log's totals."""
    status = query_runtime_status(state.check_exists())
    status = replace(status, disk_free_mb=read_disk_free_mb(state.directory))
    log = Log(state)
    try:
        last = log.read_last_detection()
        status = replace(
            status,
            detections=log.count_detections(),
            last_detection_utc_s=last.at.utc_s if last else None,
            analysed_s=log.sum_analysed_s(),
        )
        return status if status.model else _add_last_logged_values(status, state, log)
    except UpcallError as error:
        return replace(status, reason=f"{status.reason}; {error}")


def _add_last_logged_values(status: BuoyStatus, state: State, log: Log) -> BuoyStatus:
    if health := log.read_last_health():
        status = replace(
            status,
            level_db=health.level_db,
            peak_db=health.peak_db,
            faults=health.faults,
            time_trusted=health.at.trusted,
        )
    if (effort := log.read_last_effort()) and effort.model:
        status = replace(status, model=effort.model, thresholds=dict(effort.thresholds))
    return replace(status, model_name=history.format_set_name(history.read_history(state)[0]))
