"""Find recordings with identical samples, so that their calls and their effort count once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path

from upcall.audio import Recording
from upcall.audio.comparison import compute_digest, compute_fingerprint


def group_copies(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Yield each group of two or more files with the same samples, in the order of `paths`."""
    for candidates in _group_paths(paths, _compute_key):
        yield from _group_paths(candidates, _compute_file_digest)


def _group_paths(paths: Iterable[Path], get_key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[get_key(path)].append(path)
    return [group for group in groups.values() if len(group) > 1]


def _compute_key(path: Path) -> Hashable:
    with Recording(path) as audio:
        fingerprint = compute_fingerprint(audio)
        # Silent files from different recorders are identical, but are not copies.
        return path if fingerprint is None else (fingerprint, audio.frames, audio.rate_hz)


def _compute_file_digest(path: Path) -> bytes:
    with Recording(path) as audio:
        return compute_digest(audio, 0, audio.frames)
