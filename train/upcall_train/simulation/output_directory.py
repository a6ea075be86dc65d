"""The directory to which a simulation is written."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from upcall.errors import UpcallError


def check_empty(directory: Path) -> None:
    if directory.exists() and any(directory.iterdir()):
        raise UpcallError(f"{directory} is not empty: name a new directory")


@contextmanager
def stage_output_directory(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory, whose contents move to the empty `directory` on success."""
    check_empty(directory)
    parent = directory.resolve().parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".simulating-", dir=parent) as temporary_directory:
        yield Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        for path in Path(temporary_directory).iterdir():
            path.rename(directory / path.name)
