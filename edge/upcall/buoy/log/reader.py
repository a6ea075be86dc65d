"""Read the log, during a run or after it."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

from upcall.buoy.log import database, rows
from upcall.buoy.log.database import LogError
from upcall.buoy.log.records import Clip, Detection, Effort, GapReason, Health
from upcall.buoy.log.recovery import list_quarantined_logs
from upcall.buoy.state import State
from upcall.util.atomic_write import fsync_path
from upcall.util.intervals import Span, measure_spans
from upcall.util.sqlite import DATABASE_ERRORS, is_corruption_error

_PAGE_ROWS = 2000
_MIN_GAP_S = 0.01
_MAX_WARNINGS = 20
# `*` serves both versions of the log. Of two columns with one name, a Row gives the first.
_SELECT = "SELECT t.*, runs.* FROM {} AS t LEFT JOIN runs ON runs.id = t.run {}"

_logger = logging.getLogger(__name__)


class CorruptRow(NamedTuple):
    id: int
    run_key: int


def sum_effort_s(effort: Iterable[Effort], since_utc_s: float = -inf) -> float:
    """Return the time in these spans, counting once what was analysed more than once."""
    spans: defaultdict[int | None, list[Span]] = defaultdict(list)
    for row in effort:
        # Without a trusted clock, different runs may give different seconds the same time.
        timeline = None if row.at.trusted else row.at.run_key
        spans[timeline].append((max(row.span[0], since_utc_s), max(row.span[1], since_utc_s)))
    return sum(map(measure_spans, spans.values()), 0.0)


class Log:
    """A view that holds nothing open, so it follows a log that is replaced and never delays one.

    A corrupt row is skipped with a warning, and listed in `corrupt_rows` by table and id.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self.corrupt_rows: set[tuple[str, int]] = set()

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        """Open a read-only connection. Close it soon: the WAL grows while a query is open."""
        path = self._state.log
        try:
            with database.open_for_reading(path) as connection:
                database.check_header(connection, path)
                yield connection
        except (*DATABASE_ERRORS, TimeoutError) as error:
            if not is_corruption_error(error):
                raise LogError(f"{path} cannot be read: {error}") from error
            raise LogError(
                f"{path} is corrupt ({error}): `upcall log --repair` saves what can be read"
            ) from error

    def _fetch_rows(self, query: str, *parameters: object) -> list[sqlite3.Row]:
        if not self._state.log.exists():
            return []
        with self.connect() as connection:
            return connection.execute(query, parameters).fetchall()

    def _select(self, table: str, clause: str, *parameters: object) -> list[dict[str, Any]]:
        results = self._fetch_rows(_SELECT.format(table, clause), *parameters)
        keys = results[0].keys()[::-1] if results else []
        return [dict(zip(keys, row[::-1], strict=True)) for row in results]

    def _parse_row[T](self, table: str, row: rows.Row, parse: Callable[[rows.Row], T]) -> T | None:
        try:
            return parse(row)
        except (*rows.ROW_ERRORS, KeyError) as error:
            if (table, row.get("id")) not in self.corrupt_rows:
                self.corrupt_rows.add((table, row.get("id", 0)))
                if len(self.corrupt_rows) <= _MAX_WARNINGS:
                    message = "%s: row %s of %s is corrupt (%s), and is skipped"
                    _logger.warning(message, self._state.log, row.get("id"), table, error)
            return None

    def _read_records[T](
        self, table: str, parse: Callable[[rows.Row], T], clause: str, *parameters: object
    ) -> list[T]:
        selected = self._select(table, clause, *parameters)
        return [record for row in selected if (record := self._parse_row(table, row, parse))]

    def scan_detections(self, after_id: int = 0) -> Iterator[Detection | CorruptRow]:
        """Yield the synced rows in the order in which they were written, corrupt ones included."""
        clause = "WHERE t.id > ? ORDER BY t.id LIMIT ?"
        while page := self._select("detections", clause, after_id, _PAGE_ROWS):
            with suppress(OSError):  # A run that was killed may have written and not yet synced.
                fsync_path(database.get_wal_path(self._state.log))
            for row in page:
                detection = self._parse_row("detections", row, rows.parse_detection_row)
                run_key = row.get("run_key")
                yield detection or CorruptRow(row["id"], run_key if type(run_key) is int else 0)
            if len(page) < _PAGE_ROWS:
                return
            after_id = max(page[-1]["id"], after_id + 1)

    def detections(
        self, after_id: int = 0, since_utc_s: float = -inf, until_utc_s: float = inf
    ) -> Iterator[Detection]:
        """Yield the detections that are on the disk, in the order in which they were made."""
        for row in self.scan_detections(after_id):
            if isinstance(row, Detection) and since_utc_s <= row.at.utc_s < until_utc_s:
                yield row

    def read_detection(self, detection_id: int) -> Detection | None:
        parse = rows.parse_detection_row
        records = self._read_records("detections", parse, "WHERE t.id = ?", detection_id)
        return next(iter(records), None)

    def read_detections_between(self, since_utc_s: float, until_utc_s: float) -> list[Detection]:
        clause, parse = "WHERE utc_s BETWEEN ? AND ? ORDER BY t.id", rows.parse_detection_row
        return self._read_records("detections", parse, clause, since_utc_s, until_utc_s)

    def _read_last[T](self, table: str, parse: Callable[[rows.Row], T]) -> T | None:
        return next(iter(self._read_records(table, parse, "ORDER BY t.id DESC LIMIT 3")), None)

    def read_last_detection(self) -> Detection | None:
        return self._read_last("detections", rows.parse_detection_row)

    def read_last_effort(self) -> Effort | None:
        return self._read_last("effort", rows.parse_effort_row)

    def read_last_health(self) -> Health | None:
        return self._read_last("health", rows.parse_health_row)

    def count_detections(self, since_utc_s: float = -inf) -> int:
        counts = self._fetch_rows("SELECT count(*) FROM detections WHERE utc_s >= ?", since_utc_s)
        return int(counts[0][0]) if counts else 0

    def count_lost_detections(self) -> int:
        """Return how many detections were made and are not in the log."""
        if not self._fetch_rows("SELECT 1 FROM sqlite_schema WHERE name = 'losses'"):
            return 0  # Version 1 has no such table.
        return int(self._fetch_rows("SELECT total(count) FROM losses")[0][0])

    def clip(self, detection_id: int) -> Clip | None:
        """Return a detection's audio, unless it was deleted. Quarantined logs keep their own."""
        query = "SELECT flac, start_s FROM clips WHERE id = ?"
        with suppress(LogError):
            for row in self._fetch_rows(query, detection_id):
                return Clip(row["flac"], row["start_s"])
        for path in list_quarantined_logs(self._state):
            with (
                suppress(*DATABASE_ERRORS),
                database.open_for_reading(path, is_quarantined=True) as connection,
            ):
                for row in connection.execute(query, (detection_id,)).fetchall():
                    return Clip(row["flac"], row["start_s"])
        return None

    def read_effort(self, since_utc_s: float = -inf, until_utc_s: float = inf) -> list[Effort]:
        """Return the spans that touch a range of time, with the gaps between runs filled in."""
        return [
            effort
            for effort in self._iterate_effort()
            if effort.span[0] < until_utc_s and effort.span[1] > since_utc_s
        ]

    def _iterate_effort(self) -> Iterator[Effort]:
        previous: Effort | None = None
        previous_row: rows.Row = {}
        for row in self._select("effort", "ORDER BY t.id"):
            if not (effort := self._parse_row("effort", row, rows.parse_effort_row)):
                continue
            is_consecutive = previous and row["id"] == previous_row["id"] + 1
            # Such gaps are not stored: their ends may be on clocks that are corrected separately.
            if previous and not (is_consecutive and row["run"] == previous_row["run"]):
                end = replace(
                    previous.at,
                    utc_s=previous.span[1],
                    uptime_s=previous.at.uptime_s + previous.duration_s,
                    sample=previous.at.sample + previous.samples,
                )
                if (gap_s := effort.at.utc_s - end.utc_s) > _MIN_GAP_S:
                    reason = GapReason.STOPPED if previous_row["stopped"] else GapReason.CRASHED
                    yield Effort(end, gap_s, reason if is_consecutive else GapReason.LOST)
            yield effort
            previous, previous_row = effort, row

    def read_analysed_effort(self) -> list[Effort]:
        clause = "WHERE gap IS NULL ORDER BY t.id"
        return self._read_records("effort", rows.parse_effort_row, clause)

    def sum_analysed_s(self, since_utc_s: float = -inf) -> float:
        return sum_effort_s(self.read_analysed_effort(), since_utc_s)

    def read_health(
        self, since_utc_s: float = -inf, until_utc_s: float = inf, after_id: int = 0
    ) -> list[Health]:
        clause = "WHERE t.id > ? AND utc_s + duration_s > ? AND utc_s < ? ORDER BY t.id"
        parse = rows.parse_health_row
        return self._read_records("health", parse, clause, after_id, since_utc_s, until_utc_s)
