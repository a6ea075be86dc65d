"""Name the extra to install when an optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from upcall.errors import UpcallError


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into an error that names `extra`. Also usable as a decorator."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        raise UpcallError(
            f"this needs {package}: in the upcall checkout, run pip install '.[{extra}]'"
        ) from error
