"""Select a profile by a fast cross-validation on the training audio."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcall.model.archive import load_model
from upcall.model.catalog import BUILT_IN
from upcall.model.feature_schema import list_feature_names
from upcall.model.profile import AnalysisProfile
from upcall_train.acoustics.call_extraction import get_call_band
from upcall_train.acoustics.pulse_rate import estimate_pulse_rate
from upcall_train.acoustics.stft import Band
from upcall_train.evaluation.metrics import DetectionCurve
from upcall_train.training.cascade import BoostingParameters, Cascade
from upcall_train.training.clip_localization import build_localized_matrix
from upcall_train.training.profile_design import (
    CallStatistics,
    ProfileOverrides,
    design_profile,
    design_pulse_profile,
    enable_dense_peaks,
)
from upcall_train.training.segments import TrainingSegment
from upcall_train.training.validation import compute_validation_curve
from upcall_train.util import map_with_progress, subsample_evenly

_SEARCH_PARAMETERS = BoostingParameters(depth=3, trees=48, eta=0.25, min_child_weight=1)
_MAX_WINDOWS = 40_000
UNSPECIFIC_MODELS = {"humpback"}  # It accepts a tone of any shape.
_MAX_ROWS = 6000
_MAX_CLIPS = 1200
_MAX_PULSE_RATE_CALLS = 40
_MAX_DENSE_GAP = 1.3  # Between midpoints, in call durations.
# This window is often better than the default, so it needs only a fraction of the tolerance.
_LONGER_SCALE = 1.6
_LONGER_PENALTY = 0.3
_SCALES = (1.0, 0.6, _LONGER_SCALE, 2.5)
# Candidate call durations, as fractions of the clip duration.
_CLIP_FRACTIONS = (0.62, 0.3, 0.12)


def subsample_segments(
    segments: Sequence[TrainingSegment], profile: AnalysisProfile
) -> list[TrainingSegment]:
    """Return about _MAX_WINDOWS windows of segments, preferring those with calls."""
    if all(segment.is_clip for segment in segments):
        return list(subsample_evenly(segments, _MAX_CLIPS))
    max_count = max(
        int(_MAX_WINDOWS * profile.step_s / np.mean([p.duration_s for p in segments])), 8
    )
    with_calls = subsample_evenly([segment for segment in segments if segment.calls], max_count)
    without_calls = [segment for segment in segments if not segment.calls]
    return [
        *with_calls,
        *subsample_evenly(without_calls, max(max_count - len(with_calls), max_count // 4)),
    ]


def _cross_validate_profile(
    segments: Sequence[TrainingSegment], profile: AnalysisProfile, seed: int, is_dense: bool
) -> tuple[float, AnalysisProfile]:
    """Return the out-of-fold error, and the profile with `sweep` estimated from the calls."""
    table = build_localized_matrix(segments, profile, _MAX_ROWS, seed)
    names, rising = list_feature_names(profile), 0.5
    if profile.feature_set == "shape" and table.is_call.any():
        rising = float(np.mean(table.rows[table.is_call, names.index("ridge_rise_lead")] > 0))
    if abs(rising - 0.5) > 0.25:
        profile = replace(profile, sweep=1 if rising > 0.5 else -1)
        table = build_localized_matrix(segments, profile, _MAX_ROWS, seed)
    fold_models = {}
    for fold in sorted({segment.fold for segment in segments}):
        training_rows = table[table.fold != fold]
        if training_rows.is_call.any() and not training_rows.is_call.all():
            cascade = Cascade(training_rows, profile, seed, None)
            fold_models[fold] = cascade.finish(cascade.boost(_SEARCH_PARAMETERS), "")
    # Peak picking is tuned later, so a long window must not be rejected for merging dense calls.
    has_dense_variant = is_dense and profile.feature_set == "shape"
    errors = []
    for variant in (profile, enable_dense_peaks(profile)) if has_dense_variant else (profile,):
        models = {fold: replace(model, profile=variant) for fold, model in fold_models.items()}
        trials = ((models[s.fold], s) for s in segments if s.fold in models)
        errors.append(_compute_error(compute_validation_curve(trials)))
    return min(errors), profile


def _compute_error(curve: DetectionCurve) -> float:
    return 1 - (curve.average_precision + curve.best_f1) / 2


def _estimate_pulse_rate(
    segments: Sequence[TrainingSegment], calls: CallStatistics
) -> float | None:
    labelled = [(segment, call) for segment in segments for call in segment.calls]
    excerpts = [
        segment.read()[
            max(round(call.start_s * calls.rate_hz), 0) : round(call.end_s * calls.rate_hz)
        ]
        for segment, call in subsample_evenly(labelled, _MAX_PULSE_RATE_CALLS)
    ]
    return estimate_pulse_rate([x for x in excerpts if len(x)], calls.rate_hz, calls.band)


def _compute_median_band(segments: Sequence[TrainingSegment], class_band: Band) -> Band:
    """Return the band of a typical call, which has a higher SNR than the band of all calls."""
    bands = [get_call_band(call, class_band) for segment in segments for call in segment.calls]
    low_hz, high_hz = np.clip(np.median(bands, axis=0), *class_band).tolist()
    return (low_hz, high_hz) if high_hz > 1.01 * low_hz else class_band


def choose_profile(
    segments: Sequence[TrainingSegment],
    calls: CallStatistics,
    overrides: ProfileOverrides,
    seed: int,
) -> tuple[AnalysisProfile, float]:
    """Return the selected profile, and the lowest error plus its sampling tolerance.

    The first candidate is the default. Another must reduce its error by more than the tolerance.
    """
    if all(segment.is_clip for segment in segments):
        shapes = [
            (replace(calls, shortest_s=0.7 * s, median_s=s, longest_s=1.4 * s), 1.0)
            for s in calls.median_s * np.array(_CLIP_FRACTIONS)
        ]
    else:
        shapes = [(calls, scale) for scale in _SCALES]

    def design_candidates(
        shapes: Sequence[tuple[CallStatistics, float]], declick: bool
    ) -> list[AnalysisProfile]:
        return list(
            dict.fromkeys(
                design_profile(c, "shape", overrides, scale, declick) for c, scale in shapes
            )
        )

    def score_profiles(
        candidates: Sequence[AnalysisProfile],
    ) -> list[tuple[float, AnalysisProfile]]:
        return map_with_progress(
            lambda profile: _cross_validate_profile(sample, profile, seed, is_dense),
            candidates,
            "profile",
        )

    is_dense = calls.gap_s < _MAX_DENSE_GAP * calls.median_s
    defaults = design_candidates(shapes[:1], False) + design_candidates(shapes[:1], True)
    sample = subsample_segments(segments, defaults[0])
    results = score_profiles(defaults)
    results += score_profiles(design_candidates(shapes, results[1][0] < results[0][0])[1:])
    if not overrides.window_s and (pulse_rate_hz := _estimate_pulse_rate(sample, calls)):
        band = overrides.band_hz or _compute_median_band(sample, calls.band)
        [pulse_result] = score_profiles([design_pulse_profile(calls, pulse_rate_hz, band)])
        if pulse_result[0] <= results[0][0]:  # For pulsed calls it is the default.
            results.insert(0, pulse_result)
    tolerance = 0.7 * float(
        np.sqrt(max(results[0][0], 0.02) / sum(len(segment.calls) for segment in sample))
    )
    default = results[0][1]
    longer_hop = design_profile(calls, "shape", overrides, _LONGER_SCALE).hop_samples

    def compute_penalty(profile: AnalysisProfile) -> float:
        is_longer = default.feature_set == "shape" and (
            profile.hop_samples == longer_hop > default.hop_samples
        )
        return 0 if profile is default else tolerance * (_LONGER_PENALTY if is_longer else 1)

    _, best = min(results, key=lambda result: result[0] + compute_penalty(result[1]))
    return best, min(error for error, _ in results) + tolerance


def find_suitable_builtin(
    segments: Sequence[TrainingSegment], calls: CallStatistics, label: str, max_error: float
) -> str | None:
    """Return the name of the built-in model with the lowest error below `max_error`, if any."""
    errors = {}
    for name in BUILT_IN:
        if name in UNSPECIFIC_MODELS and name not in label.casefold():
            continue  # It accepts a tone of any shape, so it would suit calls of any species.
        [builtin] = load_model(name).classes
        profile, (low_hz, high_hz) = builtin.profile, calls.band
        if (
            calls.rate_hz >= profile.min_rate_hz
            and low_hz < profile.high_hz
            and high_hz > profile.low_hz
        ):
            curve = compute_validation_curve(
                ((builtin, x) for x in subsample_segments(segments, profile)), calls.rate_hz
            )
            # With dense calls even random events have a high precision, so F1 is also checked.
            if (
                curve.get_metrics_at(builtin.threshold)["f1"] > 0.5
                and _compute_error(curve) < max_error
            ):
                errors[name] = _compute_error(curve)
    return min(errors, key=errors.__getitem__, default=None)
