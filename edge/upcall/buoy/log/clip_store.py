"""Keep the highest-scoring clips in the log, within their quota."""

import shutil
import sqlite3
from pathlib import Path

from upcall.buoy.log.records import Clip
from upcall.util.sqlite import insert_row

MIN_FREE_BYTES = 50_000_000
_PAGE_BYTES = 4096
_ROW_OVERHEAD_BYTES = 100


class ClipStore:
    """Caches the clips' total size, so discard it after a failed transaction."""

    def __init__(self, connection: sqlite3.Connection, directory: Path) -> None:
        self._connection, self._directory = connection, directory
        self._stored_bytes = int(connection.execute("SELECT total(bytes) FROM clips").fetchone()[0])

    def add_clip(self, clip: Clip, detection_id: int, score: float, quota_bytes: float) -> None:
        """Store `clip` unless the disk is low. Over the quota, it replaces lower scores."""
        if shutil.disk_usage(self._directory).free < MIN_FREE_BYTES:
            return
        size = -(-(len(clip.flac) + _ROW_OVERHEAD_BYTES) // _PAGE_BYTES) * _PAGE_BYTES
        while self._stored_bytes + size > quota_bytes:
            lowest = self._connection.execute(
                "SELECT id, score, bytes FROM clips ORDER BY score, id LIMIT 1"
            ).fetchone()
            if lowest is None or (lowest["score"] > score and self._stored_bytes <= quota_bytes):
                return
            deleted = self._connection.execute("DELETE FROM clips WHERE id = ?", (lowest["id"],))
            if not deleted.rowcount:  # The index is corrupt. Detections matter more than clips.
                return
            self._stored_bytes -= lowest["bytes"]
        row = {"id": detection_id, "score": score, "bytes": size, "start_s": clip.start_s}
        self._connection.execute("DELETE FROM clips WHERE id = ?", (detection_id,))
        insert_row(self._connection, "clips", row | {"flac": clip.flac})
        self._stored_bytes += size


def delete_lowest_scoring_clips(connection: sqlite3.Connection, count: int) -> None:
    lowest = "SELECT id FROM clips ORDER BY score, id LIMIT ?"
    connection.execute(f"DELETE FROM clips WHERE id IN ({lowest})", (count,))
