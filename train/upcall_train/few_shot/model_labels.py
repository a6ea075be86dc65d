"""Label unlabelled segments from scored candidates, and leave the doubtful ones out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from upcall.util.intervals import Span, merge_spans, subtract_spans
from upcall_train.labels import Label
from upcall_train.training.segments import TrainingSegment


class Candidate(NamedTuple):
    """A sound in the segment at `segment_index`. Its times are relative to that segment."""

    segment_index: int
    label: Label


class ModelLabels(NamedTuple):
    """`doubtful` sounds are neither calls nor background. `negatives` count double."""

    calls: list[Candidate]
    doubtful: list[Candidate]
    negatives: list[Candidate]


def exclude_overlapping(
    candidates: Iterable[Candidate], others: Iterable[Candidate]
) -> list[Candidate]:
    """Return the candidates that overlap none of `others` in time."""
    labels = defaultdict(list)
    for segment_index, label in others:
        labels[segment_index].append(label)
    return [
        Candidate(segment_index, label)
        for segment_index, label in candidates
        if not any(
            other.start_s < label.end_s and label.start_s < other.end_s
            for other in labels[segment_index]
        )
    ]


def merge_model_labels(all_labels: Sequence[ModelLabels]) -> ModelLabels:
    """Combine the labels of several searches. A call in any of them overrides the other labels."""
    calls: list[Candidate] = []
    for labels in all_labels:
        calls += exclude_overlapping(labels.calls, calls)
    doubtful = [candidate for labels in all_labels for candidate in labels.doubtful]
    negatives = [candidate for labels in all_labels for candidate in labels.negatives]
    return ModelLabels(calls, doubtful, exclude_overlapping(negatives, calls))


def _get_padded_span(label: Label) -> Span:
    margin_s = 0.25 * (label.end_s - label.start_s)
    return label.start_s - margin_s, label.end_s + margin_s


def _group_by_segment(candidates: Iterable[Candidate], segment_count: int) -> list[list[Label]]:
    groups: list[list[Label]] = [[] for _ in range(segment_count)]
    for segment_index, label in sorted(candidates, key=lambda each: each.label.start_s):
        groups[segment_index].append(label)
    return groups


def label_segments(
    segments: Sequence[TrainingSegment], labels: ModelLabels
) -> list[TrainingSegment]:
    """Return segments with these labels, in which all but the doubtful spans count as reviewed."""
    groups = (_group_by_segment(each, len(segments)) for each in labels)
    labelled = []
    for segment, own_calls, own_doubtful, own_negatives in zip(segments, *groups, strict=True):
        doubtful_spans = merge_spans(map(_get_padded_span, own_doubtful))
        background = subtract_spans([(0.0, segment.duration_s)], doubtful_spans)
        known = [(label.start_s, label.end_s) for label in own_calls + own_negatives]
        reviewed = merge_spans(background + known)
        labelled.append(
            replace(segment, calls=own_calls, reviewed=reviewed, negatives=own_negatives)
        )
    return labelled
