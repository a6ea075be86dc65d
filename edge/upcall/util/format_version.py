"""The version check and migration chain that every stored format uses."""

from collections.abc import Callable, Sequence

from upcall.errors import UpcallError


class UnsupportedVersionError(UpcallError):
    """Data written by a later release. It is intact, so it must not be handled as corruption."""


def check_format_version(version: object, current_version: int, source: object) -> int:
    """Return `version` if this release can read it. `source` names the data in error messages.

    Raises ValueError if `version` is not a positive integer, which no release writes.
    """
    if type(version) is not int or version < 1:
        raise ValueError(f"format version must be a positive integer, got {version!r}")
    if version > current_version:
        raise UnsupportedVersionError(
            f"{source} has format version {version}, newer than version {current_version}, "
            "which this release reads: upgrade upcall"
        )
    return version


def migrate[T](
    value: T, version: object, migrations: Sequence[Callable[[T], T]], source: object
) -> T:
    """Convert `value` from `version` to the current version, which is `len(migrations) + 1`.

    `migrations[0]` converts version 1 to 2, `migrations[1]` converts 2 to 3, and so on.
    """
    first_index = check_format_version(version, len(migrations) + 1, source) - 1
    for migration in migrations[first_index:]:
        value = migration(value)
    return value
