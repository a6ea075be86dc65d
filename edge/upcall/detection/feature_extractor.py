"""Compute feature rows for training, with the kernels that detection uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcall.model.feature_schema import list_features
from upcall.model.model import ClassModel
from upcall.model.profile import AnalysisProfile
from upcall_ext import kernels


def compute_window_features(
    samples: NDArray[Any], profile: AnalysisProfile
) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Return the centre time and the features of each valid window of preprocessed samples."""
    extractor = kernels.detector.FeatureExtractor(profile.window_config)
    buffer = kernels.detector.SpectrogramBuffer(profile.window_config.spectrogram, [extractor])
    buffer.feed(samples)
    buffer.finish()
    results = extractor.pop_results()
    rows = np.frombuffer(b"".join(row for _, row in results), np.float32)
    times_s = np.array([window for window, _ in results]) * profile.step_s
    return times_s, rows.reshape(-1, len(list_features(profile)))


def compute_context_features(
    samples: NDArray[Any], class_model: ClassModel, min_margin: float
) -> tuple[NDArray[np.float64], NDArray[np.float32], NDArray[np.float32]]:
    """Return each candidate's start and end, margin and context features.

    The features are all NaN for a candidate that has too little history to be rescored.
    """
    profile, kernel = class_model.profile, class_model.create_kernel(min_margin, True)
    buffer = kernels.detector.SpectrogramBuffer(profile.window_config.spectrogram, [kernel])
    buffer.feed(samples)
    buffer.finish()
    candidates = kernel.pop_results()
    missing = np.full(len(list_features(profile, "context")), np.nan, np.float32)
    rows = b"".join(candidate.context_row or missing.tobytes() for candidate in candidates)
    return (
        np.reshape([(c.start_column, c.end_column) for c in candidates], (-1, 2)) * profile.hop_s,
        np.array([candidate.margin for candidate in candidates], np.float32),
        np.frombuffer(rows, np.float32).reshape(-1, len(missing)),
    )
