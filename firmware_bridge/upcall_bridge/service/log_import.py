"""Copy the log's new detections into the outbox, once each, even if the log was replaced."""

import logging
from collections.abc import Callable, Iterable

from upcall.buoy.log.records import Detection, Fault
from upcall_bridge.service.buoy_client import LogRow, convert_to_pending, get_run_key
from upcall_bridge.service.outbox import Outbox, PendingDetection
from upcall_bridge.service.outbox_state import raise_fault

_logger = logging.getLogger(__name__)


def rewind_cursor(outbox: Outbox) -> None:
    """Read the log again from its start. Call it within a transaction."""
    _logger.warning("The log has lost rows that the bridge had read: it was restored or replaced")
    outbox.state["log"].update({"last_id": 0, "last_run_key": 0})
    raise_fault(outbox.state, Fault.LOG_ROLLED_BACK)


def import_rows(
    outbox: Outbox, rows: Iterable[LogRow], is_quiet: Callable[[str], bool]
) -> set[str]:
    """Add the rows not seen before, and return their labels. Call it within a transaction.

    If `is_quiet(label)`, that class's best new detection is marked as a first call.
    A restored log may reuse ids, but never the random key of a run, so each run has a cursor.
    """
    state = outbox.state
    detections: list[PendingDetection] = []
    cursor = state["log"]
    for row in rows:
        cursor["last_id"], cursor["last_run_key"] = row.id, get_run_key(row)
        run = str(get_run_key(row))
        if row.id <= cursor["last_id_by_run"].get(run, 0):
            continue
        if isinstance(row, Detection):
            cursor["last_id_by_run"][run] = row.id
            detections.append(convert_to_pending(row))
        else:
            cursor["corrupt_count"] += 1
            raise_fault(state, Fault.LOG_CORRUPT)
    state["heartbeat"]["detection_count"] += len(detections)
    ranked = sorted(detections, key=lambda detection: (detection.event.score, -detection.log_id))
    best_by_label = {detection.event.label: detection for detection in ranked}
    for detection in detections:
        label = detection.event.label
        is_first = detection is best_by_label[label] and is_quiet(label)
        outbox.add_pending(detection._replace(is_first=is_first))
    return set(best_by_label)
