"""Select each baseline's hyperparameters and thresholds by cross-validation on training data."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

from upcall.errors import LabelError
from upcall_train.dataset.loader import Dataset
from upcall_train.evaluation.metrics import compute_frame_metrics
from upcall_train.study.baseline_features import Rows
from upcall_train.study.baselines import Baseline, Hyperparameters
from upcall_train.study.frame_grid import FrameGrid
from upcall_train.study.metrics import (
    Json,
    build_frame_mask,
    compute_event_curve,
    compute_frame_curve,
    split_by_recording,
)
from upcall_train.study.peak_picking import PeakPicker
from upcall_train.training.threshold import choose_threshold

FOLD_COUNT = 3
_GAP_FRAMES = 4  # The widest input of any baseline: frames this close share samples.


def split_folds(truth: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.bool_], slice]]:
    """Yield each fold's training mask and validation slice: contiguous, with equal call counts."""
    onsets = np.flatnonzero(np.diff(truth, prepend=False) & truth)
    if len(onsets) < FOLD_COUNT:  # Adjacent calls have merged into fewer runs than folds.
        onsets = np.flatnonzero(truth)
    first_onset_indices = [len(onsets) * k // FOLD_COUNT for k in range(1, FOLD_COUNT)]
    edges = [0, *(int(onsets[i - 1] + onsets[i] + 1) // 2 for i in first_onset_indices), len(truth)]
    for start, stop in pairwise(edges):
        training_mask = np.ones(len(truth), bool)
        training_mask[max(start - _GAP_FRAMES, 0) : stop + _GAP_FRAMES] = False
        if len(set(truth[training_mask])) < 2:
            raise LabelError(
                f"the calls are too close together for {FOLD_COUNT}-fold cross-validation: "
                "label more audio"
            )
        yield training_mask, slice(start, stop)


def _predict_out_of_fold(
    baseline: Baseline, rows: Rows, truth: NDArray[np.bool_], setting: Hyperparameters, seed: int
) -> NDArray[np.floating]:
    return np.concatenate(
        [
            baseline.load(baseline.fit(rows[training_mask], truth[training_mask], seed, **setting))(
                rows[validation_slice]
            )
            for training_mask, validation_slice in split_folds(truth)
        ]
    )


def tune_baseline(
    baseline: Baseline, data: Dataset, grid: FrameGrid, seed: int
) -> tuple[bytes, Json]:
    """Return the model fitted to all of `data`, and its selected hyperparameters."""
    truth, best_precision = build_frame_mask(data.calls, data, grid), -1.0
    for front_end in baseline.front_ends:
        rows = np.concatenate(
            [
                block
                for r in data.recordings
                for block in baseline.extract(r.path, grid, **front_end)
            ]
        )
        for setting in baseline.settings:
            scores = _predict_out_of_fold(baseline, rows, truth, setting, seed)
            if (
                precision := compute_frame_curve(scores, truth, grid).average_precision
            ) > best_precision:
                best_precision, best_trial = precision, (rows, scores, front_end, setting)
    rows, scores, front_end, setting = best_trial
    choices = {"front_end": front_end, "setting": setting} | _select_decision_parameters(
        scores, truth, data, grid
    )
    return baseline.fit(rows, truth, seed, **setting), choices


def _select_decision_parameters(
    scores: NDArray[np.floating], truth: NDArray[np.bool_], data: Dataset, grid: FrameGrid
) -> Json:
    """Select the peak-picking parameters and the event and frame thresholds."""
    # Calibrate the scores to probabilities, so that upcall's own threshold rule applies.
    calibration = LogisticRegression().fit(scores[:, None], truth)
    default_picker = PeakPicker(
        max(float(calibration.coef_[0, 0]), 1e-3), float(calibration.intercept_[0])
    )
    trials = [
        replace(default_picker, blur=b, apart=a) for b, a in product((0, 0.15, 0.3), (1, 2, 3, 5))
    ]
    scores_by_file = split_by_recording(scores, data, grid)
    events_by_picker = {
        peak_picker: [
            event
            for file, x in scores_by_file.items()
            for event in peak_picker.pick_events(x, grid, file)
        ]
        for peak_picker in trials
    }
    peak_picker = max(
        trials,
        key=lambda trial: compute_event_curve(events_by_picker[trial], data).average_precision,
    )
    threshold = choose_threshold(compute_event_curve(events_by_picker[peak_picker], data), None)

    curve = compute_frame_curve(default_picker.compute_probability(scores), truth, grid)
    frame_threshold = choose_threshold(curve, None)
    event_frames = build_frame_mask(
        (e for e in events_by_picker[peak_picker] if e.score >= threshold), data, grid
    )
    use_scores = (
        curve.get_metrics_at(frame_threshold)["f1"]
        >= compute_frame_metrics(event_frames, truth)["f1"]
    )
    return {
        "peaks": asdict(peak_picker),
        "threshold": threshold,
        "frame_threshold": frame_threshold if use_scores else None,  # None: derive from events.
    }
