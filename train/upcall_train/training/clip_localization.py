"""Build the feature matrix of real segments, localizing the call within each clip."""

from collections.abc import Sequence

import numpy as np
import xgboost

from upcall.model.profile import AnalysisProfile
from upcall_train.training.feature_matrix import (
    FeatureMatrix,
    build_feature_matrix,
    compute_sampling_fraction,
)
from upcall_train.training.segments import TrainingSegment

_LOCALIZER_PARAMETERS = {
    "objective": "binary:logistic",
    "max_depth": 3,
    "eta": 0.3,
    "max_bin": 32,
    "nthread": 1,
}
_CALL_WINDOWS = 5


def build_localized_matrix(
    segments: Sequence[TrainingSegment], profile: AnalysisProfile, max_row_count: int, seed: int
) -> FeatureMatrix:
    """Return all call windows, and about `max_row_count` negative windows."""
    rng, fraction = (
        np.random.default_rng(seed),
        compute_sampling_fraction(segments, profile, max_row_count),
    )
    tables = [build_feature_matrix(segment, profile, fraction, rng) for segment in segments]
    for fold in {segment.fold for segment in segments if segment.is_clip and segment.calls}:
        fold_indices = [i for i, segment in enumerate(segments) if segment.fold == fold]
        clip_indices = [
            i for i in fold_indices if segments[i].is_clip and segments[i].calls and len(tables[i])
        ]
        # A weak model, fitted on this fold alone, selects the call windows of each positive clip.
        fold_table = FeatureMatrix.join(tables[i] for i in fold_indices)
        if not clip_indices or fold_table.is_call.all():
            continue
        matrix = xgboost.DMatrix(fold_table.rows, fold_table.is_call, nthread=1)
        localizer = xgboost.train(_LOCALIZER_PARAMETERS | {"colsample_bytree": 0.4}, matrix, 20)
        scores = localizer.inplace_predict(np.concatenate([tables[i].rows for i in clip_indices]))
        ends = np.cumsum([len(tables[i]) for i in clip_indices])
        for i, clip_scores in zip(clip_indices, np.split(scores, ends[:-1]), strict=True):
            width = min(_CALL_WINDOWS, len(clip_scores))
            first = np.argmax(np.convolve(clip_scores, np.ones(width), "valid"))
            tables[i] = tables[i][np.arange(first, first + width)]
    return FeatureMatrix.join(tables)
