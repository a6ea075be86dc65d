"""A small checksummed file that is rewritten in place, so that it can be updated on a full disk."""

import os
import zlib
from pathlib import Path


def write_checked_file(path: Path, content: bytes, *, sync: bool, min_size: int = 0) -> None:
    """Overwrite the start of `path`, padded to `min_size` bytes. A torn write reads as None."""
    data = len(content).to_bytes(4) + zlib.crc32(content).to_bytes(4) + content
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as file:  # noqa: PTH123
        file.write(data if os.fstat(file.fileno()).st_size >= min_size else data.ljust(min_size))
        file.flush()
        if sync:
            os.fsync(file.fileno())


def read_checked_file(path: Path) -> bytes | None:
    """Return the content, or None if the file is missing, unreadable or corrupt."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    content = data[8 : 8 + int.from_bytes(data[:4])]
    return content if content and zlib.crc32(content).to_bytes(4) == data[4:8] else None
