"""Resolve `file` values and the names of label files to recordings."""

import filecmp
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from upcall.audio import AUDIO_SUFFIXES
from upcall.errors import LabelError
from upcall.events.writers import DETECTIONS_INFIX

TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".xlsx", ".box")
# Suffixes that may follow a recording's name in the name of its label file.
_LABEL_SUFFIX_PATTERN = re.compile(
    r"(?:[._ -]+(?:table[._ ]?\d*|band\.limited\.energy\.detector|selections?|labels?|"
    r"annotations?|raven|audacity))*$",
    re.IGNORECASE,
)


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _strip_audio_suffix(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(AUDIO_SUFFIXES) else name


def _count_common_parts(parts: Iterable[str], other_parts: Iterable[str]) -> int:
    """Return the length of the common prefix of two sequences of path components."""
    return [
        *(
            _normalize_name(a) == _normalize_name(b)
            for a, b in zip(parts, other_parts, strict=False)
        ),
        False,
    ].index(False)


def get_recording_name(table: Path) -> str:
    """Return the name of the recording that a label file is named after."""
    name = table.name.replace(f"{DETECTIONS_INFIX}.", ".").rpartition(".")[0] or table.name
    return name[: _LABEL_SUFFIX_PATTERN.search(name).start()] or name  # type: ignore[union-attr]


class RecordingIndex:
    """Recording paths, indexed by stem regardless of case and extension."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = list(paths)
        self.path_set = set(self.paths)
        self._directory_keys = {_normalize_name(path.parent.name) for path in self.paths} - {""}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            self._by_stem[_normalize_name(path.stem)].append(path)

    def resolve_name(self, name: str, table: Path, directories: Iterable[Path] = ()) -> Path:
        """Resolve a `file` value of `table`. The recording may be outside the index."""
        listed_path = Path(name.replace("\\", "/"))
        candidates = [base / listed_path for base in (table.parent, *directories)]
        if len(listed_path.parts) > 1:
            candidates.append(listed_path)
        for candidate in candidates:
            if os.path.isfile(candidate):  # noqa: PTH113 - Path.is_file raises on too long a name.
                return self._find_indexed_copy(candidate)
        if match := self._find_best_match(listed_path, table):
            return match
        if os.path.isfile(listed_path):  # noqa: PTH113
            return listed_path
        raise LabelError(f"{table}: there is no recording {name}: add it, or remove its rows")

    def find_for_table(self, table: Path) -> Path | None:
        """Return the recording that a label file is named after, or None."""
        names = [table.stem, get_recording_name(table)]
        if names[0].lower().endswith(".selections"):  # Raven puts a table's own name before this.
            parts = table.stem.split(".")
            names += [".".join(parts[:count]) for count in range(len(parts) - 1, 0, -1)]
        matches = (self._find_best_match(table.parent / name, table) for name in names if name)
        return next(filter(None, matches), None)

    def find_by_prefix(self, table: Path) -> Path | None:
        """Return the recording with the longest name that begins the name of `table`, or None."""
        for separator in reversed(list(re.finditer(r"[._ (-]+", table.stem))):
            # A number distinguishes recordings: "a_2.txt" and "a_2_ann.txt" describe "a_2.wav".
            if re.match(r"\d{1,6}(?:$|[._ )])", table.stem[separator.end() :]):
                continue
            name = table.stem[: separator.start()]
            if name and (match := self._find_best_match(table.parent / name, table)):
                return match
        return None

    def _find_indexed_copy(self, path: Path) -> Path:
        """Return the indexed link to or copy of `path`, or `path` itself if there is none."""
        candidates = self._by_stem.get(_normalize_name(path.stem), [])
        if path in candidates:
            return path
        links = (p for p in candidates if p.samefile(path))
        copies = (p for p in candidates if filecmp.cmp(p, path, shallow=False))
        return next(links, None) or next(copies, path)

    def _find_best_match(self, listed_path: Path, table: Path) -> Path | None:
        def compute_similarity(path: Path) -> tuple[int, int, bool]:
            return (
                _count_common_parts(path.parts[-2::-1], listed_path.parts[-2::-1]),
                _count_common_parts(path.parts, table.parent.parts),
                _normalize_name(path.name) == _normalize_name(listed_path.name),
            )

        candidates = self._by_stem.get(_normalize_name(_strip_audio_suffix(listed_path.name)), [])
        # A recording missing from one directory must not match the same name in another.
        if (directory := _normalize_name(listed_path.parent.name)) in self._directory_keys:
            candidates = [
                path for path in candidates if directory in map(_normalize_name, path.parent.parts)
            ]
        ranked = sorted(candidates, key=compute_similarity, reverse=True)
        if len(ranked) > 1 and compute_similarity(ranked[0]) == compute_similarity(ranked[1]):
            raise LabelError(
                f"{table}: {listed_path.name} could be {ranked[0]} or {ranked[1]}: "
                "give its directory and extension in a file column"
            )
        return ranked[0] if ranked else None


def find_sibling_recording(table: Path) -> Path | None:
    """Return the recording in the directory of `table` that it is named after, or None."""
    files = sorted(table.parent.iterdir())
    index = RecordingIndex(file for file in files if file.name.lower().endswith(AUDIO_SUFFIXES))
    return index.find_for_table(table) or index.find_by_prefix(table)
