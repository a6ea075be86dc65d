"""Fit the cascade: a small gate on the cheap features, then trees on the windows that pass it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from upcall.model.feature_schema import list_feature_names, list_features
from upcall.model.model import ClassModel
from upcall.model.profile import AnalysisProfile
from upcall_train.compiler.lowering import load_booster, lower_booster
from upcall_train.training.feature_matrix import FeatureMatrix

# One thread per fit, so that a seed gives the same trees on any number of cores.
COMMON_PARAMETERS = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "max_bin": 64,
    "nthread": 1,
}
_GATE_PARAMETERS = {"max_depth": 4, "eta": 0.35, "min_child_weight": 4}
_GATE_TREE_COUNT = 16
_GATE_RECALL = 0.99
_MAX_GATE_CUT = -2.0
_MAX_DMATRIX_VALUES = 2**23


@dataclass(frozen=True)
class BoostingParameters:
    depth: int
    trees: int
    eta: float = 0.08
    columns: float = 0.3
    min_child_weight: float = 2.0
    mixed_weight: float = 0.3  # Sample weight of Origin.MIXED windows; real ones have 1.


def _build_dmatrix(
    table: FeatureMatrix, feature_count: int, has_base: bool = False
) -> xgboost.DMatrix:
    rows = table.rows[:, :feature_count]
    # DMatrix is faster, but stores 8 more bytes for each value. Both give the same trees, except
    # with a base, whose margins QuantileDMatrix computes from the binned values.
    if not has_base and rows.size <= _MAX_DMATRIX_VALUES:
        return xgboost.DMatrix(rows, table.target, weight=table.weight, nthread=1)
    return xgboost.QuantileDMatrix(rows, table.target, weight=table.weight, max_bin=64, nthread=1)


def _predict_margins(booster: xgboost.Booster, rows: NDArray[np.float32]) -> NDArray[np.float32]:
    rows = np.ascontiguousarray(rows[:, : booster.num_features()])
    margins = booster.inplace_predict(rows, predict_type="margin") if len(rows) else []
    return np.array(margins, np.float32).reshape(len(rows))


def _lower_cascade(
    label: str,
    profile: AnalysisProfile,
    booster: xgboost.Booster,
    gate: xgboost.Booster | None,
    gate_cut: float,
) -> ClassModel:
    model = ClassModel(label=label, profile=profile, threshold=0.5, trees=lower_booster(booster))
    return model if gate is None else replace(model, gate=lower_booster(gate), gate_cut=gate_cut)


class Cascade:
    """The gate also mines hard negatives: the trees are fitted only on windows that pass it."""

    def __init__(
        self, table: FeatureMatrix, profile: AnalysisProfile, seed: int, base: ClassModel | None
    ) -> None:
        self._profile, self._seed, self._base = profile, seed, base
        self.gate, self._min_gate_cut = None, -np.inf
        if base and base.gate:
            self.gate, self._min_gate_cut = load_booster(base.gate), base.gate_cut
        elif profile.feature_set != "paper":
            matrix = _build_dmatrix(table, len(list_features(profile, "gate")))
            self.gate = xgboost.train(
                COMMON_PARAMETERS | _GATE_PARAMETERS | {"seed": seed}, matrix, _GATE_TREE_COUNT
            )
            margins = _predict_margins(self.gate, table.rows)
            # At least 25 % of the negatives pass, so that the trees have enough training rows.
            self._min_gate_cut = min(
                float(np.quantile(margins[table.is_call], 1 - _GATE_RECALL)),
                float(np.quantile(margins[~table.is_call], 0.75)),
                _MAX_GATE_CUT,
            )
        passing = (
            table[_predict_margins(self.gate, table.rows) >= self._min_gate_cut]
            if self.gate
            else table
        )
        self._table = passing if len(passing) else table

    @cached_property
    def _matrix(self) -> xgboost.DMatrix:
        return _build_dmatrix(self._table, len(list_features(self._profile)), bool(self._base))

    def boost(self, settings: BoostingParameters) -> xgboost.Booster:
        names = list_feature_names(self._profile)
        parameters: dict[str, Any] = COMMON_PARAMETERS | {
            "max_depth": settings.depth,
            "eta": settings.eta,
            "colsample_bytree": settings.columns if len(names) > 20 else 1,
            "min_child_weight": settings.min_child_weight,
            "subsample": 0.7,
            "lambda": 5,
            "monotone_constraints": tuple(f.direction for f in list_features(self._profile)),
            "seed": self._seed,
        }
        base_booster = load_booster(self._base.trees) if self._base else None
        return xgboost.train(parameters, self._matrix, settings.trees, xgb_model=base_booster)

    def predict_margins(
        self, booster: xgboost.Booster, rows: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """Return the detector's log odds, which are the gate's for windows that it rejects."""
        if not self.gate:
            return _predict_margins(booster, rows)
        margins = _predict_margins(self.gate, rows)
        passed = margins >= self._min_gate_cut
        margins[passed] = _predict_margins(booster, rows[passed])
        return margins

    def _compute_gate_cut(self, booster: xgboost.Booster) -> float:
        """Return the base's cut, or else one that passes _GATE_RECALL of the true positives."""
        if self.gate is None or self._base:
            return self._min_gate_cut
        calls = self._table.rows[self._table.is_call]
        accepted = _predict_margins(self.gate, calls[_predict_margins(booster, calls) > 0])
        if not len(accepted):
            return self._min_gate_cut
        cut = float(np.quantile(accepted, 1 - _GATE_RECALL))
        return max(min(cut, _MAX_GATE_CUT), self._min_gate_cut)

    def defer_lowering(self, booster: xgboost.Booster, label: str) -> Callable[[], ClassModel]:
        """Return a function that builds the class model. It does not retain the training rows."""
        gate_cut = self._compute_gate_cut(booster)
        return partial(_lower_cascade, label, self._profile, booster, self.gate, gate_cut)

    def finish(self, booster: xgboost.Booster, label: str) -> ClassModel:
        return self.defer_lowering(booster, label)()


def compute_importance(booster: xgboost.Booster, profile: AnalysisProfile) -> dict[str, float]:
    """Return each feature's fraction of the total gain, in descending order."""
    names = list_feature_names(profile)
    gains: dict[str, Any] = booster.get_score(importance_type="total_gain")
    ranked = sorted(gains.items(), key=lambda pair: -pair[1])
    return {names[int(key[1:])]: round(gain / sum(gains.values()), 4) for key, gain in ranked}
