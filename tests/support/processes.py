"""Start the product's commands as separate processes."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[2]
UPCALL = [sys.executable, "-m", "upcall"]


@contextmanager
def start_process(*arguments, **options):
    """Start a process that is killed if it is still running when the block ends."""
    with subprocess.Popen(list(map(str, arguments)), **{"text": True} | options) as process:
        try:
            yield process
        finally:
            process.kill()


def restore_default_environment():
    """Give later processes what a service has: cached bytecode and malloc's default settings."""
    for variable in list(os.environ):
        if variable.startswith(("MALLOC_", "PYTHONDONTWRITEBYTECODE")):
            del os.environ[variable]


def read_process_memory_mb(pid, field):
    """Return a field of /proc/PID/status, such as VmRSS."""
    kibibytes = Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]
    return int(kibibytes) * 1024 / 1e6
