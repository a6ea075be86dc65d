"""The analysis profile, training size and threshold of each built-in model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from upcall.model.profile import AnalysisProfile


@dataclass(frozen=True, kw_only=True)
class Recipe:
    profile: AnalysisProfile
    threshold: float
    shape_batch_count: int
    context_batch_count: int
    tree_count: int = 192
    context_negative_weight: float = 1
    # The context features to use, by prefix, each with its monotone constraint.
    context_features: Mapping[str, int]
    # The saved model analyses the same spectrogram at this multiple of the simulation's rate, so
    # that audio at its usual rate needs no resampling.
    rate_factor: int = 1


_ALL_FEATURES = {"tonal": -1, "": 0}
# Up-calls and sei whale calls come irregularly, so other sounds and repetition indicate song.
_SONG_REJECTION_FEATURES = {
    "activity": -1,
    "candidate_margin": 0,
    "history_best_margin": 1,
    "history_confident_rate": 0,
    "history_weak_rate": -1,
    "history_windows": 0,
    "margin_interval_regularity": -1,
    "patch_interval_regularity": -1,
    "repetition_margin": 0,
    "repetition_phrase": -1,
    "repetition_similarity": -1,
}
_RIGHT_WHALE_PROFILE = AnalysisProfile(
    feature_set="shape",
    rate_hz=1000,
    frame_samples=128,
    hop_samples=48,
    fft_size=128,
    first_line=6,
    lines_per_bin=1,
    step_columns=5,
    background_radius=32,
    declick=False,
    sweep=1,
    low_hz=60,
    high_hz=280,
    min_duration_s=0.5,
    max_duration_s=1.8,
    spacing_windows=2,
    smoothing=0.3,
    separates_overlaps=True,
)
_BASE_PROFILE = replace(_RIGHT_WHALE_PROFILE, separates_overlaps=False)

RECIPES = {
    "right-whale": Recipe(
        profile=_RIGHT_WHALE_PROFILE,
        threshold=0.3,
        shape_batch_count=45,
        context_batch_count=40,
        tree_count=256,
        rate_factor=2,
        context_negative_weight=0.7,
        context_features=_SONG_REJECTION_FEATURES,
    ),
    "southern-right-whale": Recipe(
        profile=replace(
            _RIGHT_WHALE_PROFILE, frame_samples=104, hop_samples=36, first_line=4, step_columns=4,
            background_radius=40, low_hz=50, min_duration_s=0.25, max_duration_s=1.4,
        ),
        threshold=0.4,
        shape_batch_count=14,
        context_batch_count=16,
        context_negative_weight=0.7,
        context_features=_SONG_REJECTION_FEATURES,
    ),
    "humpback": Recipe(
        profile=replace(
            _BASE_PROFILE, rate_hz=2000, frame_samples=256, hop_samples=128, fft_size=256,
            first_line=16, lines_per_bin=2, step_columns=4, background_radius=60, sweep=0,
            low_hz=125, high_hz=870, min_duration_s=0.4, max_duration_s=2.6, spacing_windows=3,
        ),
        threshold=0.5,
        shape_batch_count=10,
        context_batch_count=10,
        context_features=_ALL_FEATURES,
    ),
    "fin": Recipe(
        profile=replace(
            _BASE_PROFILE, rate_hz=100, frame_samples=48, hop_samples=10, first_line=9,
            step_columns=3, background_radius=60, sweep=-1, low_hz=15, high_hz=32,
            max_duration_s=1.2, spacing_windows=6,
        ),
        threshold=0.25,
        shape_batch_count=16,
        context_batch_count=24,
        context_features=_ALL_FEATURES,
    ),
    "sei": Recipe(
        profile=replace(
            _RIGHT_WHALE_PROFILE, rate_hz=250, frame_samples=64, hop_samples=16, first_line=9,
            background_radius=40, sweep=-1, low_hz=30, high_hz=95, min_duration_s=0.7,
            max_duration_s=2.2, spacing_windows=3,
        ),
        threshold=0.5,
        shape_batch_count=16,
        context_batch_count=20,
        context_features=_SONG_REJECTION_FEATURES,
    ),
    "blue": Recipe(
        profile=replace(
            _BASE_PROFILE, rate_hz=50, hop_samples=40, fft_size=256, first_line=66, step_columns=3,
            background_radius=45, sweep=-1, low_hz=15, high_hz=19.6, min_duration_s=7,
            max_duration_s=26, spacing_windows=3,
        ),
        threshold=0.45,
        shape_batch_count=12,
        context_batch_count=16,
        context_features=_ALL_FEATURES,
    ),
    "minke": Recipe(
        profile=replace(
            _BASE_PROFILE, feature_set="pulse", rate_hz=500, frame_samples=48, hop_samples=20,
            first_line=9, step_columns=20, background_radius=50, sweep=0, low_hz=70, high_hz=200,
            min_duration_s=3, max_duration_s=32, spacing_windows=3,
        ),
        threshold=0.3,
        shape_batch_count=4,
        context_batch_count=6,
        context_features={"activity": -1, "history_best_margin": 1, "history_windows": 0},
    ),
}  # fmt: skip
