"""The bridge's read-only view of the buoy: its settings, its clock and its log."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from upcall.buoy import clock
from upcall.buoy.log.database import LogError, get_wal_path
from upcall.buoy.log.reader import CorruptRow, Log
from upcall.buoy.log.records import NO_FAULT, Detection, Fault
from upcall.buoy.settings import load_usable_settings
from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall.util.file_watcher import FileWatcher
from upcall_bridge.service.outbox import PendingDetection
from upcall_bridge.service.outbox_state import ClockState, LogCursor

_POLLS_AFTER_CHANGE = 5
_POLLS_WHEN_UNCHANGED = 30

_logger = logging.getLogger(__name__)

type LogRow = Detection | CorruptRow


def get_run_key(row: LogRow) -> int:
    return row.at.run_key if isinstance(row, Detection) else row.run_key


def convert_to_pending(detection: Detection) -> PendingDetection:
    event, start_s = detection.event, detection.at.utc_s
    end_s = start_s + event.end_s - event.start_s
    event = replace(event, start_s=start_s, end_s=end_s, file="", start_utc=None, buoy="")
    return PendingDetection(detection.id, detection.at.run_key, detection.at.trusted, event)


class BuoyClient:
    """Neither a corrupt log nor invalid settings stop it. They appear in `faults`."""

    def __init__(self, state: State) -> None:
        self.state, self.log = state, Log(state)
        self._errors: dict[Fault, str] = {}
        self._settings_watcher = FileWatcher(state.settings, state.last_good_settings)
        self._log_watcher = FileWatcher(state.log, get_wal_path(state.log))
        self._unchanged_polls = 0
        self.settings, error_message = load_usable_settings(state)
        self.record_error(Fault.BAD_SETTINGS, error_message)

    @property
    def faults(self) -> Fault:
        return NO_FAULT | sum(self._errors)

    def record_error(self, fault: Fault, error_message: str) -> None:
        """Set `fault` and log its cause once, or clear it if `error_message` is empty."""
        if not error_message:
            self._errors.pop(fault, None)
        elif self._errors.get(fault) != error_message:
            self._errors[fault] = error_message
            _logger.warning("%s", error_message)

    def reload_settings(self) -> None:
        if self._settings_watcher.has_changed():
            try:
                self.settings, error_message = load_usable_settings(self.state)
            except UpcallError as error:
                error_message = str(error)
            self.record_error(Fault.BAD_SETTINGS, error_message)

    def get_monotonic_time_s(self, state: ClockState) -> float:
        """Return Unix time, except that it never goes back or stops, even across a restart.

        A clock that steps back and forth could otherwise renew the budget with each step.
        """
        if state["boot_id"] != clock.get_boot_id():
            state["boot_id"], state["offset_s"] = clock.get_boot_id(), state["saved_s"]
        state["offset_s"] = max(state["offset_s"], clock.read_offset(self.state).seconds)
        state["saved_s"] = max(clock.get_uptime_s() + state["offset_s"], state["saved_s"])
        return state["saved_s"]

    def should_poll_log(self) -> bool:
        """Return whether to open the log, which costs more than all else that an idle bridge does.

        A commit becomes visible after its bytes are written, so a change counts for several polls.
        """
        self._unchanged_polls = 0 if self._log_watcher.has_changed() else self._unchanged_polls + 1
        polls = self._unchanged_polls
        is_due = polls < _POLLS_AFTER_CHANGE or polls % _POLLS_WHEN_UNCHANGED == 0
        return is_due and self.state.log.exists()

    def read_rows_after(self, cursor: LogCursor) -> tuple[Iterator[LogRow], bool]:
        """Return the rows after `cursor` and False, or all rows and True if its row is gone."""
        rows = self.log.scan_detections(max(cursor["last_id"] - 1, 0))
        if cursor["last_id"]:
            position = [(row.id, get_run_key(row)) for row in islice(rows, 1)]
            if position != [(cursor["last_id"], cursor["last_run_key"])]:
                return self.log.scan_detections(), True
        return rows, False

    def correct_time(self, pending: PendingDetection) -> PendingDetection:
        """Return `pending` with the time that the log gives it now, after any later time fix."""
        with suppress(LogError):
            detection = self.log.read_detection(pending.log_id)
            if detection and detection.at.run_key == pending.run_key:
                return convert_to_pending(detection)._replace(
                    id=pending.id, is_first=pending.is_first
                )
        return pending
