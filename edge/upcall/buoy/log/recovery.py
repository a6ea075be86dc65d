"""Create the log, quarantine a corrupt one, and salvage its readable rows."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from upcall.buoy.log.database import (
    ESSENTIAL_TABLES,
    LOG_FORMAT,
    get_wal_path,
    lock_directory,
    open_for_reading,
)
from upcall.buoy.state import State
from upcall.util.atomic_write import fsync_path, write_atomically
from upcall.util.sqlite import DATABASE_ERRORS, insert_row, open_database

_IDS_PER_GENERATION = 10**9
_MAX_CONSECUTIVE_FAILURES = 20_000


def quarantine_log(state: State) -> Path:
    """Move the log into a new directory, and return that. The next log is salvaged from it."""
    directory = state.quarantine / str(max(_list_quarantine_numbers(state), default=0) + 1)
    with lock_directory(state.log):
        directory.mkdir(parents=True)
        for path in (get_wal_path(state.log), state.log):
            with suppress(FileNotFoundError):
                path.rename(directory / path.name)
    fsync_path(directory)
    return directory


def list_quarantined_logs(state: State) -> list[Path]:
    """Return the quarantined logs, newest first."""
    numbers = sorted(_list_quarantine_numbers(state), reverse=True)
    return [state.quarantine / str(number) / state.log.name for number in numbers]


def _list_quarantine_numbers(state: State) -> list[int]:
    return [int(path.name) for path in state.quarantine.glob("*") if path.name.isdecimal()]


def create_log(state: State) -> None:
    """Create the log atomically, with the readable rows of the newest quarantined one."""
    state.directory.mkdir(parents=True, exist_ok=True)
    for pattern in (f"{state.log.name}-*", ".log.*.part*"):
        for stale_path in state.directory.glob(pattern):
            stale_path.unlink()
    pragmas = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -96"
    with (
        write_atomically(state.log) as temporary_path,
        closing(open_database(temporary_path, LOG_FORMAT, pragmas)) as connection,
    ):
        generation = _read_generation(state)
        for quarantined in list_quarantined_logs(state)[:1]:
            _salvage_rows(quarantined, connection, generation)
        # The ids of lost rows are never reused: a reader may have seen them.
        connection.execute("DELETE FROM sqlite_sequence")
        connection.executemany(
            "INSERT INTO sqlite_sequence (name, seq) VALUES (?, ?)",
            [(table, generation * _IDS_PER_GENERATION) for table in ESSENTIAL_TABLES],
        )
        connection.commit()
        with write_atomically(state.generation) as generation_path:
            generation_path.write_text(f"{generation + 1}\n")


def _read_generation(state: State) -> int:
    """Return how many logs STATE has had."""
    quarantined_count = max(_list_quarantine_numbers(state), default=0)
    try:
        return max(int(state.generation.read_text()), quarantined_count)
    except (FileNotFoundError, ValueError):
        return quarantined_count


def _salvage_rows(path: Path, target: sqlite3.Connection, generation_count: int) -> None:
    with suppress(*DATABASE_ERRORS), open_for_reading(path, is_quarantined=True) as source:
        tables = {name for (name,) in source.execute("SELECT name FROM sqlite_schema")}
        for table in tables.intersection(ESSENTIAL_TABLES):
            columns = {column for owner, column in LOG_FORMAT.columns if owner == table}
            for row in _iterate_readable_rows(source, table, generation_count):
                with suppress(sqlite3.IntegrityError):  # A duplicate, or a required value is lost.
                    insert_row(target, table, {key: row[key] for key in columns & set(row.keys())})


def _iterate_readable_rows(
    connection: sqlite3.Connection, table: str, generation_count: int
) -> Iterator[sqlite3.Row]:
    """Scan in storage order, which a corrupt id cannot disturb, and then by id if that fails."""
    with suppress(*DATABASE_ERRORS):
        yield from connection.execute(f"SELECT * FROM {table}")
        return
    # One row per query: a cursor reads ahead, and would lose the last row before a corrupt page.
    query = f"SELECT * FROM {table} WHERE id > ? AND id <= ? ORDER BY id LIMIT 1"
    for generation in range(generation_count):
        last_id, failure_count = generation * _IDS_PER_GENERATION, 0
        max_id = last_id + _IDS_PER_GENERATION
        while failure_count < _MAX_CONSECUTIVE_FAILURES:
            try:
                row = connection.execute(query, (last_id, max_id)).fetchone()
            except DATABASE_ERRORS:
                last_id, failure_count = last_id + 1, failure_count + 1
                continue
            if row is None:
                break
            last_id, failure_count = max(row[0] or 0, last_id + 1), 0
            yield row
