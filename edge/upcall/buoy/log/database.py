"""The log's SQLite file: its format, and opening it to read or to write."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from upcall.buoy.log.rows import compute_number_checksum, compute_text_checksum, merge_noise
from upcall.errors import UpcallError
from upcall.util.file_lock import wait_for_lock
from upcall.util.sqlite import (
    CorruptDatabaseError,
    DatabaseFormat,
    decode_text,
    open_database,
    read_database_version,
)

ESSENTIAL_TABLES = ("runs", "detections", "effort", "health", "clock_steps", "losses")
_LOCK_TIMEOUT_S = 5.0
# In WAL mode, FULL syncs each commit before any reader can see it.
_WRITER_PRAGMAS = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -96;
    PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = 250;
    PRAGMA journal_size_limit = 2000000;
"""


def _migrate_to_version_2(connection: sqlite3.Connection) -> None:
    """Add columns without rewriting any row, so that a nearly full disk suffices."""
    connection.executescript("""
        ALTER TABLE runs ADD run_key INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE detections ADD run_key INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE detections ADD checksum INTEGER;
        ALTER TABLE detections ADD level_db REAL;
        ALTER TABLE detections ADD level_unit TEXT NOT NULL DEFAULT '';
        ALTER TABLE effort ADD checksum INTEGER;
        ALTER TABLE effort ADD noise TEXT NOT NULL DEFAULT '';
        ALTER TABLE effort ADD level_unit TEXT NOT NULL DEFAULT '';
        CREATE TABLE losses (id INTEGER PRIMARY KEY, run INTEGER NOT NULL, count INTEGER NOT NULL);
    """)


LOG_FORMAT = DatabaseFormat(
    Path(__file__).with_name("schema.sql").read_text(),
    [_migrate_to_version_2],
    application_id=int.from_bytes(b"UPCL"),
)


class LogError(UpcallError):
    """A log that cannot be read or written."""


def get_wal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


@contextmanager
def lock_directory(path: Path, operation: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Lock the directory of `path`: shared while reading, exclusive to add or remove its WAL."""
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        if not wait_for_lock(descriptor, operation, _LOCK_TIMEOUT_S):
            raise TimeoutError(f"another program has locked {path.parent}")
        yield
    finally:
        os.close(descriptor)


@contextmanager
def open_for_reading(path: Path, *, is_quarantined: bool = False) -> Iterator[sqlite3.Connection]:
    """Open a log of any version without changing it. Keep the block short: writers may wait.

    With `is_quarantined`, a truncated file opens and tables with a corrupt definition are omitted.
    """
    with lock_directory(path, fcntl.LOCK_SH):
        # Without a WAL there is no writer, and the lock keeps one from starting. `immutable` then
        # creates no files, so it works on a full disk and on a read-only card.
        is_immutable = int(not get_wal_path(path).exists())
        # Since Python 3.14, Path.as_uri imports urllib.request and ssl, which take 6 MB.
        uri = f"file://{quote(os.fsencode(path.absolute()))}?mode=ro&immutable={is_immutable}"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.row_factory, connection.text_factory = sqlite3.Row, decode_text
            if is_quarantined:  # Before cache_size, which parses the schema.
                connection.execute("PRAGMA writable_schema = ON")
            connection.execute("PRAGMA cache_size = -96")
            yield connection


def check_header(connection: sqlite3.Connection, path: Path) -> int:
    """Return the log's version. Raises if it is newer than LOG_FORMAT, or is not a log."""
    if version := read_database_version(connection, LOG_FORMAT, path):
        return version
    raise CorruptDatabaseError("the file is empty")


def check_pages(connection: sqlite3.Connection) -> None:
    """Look for corruption that writing would not meet. Clips, most of the file, are skipped."""
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_schema")}
    for table in tables.intersection(ESSENTIAL_TABLES):
        (result,) = connection.execute(f"PRAGMA quick_check({table})").fetchone()
        if result != "ok":
            raise CorruptDatabaseError(result.splitlines()[-1])


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Open an existing log, migrating it if necessary."""
    with open_for_reading(path) as reader:  # Before any pragma can change a file that is refused.
        check_header(reader, path)
    with lock_directory(path):
        try:
            connection = open_database(path, LOG_FORMAT, _WRITER_PRAGMAS)
        except sqlite3.Error:
            # On a full disk an empty WAL may remain, which would stop readers too.
            with suppress(OSError):
                if not get_wal_path(path).stat().st_size:
                    get_wal_path(path).unlink()
            raise
    try:
        connection.create_function(
            "number_checksum", 1, compute_number_checksum, deterministic=True
        )
        connection.create_function("text_checksum", 1, compute_text_checksum, deterministic=True)
        connection.create_function("merge_noise", 4, merge_noise, deterministic=True)
        check_pages(connection)
    except BaseException:
        connection.close()
        raise
    return connection
