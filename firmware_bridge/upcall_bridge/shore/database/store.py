"""Open a store directory's database, add payloads, and run transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Self

from upcall.errors import UpcallError
from upcall.util.sqlite import DatabaseFormat, insert_row, open_database, read_database_version
from upcall_bridge.shore.payload import Payload

DATABASE_NAME = "store.sqlite"
_FORMAT = DatabaseFormat(
    files(__package__).joinpath("schema.sql").read_text(), application_id=0x55505348
)
# FULL syncs the log at each commit, so that an acknowledged payload survives a power loss.
_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"


def is_store(directory: Path) -> bool:
    return (directory / DATABASE_NAME).is_file()


def check_store(directory: Path) -> Path:
    if not is_store(directory):
        raise UpcallError(f"{directory} has no {DATABASE_NAME}: `upcall serve` creates a store")
    return directory


@contextmanager
def convert_database_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise UpcallError(f"cannot use {directory / DATABASE_NAME}: {error}") from error


@contextmanager
def read_store(directory: Path) -> Iterator[sqlite3.Connection]:
    """Yield a read-only snapshot. It neither blocks nor is blocked by a running service."""
    path = directory / DATABASE_NAME
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("BEGIN")
        read_database_version(connection, _FORMAT, path)
        yield connection


class ShoreStore:
    """A store that is open for writing. It is thread-safe; open it once in each process."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.directory = directory
        self._lock = threading.Lock()
        with convert_database_errors(directory):
            self._connection = open_database(directory / DATABASE_NAME, _FORMAT, _PRAGMAS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection]:
        with read_store(self.directory) as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection in a transaction. Keep it short, because ingest waits for it."""
        with self._lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def add_payloads(self, *payloads: Payload, received_s: float | None = None) -> None:
        """Store `payloads` durably, to be decoded later. Raises sqlite3.Error on a full disk."""
        received_s = time.time() if received_s is None else received_s
        with self.write() as connection:
            for payload in payloads:
                insert_row(connection, "payloads", vars(payload) | {"received_s": received_s})
