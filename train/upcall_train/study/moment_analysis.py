"""Detection performance of each moment alone, and its SHAP contribution in XGBoost."""

import numpy as np
import xgboost
from numpy.typing import NDArray

from upcall_train.study.baseline_features import MOMENTS, Rows
from upcall_train.study.benchmark import MethodResult
from upcall_train.study.frame_grid import FrameGrid
from upcall_train.study.metrics import Json, compute_frame_curve, summarize_curve

_SHAP_POINTS = 400  # Frames per class.


def compute_moment_scores(rows: Rows) -> dict[str, Rows]:
    """Return each moment as a score. Odd moments use magnitude, because polarity is arbitrary."""
    mean, deviation, skewness, kurtosis = rows.T
    return dict(zip(MOMENTS, (abs(mean), deviation, abs(skewness), kurtosis), strict=True))


def compute_moment_curves(
    rows: Rows, xgboost_scores: Rows, truth: NDArray[np.bool_], grid: FrameGrid
) -> Json:
    scores = compute_moment_scores(rows) | {"XGBoost": xgboost_scores}
    return {
        name: summarize_curve(compute_frame_curve(score, truth, grid))
        for name, score in scores.items()
    }


def summarize_shap_values(method_result: MethodResult, truth: NDArray[np.bool_]) -> Json:
    """Return each moment's mean absolute SHAP value, and a sample of frames to plot."""
    rows = method_result.test.frames["moments"]
    booster = xgboost.Booster(model_file=bytearray(method_result.job.model_path.read_bytes()))
    shap_values = booster.predict(xgboost.DMatrix(rows), pred_contribs=True)[:, :-1].astype(float)
    ranks = rows.argsort(axis=0).argsort(axis=0) / len(rows)
    rng = np.random.default_rng(method_result.job.seed)
    sample_indices = np.concatenate(
        [rng.permutation(np.flatnonzero(mask))[:_SHAP_POINTS] for mask in (~truth, truth)]
    )
    return {
        name: {
            "mean_size": np.abs(shap_values[:, i]).mean(),
            "effects": shap_values[sample_indices, i].round(3).tolist(),
            "ranks": ranks[sample_indices, i].round(3).tolist(),
        }
        for i, name in enumerate(MOMENTS)
    }
