"""Build a heartbeat from the log and the running process."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from upcall.buoy import clock
from upcall.buoy.log.database import LogError
from upcall.buoy.log.reader import Log, sum_effort_s
from upcall.buoy.log.records import NO_FAULT, Effort, Fault, Health
from upcall.buoy.model_store.history import read_installed_thresholds
from upcall.buoy.status import query_runtime_status
from upcall.errors import UpcallError
from upcall.events.levels import DB_RE_1_UPA, average_levels
from upcall_bridge.service.buoy_client import BuoyClient
from upcall_bridge.service.outbox_state import HeartbeatState, OutboxState
from upcall_bridge.wire.frames import ControllerStatus
from upcall_bridge.wire.records import ClassStatus, Heartbeat


def consume_heartbeat(
    client: BuoyClient, state: OutboxState, controller: ControllerStatus | None, now_s: float
) -> tuple[Heartbeat, bool]:
    """Return a heartbeat and whether its time is trusted, and mark its content as reported.

    Call it within a transaction. `controller` is None if the controller is silent.
    """
    cursor, settings = state["heartbeat"], client.settings
    status = query_runtime_status(client.state)
    effort_s, model_id = 0.0, status.model
    effort_s_by_label: dict[str, float] = {}
    new_effort: list[Effort] = []
    health: list[Health] = []
    lost_count = cursor["reported_lost_count"]
    try:
        effort, health = client.log.read_analysed_effort(), _consume_health(client.log, cursor)
        effort_s, effort_s_by_label, new_effort = _consume_effort(effort, cursor)
        model_id = model_id or (effort[-1].model if effort else "")
        lost_count = client.log.count_lost_detections() + state["log"]["corrupt_count"]
    except LogError as error:
        client.record_error(Fault.LOG_CORRUPT, str(error))
    faults = status.faults | client.faults | cursor["new_faults"]
    for row in health:
        faults |= row.faults
    faults |= Fault.NOT_HEARING if not status.hearing else NO_FAULT
    faults |= Fault.CONTROLLER_SILENT if controller is None else NO_FAULT
    faults |= Fault.DETECTIONS_LOST if lost_count > cursor["reported_lost_count"] else NO_FAULT
    thresholds = status.thresholds
    if not status.model:
        with suppress(UpcallError):
            thresholds = settings.resolve_thresholds(read_installed_thresholds(client.state))
    time_s, is_trusted = clock.get_utc_time(client.state)
    controller = controller or ControllerStatus()
    heartbeat = Heartbeat(
        time_s=time_s,
        period_s=max(now_s - (cursor["built_s"] or now_s), effort_s),
        effort_s=effort_s,
        detections=cursor["detection_count"],
        noise_dbfs=average_levels((row.duration_s, row.level_db) for row in health),
        faults=int(faults),
        model=int(model_id or "0", 16),
        threshold=min(thresholds.values(), default=None),
        duty_percent=100 * (settings.listen_s or 1) / (settings.period_s or 1),
        budget_units=settings.daily_budget_units,
        command_number=state["command"]["number"],
        command_outcome=state["command"]["outcome"],
        battery_v=controller.battery_v,
        latitude_deg=controller.latitude_deg,
        longitude_deg=controller.longitude_deg,
        lost=lost_count,
        classes=tuple(
            ClassStatus(
                label,
                thresholds.get(label),
                effort_s_by_label.get(label, 0.0),
                *_average_noise(new_effort, label),
            )
            for label in thresholds | effort_s_by_label
        ),
    )
    cursor.update(
        {
            "built_s": now_s,
            "is_requested": False,
            "new_faults": 0,
            "reported_faults": int(faults),
            "detection_count": 0,
            "reported_lost_count": lost_count,
        }
    )
    return heartbeat, is_trusted


def _consume_effort(
    effort: list[Effort], cursor: HeartbeatState
) -> tuple[float, dict[str, float], list[Effort]]:
    """Return the seconds analysed since the last heartbeat, for any class and for each.

    Also return the rows that hold those seconds, each with only its unreported duration.
    """
    totals_s: defaultdict[str, float] = defaultdict(float)
    reported, unreported = [], []
    for row in effort:
        run = str(row.at.run_key)
        reported_s = min(cursor["reported_s_by_run"].get(run, 0) - totals_s[run], row.duration_s)
        if reported_s > 0:
            reported.append(replace(row, duration_s=reported_s))
        if reported_s < row.duration_s:
            unreported.append(replace(row, duration_s=row.duration_s - max(reported_s, 0)))
        totals_s[run] += row.duration_s
    for run, total_s in totals_s.items():
        cursor["reported_s_by_run"][run] = max(cursor["reported_s_by_run"].get(run, 0), total_s)

    def sum_new_s(label: str | None) -> float:
        total_s, previous_s = (
            sum_effort_s(row for row in rows if label is None or label in row.thresholds)
            for rows in (effort, reported)
        )
        return total_s - previous_s

    labels = sorted({label for row in effort for label in row.thresholds})
    effort_s_by_label = {label: s for label in labels if (s := sum_new_s(label)) >= 0.5}
    return sum_new_s(None), effort_s_by_label, unreported


def _average_noise(effort: list[Effort], label: str) -> tuple[float | None, bool]:
    """Return a class's mean noise in the unit of its latest row, and whether that is calibrated."""
    rows = [row for row in effort if label in row.noise_db]
    unit = rows[-1].level_unit if rows else ""
    levels = ((row.duration_s, row.noise_db[label]) for row in rows if row.level_unit == unit)
    return average_levels(levels), unit == DB_RE_1_UPA


def _consume_health(log: Log, cursor: HeartbeatState) -> list[Health]:
    """Return the health rows since the last heartbeat, or the last run's if the log went back."""
    rows = log.read_health(after_id=cursor["health_id"] - 1)
    if rows and (rows[0].id, rows[0].at.run_key) == (cursor["health_id"], cursor["health_run_key"]):
        del rows[0]
    elif cursor["health_id"] and (not rows or rows[0].id == cursor["health_id"]):
        rows = log.read_health()
        rows = [row for row in rows if row.at.run_key == rows[-1].at.run_key]
    if rows:
        cursor["health_id"], cursor["health_run_key"] = rows[-1].id, rows[-1].at.run_key
    return rows
