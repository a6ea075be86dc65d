"""Merge the labels that several annotators gave to one call."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from statistics import fmean

from upcall_train.labels.label import NOISE, Label

_POINT_DURATION_S = 1.0
_MIN_SHORTER_OVERLAP = 0.5  # Fractions of each label's duration.
_MIN_LONGER_OVERLAP = 0.25


def merge_annotators(labels: Sequence[Label], annotators: Sequence[Hashable]) -> list[Label]:
    """Replace matching calls of different `annotators` by one with their mean bounds.

    Calls match if they share a recording, channel and class, and overlap in time and band.
    """
    if len(set(annotators)) < 2:
        return list(labels)
    indices_by_key: dict[object, list[int]] = defaultdict(list)
    for index, label in enumerate(labels):
        class_key = label.label.casefold() if len(label.label) > 2 else label.label
        key = index if label.label == NOISE else (label.file, label.channel or 1, class_key)
        indices_by_key[key].append(index)
    groups: list[list[int]] = []
    for indices in indices_by_key.values():
        open_groups: list[list[int]] = []
        for index in sorted(indices, key=lambda index: _get_span(labels[index])):
            start_s = _get_span(labels[index])[0]
            open_groups = [
                group for group in open_groups if _get_span(labels[group[0]])[1] > start_s
            ]
            candidates = [
                (similarity, group)
                for group in open_groups
                if all(annotators[other] != annotators[index] for other in group)
                and (similarity := _compute_similarity(labels[group[0]], labels[index]))
            ]
            if candidates:
                max(candidates)[1].append(index)
            else:
                groups.append([index])
                open_groups.append(groups[-1])
    return [
        _average_labels([labels[index] for index in sorted(group)])
        for group in sorted(groups, key=min)
    ]


def _get_span(label: Label) -> tuple[float, float]:
    padding_s = _POINT_DURATION_S / 2 if label.start_s == label.end_s else 0.0
    return label.start_s - padding_s, label.end_s + padding_s


def _compute_similarity(first: Label, second: Label) -> float:
    """Return the overlap as a fraction of the longer label, or 0 if the labels do not match."""
    for lower, upper in ((first, second), (second, first)):
        if lower.high_hz is not None and upper.low_hz is not None and lower.high_hz <= upper.low_hz:
            return 0.0
    spans = _get_span(first), _get_span(second)
    overlap_s = min(end_s for _, end_s in spans) - max(start_s for start_s, _ in spans)
    shorter_s, longer_s = sorted(end_s - start_s for start_s, end_s in spans)
    if overlap_s < max(_MIN_SHORTER_OVERLAP * shorter_s, _MIN_LONGER_OVERLAP * longer_s):
        return 0.0
    return overlap_s / longer_s


def _average_labels(labels: list[Label]) -> Label:
    if len(labels) == 1:
        return labels[0]
    bands_hz = [
        (label.low_hz, label.high_hz)
        for label in labels
        if label.low_hz is not None and label.high_hz is not None
    ]
    return replace(
        labels[0],
        start_s=round(fmean(label.start_s for label in labels), 6),
        end_s=round(fmean(label.end_s for label in labels), 6),
        low_hz=fmean(low_hz for low_hz, _ in bands_hz) if bands_hz else None,
        high_hz=fmean(high_hz for _, high_hz in bands_hz) if bands_hz else None,
    )
