"""Detect the label layout of a directory and collect its labels."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from upcall.audio import AUDIO_SUFFIXES, walk_directory
from upcall.errors import LabelError
from upcall.events.effort_file import EFFORT_SUFFIX
from upcall.events.writers import DETECTIONS_INFIX
from upcall_train.labels.formats import is_unsupported_label_file
from upcall_train.labels.label import NOISE, Label, LabelOptions
from upcall_train.labels.reader import read_label_file, read_reviewed_spans
from upcall_train.labels.recording_index import TABLE_SUFFIXES, RecordingIndex, get_recording_name
from upcall_train.labels.recording_scope import RecordingScope
from upcall_train.labels.table import prefix_errors, read_table
from upcall_train.labels.table_kind import contains_labels

DEFAULT_CALL_DURATION_S = 1.0

_log = logging.getLogger(__name__)


@dataclass
class RecordingAnnotations:
    """The labels, reviewed spans and excluded spans of a recording, each with its table's path."""

    labels: list[tuple[Path, Label]] = field(default_factory=list)
    spans: list[tuple[Path, Label]] = field(default_factory=list)
    excluded: list[tuple[Path, Label]] = field(default_factory=list)
    is_fully_reviewed: bool = False
    clip_class: str | None = None


def collect_labels(
    directories: Sequence[Path], table: Path | None, options: LabelOptions, need_calls: bool
) -> dict[Path, RecordingAnnotations]:
    """Return the annotations of every reviewed recording in `directories`."""
    files = [file for directory in directories for file in _list_files(directory)]
    recording_index = RecordingIndex(
        file for file in files if file.name.lower().endswith(AUDIO_SUFFIXES)
    )
    tables = [file for file in files if _is_table(file)]
    span_tables = [file for file in tables if file.stem.lower() == "reviewed"]
    if table is not None and not span_tables:
        span_tables = list(table.parent.glob("[Rr]eviewed.csv"))
    collector = _LabelCollector(directories, recording_index, options)
    if table is not None:
        collector.add_explicit_table(table)
    elif not collector.add_tables([file for file in tables if file not in span_tables]):
        is_clips = not span_tables and collector.add_clips()
        if not is_clips:
            _check_unread_labels(directories[0], files, span_tables, options)
        if not (span_tables or is_clips) and (need_calls or not recording_index.paths):
            raise LabelError(
                _format_no_labels_error(directories[0], bool(recording_index.paths), tables)
            )
        if not collector.annotations:
            collector.mark_reviewed(recording_index.paths)
    for span_table in span_tables:
        collector.add_spans(span_table)
    annotations = collector.annotations
    if unreviewed_paths := [path for path in recording_index.paths if path not in annotations]:
        _log.warning(
            "%d recordings have not been reviewed and are excluded%s:\n  %s",
            len(unreviewed_paths),
            "" if span_tables else " (an empty label file marks one as free of calls)",
            "\n  ".join(map(str, unreviewed_paths)),
        )
    return annotations


def _list_files(directory: Path) -> list[Path]:
    if directory.is_dir():
        return [
            file
            for file in walk_directory(directory)
            if not _is_generated_file(file.relative_to(directory))
        ]
    if not directory.exists():
        raise LabelError(f"{directory}: no such directory")
    if not directory.name.lower().endswith(AUDIO_SUFFIXES):
        raise LabelError(f"{directory} is not a directory: pass the recordings' directory")
    tables = filter(_is_table, sorted(directory.parent.iterdir()))
    return [
        directory,
        *(
            table
            for table in tables
            if get_recording_name(table) in (directory.stem, directory.name)
        ),
    ]


def _is_generated_file(path: Path) -> bool:
    """Return whether `path` is in a `*.review` directory or contains unreviewed detections."""
    in_review = any(part.endswith(".review") for part in path.parts[:-1])
    return in_review or (f"{DETECTIONS_INFIX}." in path.name and _is_table(path))


def _is_table(path: Path) -> bool:
    # "~$" is the prefix of an open workbook's lock file.
    name = path.name.lower()
    is_excluded = name.startswith("~$") or name.endswith(EFFORT_SUFFIX)
    return name.endswith((*TABLE_SUFFIXES, ".log")) and not is_excluded


def _check_unread_labels(
    directory: Path, files: list[Path], span_tables: list[Path], options: LabelOptions
) -> None:
    """Raise if a directory has labels that are not read, since its calls would count as noise."""
    for file in files:
        if is_unsupported_label_file(file):
            with prefix_errors(file):
                read_table(file, options)
        elif _is_table(file) and file not in span_tables and contains_labels(file, options):
            raise LabelError(_format_no_labels_error(directory, True, [file]))


def _format_no_labels_error(directory: Path, has_audio: bool, tables: list[Path]) -> str:
    if not has_audio:
        return f"{directory} contains no WAV, FLAC or AIFF files and no labels.csv: check the path"
    if tables:
        return f"{directory} has no labels.csv: to use {tables[0]} instead, pass it with --labels"
    return (
        f"{directory} has no labels: add labels.csv, a Raven or Audacity file for each recording, "
        "or a directory of clips for each class with noise/ among them"
    )


class _LabelCollector:
    def __init__(
        self, directories: Sequence[Path], recording_index: RecordingIndex, options: LabelOptions
    ) -> None:
        self.annotations: dict[Path, RecordingAnnotations] = defaultdict(RecordingAnnotations)
        self._directories, self._index, self._options = directories, recording_index, options

    def mark_reviewed(self, paths: Sequence[Path]) -> None:
        for path in paths:
            self.annotations[path].is_fully_reviewed = True

    def add_explicit_table(self, table: Path) -> None:
        """Add a `--labels` table. It covers all recordings unless it is named after one."""
        default_recording = self._index.find_for_table(table) or self._index.find_by_prefix(table)
        labelled_paths = self._add_table(table, default_recording, self._index.paths)
        self.mark_reviewed(
            self._index.paths
            if default_recording is None or set(labelled_paths) - {default_recording}
            else [default_recording]
        )

    def add_tables(self, tables: list[Path]) -> bool:
        """Add each labels.csv, then the per-recording label files that those do not cover."""
        main_tables: dict[Path, Path] = {}
        for table in (table for table in tables if table.stem.lower() == "labels"):
            if main_tables.setdefault(table.parent, table) != table:
                raise LabelError(
                    f"both {main_tables[table.parent]} and {table} contain labels: "
                    "choose with --labels"
                )
            covered_paths = [
                path for path in self._index.paths if path.is_relative_to(table.parent)
            ]
            self._add_table(
                table, covered_paths[0] if len(covered_paths) == 1 else None, covered_paths
            )
            self.mark_reviewed(covered_paths)
        ignored_tables = []
        for table in (table for table in tables if table.stem.lower() != "labels"):
            is_raven = table.name.lower().endswith(".selections.txt")
            if any(parent in main_tables for parent in table.parents):
                if is_raven or self._find_recording(table):
                    ignored_tables.append(table)
            elif (default_recording := self._find_recording(table)) or is_raven:
                paths = [default_recording] if default_recording else self._index.paths
                self._add_table(table, default_recording, paths, allow_single_recording=False)
                self.mark_reviewed([default_recording] if default_recording else [])
            elif table.suffix.lower() == ".txt" and not table.stem.lower().startswith("readme"):
                ignored_tables.append(table)
        if ignored_tables and self.annotations:
            reason = "labels.csv takes precedence" if main_tables else "no recording has their name"
            _log.warning(
                "%d files such as %s are not read: %s",
                len(ignored_tables),
                ignored_tables[0],
                reason,
            )
        return bool(main_tables or self.annotations)

    def _find_recording(self, table: Path) -> Path | None:
        """Return the recording of a label file. A name that only suggests one needs labels too."""
        recording = self._index.find_for_table(table)
        if recording and table.suffix.lower() != ".log":
            return recording
        recording = recording or self._index.find_by_prefix(table)
        return recording if recording and contains_labels(table, self._options) else None

    def add_clips(self) -> bool:
        """Label each clip with its subdirectory's name, if a `noise` subdirectory exists."""
        path_parts = {
            path: path.relative_to(self._directories[0]).parts for path in self._index.paths
        }
        classes = {path: parts[0] for path, parts in path_parts.items() if len(parts) > 1}
        if not any(name.lower() == NOISE for name in classes.values()):
            return False
        for path, name in classes.items():
            name = NOISE if name.lower() == NOISE else name
            self.annotations[path] = RecordingAnnotations(is_fully_reviewed=True, clip_class=name)
        return True

    def add_spans(self, table: Path) -> None:
        """Restrict the recordings in the scope of `table` to the reviewed spans that it lists."""
        covers_all = not any(directory in table.parent.parents for directory in self._directories)
        for path, entry in list(self.annotations.items()):
            if covers_all or table.parent in path.parents or path not in self._index.path_set:
                entry.is_fully_reviewed = False
                if not (entry.labels or entry.spans or entry.clip_class):
                    del self.annotations[path]
        paths = [path for path in self._index.paths if covers_all or table.parent in path.parents]
        scope = RecordingScope(table, self._index, self._directories, paths)
        spans = read_reviewed_spans(scope, self._options)
        for path, span in self._resolve_recordings(scope, spans, None, allow_single_recording=True):
            self.annotations[path].spans.append((table, span))

    def _add_table(
        self,
        table: Path,
        default_recording: Path | None,
        covered_paths: Sequence[Path],
        allow_single_recording: bool = True,
    ) -> list[Path]:
        """Add a table whose clock times lie in `covered_paths`. Return its labelled recordings."""
        scope = RecordingScope(table, self._index, self._directories, covered_paths)
        label_file = read_label_file(scope, self._options, DEFAULT_CALL_DURATION_S)
        labels, excluded = (
            self._resolve_recordings(scope, spans, default_recording, allow_single_recording)
            for spans in (label_file.labels, label_file.excluded)
        )
        for path, label in labels:
            self.annotations[path].labels.append((table, label))
        for path, span in excluded:
            self.annotations[path].excluded.append((table, span))
        paths = list(dict.fromkeys(path for path, _ in labels))
        self.mark_reviewed(paths)
        return paths

    def _resolve_recordings(
        self,
        scope: RecordingScope,
        labels: list[Label],
        default_recording: Path | None,
        allow_single_recording: bool,
    ) -> list[tuple[Path, Label]]:
        """Pair each label with the path of its recording.

        A label with no file belongs to `default_recording` or, with `allow_single_recording`, to
        the only recording in the index.
        """
        if default_recording is None and allow_single_recording and len(self._index.paths) == 1:
            default_recording = self._index.paths[0]
        table, paths = scope.table, {}
        for name in dict.fromkeys(label.file for label in labels):
            if not (path := scope.resolve_name(name) if name else default_recording):
                raise LabelError(
                    f"{table} does not specify which recording it describes: add a file column "
                    "(--column file=NAME chooses one), or name it after its recording"
                )
            paths[name] = path
        return [(paths[label.file], label) for label in labels]
