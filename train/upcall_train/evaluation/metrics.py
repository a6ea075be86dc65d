"""Compute event and frame metrics of detections against labelled calls."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from upcall.events.event import Event
from upcall_train.evaluation.matching import TimeInterval, match_events


def _compute_metrics(hit_count: int, false_alarm_count: int, call_count: int) -> dict[str, float]:
    return {
        "precision": hit_count / max(hit_count + false_alarm_count, 1),
        "recall": hit_count / max(call_count, 1),
        "f1": 2 * hit_count / max(hit_count + false_alarm_count + call_count, 1),
    }


@dataclass(frozen=True)
class DetectionCurve:
    """Cumulative hits and false alarms at each distinct score, in descending order."""

    thresholds: NDArray[np.float64]
    hit_counts: NDArray[np.int64]
    false_alarm_counts: NDArray[np.int64]
    call_count: int
    hours: float

    @classmethod
    def from_scores(
        cls, scores: ArrayLike, is_hit: ArrayLike, call_count: int, hours: float
    ) -> "DetectionCurve":
        negated_scores, score_indices = np.unique(
            -np.asarray(scores, np.float64), return_inverse=True
        )
        hit_mask = np.asarray(is_hit, bool)
        hit_counts, false_alarm_counts = (
            np.bincount(score_indices[x], minlength=len(negated_scores)).cumsum()
            for x in (hit_mask, ~hit_mask)
        )
        return cls(-negated_scores, hit_counts, false_alarm_counts, call_count, hours)

    @classmethod
    def from_events(
        cls, events: Sequence[Event], calls: Sequence[TimeInterval], hours: float
    ) -> "DetectionCurve":
        is_hit = [match is not None for match in match_events(events, calls)]
        return cls.from_scores([event.score for event in events], is_hit, len(calls), hours)

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.hit_counts / (self.hit_counts + self.false_alarm_counts)

    @property
    def recall(self) -> NDArray[np.float64]:
        return self.hit_counts / max(self.call_count, 1)

    @property
    def f1(self) -> NDArray[np.float64]:
        return 2 * self.hit_counts / (self.hit_counts + self.false_alarm_counts + self.call_count)

    @property
    def false_per_hour(self) -> NDArray[np.float64]:
        return self.false_alarm_counts / self.hours

    @property
    def average_precision(self) -> float:
        return float(np.sum(np.diff(self.recall, prepend=0) * self.precision))

    @property
    def best_f1(self) -> float:
        return float(self.f1.max(initial=0))

    @property
    def roc_area(self) -> float:
        """The probability that a hit outscores a false alarm, ties counting half."""
        heights = self.hit_counts - np.diff(self.hit_counts, prepend=0) / 2
        pair_count = self.hit_counts.max(initial=0) * self.false_alarm_counts.max(initial=0)
        return (
            float(np.diff(self.false_alarm_counts, prepend=0) @ heights / pair_count)
            if pair_count
            else np.nan
        )

    def get_metrics_at(self, threshold: float) -> dict[str, float]:
        """Return precision, recall, F1 and false alarms per hour for scores >= `threshold`."""
        index = int(np.searchsorted(-self.thresholds, -threshold, "right")) - 1
        hit_count = int(self.hit_counts[index]) if index >= 0 else 0
        false_alarm_count = int(self.false_alarm_counts[index]) if index >= 0 else 0
        metrics = _compute_metrics(hit_count, false_alarm_count, self.call_count)
        return metrics | {"false_per_hour": false_alarm_count / self.hours}

    def summarize_metrics(self, threshold: float) -> dict[str, float]:
        curve_metrics = {"average_precision": self.average_precision, "best_f1": self.best_f1}
        return (
            {"calls": self.call_count, "hours": self.hours}
            | self.get_metrics_at(threshold)
            | curve_metrics
        )


def mask_positive_frames(
    spans: Sequence[TimeInterval], duration_s: float, frame_s: float = 1.0
) -> NDArray[np.bool_]:
    """Mask the frames, at 50 % overlap, that contain half a call or are half covered by one."""
    starts = np.arange(max(int(2 * duration_s / frame_s) - 1, 0)) * frame_s / 2
    positive = np.zeros(len(starts), bool)
    for span in spans:
        nearby = slice(*np.searchsorted(starts, [span.start_s - frame_s, span.end_s]))
        overlap_ends_s = (starts[nearby] + frame_s).clip(max=span.end_s)
        overlaps_s = overlap_ends_s - starts[nearby].clip(min=span.start_s)
        positive[nearby] |= 2 * overlaps_s >= min(span.end_s - span.start_s, frame_s) - 1e-9
    return positive


def compute_frame_metrics(
    predicted: NDArray[np.bool_], truth: NDArray[np.bool_]
) -> dict[str, float]:
    """Return precision, recall and F1 over frames."""
    return _compute_metrics(
        int(np.sum(predicted & truth)), int(np.sum(predicted & ~truth)), int(np.sum(truth))
    )
