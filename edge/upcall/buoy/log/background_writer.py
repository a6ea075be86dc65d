"""The thread that writes the log, so that no state of the disk can delay the audio loop."""

import logging
import shutil
import sqlite3
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from upcall.buoy.log.clip_store import MIN_FREE_BYTES
from upcall.buoy.log.database import LogError
from upcall.buoy.log.disk_reserve import allocate_reserve, release_reserve
from upcall.buoy.log.record_queue import RecordQueue, count_detections
from upcall.buoy.log.records import NO_FAULT, Detection, Fault, Health, Record, Run
from upcall.buoy.log.writer import LogWriter
from upcall.buoy.state import State
from upcall.util.sqlite import DATABASE_ERRORS, is_corruption_error
from upcall.util.utc import DAY_S

_COMMIT_INTERVAL_S = 0.5  # A flood of detections costs two syncs per second.
_MAX_ATTEMPTS = 4
_logger = logging.getLogger(__name__)


class WriterStatus(NamedTuple):
    faults: Fault = NO_FAULT
    error: str = ""  # Why records cannot be written at present.
    first_detection_id: int | None = None


class BackgroundLogWriter:
    """Queues records and writes them on its own thread. Other threads only read `status`.

    In a replay, `submit` blocks while the queue is busy. With live audio it never blocks, and the
    queue sheds load instead. `committed` is set after each commit that holds a detection.
    """

    def __init__(self, state: State, run: Run, quota_mb: float) -> None:
        self.status = WriterStatus()
        self.committed = threading.Event()
        self._state, self._is_replay, self._quota_mb = state, run.replay, quota_mb
        self._writer = LogWriter(state, run, quota_mb)
        self._queue = RecordQueue(may_drop_clips=not run.replay)
        self._condition = threading.Condition()
        self._flush_requested = threading.Event()
        self._is_closing = self._is_closed = False
        self._dropped_count = 0
        self._checked_s = time.monotonic()
        self._thread = threading.Thread(target=self._run_thread, name="log-writer", daemon=True)
        self._thread.start()

    def set_quota(self, quota_mb: float) -> None:
        self._quota_mb = quota_mb

    def submit(self, records: list[Record]) -> None:
        with self._condition:
            while self._queue.is_busy:
                self._flush_requested.set()
                if not self._is_replay or self.status.error or not self._thread.is_alive():
                    break
                self._condition.wait(_COMMIT_INTERVAL_S)
            if not self._thread.is_alive():
                raise LogError(f"{self._state.log} can no longer be written")
            if not self._queue.records:
                self._condition.notify_all()
            self._queue.extend(records)

    def close(self) -> None:
        """Write the remaining records. Raises LogError if some could not be written."""
        with self._condition:
            self._is_closing = True
            self._condition.notify_all()
        self._flush_requested.set()
        self._thread.join()
        if not self._is_closed:
            raise LogError(f"{self._state.log} can no longer be written")
        if self._queue.records:
            lost_count = count_detections(self._queue.records) + self._dropped_count
            raise LogError(
                f"{self._state.log} could not be written ({self.status.error}): "
                f"the last {lost_count} detections are not in it"
            )

    def _run_thread(self) -> None:
        self._write_with_recovery([])
        self._restore_reserve()
        is_closing = False
        while not is_closing:
            with self._condition:
                self._condition.wait_for(lambda: self._queue.records or self._is_closing)
                is_closing, (records, dropped_count) = self._is_closing, self._queue.pop_all()
                self._flush_requested.clear()
                self._condition.notify_all()
            self._dropped_count += dropped_count
            self._writer.count_dropped_detections(dropped_count)
            if self._write_with_recovery(records):
                self._dropped_count = 0
                if not self._is_closing:
                    self._flush_requested.wait(_COMMIT_INTERVAL_S)
            else:
                self._writer.counter.store(count_detections(records))
                with self._condition:
                    self._queue.requeue(_select_essential_records(records))
                if not is_closing:
                    time.sleep(_COMMIT_INTERVAL_S)
        with suppress(*DATABASE_ERRORS):
            self._writer.close()
        # Closing frees the WAL. The next start needs that space even if the disk fills meanwhile.
        allocate_reserve(self._state.reserve)
        self._is_closed = True

    def _write_with_recovery(self, records: list[Record]) -> bool:
        """Write `records`, recovering from a corrupt log or a full disk between attempts."""
        writer = self._writer
        writer.quota_mb = self._quota_mb
        for _ in range(_MAX_ATTEMPTS):
            is_check_due = time.monotonic() > self._checked_s + DAY_S
            try:
                writer.check_file(is_thorough=is_check_due)
                ids = writer.write(records)
            except (*DATABASE_ERRORS, OSError) as error:
                if is_corruption_error(error) and self._state.log.exists():
                    self._replace_log(error)
                elif _is_lock_error(error):
                    self._publish_status("another program has locked it")
                else:
                    self._free_space(error)
                    records = _select_essential_records(records)
                continue
            if is_check_due:  # The day's health rows have reported these faults.
                self._checked_s, writer.faults = time.monotonic(), NO_FAULT
            if any(type(record) is Health for record in records):
                writer.faults &= ~Fault.DISK_FULL
                self._restore_reserve()
            self._publish_status("")
            if ids:
                first_id = self.status.first_detection_id or ids[0]
                self.status = self.status._replace(first_detection_id=first_id)
                self.committed.set()
            return True
        return False

    def _publish_status(self, error: str) -> None:
        self.status = self.status._replace(faults=self._writer.faults, error=error)

    def _replace_log(self, error: Exception) -> None:
        self._checked_s = time.monotonic()
        try:
            directory = self._writer.replace_corrupt_file()
        except OSError as rename_error:
            self._free_space(rename_error)
        else:
            _logger.warning("The log was corrupt (%s). It is kept in %s.", error, directory)

    def _free_space(self, error: Exception) -> None:
        if not self.status.error:
            _logger.warning("The log cannot be written (%s). Listening continues.", error)
        self._writer.faults |= Fault.DISK_FULL
        self._publish_status(str(error))
        released_bytes = release_reserve(self._state.reserve)
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            with suppress(*DATABASE_ERRORS):
                self._writer.free_space(released_bytes // 3)

    def _restore_reserve(self) -> None:
        with suppress(OSError):
            if shutil.disk_usage(self._state.directory).free > MIN_FREE_BYTES:
                allocate_reserve(self._state.reserve)


def _is_lock_error(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", None)
    return code == sqlite3.SQLITE_BUSY or isinstance(error, TimeoutError)


def _select_essential_records(records: list[Record]) -> list[Record]:
    """Drop the clips, and all health rows but the last."""
    health: list[Record] = [record for record in records if isinstance(record, Health)]
    return health[-1:] + [
        replace(record, clip=None) if isinstance(record, Detection) and record.clip else record
        for record in records
        if not isinstance(record, Health)
    ]
