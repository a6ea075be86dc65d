"""Small versioned JSON files in STATE, each with one value under one key."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from upcall.errors import UpcallError
from upcall.util.atomic_write import write_atomically
from upcall.util.format_version import migrate


class CorruptStateFileError(UpcallError):
    """A state file that no release could have written."""


@dataclass(frozen=True)
class StateFileFormat[T]:
    """`parse` validates the migrated value, and raises TypeError or ValueError."""

    key: str
    parse: Callable[[Any], T]
    migrations: Sequence[Callable[[Any], Any]] = ()

    def read(self, path: Path) -> T | None:
        """Return the stored value, or None if there is no such file."""
        try:
            record = json.loads(path.read_bytes())
            return self.parse(migrate(record[self.key], record["version"], self.migrations, path))
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise CorruptStateFileError(f"{path} is corrupt ({error})") from error

    def write(self, path: Path, value: T) -> None:
        record = {"version": len(self.migrations) + 1, self.key: value}
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(json.dumps(record, indent=1) + "\n")
