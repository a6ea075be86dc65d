"""Cut the training audio into segments, and assign them to folds."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise

import numpy as np

from upcall.audio import Recording
from upcall.audio.samples import convert_to_float
from upcall.denoising import Denoiser
from upcall.detection.preprocessor import Preprocessor, plan_preprocessing
from upcall.errors import AudioError
from upcall.model.profile import AnalysisProfile
from upcall.util.intervals import Span, merge_spans
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.acoustics.stft import Samples
from upcall_train.dataset.loader import LabelledRecording
from upcall_train.labels import Label
from upcall_train.training.audio_cache import AudioCache

FOLD_COUNT = 4
_MAX_SEGMENT_WINDOWS = 150
_MAX_SEGMENT_SAMPLES = 2**24  # Bounds memory use.
_CONTEXT_WINDOWS = 8


class Origin(IntEnum):
    REAL = 0
    REPLAYED = 1
    MIXED = 2


@dataclass(frozen=True)
class TrainingSegment:
    """Mono audio at the profile's rate. Times are relative to the segment's start."""

    read: Callable[[], Samples]
    duration_s: float
    fold: int
    calls: Sequence[Label]
    reviewed: Sequence[Span]
    negatives: Sequence[Label] = field(default=())  # Known not to be the call.
    is_clip: bool = False  # The call's position within the segment is unknown.
    is_other_class: bool = False  # Only the calls of other classes were reviewed.
    origin: Origin = Origin.REAL
    negative_weight: float = 1.0
    certainties: Sequence[float] = ()  # Soft target of each call. Empty means all 1.


def create_synthetic_segment(
    samples: Samples, rate_hz: float, fold: int, calls: Sequence[Label]
) -> TrainingSegment:
    duration_s = len(samples) / rate_hz
    return TrainingSegment(
        lambda: samples, duration_s, fold, calls, [(0, duration_s)], origin=Origin.MIXED
    )


def lacks_background(segments: Sequence[TrainingSegment], profile: AnalysisProfile) -> bool:
    """Return whether most reviewed audio is in short spans, as in a directory of verdicts."""
    segments = [segment for segment in segments if not segment.is_other_class]
    lengths_s = [b - a for segment in segments if not segment.is_clip for a, b in segment.reviewed]
    short_spans_s = sum(length_s for length_s in lengths_s if length_s < 3 * profile.window_s)
    return 2 * short_spans_s > sum(b - a for segment in segments for a, b in segment.reviewed)


def read_preprocessed(
    audio: Recording, channel: int, span: Span, profile: AnalysisProfile, denoiser: Denoiser | None
) -> Samples:
    """Return a span of one channel after the detector's preprocessing."""
    try:
        plan = plan_preprocessing(audio.rate_hz, profile, denoiser)
    except AudioError as error:
        raise AudioError(f"{audio.path}: {error}") from None
    preprocessor = Preprocessor([plan])
    first, last = (round(s * audio.rate_hz) for s in span)
    outputs = [
        convert_to_float(preprocessor.feed(block[:, channel - 1])[-1])
        for block in audio.read_blocks(first, last)
    ]
    return np.concatenate([*outputs, preprocessor.finish()[-1]])


def _move_into_gap(time_s: float, call_spans: Sequence[Span], margin_s: float) -> float:
    """Return the nearest time at least `margin_s` outside the sorted, disjoint `call_spans`."""
    index = bisect_left(call_spans, (time_s,))
    before_s = call_spans[index - 1][1] if index else -np.inf
    after_s = call_spans[index][0] if index < len(call_spans) else np.inf
    if after_s - before_s < 2 * margin_s:
        return (before_s + after_s) / 2
    return min(max(time_s, before_s + margin_s), after_s - margin_s)


def _split_reviewed_audio(
    recording: LabelledRecording,
    call_cut_times_s: Sequence[float],
    max_duration_s: float,
    window_s: float,
) -> Iterator[Span]:
    """Yield spans that cover the reviewed audio and its context, with boundaries between calls."""
    if recording.is_clip:
        yield 0, recording.duration_s
        return
    context_s = _CONTEXT_WINDOWS * window_s
    call_spans = merge_spans((call.start_s, call.end_s) for call in recording.calls)
    for start_s, end_s in merge_spans(
        (max(a - context_s, 0), min(b + context_s, recording.duration_s))
        for a, b in recording.reviewed
    ):
        cut_times_s = np.linspace(start_s, end_s, int((end_s - start_s) / max_duration_s) + 2)[1:-1]
        cuts = {
            _move_into_gap(time_s, call_spans, window_s)
            for time_s in (*cut_times_s, *call_cut_times_s)
        }
        yield from pairwise([start_s, *sorted(c for c in cuts if start_s < c < end_s), end_s])


def _clip_labels(labels: Sequence[Label], span: Span, by_middle: bool) -> list[Label]:
    return [
        replace(x, start_s=x.start_s - span[0], end_s=x.end_s - span[0])
        for x in labels
        if (span[0] <= (x.start_s + x.end_s) / 2 < span[1])
        or (not by_middle and x.start_s < span[1] and x.end_s > span[0])
    ]


def cut_segments(
    sources: Sequence[LabelledChannel],
    label: str,
    profile: AnalysisProfile,
    denoiser: Denoiser | None,
    audio_cache: AudioCache,
    window_s: float,
) -> list[TrainingSegment]:
    """Return the segments of each channel in time order. No window crosses a boundary."""
    total_s = sum(b - a for recording, _ in sources for a, b in recording.reviewed)
    max_duration_s = min(
        total_s / 24, _MAX_SEGMENT_WINDOWS * window_s, _MAX_SEGMENT_SAMPLES / profile.rate_hz
    )
    max_duration_s = max(max_duration_s, _CONTEXT_WINDOWS * window_s)
    # Also cut every few calls, so that a single bout is divided among the folds.
    stride = max(
        sum(call.label == label for recording, _ in sources for call in recording.calls) // 8, 1
    )
    segments = []
    for recording, channel in sources:
        class_calls = [call for call in recording.calls if call.label == label]
        other_labels = [call for call in recording.calls if call.label != label] + recording.noise
        cut_times_s = [call.end_s for call in class_calls[stride - 1 : -1 : stride]]
        with Recording(recording.path) as audio:
            for span in _split_reviewed_audio(recording, cut_times_s, max_duration_s, window_s):
                samples = read_preprocessed(audio, channel, span, profile, denoiser)
                reviewed = [
                    (max(a, span[0]) - span[0], min(b, span[1]) - span[0])
                    for a, b in recording.reviewed
                    if a < span[1] and b > span[0]
                ]
                calls = _clip_labels(class_calls, span, by_middle=True)
                negatives = (
                    [] if recording.is_clip else _clip_labels(other_labels, span, by_middle=False)
                )
                if len(samples) >= profile.frame_samples and reviewed:
                    segments.append(
                        TrainingSegment(
                            audio_cache.store(samples),
                            span[1] - span[0],
                            0,
                            calls,
                            reviewed,
                            negatives,
                            recording.is_clip,
                        )
                    )
    return _assign_folds(segments)


def _assign_folds(segments: Sequence[TrainingSegment]) -> list[TrainingSegment]:
    """Assign consecutive segments to folds, balancing call count and duration.

    Positive and negative clips are assigned separately, because they are sorted by class.
    """
    groups: dict[tuple[bool, bool], list[TrainingSegment]] = {}
    for segment in segments:
        groups.setdefault((segment.is_clip, segment.is_clip and bool(segment.calls)), []).append(
            segment
        )
    assigned = []
    for group in groups.values():
        calls = np.array([len(segment.calls) for segment in group], float)
        times = np.array([segment.duration_s for segment in group])
        weights = 3 * calls / max(calls.sum(), 1) + times / times.sum()
        folds = (FOLD_COUNT * (np.cumsum(weights) - weights / 2) / weights.sum()).astype(int)
        assigned += [
            replace(segment, fold=int(fold)) for segment, fold in zip(group, folds, strict=True)
        ]
    return assigned
