from dataclasses import replace

import numpy as np
import pytest

import upcall
from upcall.model.feature_schema import list_features
from upcall_train.training import cascade
from upcall_train.training.feature_matrix import FeatureMatrix


@pytest.mark.parametrize("has_base", [False, True])
def test_trees_do_not_depend_on_matrix_type(monkeypatch, has_base):
    [builtin] = upcall.load_model("right-whale").classes
    base = replace(builtin, gate_cut=-20) if has_base else None
    rng, row_count = np.random.default_rng(0), 1500
    rows = rng.standard_normal((row_count, len(list_features(builtin.profile))), np.float32)
    target = (rows[:, :20].sum(axis=1) > 2).astype(np.float32)
    rows[rng.random(rows.shape) < 0.01] = np.nan
    weight, zeros = rng.uniform(0.1, 3, row_count).astype(np.float32), np.zeros(row_count, int)
    table = FeatureMatrix(rows, target, weight, zeros, zeros)

    def fit_model():
        fitter = cascade.Cascade(table, builtin.profile, 0, base)
        return fitter.finish(fitter.boost(cascade.BoostingParameters(depth=3, trees=8)), "upcall")

    expected = fit_model()
    monkeypatch.setattr(cascade, "_MAX_DMATRIX_VALUES", 0)
    assert fit_model() == expected
