"""A file that holds disk space for the log, to be released when something else fills the disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_RESERVE_BYTES = 4_000_000


def allocate_reserve(path: Path) -> None:
    """Grow the reserve to its full size, or by all the space that is free."""
    with suppress(OSError), path.open("ab") as file:
        size = min(_RESERVE_BYTES, file.tell() + shutil.disk_usage(path.parent).free)
        while size > file.tell():
            try:
                os.posix_fallocate(file.fileno(), 0, size)
                return
            except OSError:  # The file system needs some of the space for its own records.
                size = size * 7 // 8


def release_reserve(path: Path) -> int:
    """Free the reserve, and return its size. The empty file stays, so that it can grow again."""
    try:
        size = path.stat().st_size
        os.truncate(path, 0)
    except OSError:
        return 0
    return size
