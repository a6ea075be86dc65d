"""Build the feature matrix of one class from its real and synthetic segments."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator

from upcall.errors import LabelError
from upcall_train.simulation.species import SPECIES
from upcall_train.training.augmentation import (
    augment_segments,
    mix_calls_into_noise,
    sample_backgrounds,
)
from upcall_train.training.class_preparation import PreparedClass, TrainingConfig
from upcall_train.training.clip_localization import build_localized_matrix
from upcall_train.training.feature_matrix import FeatureMatrix, build_feature_matrix
from upcall_train.training.segments import FOLD_COUNT, TrainingSegment
from upcall_train.training.synthetic_scenes import synthesize_dense_scene
from upcall_train.util import map_with_progress

_NEGATIVE_ROW_RANGE = 20_000, 100_000  # The count grows with the number of calls.
_SYNTHETIC_WINDOWS = 5000  # Total duration of each kind of synthetic audio.
_SYNTHETIC_SAMPLES = 2**26


def _synthesize_segments(
    rng: Generator, segments: Sequence[TrainingSegment], prepared: PreparedClass
) -> Iterator[TrainingSegment]:
    """Yield synthetic segments derived from the segments of one fold."""
    profile = prepared.profile
    window_count = int(
        min(_SYNTHETIC_WINDOWS, _SYNTHETIC_SAMPLES / profile.window_s / profile.rate_hz)
        / FOLD_COUNT
    )
    call_count = sum(len(segment.calls) for segment in segments)
    augmentation_fraction = min(
        1, 150 / max(call_count, 1)
    )  # Many real calls need less augmentation.
    if species := SPECIES.get(prepared.base.species if prepared.base else ""):
        for background in sample_backgrounds(rng, segments, profile, window_count):
            yield synthesize_dense_scene(rng, background, species, profile, segments[0].fold)
        # Copies of a few calls must not outnumber simulated calls.
        augmentation_fraction = min(augmentation_fraction, call_count / 20)
    yield from augment_segments(rng, segments, profile, int(window_count * augmentation_fraction))
    yield from mix_calls_into_noise(
        rng, segments, profile, int(window_count * augmentation_fraction)
    )


def build_training_matrix(
    config: TrainingConfig, label: str, prepared: PreparedClass
) -> FeatureMatrix:
    negative_row_count = int(
        np.clip(20 * sum(len(segment.calls) for segment in prepared.segments), *_NEGATIVE_ROW_RANGE)
    )

    def build_fold_matrix(fold: int) -> FeatureMatrix:
        fold_segments = [segment for segment in prepared.segments if segment.fold == fold]
        covered = [segment for segment in fold_segments if not segment.is_other_class]
        rng = np.random.default_rng([config.seed, fold])
        synthetic = (
            _synthesize_segments(rng, covered, prepared) if config.augment and covered else []
        )
        real = build_localized_matrix(
            fold_segments, prepared.profile, negative_row_count // FOLD_COUNT, config.seed
        )
        return FeatureMatrix.join(
            [
                real,
                *(
                    build_feature_matrix(segment, prepared.profile, 0.3, rng)
                    for segment in synthetic
                ),
            ]
        )

    folds = sorted({segment.fold for segment in prepared.segments})
    table = FeatureMatrix.join(map_with_progress(build_fold_matrix, folds, "windows"))
    for is_call, problem in (
        (True, "are too few calls: label more"),
        (False, "is too little call-free audio: add some"),
    ):
        if len(np.unique(table.fold[table.is_call == is_call])) < 2:
            raise LabelError(f"{config.location}: to learn {label!r} there {problem}")
    return table
