"""Find the recordings in files and directories."""

import logging
import os
from collections import deque
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from upcall.audio.filename_time import parse_filename_timestamp
from upcall.audio.unsupported import warn_of_unread_audio
from upcall.errors import AudioError

AUDIO_SUFFIXES = (".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc")
_SYSTEM_DIRECTORIES = {"$RECYCLE.BIN", "System Volume Information", "lost+found", "__MACOSX"}

type Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_logger = logging.getLogger(__name__)


def list_paths(paths: Paths) -> list[Path]:
    """Return one path or several as a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]


def _is_audio_name(path: Path) -> bool:
    return path.name.lower().endswith(AUDIO_SUFFIXES)


def _rank_name(path: Path) -> tuple[bool, bool]:
    """Rank a name by whether it has an audio suffix, and then by whether it has a timestamp."""
    return _is_audio_name(path), parse_filename_timestamp(path) is not None


class _FileCollector:
    """Collects each file once, under the highest-ranked name among its links."""

    def __init__(self, excluded_directories: Iterable[Path] = ()) -> None:
        self.files: dict[object, Path] = {}
        self._visited = {os.path.realpath(directory) for directory in excluded_directories}

    def add_file(self, path: Path, real_path: str) -> None:
        key: object = real_path
        try:
            status = os.stat(real_path)  # noqa: PTH116 - Faster than Path.
            if status.st_nlink > 1:  # Hard links share only the inode.
                key = status.st_dev, status.st_ino
        except OSError:
            pass  # Recording reports a missing file or a broken link.
        if path.is_symlink() and _rank_name(Path(real_path)) > _rank_name(path):
            path = Path(real_path)
        if not _is_audio_name(path):  # A label table is recognised by name, so keep every name.
            key = key, path.name
        known = self.files.setdefault(key, path)
        if known is not path and (_rank_name(path), known.is_symlink()) > (
            _rank_name(known),
            path.is_symlink(),
        ):
            self.files[key] = path

    def add_directory(self, directory: Path) -> list[Path]:
        """Add every visible file below `directory`, and return the new ones in name order.

        A directory that cannot be listed counts as a file. Linked directories are entered last,
        so that a file keeps the path that has no link in it.
        """
        known_count, pending = len(self.files), deque([directory])
        while pending:
            current = pending.popleft()
            if (real_directory := os.path.realpath(current)) in self._visited:
                continue
            self._visited.add(real_directory)
            try:
                entries = sorted(os.scandir(current), key=lambda entry: entry.name)
            except OSError:
                self.files[real_directory] = current
                continue
            for entry in entries:
                # Hidden files include the "._name.wav" that macOS leaves beside every recording.
                if entry.name.startswith(".") or entry.name in _SYSTEM_DIRECTORIES:
                    continue
                path = current / entry.name
                if entry.is_symlink():
                    if path.is_dir():
                        pending.append(path)
                    else:
                        self.add_file(path, os.path.realpath(path))
                elif entry.is_dir():
                    pending.appendleft(path)
                else:
                    self.add_file(path, real_directory + os.sep + entry.name)
        new_items = islice(reversed(self.files.items()), len(self.files) - known_count)
        added = sorted(new_items, key=lambda item: item[1].parts)
        for key, _ in added:  # Reinsert, so that `files` is in name order too.
            self.files[key] = self.files.pop(key)
        return [path for _, path in added]


def walk_directory(directory: Path) -> list[Path]:
    """Return every visible file below `directory`, once each and in name order, following links."""
    return _FileCollector().add_directory(directory)


def find_audio(paths: Paths, skip: Iterable[Path] = ()) -> list[Path]:
    """Return the files named, and the audio below the directories named, once each.

    A missing file or unreadable directory stays in the list, for `Recording` to report.
    Directories in `skip` are not entered.
    """
    collector, named_files, empty_directories = _FileCollector(skip), set(), []
    for path in list_paths(paths):
        if not path.is_dir():
            collector.add_file(path, os.path.realpath(path))
            named_files |= {path, Path(os.path.realpath(path))}
            continue
        files = collector.add_directory(path)
        if not any(_is_audio_name(file) or file.is_dir() for file in files):
            empty_directories.append(str(path))
    recordings: list[Path] = []
    other_files: list[Path] = []
    for file in collector.files.values():
        is_recording = _is_audio_name(file) or file in named_files or file.is_dir()
        (recordings if is_recording else other_files).append(file)
    warn_of_unread_audio(other_files, recordings)
    locations = ", ".join(empty_directories)
    if not recordings:
        raise AudioError(f"no WAV, FLAC or AIFF files in {locations or 'the paths given'}")
    if empty_directories:
        _logger.warning("no further WAV, FLAC or AIFF files in %s", locations)
    return recordings
