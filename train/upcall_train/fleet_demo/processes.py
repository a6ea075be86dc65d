"""Run upcall's commands as child processes."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from upcall.errors import UpcallError

_STOP_TIMEOUT_S = 20


class ProcessGroup:
    """Each process logs to `log_directory`/NAME.log."""

    def __init__(self, log_directory: Path) -> None:
        log_directory.mkdir()
        self._log_directory = log_directory
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def start_command(self, name: str, *arguments: object) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "upcall", *map(str, arguments)]
        with self._get_log_path(name).open("wb") as log:
            self._processes[name] = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log
            )
        return self._processes[name]

    def read_log(self, name: str) -> str:
        return self._get_log_path(name).read_text(errors="replace")

    def wait_until[T](self, condition: Callable[[], T | None]) -> T:
        """Return the first true result. Raises UpcallError if a process exits before that."""
        while not (result := condition()):
            time.sleep(0.2)
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise UpcallError(
                        f"{name} exited with status {process.returncode}: "
                        f"{self.read_log(name).strip()[-500:]}"
                    )
        return result

    def close(self) -> None:
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            with process:
                try:
                    process.wait(_STOP_TIMEOUT_S)
                except subprocess.TimeoutExpired:
                    process.kill()

    def _get_log_path(self, name: str) -> Path:
        return self._log_directory / f"{name}.log"
