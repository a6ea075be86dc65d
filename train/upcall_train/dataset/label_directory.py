"""Find the directory whose label table covers a recording."""

from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path


def create_directory_finder(roots: Collection[Path]) -> Callable[[Path], Path | None]:
    """Return a function that maps a directory to itself or its nearest labelled ancestor.

    A directory is labelled if it has a `labels` table or is one of `roots`.
    """

    @cache
    def find_directory(directory: Path) -> Path | None:
        if directory in roots or any(directory.glob("labels.*", case_sensitive=False)):
            return directory
        return None if directory == directory.parent else find_directory(directory.parent)

    return find_directory
