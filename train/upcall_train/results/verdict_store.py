"""The verdict database: a history of review steps, which supports undo."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from math import nan
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl

from upcall.errors import UpcallError
from upcall.events.event import Event
from upcall.events.serialization import convert_to_event, convert_to_record
from upcall.util.sqlite import DatabaseFormat, insert_row, open_database, upgrade_database
from upcall_train.results.tables import INTEGER, NUMBER, TEXT, StreamPosition

STORE_FILENAME = "verdicts.sqlite"
_VERSION_1_SCHEMA = """
    CREATE TABLE judgements (
        step INTEGER NOT NULL,     -- the rows of one step are undone together
        subject INTEGER NOT NULL,  -- identifies a detection; its latest row applies
        verdict TEXT NOT NULL, label TEXT NOT NULL,
        stream TEXT NOT NULL, stream_s REAL NOT NULL, audio TEXT, audio_s REAL,
        start_s REAL NOT NULL, end_s REAL NOT NULL, low_hz REAL, high_hz REAL,
        detected_as TEXT NOT NULL, score REAL, snr_db REAL, track TEXT NOT NULL,
        file TEXT NOT NULL, channel INTEGER NOT NULL, start_utc TEXT, buoy TEXT NOT NULL,
        judged_utc TEXT NOT NULL
    );
    CREATE INDEX by_step ON judgements (step);
    CREATE INDEX by_subject ON judgements (subject, step);
"""
_VERSION_2_CHANGES = """
    ALTER TABLE judgements ADD COLUMN analyst TEXT NOT NULL DEFAULT '';
    ALTER TABLE judgements ADD COLUMN comment TEXT NOT NULL DEFAULT '';
    ALTER TABLE judgements ADD COLUMN site TEXT NOT NULL DEFAULT '';
    ALTER TABLE judgements ADD COLUMN is_drawn INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE judgements ADD COLUMN box_start_s REAL;
    ALTER TABLE judgements ADD COLUMN box_end_s REAL;
    ALTER TABLE judgements ADD COLUMN box_low_hz REAL;
    ALTER TABLE judgements ADD COLUMN box_high_hz REAL;
    CREATE TABLE labels (label TEXT NOT NULL UNIQUE);  -- in the order of the number keys
    INSERT INTO labels SELECT detected_as FROM judgements GROUP BY 1 ORDER BY min(rowid);
    INSERT OR IGNORE INTO labels SELECT label FROM judgements GROUP BY 1 ORDER BY min(rowid);
"""
_DATABASE_FORMAT = DatabaseFormat(
    _VERSION_1_SCHEMA + _VERSION_2_CHANGES, [lambda db: db.executescript(_VERSION_2_CHANGES)]
)
# Unlike WAL, a rollback journal admits readers in other processes on a network disk too.
_PRAGMAS = "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL"
_EVENT_COLUMNS = (
    "start_s", "end_s", "low_hz", "high_hz", "score", "snr_db", "file", "channel", "start_utc",
    "buoy", "site",
)  # fmt: skip
BOX_COLUMNS = ("box_start_s", "box_end_s", "box_low_hz", "box_high_hz")
_LATEST_ROWS = (
    "WHERE rowid IN (SELECT max(rowid) FROM judgements {} GROUP BY subject) ORDER BY rowid"
)
_IN_RANGE = (
    "NOT INDEXED WHERE stream IN (SELECT value FROM json_each(?)) AND stream_s BETWEEN ? AND ?"
)
_BATCH_ROWS = 20_000


class Verdict(StrEnum):
    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    UNSURE = "unsure"


VERDICT_TYPE = pl.Enum([verdict.value for verdict in Verdict])
_TABLE_SCHEMA = {
    "subject": INTEGER, "verdict": VERDICT_TYPE, "label": TEXT, "detected_as": TEXT,
    "analyst": TEXT, "stream": TEXT, "stream_s": NUMBER, "end_s - start_s": NUMBER,
    "channel": INTEGER, **dict.fromkeys(BOX_COLUMNS, NUMBER),
}  # fmt: skip


class Box(NamedTuple):
    """A call's extent, as an analyst corrected it. Times are offsets in the detection's stream."""

    start_s: float
    end_s: float
    low_hz: float
    high_hz: float


class StreamRange(NamedTuple):
    streams: Sequence[str]
    start_s: float
    end_s: float


@dataclass(frozen=True, slots=True)
class VerdictRecord:
    """A verdict with a copy of its detection, so that it does not depend on the source.

    With `is_drawn`, the analyst added a call that the detector missed.
    """

    subject: int
    verdict: Verdict
    label: str
    position: StreamPosition
    audio: StreamPosition | None
    event: Event
    analyst: str = ""
    comment: str = ""
    box: Box | None = None
    is_drawn: bool = False


class VerdictStore:
    """SQLite storage that syncs each change before returning. Not thread-safe."""

    def __init__(self, path: Path, is_snapshot: bool = False) -> None:
        """With `is_snapshot`, use a copy in memory, so that the file is not migrated."""
        self._path = path
        with self._translate_errors():
            self._db = (
                _copy_database(path)
                if is_snapshot
                else open_database(path, _DATABASE_FORMAT, _PRAGMAS)
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise UpcallError(f"{self._path}: {error}") from error

    def _select_records(self, clause: str, *parameters: object) -> list[VerdictRecord]:
        with self._translate_errors():
            rows = self._db.execute(f"SELECT * FROM judgements {clause}", parameters)
            return list(map(_convert_from_row, rows))

    def read_current_table(self, scope: StreamRange | None = None) -> pl.DataFrame:
        """Return the main columns of the latest record of each subject, oldest first."""
        batches = [pl.DataFrame(schema=_TABLE_SCHEMA)]
        clause = _LATEST_ROWS.format(_IN_RANGE if scope else "")
        parameters = (json.dumps(scope.streams), scope.start_s, scope.end_s) if scope else ()
        with self._translate_errors(), closing(self._db.cursor()) as cursor:
            cursor.row_factory, text_factory, self._db.text_factory = (
                None,
                self._db.text_factory,
                str,
            )
            cursor.execute(
                f"SELECT {', '.join(_TABLE_SCHEMA)} FROM judgements {clause}", parameters
            )
            while rows := cursor.fetchmany(_BATCH_ROWS):
                batches.append(
                    pl.DataFrame(list(zip(*rows, strict=True)), _TABLE_SCHEMA, orient="col")
                )
            self._db.text_factory = text_factory
        return pl.concat(batches).rename({"end_s - start_s": "length_s"})

    def read_latest(self, subjects: Sequence[int]) -> list[VerdictRecord]:
        """Return the latest record of each of `subjects` that has one."""
        return self._select_records(
            "WHERE rowid IN (SELECT max(rowid) FROM judgements "
            "WHERE subject IN (SELECT value FROM json_each(?)) GROUP BY subject) ORDER BY rowid",
            json.dumps(list(subjects)),
        )

    def read_last_step(self, analyst: str | None = None) -> tuple[int, list[VerdictRecord]]:
        """Return the number and the records of the last step, or of the last by `analyst`."""
        with self._translate_errors():
            (step,) = self._db.execute(
                "SELECT step FROM judgements WHERE analyst = ifnull(?, analyst) "
                "ORDER BY step DESC LIMIT 1",
                (analyst,),
            ).fetchone() or (0,)
        return step, self._select_records("WHERE step = ? ORDER BY rowid", step)

    def register_labels(self, labels: Iterable[str]) -> list[str]:
        """Store those of `labels` that are new, and return all in the order of their first use."""
        with self._translate_errors(), self._db:
            self._db.executemany("INSERT OR IGNORE INTO labels (label) VALUES (?)", zip(labels))
            return [row[0] for row in self._db.execute("SELECT label FROM labels ORDER BY rowid")]

    def add_step(self, records: Sequence[VerdictRecord]) -> None:
        with self._translate_errors(), self._db:
            (step,) = self._db.execute("SELECT ifnull(max(step), 0) + 1 FROM judgements").fetchone()
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            for record in records:
                row = _convert_to_row(record) | {"step": step, "judged_utc": now}
                insert_row(self._db, "judgements", row)

    def drop_step(self, step: int) -> None:
        with self._translate_errors(), self._db:
            self._db.execute("DELETE FROM judgements WHERE step = ?", (step,))


def _copy_database(path: Path) -> sqlite3.Connection:
    copy = sqlite3.connect(":memory:")
    try:
        with closing(sqlite3.connect(path)) as original:
            original.backup(copy)
        copy.row_factory = sqlite3.Row
        upgrade_database(copy, _DATABASE_FORMAT, path)
    except BaseException:
        copy.close()
        raise
    return copy


def _convert_to_row(record: VerdictRecord) -> dict[str, Any]:
    audio, audio_s = record.audio or (None, None)
    event_record = convert_to_record(record.event)
    return {
        **{key: event_record[key] for key in _EVENT_COLUMNS},
        **dict(zip(BOX_COLUMNS, record.box or (), strict=False)),
        "subject": record.subject,
        "verdict": record.verdict,
        "label": record.label,
        "stream": record.position.stream,
        "stream_s": record.position.start_s,
        "audio": audio,
        "audio_s": audio_s,
        "detected_as": record.event.label,
        "track": json.dumps(record.event.track),
        "analyst": record.analyst,
        "comment": record.comment,
        "is_drawn": record.is_drawn,
    }


def _convert_from_row(row: sqlite3.Row) -> VerdictRecord:
    event_record = {key: row[key] for key in _EVENT_COLUMNS} | {
        "label": row["detected_as"],
        "track": json.loads(row["track"]),
        "score": nan if row["score"] is None else row["score"],
    }
    return VerdictRecord(
        subject=row["subject"],
        verdict=Verdict(row["verdict"]),
        label=row["label"],
        position=StreamPosition(row["stream"], row["stream_s"]),
        audio=StreamPosition(row["audio"], row["audio_s"]) if row["audio"] else None,
        event=convert_to_event(event_record),
        analyst=row["analyst"],
        comment=row["comment"],
        box=None if row["box_start_s"] is None else Box(*(row[key] for key in BOX_COLUMNS)),
        is_drawn=bool(row["is_drawn"]),
    )
