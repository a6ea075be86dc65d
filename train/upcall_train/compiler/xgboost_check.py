"""Compare a predictor with XGBoost."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from upcall.errors import ModelError
from upcall.model.tree_ensemble import TOLERANCE, TreeEnsemble
from upcall_train.compiler.lowering import generate_boundary_rows, load_booster

_CHECK_ROWS = 2000
Rows = NDArray[np.float32]


def check_against_xgboost(
    ensemble: TreeEnsemble, score: Callable[[Rows], object], name: str
) -> None:
    """Compare probabilities on values at and next to the split thresholds, and on NaN."""
    rows = generate_boundary_rows(ensemble, _CHECK_ROWS)
    error = np.abs(score(rows) - load_booster(ensemble).inplace_predict(rows)).max()
    if not error <= TOLERANCE:
        raise ModelError(f"{name} differs from XGBoost by {error:.2g}: train the model again")
