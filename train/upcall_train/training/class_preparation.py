"""Cut the audio of one class into segments, and select its profile or a built-in base."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from upcall.denoising import Denoiser
from upcall.errors import LabelError
from upcall.model.archive import load_model
from upcall.model.model import ClassModel
from upcall.model.profile import AnalysisProfile
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.training.audio_cache import AudioCache
from upcall_train.training.profile_design import (
    CallStatistics,
    ProfileOverrides,
    compute_call_statistics,
    design_profile,
)
from upcall_train.training.profile_search import choose_profile, find_suitable_builtin
from upcall_train.training.segments import TrainingSegment, cut_segments

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingConfig:
    sources: Sequence[LabelledChannel]
    location: str  # The dataset's directory, for messages.
    features: str
    overrides: ProfileOverrides
    denoise: str | None
    false_per_hour: float | None
    augment: bool
    allows_builtin_base: bool  # Whether a built-in model may be selected as the base.
    seed: int
    # Audio that was labelled only for other classes. Its reviewed spans are their calls.
    negative_sources: Sequence[LabelledChannel] = ()


class ClassPlan(NamedTuple):
    config: TrainingConfig
    label: str
    base: ClassModel | None


@dataclass(frozen=True)
class PreparedClass:
    profile: AnalysisProfile
    denoiser: Denoiser | None
    segments: list[TrainingSegment]
    base: ClassModel | None
    calls: CallStatistics | None = None  # Set while the profile is still to be selected.


def prepare_from_base(
    config: TrainingConfig, label: str, base: ClassModel, audio_cache: AudioCache
) -> PreparedClass:
    profile = base.profile
    segments = cut_segments(
        config.sources, label, profile, base.denoiser, audio_cache, profile.window_s
    )
    if len({segment.fold for segment in segments}) < 2:
        raise LabelError(f"{config.location}: too little audio to validate: give a minute or more")
    return PreparedClass(profile, base.denoiser, segments, base)


def prepare_from_labels(
    config: TrainingConfig, label: str, audio_cache: AudioCache
) -> PreparedClass:
    calls = compute_call_statistics(config.sources, label, config.features, config.overrides)
    profile, denoiser = design_profile(calls, config.features, config.overrides), None
    if config.denoise:
        noise_s = max(16, 8 * calls.longest_s)
        denoiser = Denoiser(config.denoise, band_hz=calls.band, seed=config.seed, noise_s=noise_s)
    # Preserve the full bandwidth, because all candidate profiles share the preprocessed audio.
    full_band_profile = replace(profile, feature_set="paper")
    segments = cut_segments(
        config.sources, label, full_band_profile, denoiser, audio_cache, profile.window_s
    )
    if len({segment.fold for segment in segments if segment.calls}) < 2:
        raise LabelError(
            f"{config.location}: the calls of {label!r} overlap, or lie within one window, which "
            "leaves none to validate on: label others, or shorten --window"
        )
    return PreparedClass(profile, denoiser, segments, None, calls)


def select_profile(
    plan: ClassPlan, prepared: PreparedClass, audio_cache: AudioCache
) -> PreparedClass:
    config, label, _ = plan
    segments, calls = prepared.segments, prepared.calls
    if not calls or config.features != "shape":
        return prepared
    _logger.info("%s: choosing a profile", label)
    profile, error = choose_profile(segments, calls, config.overrides, config.seed)
    if config.allows_builtin_base and (
        name := find_suitable_builtin(segments, calls, label, error)
    ):
        _logger.info("%s: the built-in %s suits these calls, so it is the base", label, name)
        return prepare_from_base(config, label, load_model(name).classes[0], audio_cache)
    return replace(prepared, profile=profile, calls=None)


def add_other_classes(
    plan: ClassPlan, prepared: PreparedClass, audio_cache: AudioCache
) -> PreparedClass:
    profile = prepared.profile
    sources = [
        s for s in plan.config.negative_sources if s.recording.rate_hz >= profile.min_rate_hz
    ]
    segments = cut_segments(
        sources, plan.label, profile, prepared.denoiser, audio_cache, profile.window_s
    )
    negatives = [replace(segment, is_other_class=True) for segment in segments]
    return replace(prepared, segments=prepared.segments + negatives)
