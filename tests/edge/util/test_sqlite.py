import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from upcall.util.format_version import UnsupportedVersionError, migrate
from upcall.util.sqlite import DatabaseFormat, is_corruption_error, open_database

VERSION_1 = DatabaseFormat("CREATE TABLE calls (label TEXT);", application_id=7)
VERSION_2 = DatabaseFormat(
    "CREATE TABLE calls (label TEXT, score REAL);",
    [lambda db: db.executescript("ALTER TABLE calls ADD score REAL; UPDATE calls SET score = 1")],
    application_id=7,
)
KILLED_MIGRATION = """
import os, sys
from upcall.util.sqlite import DatabaseFormat, open_database

def migrate(db):
    db.executescript("DELETE FROM calls; ALTER TABLE calls ADD score REAL; PRAGMA cache_size = 1")
    db.executemany("INSERT INTO calls VALUES (?, 0)", [("x" * 1000,)] * 1000)
    os.kill(os.getpid(), 9)

open_database(sys.argv[1], DatabaseFormat("", [migrate], 7))
"""


@pytest.fixture(params=["DELETE", "WAL"])
def path(request, tmp_path):
    path = tmp_path / "calls.sqlite"
    with closing(open_database(path, VERSION_1, f"PRAGMA journal_mode = {request.param}")) as db:
        db.executescript("INSERT INTO calls VALUES ('upcall')")
    return path


def read_calls(path, database_format):
    with closing(open_database(path, database_format)) as db:
        return [dict(row) for row in db.execute("SELECT * FROM calls")]


def test_migration_keeps_rows_and_runs_once(path):
    for _ in range(2):
        assert read_calls(path, VERSION_2) == [{"label": "upcall", "score": 1}]


def test_killed_migration_leaves_previous_version(path):
    process = subprocess.run([sys.executable, "-c", KILLED_MIGRATION, path], check=False)
    assert process.returncode == -signal.SIGKILL
    assert read_calls(path, VERSION_1) == [{"label": "upcall"}]


def test_failed_migration_is_rolled_back(path):
    failing = DatabaseFormat("", [lambda db: db.executescript("DELETE FROM calls; SELECT x")], 7)
    with pytest.raises(sqlite3.OperationalError) as caught:
        open_database(path, failing)
    assert not is_corruption_error(caught.value)
    assert read_calls(path, VERSION_1) == [{"label": "upcall"}]


def test_newer_version_is_rejected_and_is_not_corruption(path):
    read_calls(path, VERSION_2)
    with pytest.raises(UnsupportedVersionError, match="version 2, newer than version 1") as caught:
        read_calls(path, VERSION_1)
    assert not is_corruption_error(caught.value)


def test_extra_column_is_accepted(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript("ALTER TABLE calls ADD note TEXT")
    assert read_calls(path, VERSION_1) == [{"label": "upcall", "note": None}]


@pytest.mark.parametrize(
    ("original", "corrupted"), [(b"SQLite format", b"SQLote format"), (b"(label", b"(lacel")]
)
def test_corrupt_header_or_schema_is_corruption(path, original, corrupted):
    path.write_bytes(path.read_bytes().replace(original, corrupted))
    with pytest.raises(sqlite3.DatabaseError) as caught:
        read_calls(path, VERSION_1)
    assert is_corruption_error(caught.value)


def test_migrate_applies_only_later_migrations():
    migrations = [lambda text: text + "2", lambda text: text + "3"]
    assert [migrate("v", version, migrations, "f") for version in (1, 2, 3)] == ["v23", "v3", "v"]
    with pytest.raises(ValueError, match="got '1'"):
        migrate("v", "1", migrations, "f")
