"""Detect changes to files by polling."""

from pathlib import Path


class FileWatcher:
    """Compares the inode, size and modification time of files with those last seen."""

    def __init__(self, *paths: Path) -> None:
        self._paths = paths
        self._signatures = list(map(_read_signature, paths))

    def has_changed(self) -> bool:
        """Return whether any file has changed since construction or the previous call."""
        previous, self._signatures = self._signatures, list(map(_read_signature, self._paths))
        return previous != self._signatures


def _read_signature(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
