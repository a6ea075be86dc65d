"""Write the log, one synced transaction at a time."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from upcall.buoy.log import database, recovery, rows
from upcall.buoy.log.clip_store import ClipStore, delete_lowest_scoring_clips
from upcall.buoy.log.clock_correction import TOLERANCE_S, correct_times
from upcall.buoy.log.detection_counter import DetectionCounter
from upcall.buoy.log.records import (
    NO_FAULT,
    ClockStep,
    Detection,
    Effort,
    Fault,
    Health,
    Record,
    Run,
)
from upcall.buoy.state import State
from upcall.util.file_lock import acquire_file_lock
from upcall.util.sqlite import DATABASE_ERRORS, insert_row, is_corruption_error

_HEALTH_QUOTA_FRACTION = 0.05
_HEALTH_ROW_BYTES = 110
_MAX_EFFORT_ROW_S = 3600
_CLIPS_PER_EVICTION = 20
# The id that AUTOINCREMENT would assign, which the row's checksum covers.
_NEXT_ID = """SELECT 1 + max(
    (SELECT ifnull(max(id), 0) FROM detections),
    (SELECT ifnull(max(seq), 0) FROM sqlite_sequence
     WHERE name = 'detections' AND typeof(seq) = 'integer'))"""


class LogWriter:
    """The one writer of a log. Failures raise one of DATABASE_ERRORS, or OSError.

    `faults` holds what has happened to the log itself, and is added to every health row.
    """

    def __init__(self, state: State, run: Run, quota_mb: float = 1000) -> None:
        self.quota_mb = quota_mb
        self.faults = NO_FAULT
        self.counter = DetectionCounter(state.detection_count)
        self._state, self._run = state, run
        self._run_id: int | None = None
        self._run_key = 0
        self._connection: sqlite3.Connection | None = None
        self._clips: ClipStore | None = None
        self._is_reconciled = False

    def __enter__(self) -> Self:
        self.write([])
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, records: Iterable[Record]) -> list[int]:
        """Store all the records or none, and return the detections' ids."""
        if self._connection is None:
            if not self._state.log.exists():
                recovery.create_log(self._state)
            self._connection = database.open_for_writing(self._state.log)
        run_id = self._run_id
        try:
            with self._connection as connection:
                if self._run_id is None:
                    self._insert_run(connection)
                total = self.counter.total if self._is_reconciled else self._reconcile(connection)
                ids = self._insert_records(connection, records)
        except BaseException:
            self._run_id, self._clips = run_id, None
            raise
        self._is_reconciled = True
        self.counter.total = total + len(ids)
        self.counter.last_id = max([self.counter.last_id, *ids])
        self.counter.store()
        return ids

    def count_dropped_detections(self, count: int) -> None:
        """Have the next write list `count` detections as lost."""
        if count:
            self.counter.total += count
            self._is_reconciled = False

    def check_file(self, *, is_thorough: bool) -> None:
        """Look for corruption as a reader would meet it, which this connection's cache hides."""
        if not self._connection:
            return
        if not self._state.log.exists():
            self._start_new_file()
            return
        with database.open_for_reading(self._state.log) as connection:
            database.check_header(connection, self._state.log)
            if is_thorough:
                database.check_pages(connection)

    def free_space(self, claim_bytes: int = 0) -> None:
        """On a full disk, restart the WAL and delete the lowest-scoring clips.

        `claim_bytes` of free space instead become pages of the file and of its WAL, which whatever
        filled the disk cannot take back.
        """
        if not (connection := self._connection):
            return
        self._clips = None
        connection.execute("PRAGMA wal_checkpoint(RESTART)")
        if claim_bytes:
            with connection:
                connection.execute(
                    "REPLACE INTO clips (id, score, bytes, start_s, flac) "
                    "VALUES (0, -1, 0, 0, zeroblob(?))",
                    (claim_bytes,),
                )
            connection.execute("PRAGMA wal_checkpoint(RESTART)")
        with connection:
            delete_lowest_scoring_clips(connection, 1 if claim_bytes else _CLIPS_PER_EVICTION)

    def replace_corrupt_file(self) -> Path:
        """Quarantine the file in the directory returned, and continue in a new one."""
        self._start_new_file()
        self.faults |= Fault.LOG_CORRUPT
        return recovery.quarantine_log(self._state)

    def close(self) -> None:
        """Record that the run ended cleanly, and close the file."""
        try:
            if self._connection:
                with self._connection as connection:
                    connection.execute("UPDATE runs SET stopped = 1 WHERE id = ?", (self._run_id,))
        finally:
            self.release_file()

    def release_file(self) -> None:
        """Close the file, which moves the WAL into it. The next write opens it again."""
        if connection := self._connection:
            self._connection = self._clips = None
            # With no reader connected, SQLite removes the WAL.
            with suppress(OSError), database.lock_directory(self._state.log):
                connection.close()
            connection.close()

    def _start_new_file(self) -> None:
        self.release_file()
        self._run_id, self._is_reconciled = None, False

    def _reconcile(self, connection: sqlite3.Connection) -> int:
        """List as lost the detections that were counted and are missing. Return the new total."""
        total, max_id = connection.execute(
            "SELECT count(*) + (SELECT total(count) FROM losses), ifnull(max(id), 0) "
            "FROM detections"
        ).fetchone()
        if max_id < self.counter.last_id:
            if not self.faults & Fault.LOG_CORRUPT:
                self.faults |= Fault.LOG_ROLLED_BACK
            connection.execute(
                "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = 'detections'",
                (self.counter.last_id,),
            )
        if (lost_count := self.counter.total - int(total)) > 0:
            self.faults |= Fault.DETECTIONS_LOST
            insert_row(connection, "losses", {"run": self._run_id, "count": lost_count})
        else:
            self.faults &= ~Fault.LOG_ROLLED_BACK  # An earlier run has reported it.
        return max(int(total), self.counter.total)

    def _insert_records(
        self, connection: sqlite3.Connection, records: Iterable[Record]
    ) -> list[int]:
        ids: list[int] = []
        has_health = False
        run = {"run": self._run_id}
        for record in records:
            match record:
                case Detection():
                    row_id = ids[-1] + 1 if ids else connection.execute(_NEXT_ID).fetchone()[0]
                    row = rows.build_detection_row(record, row_id, self._run_key)
                    ids.append(insert_row(connection, "detections", run | row))
                    if record.clip:
                        self._clips = self._clips or ClipStore(connection, self._state.directory)
                        quota_bytes = self.quota_mb * 1e6 * (1 - _HEALTH_QUOTA_FRACTION)
                        self._clips.add_clip(record.clip, ids[-1], record.event.score, quota_bytes)
                case Effort():
                    self._insert_effort(connection, run | rows.build_effort_row(record))
                case Health():
                    health = replace(record, faults=record.faults | self.faults)
                    insert_row(connection, "health", run | rows.build_health_row(health))
                    has_health = True
                case ClockStep():
                    correct_times(connection, record.at, self._run.boot_id)
                    row = rows.build_time_columns(record.at) | {"step_s": record.step_s}
                    insert_row(connection, "clock_steps", run | row)
                case Run():
                    self._run = record
                    query = "UPDATE runs SET rate_hz = ? WHERE id = ?"
                    connection.execute(query, (record.rate_hz, self._run_id))
        if has_health:
            self._trim_health(connection)
        return ids

    def _insert_run(self, connection: sqlite3.Connection) -> None:
        run, self._run_key = self._run, int.from_bytes(os.urandom(6)) + 1
        row = {
            "source": run.source,
            "buoy": run.buoy,
            "boot_id": run.boot_id,
            "rate_hz": run.rate_hz,
            "replay": run.replay,
            "run_key": self._run_key,
        }
        self._run_id = insert_row(connection, "runs", row)

    def _insert_effort(self, connection: sqlite3.Connection, row: dict[str, object]) -> None:
        """Extend the last row if this span continues it, or else insert a new one."""
        noise = "merge_noise(CAST(noise AS BLOB), duration_s, :noise, :duration_s)"
        extended = connection.execute(
            f"""
            UPDATE effort SET duration_s = duration_s + :duration_s, samples = samples + :samples,
                noise = CAST({noise} AS TEXT),
                checksum = checksum - number_checksum(duration_s)
                    + number_checksum(duration_s + :duration_s)
                    - text_checksum(CAST(noise AS BLOB)) + text_checksum({noise})
            WHERE id = (SELECT max(id) FROM effort) AND run = :run AND trusted = :trusted
                AND abs(utc_s + duration_s - :utc_s) < {TOLERANCE_S}
                AND duration_s < {_MAX_EFFORT_ROW_S}
                AND gap IS :gap AND model = :model AND threshold = :threshold
                AND level_unit = :level_unit
            """,
            row,
        )
        if not extended.rowcount:
            insert_row(connection, "effort", row)

    def _trim_health(self, connection: sqlite3.Connection) -> None:
        max_rows = max(1, int(self.quota_mb * 1e6 * _HEALTH_QUOTA_FRACTION / _HEALTH_ROW_BYTES))
        (excess,) = connection.execute("SELECT count(*) - ? FROM health", (max_rows,)).fetchone()
        if excess > 0:
            oldest = "SELECT id FROM health ORDER BY id LIMIT ?"
            connection.execute(f"DELETE FROM health WHERE id IN ({oldest})", (excess,))


def repair_log(state: State) -> Path | None:
    """If the log is corrupt, replace it with its readable rows, and return where it is kept."""
    with acquire_file_lock(state.lock, "`upcall run` is using this log, and repairs it by itself"):
        directory = None
        try:
            if state.log.exists():
                database.open_for_writing(state.log).close()
        except DATABASE_ERRORS as error:
            if not is_corruption_error(error):
                raise database.LogError(f"{state.log} cannot be opened: {error}") from error
            directory = recovery.quarantine_log(state)
        if not state.log.exists():
            recovery.create_log(state)
        return directory
