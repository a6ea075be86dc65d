"""Locate the recordings that a table names, with one system call per directory."""

import os
from functools import cache
from pathlib import Path


class RecordingPaths:
    """Paths are strings, because an archive can have hundreds of thousands of recordings."""

    def __init__(self, table: Path, output_directory: Path) -> None:
        self._table_directory = str(table.parent)
        self._base_directory = output_directory.resolve()
        self._list_files = cache(_list_files)
        self._get_directory_stream = cache(self._make_relative_path)

    def is_file(self, file: str) -> bool:
        directory, separator, name = file.rpartition("/")
        return name in self._list_files(directory + separator)

    def locate_file(self, file: str) -> str:
        """Return `file`, relative to the table if it is not relative to the working directory."""
        if not file or self.is_file(file):
            return file
        beside_table = os.path.join(self._table_directory, file)  # noqa: PTH118
        return beside_table if self.is_file(beside_table) else file

    def get_stream(self, file: str) -> str:
        """Return the name under which verdicts on `file` are stored."""
        directory, separator, name = file.rpartition("/")
        if self._list_files(directory + separator).get(name):
            return self._make_relative_path(file)
        return f"{self._get_directory_stream(directory + separator)}/{name}"

    def _make_relative_path(self, file: str) -> str:
        """Return an absolute path if `file` is in another top-level directory than the output."""
        path, base = Path(file).resolve(), self._base_directory
        return os.path.relpath(path, base) if path.parts[:2] == base.parts[:2] else str(path)


def _list_files(directory: str) -> dict[str, bool]:
    """Map the name of each file in `directory` to whether it is a symbolic link."""
    try:
        with os.scandir(directory or ".") as entries:
            return {entry.name: entry.is_symlink() for entry in entries if entry.is_file()}
    except (OSError, ValueError):
        return {}
