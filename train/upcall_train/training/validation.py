"""Score fitted class models on held-out segments."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from upcall.detection.detector import Detector
from upcall.model.model import ClassModel, Model
from upcall_train.evaluation.matching import label_events
from upcall_train.evaluation.metrics import DetectionCurve
from upcall_train.training.segments import TrainingSegment

_MIN_SCORE = 1e-3


class SegmentScores(NamedTuple):
    """The events of one segment, after matching."""

    scores: list[float]
    is_hit: list[bool]
    call_count: int
    reviewed_s: float


def score_segments(
    trials: Iterable[tuple[ClassModel, TrainingSegment]], rate_hz: int | None = None
) -> list[SegmentScores]:
    """Match each model's events to its segment's calls. A clip counts once, by its best event."""
    results = []
    detectors: dict[tuple[int, bool], Detector] = {}
    for class_model, segment in trials:
        key = id(class_model), segment.is_clip
        if key not in detectors:
            min_score = 0 if segment.is_clip else _MIN_SCORE
            detectors[key] = Detector(
                Model((class_model,)), rate_hz or class_model.profile.rate_hz, min_score
            )
        events = detectors[key].feed(segment.read()) + detectors[key].finish()
        calls = [replace(call, file="") for call in segment.calls]
        matches = label_events(events, calls, segment.reviewed, segment.is_clip)
        scores = [event.score for event, _ in matches]
        is_hit = [call is not None for _, call in matches]
        if segment.is_clip and not matches:
            scores, is_hit = [0], [bool(calls)]
        reviewed_s = float(sum(end_s - start_s for start_s, end_s in segment.reviewed))
        results.append(SegmentScores(scores, is_hit, len(calls), reviewed_s))
    return results


def pool_scores(results: Sequence[SegmentScores]) -> DetectionCurve:
    return DetectionCurve.from_scores(
        [score for result in results for score in result.scores],
        [is_hit for result in results for is_hit in result.is_hit],
        sum(result.call_count for result in results),
        sum(result.reviewed_s for result in results) / 3600,
    )


def compute_validation_curve(
    trials: Iterable[tuple[ClassModel, TrainingSegment]], rate_hz: int | None = None
) -> DetectionCurve:
    return pool_scores(score_segments(trials, rate_hz))


def summarize_validation(
    curve: DetectionCurve, threshold: float, is_clips: bool = False
) -> dict[str, float]:
    metrics = curve.summarize_metrics(threshold) | (
        {"roc_area": curve.roc_area} if is_clips else {}
    )
    if not curve.call_count:
        metrics = {name: metrics[name] for name in ("calls", "hours", "false_per_hour")}
    return {name: round(value, 3) for name, value in metrics.items()}
