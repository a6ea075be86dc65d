"""Labelled recordings, for training and evaluation."""

import logging
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from upcall.audio import Paths, Recording, list_paths
from upcall.errors import LabelError
from upcall.util.intervals import Span, merge_spans, subtract_spans
from upcall_train.dataset.duplicates import group_copies
from upcall_train.labels import NOISE, Label, LabelOptions
from upcall_train.labels.annotators import merge_annotators
from upcall_train.labels.discovery import RecordingAnnotations, collect_labels
from upcall_train.labels.label import DEFAULT_OPTIONS

_MAX_OVERRUN_S = 2.0
_WHOLE_FILE_FRACTION = 0.99

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LabelledRecording:
    """A recording with its calls, known negatives and reviewed spans.

    All are sorted by time and within the file's duration, and `reviewed` covers every label.
    """

    path: Path
    rate_hz: int
    channels: int
    duration_s: float
    calls: list[Label]
    noise: list[Label]
    reviewed: list[Span]
    is_clip: bool = False
    reviewed_by_channel: Mapping[int, list[Span]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<LabelledRecording {self.path}: {self.duration_s:.1f} s, {len(self.calls)} calls>"

    def get_reviewed_spans(self, channel: int) -> list[Span]:
        """Return the reviewed spans of a 1-based `channel`. `reviewed` is the union of all."""
        return self.reviewed_by_channel.get(channel, self.reviewed)


@dataclass(frozen=True)
class Dataset:
    recordings: list[LabelledRecording]

    def __repr__(self) -> str:
        counts = Counter(call.label for call in self.calls)
        calls = ", ".join(f"{count} {label}" for label, count in counts.most_common())
        return f"<Dataset of {len(self.recordings)} recordings: {calls or 'no calls'}>"

    @property
    def is_clips(self) -> bool:
        return all(recording.is_clip for recording in self.recordings)

    @property
    def calls(self) -> list[Label]:
        return [call for recording in self.recordings for call in recording.calls]

    @property
    def classes(self) -> list[str]:
        return sorted({call.label for call in self.calls})


def load_dataset(
    dirs: Paths,
    labels: str | os.PathLike[str] | None = None,
    options: LabelOptions = DEFAULT_OPTIONS,
    need_calls: bool = True,
) -> Dataset:
    """Load labelled directories. `labels` is a table that overrides their label files.

    If `need_calls` is false, a directory with no labels is loaded as call-free audio.
    """
    directories = list_paths(dirs)
    table = None if labels is None else Path(labels)
    merged: dict[str, tuple[Path, list[RecordingAnnotations]]] = {}
    for group in [directories] if table else [[directory] for directory in directories]:
        for path, annotations in sorted(collect_labels(group, table, options, need_calls).items()):
            merged.setdefault(os.path.realpath(path), (path, []))[1].append(annotations)
    recordings = [r for r in _merge_copies(dict(merged.values())) if r.reviewed]
    dataset = Dataset(_unify_class_names(recordings))
    location = table or ", ".join(map(str, directories))
    if need_calls and not dataset.calls:
        if noise_count := sum(len(recording.noise) for recording in recordings):
            raise LabelError(
                f"{location} has no labelled calls, because every label ({noise_count}) is a "
                "rejected detection or noise: accept or label some calls or, to learn only the "
                "false alarms, train with --base and the model that detected them"
            )
        raise LabelError(f"{location} has no labelled calls: add at least one")
    if not recordings:
        raise LabelError(f"{location} has no reviewed audio: list spans in reviewed.csv")
    return dataset


def _merge_copies(annotations: dict[Path, list[RecordingAnnotations]]) -> list[LabelledRecording]:
    """Build the recordings, with one for each group of files that have the same samples."""
    recordings = {path: _build_recording(path, each) for path, each in annotations.items()}
    duration_counts = Counter(recording.duration_s for recording in recordings.values())
    candidates = [path for path, r in recordings.items() if duration_counts[r.duration_s] > 1]
    for group in group_copies(candidates):
        originals: list[Path] = []
        for path in sorted(group, key=lambda path: not recordings[path].calls):
            copy = recordings[path]
            original = next((p for p in originals if _can_merge(recordings[p], copy)), None)
            if original is None:
                originals.append(path)
                continue
            _log.warning("%s is excluded: it has the same audio as %s", path, original)
            del recordings[path]
            # A copy with no labels must not turn the original's unreviewed calls into background.
            if copy.calls or (not copy.is_clip and (copy.noise or not recordings[original].calls)):
                annotations[original] += annotations[path]
                recordings[original] = _build_recording(original, annotations[original])
    return list(recordings.values())


def _can_merge(original: LabelledRecording, copy: LabelledRecording) -> bool:
    """Return False for copies in directories of different classes, which are used separately."""
    classes = {call.label.casefold() for call in original.calls}
    return (
        not copy.calls
        or original.path.parent == copy.path.parent
        or any(call.label.casefold() in classes for call in copy.calls)
    )


def _build_recording(path: Path, all_annotations: list[RecordingAnnotations]) -> LabelledRecording:
    with Recording(path) as audio:
        duration_s = audio.duration_s
    annotators: dict[Label, tuple[int, Path]] = {}
    spans, excluded, label_count = [], [], 0
    for index, annotations in enumerate(all_annotations):
        for table, label in annotations.labels:
            annotators.setdefault(_clip_label(audio, label, table), (index, table))
        if annotations.clip_class is not None:
            clip_label = Label(str(path), 0.0, duration_s, label=annotations.clip_class)
            annotators[clip_label] = index, path
        label_count += len(annotations.labels)
        excluded += [span for _, span in annotations.excluded]
        spans += [
            _clip_label(audio, replace(label, label=NOISE), table)
            for table, label in annotations.spans
        ]
        if annotations.is_fully_reviewed:
            spans.append(Label(str(path), 0.0, duration_s))
    labels = merge_annotators(list(annotators), list(annotators.values()))
    if (duplicate_count := label_count - len(labels)) > 0:
        _log.info("%s: %d labels repeat another and are merged", path, duplicate_count)
    distinct = sorted(
        _remove_presence_labels(path, labels, duration_s),
        key=lambda label: (label.start_s, label.end_s),
    )

    def compute_reviewed_spans(channel: int | None) -> list[Span]:
        reviewed = subtract_spans(_select_spans(spans, channel), _select_spans(excluded, channel))
        return merge_spans([*reviewed, *_select_spans(distinct, channel)])

    channels = range(1, audio.channels + 1) if audio.channels > 1 else range(0)
    reviewed_by_channel = {channel: compute_reviewed_spans(channel) for channel in channels}
    reviewed = merge_spans(span for union in reviewed_by_channel.values() for span in union)
    return LabelledRecording(
        path,
        audio.rate_hz,
        audio.channels,
        duration_s,
        calls=[label for label in distinct if label.label != NOISE],
        noise=[label for label in distinct if label.label == NOISE],
        reviewed=reviewed or compute_reviewed_spans(None),
        is_clip=any(annotations.clip_class is not None for annotations in all_annotations),
        reviewed_by_channel=reviewed_by_channel,
    )


def _select_spans(labels: list[Label], channel: int | None) -> list[Span]:
    """Return the merged spans of `labels` on `channel`, or on any channel for None."""
    return merge_spans(
        (label.start_s, label.end_s)
        for label in labels
        if channel is None or label.channel in (channel, None)
    )


def _remove_presence_labels(path: Path, labels: list[Label], duration_s: float) -> list[Label]:
    """Remove each label that spans the recording if shorter calls of its class are marked."""
    classes = {label.label for label in labels if label.end_s - label.start_s < duration_s / 2}
    classes.discard(NOISE)
    remaining = [
        label
        for label in labels
        if label.end_s - label.start_s < _WHOLE_FILE_FRACTION * duration_s
        or label.label not in classes
    ]
    if removed_count := len(labels) - len(remaining):
        _log.info("%s: %d labels span the whole recording and are not calls", path, removed_count)
    return remaining


def _clip_label(audio: Recording, label: Label, table: Path) -> Label:
    """Clip `label` to the recording's duration. Raise if a call extends too far past the end."""
    inside_s, outside_s = audio.duration_s - label.start_s, label.end_s - audio.duration_s
    if inside_s <= 0 or (label.label != NOISE and outside_s > max(inside_s, _MAX_OVERRUN_S)):
        raise LabelError(
            f"{table}: the label from {label.start_s:g} to {label.end_s:g} s lies outside "
            f"{audio.path}, whose duration is {audio.duration_s:g} s: "
            "give times in seconds from the start of each file"
        )
    if (label.channel or 1) > audio.channels:
        raise LabelError(
            f"{table}: a label is on channel {label.channel}, and {audio.path} has "
            f"{audio.channels}: correct it, or pass --column channel=none"
        )
    return replace(label, file=str(audio.path), end_s=min(label.end_s, audio.duration_s))


def _unify_class_names(recordings: list[LabelledRecording]) -> list[LabelledRecording]:
    """Merge class names that differ in a final period or, beyond two characters, in case."""
    counts = Counter(call.label for recording in recordings for call in recording.calls)
    canonical_names: dict[str, str] = {}
    renames = {}
    for name in sorted(counts, key=lambda name: (name.endswith("."), -counts[name])):
        key = name.rstrip(".")
        key = key.casefold() if len(key) > 2 else key
        if canonical_names.setdefault(key, name) != name:
            renames[name] = canonical_names[key]
            _log.info("label %r is read as %r", name, renames[name])
    if not renames:
        return recordings
    return [
        replace(
            recording,
            calls=[
                replace(label, label=renames.get(label.label, label.label))
                for label in recording.calls
            ],
        )
        for recording in recordings
    ]
