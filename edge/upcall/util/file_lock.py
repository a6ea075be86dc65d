"""Advisory locks between processes, which the kernel releases however a process ends."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from upcall.errors import UpcallError


def wait_for_lock(descriptor: int, operation: int, timeout_s: float) -> bool:
    """Apply the flock `operation`, and return whether that succeeded within `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        try:
            fcntl.flock(descriptor, operation | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline_s:
                return False
            time.sleep(0.01)
        else:
            return True


@contextmanager
def acquire_file_lock(
    lock_path: Path, error_message: str, timeout_s: float = 0.5
) -> Iterator[None]:
    """Hold an exclusive lock on `lock_path`, and write this process's PID to the file.

    Raises UpcallError(error_message) after `timeout_s`. The default outlasts a status query,
    which holds a shared lock briefly.
    """
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    lock_path.touch()
    with lock_path.open("r+b", buffering=0) as file:
        if not wait_for_lock(file.fileno(), fcntl.LOCK_EX, timeout_s):
            raise UpcallError(error_message)
        with suppress(OSError):  # Written in place, so that only the first use needs disk space.
            file.write(b"%10d\n" % os.getpid())
        yield


def is_locked(lock_path: Path) -> bool:
    try:
        with lock_path.open("rb") as file:
            return not wait_for_lock(file.fileno(), fcntl.LOCK_SH, 0)
    except FileNotFoundError:
        return False
