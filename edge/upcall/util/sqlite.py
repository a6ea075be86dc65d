"""Open, create and migrate versioned SQLite databases, and classify their errors."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from upcall.util.format_version import check_format_version

DATABASE_ERRORS = (sqlite3.Error, UnicodeDecodeError)


class CorruptDatabaseError(sqlite3.DatabaseError):
    """Corruption that upcall detected and SQLite did not."""


def is_corruption_error(error: BaseException) -> bool:
    """Return whether the file is corrupt, as opposed to a full, busy or failing disk."""
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return (
        primary_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        # The sqlite3 module raises UnicodeDecodeError for a message that quotes corrupt text.
        or isinstance(error, CorruptDatabaseError | UnicodeDecodeError)
        or str(error) == "unsupported file format"  # An invalid schema format number.
    )


def decode_text(data: bytes) -> str:
    """A `text_factory` with which one corrupt value does not abort a query."""
    return data.decode(errors="replace")


@dataclass(frozen=True)
class DatabaseFormat:
    """`schema` creates the current version. `migrations[0]` converts version 1 to 2, and so on.

    Migrations run inside one transaction. They may call `executescript`, and must not commit.
    """

    schema: str
    migrations: Sequence[Callable[[sqlite3.Connection], object]] = ()
    application_id: int = 0

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    @cached_property
    def columns(self) -> set[tuple[str, str]]:
        """The (table, column) pairs that `schema` declares."""
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript(self.schema)
            return _list_columns(connection)


def open_database(
    path: Path, database_format: DatabaseFormat, pragmas: str = ""
) -> sqlite3.Connection:
    """Open `path` for writing, and create or migrate it. Rows are `sqlite3.Row`.

    This process must have no other connection to it, whose locks reading the header would release.
    `pragmas` is a script that runs first. The connection serves one thread at a time.
    """
    _check_write_version(path)
    connection = sqlite3.connect(path, check_same_thread=False)
    try:
        connection.row_factory, connection.text_factory = sqlite3.Row, decode_text
        connection.executescript(pragmas)
        upgrade_database(connection, database_format, path)
    except BaseException:
        connection.close()
        raise
    return connection


def upgrade_database(
    connection: sqlite3.Connection, database_format: DatabaseFormat, source: object
) -> None:
    """Create or migrate the schema in one transaction, so that a kill leaves the old version."""
    if read_database_version(connection, database_format, source) < database_format.version:
        with _write_transaction(connection):
            # Read again under the write lock: another process may have migrated in between.
            if version := read_database_version(connection, database_format, source):
                for migration in database_format.migrations[version - 1 :]:
                    migration(connection)
            else:
                connection.executescript(database_format.schema)
                connection.execute(f"PRAGMA application_id = {database_format.application_id}")
            connection.execute(f"PRAGMA user_version = {database_format.version}")
    # Extra tables and columns are harmless, because all SQL names its columns. No release
    # writes this version without a declared column, so its absence is corruption.
    if missing := database_format.columns - _list_columns(connection):
        raise CorruptDatabaseError(f"column {'.'.join(min(missing))} is missing")


def insert_row(connection: sqlite3.Connection, table: str, row: Mapping[str, object]) -> int:
    """Insert `row`, whose keys are column names written in the code, and return its rowid."""
    query = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return connection.execute(query, tuple(row.values())).lastrowid or 0


def read_database_version(
    connection: sqlite3.Connection, database_format: DatabaseFormat, source: object
) -> int:
    """Return the format version, or 0 for an empty database. `source` names it in errors."""
    # One statement, so that all three values come from the same snapshot.
    application_id, version, object_count = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application_id, version, object_count) == (0, 0, 0):
        return 0
    if application_id != database_format.application_id or version < 1:
        raise CorruptDatabaseError(
            f"invalid header: application_id is {application_id} and user_version is {version}"
        )
    return check_format_version(version, database_format.version, source)


@contextmanager
def _write_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    # Under the default transaction control, `executescript` commits before it runs.
    previous_mode, connection.autocommit = connection.autocommit, True
    try:
        connection.execute("BEGIN IMMEDIATE")
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
        connection.autocommit = previous_mode


def _check_write_version(path: Path) -> None:
    """SQLite reports an invalid write version, at byte 18, only as a read-only database."""
    with suppress(FileNotFoundError), Path(path).open("rb") as file:
        if (write_version := file.read(19)[18:]) not in (b"", b"\1", b"\2"):
            raise CorruptDatabaseError(f"invalid header: the write version is {write_version[0]}")


def _list_columns(connection: sqlite3.Connection) -> set[tuple[str, str]]:
    rows = connection.execute(
        "SELECT t.name, c.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c "
        "WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'"
    )
    return {(table, column) for table, column in rows}
