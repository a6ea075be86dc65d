"""Keep a command from replacing a file that is not its own kind of output."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from upcall.errors import UpcallError

_HEAD_BYTES = 8192


class OutputKind(NamedTuple):
    description: str  # Completes "PATH exists and is not ...".
    pattern: bytes  # A regular expression that matches the start of every such file.


def check_replaceable(path: str | os.PathLike[str] | None, kind: OutputKind) -> None:
    """Raise UpcallError if `path` is a non-empty regular file whose content is not of `kind`."""
    if path is None or path == "-" or not Path(path).is_file():
        return
    with Path(path).open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
    if head and not re.match(kind.pattern, head, re.DOTALL):
        raise UpcallError(
            f"{path} exists and is not {kind.description}: choose another name, or delete it first"
        )
