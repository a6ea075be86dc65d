"""Tune peak picking out of fold. It does not affect the features, so nothing is refitted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from upcall.model.profile import AnalysisProfile
from upcall_train.training.grid_search import GridSearchResult
from upcall_train.training.profile_design import LOW_SMOOTHING, enable_dense_peaks
from upcall_train.training.profile_search import subsample_segments
from upcall_train.training.segments import TrainingSegment, lacks_background
from upcall_train.training.validation import compute_validation_curve
from upcall_train.util import map_with_progress

_MIN_CALL_COUNT = 20
_MIN_GAIN = 0.002  # In average precision.
_MIN_GAIN_CALLS = 2  # The gain times the call count. A smaller gain varies with the seed.
_MAX_ROUNDS = 3
_MAX_SPACING_WINDOWS = 40


def _list_neighbours(profile: AnalysisProfile) -> Iterator[AnalysisProfile]:
    spacing = profile.spacing_windows
    for windows in sorted({max(spacing // 2, 1), min(spacing * 3 // 2 + 1, _MAX_SPACING_WINDOWS)}):
        yield replace(profile, spacing_windows=windows)
    yield replace(profile, smoothing=LOW_SMOOTHING)
    if profile.feature_set == "shape":
        yield replace(profile, separates_overlaps=True)
        yield enable_dense_peaks(profile)


def tune_peak_picking(
    result: GridSearchResult, segments: Sequence[TrainingSegment]
) -> GridSearchResult:
    """Hill-climb on average precision over spacing, smoothing and the separation of overlaps."""
    best = result.profile
    continuous = [segment for segment in segments if not segment.is_clip]
    if not continuous or best.feature_set == "paper" or lacks_background(segments, best):
        return result
    sample = subsample_segments(continuous, best)
    call_count = sum(len(segment.calls) for segment in sample)
    if call_count < _MIN_CALL_COUNT:
        return result

    def apply_profile(profile: AnalysisProfile) -> GridSearchResult:
        models = {fold: replace(m, profile=profile) for fold, m in result.fold_models.items()}
        return replace(result, profile=profile, fold_models=models)

    def measure_precision(profile: AnalysisProfile) -> float:
        models = apply_profile(profile).fold_models
        return compute_validation_curve((models[s.fold], s) for s in sample).average_precision

    precisions = {best: measure_precision(best)}
    for _ in range(_MAX_ROUNDS):
        untested = [p for p in dict.fromkeys(_list_neighbours(best)) if p not in precisions]
        scores = map_with_progress(measure_precision, untested, "peak picking")
        precisions.update(zip(untested, scores, strict=True))
        leader = max(precisions, key=precisions.__getitem__)
        if precisions[leader] < precisions[best] + max(_MIN_GAIN, _MIN_GAIN_CALLS / call_count):
            break
        best = leader
    return apply_profile(best)
