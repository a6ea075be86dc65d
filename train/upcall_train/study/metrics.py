"""Metrics shared by all methods: by event, as in `upcall evaluate`, and by frame."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcall.events.event import Event
from upcall_train.dataset.loader import Dataset, LabelledRecording
from upcall_train.evaluation.matching import TimeInterval
from upcall_train.evaluation.metrics import DetectionCurve, mask_positive_frames
from upcall_train.study.frame_grid import FrameGrid

Json = dict[str, Any]

_CURVE_POINTS = 200


def count_recording_frames(recording: LabelledRecording, grid: FrameGrid) -> int:
    return grid.count_frames(round(recording.duration_s * grid.rate_hz))


def build_frame_mask(
    spans: Iterable[TimeInterval], data: Dataset, grid: FrameGrid
) -> NDArray[np.bool_]:
    """Return the mask of frames that `spans` make positive, concatenated over all recordings."""
    by_file = defaultdict(list)
    for span in spans:
        by_file[span.file].append(span)
    frames = [
        mask_positive_frames(
            by_file[str(r.path)], (count_recording_frames(r, grid) + 1.5) * grid.hop_s, grid.frame_s
        )
        for r in data.recordings
    ]
    return np.concatenate(frames)


def split_by_recording(
    values: NDArray[Any], data: Dataset, grid: FrameGrid
) -> dict[str, NDArray[Any]]:
    ends = np.cumsum([count_recording_frames(recording, grid) for recording in data.recordings])
    names = [str(recording.path) for recording in data.recordings]
    return dict(zip(names, np.split(values, ends[:-1]), strict=True))


def compute_frame_curve(
    scores: NDArray[np.floating], truth: NDArray[np.bool_], grid: FrameGrid
) -> DetectionCurve:
    return DetectionCurve.from_scores(
        scores, truth, int(truth.sum()), len(truth) * grid.hop_s / 3600
    )


def compute_event_curve(events: Sequence[Event], data: Dataset) -> DetectionCurve:
    hours = sum(recording.duration_s for recording in data.recordings) / 3600
    return DetectionCurve.from_events(events, data.calls, hours)


def summarize_curve(curve: DetectionCurve) -> Json:
    """Return a curve's summary metrics, and a subsample of its points for plotting."""
    hit_indices = np.flatnonzero(np.diff(curve.hit_counts, prepend=0))
    points = hit_indices[:: -(len(hit_indices) // _CURVE_POINTS + 1)][::-1]
    return {
        "average_precision": curve.average_precision,
        "best_f1": curve.best_f1,
        "curve": np.round([curve.recall[points], curve.precision[points]], 4).tolist(),
    }
