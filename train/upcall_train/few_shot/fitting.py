"""Fit one class on model-labelled segments, which cannot validate a grid search."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from upcall.errors import LabelError
from upcall.model.model import ClassModel
from upcall.model.profile import AnalysisProfile
from upcall_train.training.augmentation import augment_segments, mix_calls_into_noise
from upcall_train.training.cascade import BoostingParameters, Cascade, compute_importance
from upcall_train.training.feature_matrix import (
    FeatureMatrix,
    build_feature_matrix,
    compute_sampling_fraction,
)
from upcall_train.training.segments import TrainingSegment

_BOOSTING = BoostingParameters(depth=3, trees=96, eta=0.1)
_NEGATIVE_ROW_COUNT = 10_000
_SYNTHETIC_WINDOW_COUNT = 700  # Total duration of each kind of synthetic audio.
_SYNTHETIC_NEGATIVE_FRACTION = 0.3
_SYNTHETIC_WEIGHT = np.float32(0.35)


def fit_model_labels(
    segments: Sequence[TrainingSegment], profile: AnalysisProfile, label: str, seed: int
) -> ClassModel:
    """Return a class model with a threshold of 0.5 and no validation figures."""
    rng = np.random.default_rng(seed)
    fraction = compute_sampling_fraction(segments, profile, _NEGATIVE_ROW_COUNT)
    tables = [build_feature_matrix(segment, profile, fraction, rng) for segment in segments]
    for synthesize in (augment_segments, mix_calls_into_noise):
        for segment in synthesize(rng, segments, profile, _SYNTHETIC_WINDOW_COUNT):
            table = build_feature_matrix(segment, profile, _SYNTHETIC_NEGATIVE_FRACTION, rng)
            tables.append(replace(table, weight=table.weight * _SYNTHETIC_WEIGHT))
    table = FeatureMatrix.join(tables)
    if table.is_call.all() or not table.is_call.any():
        raise LabelError(
            "too little audio to learn both the call and its background: give at least "
            f"{50 * profile.window_s:.0f} s"
        )
    cascade = Cascade(table, profile, seed, None)
    booster = cascade.boost(_BOOSTING)
    return replace(cascade.finish(booster, label), importance=compute_importance(booster, profile))
