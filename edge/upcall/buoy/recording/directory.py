"""The directory of recordings: the files' names, their quota and the disk's free space."""

import errno
import heapq
import os
import re
import shutil
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from upcall.buoy.clock import ClockOffset
from upcall.buoy.log import clip_store
from upcall.buoy.log.clock_correction import needs_correction
from upcall.buoy.log.records import Timestamp

# Above the level at which the log stops storing clips, so recordings are always deleted first.
MIN_FREE_BYTES = 4 * clip_store.MIN_FREE_BYTES
_NAME = re.compile(r"upcall_\d{8}T\d{6}\.\d{3}Z\.flac")
_CLUSTER_BYTES = 4096
_OLDEST_COUNT = 256  # Files that one scan of the directory selects for deletion.
_MAX_CORRECTABLE_COUNT = 10_000


def _round_to_clusters(size_bytes: int) -> int:
    return -(-size_bytes // _CLUSTER_BYTES) * _CLUSTER_BYTES


class RecordingDirectory:
    """Counts, deletes and renames only the files whose names it could have made."""

    def __init__(self, path: Path, quota_bytes: float) -> None:
        self.quota_bytes = quota_bytes
        self._path = path
        self._closed_bytes: int | None = None  # Of all files but the open one.
        self._oldest: deque[tuple[str, int]] = deque()
        self._starts: deque[tuple[str, Timestamp]] = deque(maxlen=_MAX_CORRECTABLE_COUNT)

    def choose_path(self, utc_s: float) -> Path:
        """Return an unused path. If the time is taken, it is increased by milliseconds."""
        self._path.mkdir(exist_ok=True)
        times = (datetime.fromtimestamp(ms / 1000, UTC) for ms in count(round(utc_s * 1000)))
        names = (f"upcall_{t:%Y%m%dT%H%M%S}.{t.microsecond // 1000:03}Z.flac" for t in times)
        return next(path for name in names if not (path := self._path / name).exists())

    def add_closed_file(self, path: Path, size_bytes: int, start: Timestamp) -> None:
        if self._closed_bytes is not None:
            self._closed_bytes += _round_to_clusters(size_bytes)
        self._oldest.clear()  # So that a scan precedes deletion: files may have been collected.
        self._starts.append((path.name, start))

    def free_space(self, open_path: Path, open_bytes: int, new_bytes: int) -> None:
        """Delete the oldest files until the open one can grow by `new_bytes`, or raise OSError."""
        while self._closed_bytes is None or not self._has_space(open_bytes, new_bytes):
            if not self._oldest:
                self._closed_bytes = sum(size for _, size in self._scan_files(open_path))
                if self._has_space(open_bytes, new_bytes):
                    return
                self._oldest.extend(heapq.nsmallest(_OLDEST_COUNT, self._scan_files(open_path)))
            if not self._oldest or self._closed_bytes is None:
                text = f"under {MIN_FREE_BYTES / 1e6:g} MB is free, or record_quota_mb is too small"
                raise OSError(errno.ENOSPC, text)
            name, size_bytes = self._oldest.popleft()
            (self._path / name).unlink(missing_ok=True)
            self._closed_bytes -= size_bytes

    def correct_names(self, offset: ClockOffset, uptime_s: float) -> None:
        """Rename this run's closed files after a clock step, as the log corrects its rows."""
        now = Timestamp(uptime_s + offset.seconds, uptime_s, trusted=offset.trusted)
        self._oldest.clear()
        for index, (name, start) in enumerate(list(self._starts)):
            if needs_correction(start, now) and (self._path / name).exists():
                utc_s = start.uptime_s + offset.seconds
                if round(utc_s * 1000) != round(start.utc_s * 1000):
                    name = (self._path / name).rename(self.choose_path(utc_s)).name
                self._starts[index] = name, replace(start, utc_s=utc_s, trusted=offset.trusted)

    def _has_space(self, open_bytes: int, new_bytes: int) -> bool:
        total_bytes = (self._closed_bytes or 0) + open_bytes + new_bytes
        free_bytes = shutil.disk_usage(self._path).free - new_bytes
        return total_bytes <= self.quota_bytes and free_bytes >= MIN_FREE_BYTES

    def _scan_files(self, open_path: Path) -> Iterator[tuple[str, int]]:
        with os.scandir(self._path) as entries:
            for entry in entries:
                if _NAME.fullmatch(entry.name) and entry.name != open_path.name:
                    yield entry.name, _round_to_clusters(entry.stat().st_size)
