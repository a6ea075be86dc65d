"""The recordings that one label table can refer to."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from upcall.audio import AUDIO_SUFFIXES, Recording, walk_directory
from upcall.errors import LabelError
from upcall_train.labels.recording_index import RecordingIndex


class RecordingScope:
    """Resolves a table's `file` values to recordings.

    Without `index`, the directory of `table` is searched on first use. `paths` restricts the
    recordings in which rows that name none may lie.
    """

    def __init__(
        self,
        table: Path,
        index: RecordingIndex | None = None,
        directories: Sequence[Path] = (),
        paths: Sequence[Path] | None = None,
    ) -> None:
        self.table = table
        self._given_index, self._directories, self._paths = index, directories, paths
        self._paths_by_name: dict[str, Path | None] = {}
        self._rates_hz: dict[Path, int] = {}

    @cached_property
    def _index(self) -> RecordingIndex:
        return self._given_index or RecordingIndex(
            path
            for path in walk_directory(self.table.parent)
            if path.name.lower().endswith(AUDIO_SUFFIXES)
        )

    @cached_property
    def paths(self) -> Sequence[Path]:
        if self._paths is not None:
            return self._paths
        own_recording = self._index.find_for_table(self.table)
        return [own_recording] if own_recording else self._index.paths

    def find_recording(self, name: str) -> Path | None:
        """Return the recording for a `file` value, or None. A blank value needs a sole one."""
        if not name:
            return self.paths[0] if len(self.paths) == 1 else None
        if name not in self._paths_by_name:
            try:
                path = self._index.resolve_name(name, self.table, self._directories)
            except LabelError:
                path = None  # Loading a dataset reports it. A table alone needs no audio.
            self._paths_by_name[name] = path
        return self._paths_by_name[name]

    def resolve_name(self, name: str) -> Path:
        """Like `find_recording`, but raise LabelError with the cause in place of None."""
        path = self._paths_by_name.get(name)
        return path or self._index.resolve_name(name, self.table, self._directories)

    def find_rate_hz(self, name: str) -> int | None:
        if (path := self.find_recording(name)) is None:
            return None
        if path not in self._rates_hz:
            with Recording(path) as audio:
                self._rates_hz[path] = audio.rate_hz
        return self._rates_hz[path]

    def format_name(self, path: Path) -> str:
        """Return the `file` value that denotes `path`."""
        try:
            name = str(path.relative_to(self.table.parent))
        except ValueError:
            name = str(path.absolute())
        self._paths_by_name[name] = path
        return name
