"""The baseline methods, which score frames, and their hyperparameter grids.

A fitted model is serialised to bytes, so that another process can run it with minimal imports.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcall_train.study import baseline_features
from upcall_train.study.baseline_features import Rows

Hyperparameters = dict[str, Any]
Scorer = Callable[[Rows], NDArray[np.floating]]


@dataclass(frozen=True)
class Baseline:
    extract: Callable[..., Iterator[Rows]]  # (path, grid, **front_end)
    front_ends: Sequence[Hyperparameters]
    fit: Callable[..., bytes]  # (rows, truth, seed, **setting)
    settings: Sequence[Hyperparameters]
    load: Callable[[bytes], Scorer]


def _expand_grid(**values: Sequence[object]) -> list[Hyperparameters]:
    return [dict(zip(values, row, strict=True)) for row in product(*values.values())]


def _fit_identity(rows: Rows, truth: NDArray[np.bool_], seed: int) -> bytes:
    return json.dumps([1, 0]).encode()


def _fit_logistic(rows: Rows, truth: NDArray[np.bool_], seed: int, c: float) -> bytes:
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(rows)
    regression = LogisticRegression(C=c, max_iter=1000).fit(scaler.transform(rows), truth)
    weights = regression.coef_[0] / scaler.scale_
    return json.dumps([*weights, regression.intercept_[0] - weights @ scaler.mean_]).encode()


def _load_linear(model_bytes: bytes) -> Scorer:
    *weights, bias = map(float, json.loads(model_bytes))
    return lambda rows: rows @ np.array(weights) + bias


def _fit_trees(rows: Rows, truth: NDArray[np.bool_], seed: int, depth: int, trees: int) -> bytes:
    import xgboost

    parameters = {"objective": "binary:logistic", "eta": 0.1, "max_depth": depth, "seed": seed}
    return bytes(xgboost.train(parameters, xgboost.DMatrix(rows, truth), trees).save_raw())


def _load_trees(model_bytes: bytes) -> Scorer:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(model_bytes))
    return lambda rows: booster.inplace_predict(rows, predict_type="margin")


def _fit_network(rows: Rows, truth: NDArray[np.bool_], seed: int, **setting: Any) -> bytes:
    from upcall_train.study import cnn

    return cnn.fit_network(rows, truth, seed, **setting)


def _load_network(model_bytes: bytes) -> Scorer:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model_bytes, options)

    def score_images(images: Rows) -> NDArray[np.floating]:
        batches = (np.ascontiguousarray(images[i : i + 64]) for i in range(0, len(images), 64))
        return np.concatenate([session.run(None, {"x0": batch})[0][:, 0] for batch in batches])

    return score_images


def create_baselines(quick: bool) -> dict[str, Baseline]:
    booleans = (True, False)
    energy_front_ends = _expand_grid(share=(1.0, 0.6, 0.3), background=("bin", "band", None))
    mfcc_front_ends = _expand_grid(in_band=booleans, whitened=booleans)
    tree_settings = _expand_grid(depth=(2, 4, 6), trees=(50,) if quick else (50, 200))
    cnn_settings = (
        _expand_grid(rate=(3e-3,), batches=(16,))
        if quick
        else _expand_grid(rate=(1e-3, 4e-3), batches=(40,))
    )
    extract_moments = baseline_features.extract_waveform_moments
    return {
        "energy": Baseline(
            baseline_features.extract_band_energy,
            energy_front_ends,
            _fit_identity,
            [{}],
            _load_linear,
        ),
        "mfcc": Baseline(
            baseline_features.extract_mfccs,
            mfcc_front_ends,
            _fit_logistic,
            _expand_grid(c=(0.001, 0.03, 1.0)),
            _load_linear,
        ),
        "cnn": Baseline(
            baseline_features.extract_images, [{}], _fit_network, cnn_settings, _load_network
        ),
        "paper": Baseline(
            extract_moments, [{"method": "vmd"}], _fit_trees, tree_settings, _load_trees
        ),
        "moments": Baseline(
            extract_moments, [{"method": None}], _fit_trees, tree_settings, _load_trees
        ),
    }
