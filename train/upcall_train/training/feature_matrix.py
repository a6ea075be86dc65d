"""Build labelled feature rows from the windows of a segment."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from upcall.detection.feature_extractor import compute_window_features
from upcall.model.feature_schema import list_feature_names
from upcall.model.profile import AnalysisProfile
from upcall.util.intervals import Span
from upcall_train.training.segments import TrainingSegment

_KNOWN_NEGATIVE_WEIGHT = 2.0
# Of the interval between the midpoints of adjacent calls.
_MAX_CORE_GAP_FRACTION = 0.22
_MAX_EXCLUSION_GAP_FRACTION = 0.36


@dataclass(frozen=True)
class FeatureMatrix:
    rows: NDArray[np.float32]
    target: NDArray[np.float32]  # The probability of a call.
    weight: NDArray[np.float32]
    fold: NDArray[np.int64]
    origin: NDArray[np.int64]

    @property
    def is_call(self) -> NDArray[np.bool_]:
        return self.target > 0.5

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: NDArray[Any]) -> "FeatureMatrix":
        return FeatureMatrix(*(getattr(self, field.name)[selection] for field in fields(self)))

    @staticmethod
    def join(tables: Iterable["FeatureMatrix"]) -> "FeatureMatrix":
        parts = list(tables)
        return FeatureMatrix(
            *(np.concatenate([getattr(x, f.name) for x in parts]) for f in fields(FeatureMatrix))
        )


def mask_intervals(times_s: NDArray[np.float64], spans: Iterable[Span]) -> NDArray[np.bool_]:
    """Return a mask of the sorted `times_s` that lie within any span."""
    mask = np.zeros(len(times_s), bool)
    for start_s, end_s in spans:
        mask[np.searchsorted(times_s, start_s) : np.searchsorted(times_s, end_s, "right")] = True
    return mask


def _compute_salience(rows: NDArray[np.float32], profile: AnalysisProfile) -> NDArray[np.float64]:
    """Return each window's rank in its segment by ridge strength or energy, in (0, 1]."""
    names = list_feature_names(profile)
    salience_names = ["glance_steady_best", "waveform_std", "waveform_kurtosis"]
    salience_names.append(
        "pulse_power_0" if profile.feature_set == "pulse" else "glance_call_energy"
    )
    values = rows[:, [names.index(name) for name in salience_names if name in names]]
    return np.asarray((values.argsort(0).argsort(0).max(1) + 1) / max(len(rows), 1))


def _compute_call_spans(
    segment: TrainingSegment, profile: AnalysisProfile
) -> tuple[list[Span], list[Span]]:
    """Return each call's span of positive windows, and its span that has no negative windows."""
    middles_s = [(call.start_s + call.end_s) / 2 for call in segment.calls]
    # Negatives between close calls produce the dip in the margin that peak picking needs.
    separates_calls = profile.feature_set == "shape" and not segment.certainties
    neighbours_s = [-math.inf, *(sorted(middles_s) if separates_calls else ()), math.inf]
    cores: list[Span] = []
    exclusions: list[Span] = []
    min_core_s = 0.55 * profile.step_s
    for call, middle_s in zip(segment.calls, middles_s, strict=True):
        half_s = (call.end_s - call.start_s) / 2
        core_s = max(half_s * (0.7 if segment.is_clip else 0.5), min_core_s)
        if profile.feature_set != "paper" and not segment.is_clip:
            core_s = max(core_s, 1.05 * profile.step_s)
        margin_s = max(half_s, core_s) + 0.3 * profile.step_s
        gaps_s = (
            middle_s - neighbours_s[bisect_left(neighbours_s, middle_s) - 1],
            neighbours_s[bisect_right(neighbours_s, middle_s)] - middle_s,
        )
        for spans, radius_s, gap_fraction in (
            (cores, core_s, _MAX_CORE_GAP_FRACTION),
            (exclusions, margin_s, _MAX_EXCLUSION_GAP_FRACTION),
        ):
            before_s, after_s = (max(min(radius_s, gap_fraction * s), min_core_s) for s in gaps_s)
            spans.append((middle_s - before_s, middle_s + after_s))
    return cores, exclusions


def build_feature_matrix(
    segment: TrainingSegment, profile: AnalysisProfile, fraction: float, rng: Generator
) -> FeatureMatrix:
    """Return all call and known negative windows, and about `fraction` of the other negatives.

    A window is positive near a call's midpoint, and is omitted elsewhere within a call. Negatives
    are sampled with a probability that increases with their salience.
    """
    times_s, rows = compute_window_features(segment.read(), profile)
    cores, exclusions = _compute_call_spans(segment, profile)
    is_call = mask_intervals(times_s, cores)
    is_negative = mask_intervals(times_s, segment.reviewed) & ~mask_intervals(times_s, exclusions)
    short_negatives = [x for x in segment.negatives if x.end_s - x.start_s < 3 * profile.window_s]
    is_known = is_negative & mask_intervals(
        times_s, [(x.start_s, x.end_s) for x in short_negatives]
    )
    # The salience is the greater of two ranks, so its power p averages 2 / (p + 2).
    keep_probability = 0.25 * fraction + 0.75 * _compute_salience(rows, profile) ** max(
        2 / fraction - 2, 0
    )
    is_kept = is_call | is_known | (is_negative & (rng.random(len(rows)) < keep_probability))
    weight = np.select(
        [is_known, is_call], [_KNOWN_NEGATIVE_WEIGHT, 1], segment.negative_weight
    ).astype(np.float32)
    provenance = np.full(len(rows), segment.fold), np.full(len(rows), int(segment.origin))
    target = is_call.astype(np.float32)
    for core, certainty in zip(cores, segment.certainties, strict=False):
        target[mask_intervals(times_s, [core])] = certainty
    return FeatureMatrix(rows, target, weight, *provenance)[is_kept]


def compute_sampling_fraction(
    segments: Sequence[TrainingSegment], profile: AnalysisProfile, max_row_count: int
) -> float:
    window_count = sum(b - a for segment in segments for a, b in segment.reviewed) / profile.step_s
    return min(max_row_count / max(window_count, 1), 1)
