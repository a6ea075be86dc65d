"""Disk, memory and temperature. A metric that this system does not offer is None."""

import gc
import os
import shutil
from pathlib import Path

_M_ARENA_MAX = -8  # From malloc.h.


def read_disk_free_mb(directory: Path) -> float:
    return shutil.disk_usage(directory).free / 1e6


def _read_integer(path: str, field: int) -> int | None:
    try:
        return int(Path(path).read_bytes().split()[field])
    except (OSError, ValueError):
        return None


def read_memory_mb() -> float | None:
    """Return this process's resident memory."""
    pages = _read_integer("/proc/self/statm", 1)
    return None if pages is None else pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def read_temperature_c() -> float | None:
    millidegrees = _read_integer("/sys/class/thermal/thermal_zone0/temp", 0)
    return None if millidegrees is None else millidegrees / 1000


def release_free_memory() -> None:
    """Return freed heap memory to the system, and limit glibc to one malloc arena."""
    import ctypes

    gc.collect()
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.malloc_trim(0)
