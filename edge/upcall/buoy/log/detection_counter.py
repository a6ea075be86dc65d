"""A count of all detections, kept outside the log, which shows when the log has lost some."""

import json
from contextlib import suppress
from pathlib import Path

from upcall.util.checked_file import read_checked_file, write_checked_file


class DetectionCounter:
    """`total` is how many detections the log must hold or list as lost, up to the id `last_id`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        record = json.loads(read_checked_file(path) or "{}")
        self.total: int = record.get("total", 0)
        self.last_id: int = record.get("last_id", 0)
        self._stored: bytes | None = None

    def store(self, unwritten_count: int = 0) -> None:
        """Store the counts. If the process ends now, `unwritten_count` more are lost.

        There is no sync: after a power cut an older count only hides a loss, and never invents one.
        """
        record = {"version": 1, "total": self.total + unwritten_count, "last_id": self.last_id}
        if (content := json.dumps(record).encode()) != self._stored:
            with suppress(OSError):
                write_checked_file(self._path, content, sync=False)
                self._stored = content
