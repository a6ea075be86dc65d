"""The STATE directory: the path of each file, and the process that is running in it."""

from pathlib import Path

from upcall.errors import UpcallError
from upcall.util.file_lock import is_locked


class State:
    """The paths within one buoy's state directory."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory)
        self.settings = self.directory / "settings.toml"
        self.last_good_settings = self.directory / "settings.last-good.toml"
        self.log = self.directory / "log.sqlite"
        self.generation = self.directory / "generation"
        self.detection_count = self.directory / "detection-count"
        self.quarantine = self.directory / "damaged"
        self.models = self.directory / "models"
        self.installed = self.models / "installed.json"
        self.time = self.directory / "time.json"
        self.reserve = self.directory / "reserve"
        self.recordings = self.directory / "recordings"
        self.lock = self.directory / "run.lock"
        self.outbox = self.directory / "bridge" / "outbox.sqlite"
        self.outbox_backup = self.directory / "outbox.backup"

    def exists(self) -> bool:
        return any(path.exists() for path in (self.log, self.settings, self.installed, self.lock))

    def check_exists(self) -> "State":
        if not self.exists():
            raise UpcallError(
                f"{self.directory} is not a buoy's directory: name the one given to `upcall run`"
            )
        return self

    def has_run(self) -> bool:
        """Return whether this buoy has started before, and so may be unattended."""
        paths = self.log, self.generation, self.last_good_settings, self.outbox
        return any(path.exists() for path in paths)

    def is_running(self) -> bool:
        return is_locked(self.lock)
