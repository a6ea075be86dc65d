"""Replace files atomically."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from upcall.errors import UpcallError


def fsync_path(path: Path) -> None:
    """Flush a file, or a directory's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds."""
    if path.is_dir():
        raise UpcallError(f"{path} is a directory: name a file to write")
    if path.exists() and not path.is_file():  # A pipe or a device must not be renamed over.
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.stem}.{os.getpid()}.part{path.suffix}")
    try:
        yield temporary_path
        fsync_path(temporary_path)
        temporary_path.replace(path)
        fsync_path(path.parent)
    finally:
        temporary_path.unlink(missing_ok=True)
