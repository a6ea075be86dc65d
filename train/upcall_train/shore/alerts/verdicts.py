"""Which recent detections have a verdict."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from upcall_train.results.shore_store import REVIEW_DIRECTORY_NAME
from upcall_train.results.verdict_store import STORE_FILENAME, Verdict

# A call that several channels detected may get its verdict on any of them.
_TOLERANCE_S = 0.5
_QUERY = """
    SELECT buoy, detected_as, stream_s, verdict, max(rowid) FROM judgements
    WHERE stream_s >= ? GROUP BY subject
"""


def _get_path(store_directory: Path) -> Path:
    return store_directory.resolve() / REVIEW_DIRECTORY_NAME / STORE_FILENAME


def read_verdict_version(store_directory: Path) -> int:
    """Return a number that changes with each verdict, or 0 if the review has no database yet."""
    path = _get_path(store_directory)
    return path.stat().st_mtime_ns if path.exists() and path.stat().st_size else 0


class RecentVerdicts:
    """A snapshot of the verdicts on detections from `start_s` on."""

    def __init__(self, store_directory: Path, start_s: float) -> None:
        self.version = read_verdict_version(store_directory)
        self._times_s: dict[tuple[str, str], list[float]] = defaultdict(list)
        if self.version:
            # Not read-only, so that it can roll back the journal that a kill left.
            with closing(sqlite3.connect(_get_path(store_directory))) as connection:
                for buoy, label, time_s, verdict, _ in connection.execute(_QUERY, [start_s]):
                    if verdict != Verdict.UNREVIEWED:
                        self._times_s[buoy, label].append(time_s)

    def has_verdict(self, buoy: str, label: str, time_s: float) -> bool:
        times_s = self._times_s.get((buoy, label), ())
        return any(abs(other_s - time_s) <= _TOLERANCE_S for other_s in times_s)
