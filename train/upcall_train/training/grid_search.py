"""Cross-validated grid search on the log-loss of held-out real windows."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from upcall.model.model import ClassModel
from upcall.model.profile import AnalysisProfile
from upcall.model.tree_ensemble import TreeEnsemble
from upcall_train.training.cascade import BoostingParameters, Cascade, compute_importance
from upcall_train.training.feature_matrix import FeatureMatrix
from upcall_train.training.segments import Origin
from upcall_train.util import map_with_progress

# In order of preference. Simulated confusers reduce false alarms at other sites, which
# cross-validation cannot measure, so a later entry needs a clearly lower loss.
GRID = (
    BoostingParameters(depth=5, trees=192, eta=0.08),
    BoostingParameters(depth=3, trees=192, eta=0.08),
    BoostingParameters(depth=4, trees=128, eta=0.07, mixed_weight=0),
)
ADAPTING_GRID = (
    BoostingParameters(depth=3, trees=96, eta=0.05),
    BoostingParameters(depth=5, trees=256, eta=0.06, mixed_weight=0.1),
)
_MIN_REAL_CALL_WINDOWS = 15


@dataclass(frozen=True)
class GridSearchResult:
    fold_models: dict[int, ClassModel]  # Fitted on all folds except the key.
    log_loss: float
    profile: AnalysisProfile
    fit_all_folds: Callable[[], ClassModel]  # Deferred, because a kept base does not need it.
    context: TreeEnsemble | None = None

    def fit_final_model(self) -> ClassModel:
        return replace(self.fit_all_folds(), profile=self.profile, context=self.context)


class _Trial(NamedTuple):
    """A fit without one fold, truncated to one tree count."""

    margins: NDArray[np.float32]  # Of the held-out windows.
    build_model: Callable[[], ClassModel]


def _compute_log_loss(margins: NDArray[np.float32], is_call: NDArray[np.bool_]) -> float:
    """Return the log-loss after Platt scaling, because the threshold is calibrated later."""
    values = margins.astype(np.float64)

    def compute_loss(coefficients: NDArray[np.float64]) -> tuple[float, list[float]]:
        odds = coefficients[0] * values + coefficients[1]
        errors = special.expit(odds) - is_call
        return np.mean(np.logaddexp(0, odds) - odds * is_call), [
            np.mean(errors * values),
            errors.mean(),
        ]

    return float(optimize.minimize(compute_loss, [1, 0], jac=True, bounds=[(0.2, 3), (-9, 9)]).fun)


def _compute_required_gain(call_windows: int) -> float:
    """Return the relative loss reduction required to replace the first grid point."""
    return float(np.clip(1.5 / np.sqrt(call_windows), 0.03, 0.4))


def _apply_origin_weights(table: FeatureMatrix, mixed_weight: float) -> FeatureMatrix:
    factors = np.where(table.origin == Origin.MIXED, np.float32(mixed_weight), np.float32(1))
    factors[table.origin == Origin.REPLAYED] = 0.4
    return replace(table, weight=table.weight * factors)


def _list_candidates(grid: Iterable[BoostingParameters]) -> list[BoostingParameters]:
    """Return each grid point with half of its trees, and with all of them."""
    return [replace(point, trees=n) for point in grid for n in (point.trees // 2, point.trees)]


def run_grid_search(
    table: FeatureMatrix,
    profile: AnalysisProfile,
    label: str,
    seed: int,
    base: ClassModel | None = None,
) -> GridSearchResult:
    grid = ADAPTING_GRID if base else GRID
    folds = [int(fold) for fold in np.unique(table.fold)]
    is_validation = table.origin == Origin.REAL
    if np.sum(is_validation & table.is_call) < _MIN_REAL_CALL_WINDOWS:
        is_validation = np.ones(len(table), bool)  # Also validate on the fold's synthetic calls.
    held_out = {fold: table[(table.fold == fold) & is_validation] for fold in folds}
    is_call = np.concatenate([part.is_call for part in held_out.values()])

    def create_cascade(mixed_weight: float, held_out_fold: int | None) -> Cascade:
        weighted = _apply_origin_weights(table, mixed_weight)
        is_used = (table.fold != held_out_fold) & (weighted.weight > 0)
        return Cascade(weighted[is_used], profile, seed, base)

    def run_trials(task: tuple[float, int]) -> dict[tuple[BoostingParameters, int], _Trial]:
        """Fit without one fold. Grid points of one `mixed_weight` share a gate and a matrix."""
        mixed_weight, fold = task
        cascade, results = create_cascade(mixed_weight, fold), {}
        for settings in (point for point in grid if point.mixed_weight == mixed_weight):
            booster = cascade.boost(settings)
            base_tree_count = booster.num_boosted_rounds() - settings.trees
            for candidate in _list_candidates([settings]):
                part = booster[: base_tree_count + candidate.trees]
                results[candidate, fold] = _Trial(
                    cascade.predict_margins(part, held_out[fold].rows),
                    cascade.defer_lowering(part, label),
                )
        return results

    def fit_all_folds(settings: BoostingParameters) -> ClassModel:
        cascade = create_cascade(settings.mixed_weight, None)
        booster = cascade.boost(settings)
        importance = compute_importance(booster, profile)
        return replace(cascade.finish(booster, label), importance=importance)

    tasks = list(dict.fromkeys((point.mixed_weight, fold) for point in grid for fold in folds))
    trials = ChainMap(*map_with_progress(run_trials, tasks, "cross-validation"))
    losses = {
        candidate: _compute_log_loss(
            np.concatenate([trials[candidate, fold].margins for fold in folds]), is_call
        )
        for candidate in _list_candidates(grid)
    }
    defaults, discount = _list_candidates(grid[:1]), 1 - _compute_required_gain(int(is_call.sum()))
    best = min(losses, key=lambda key: losses[key] * (discount if key in defaults else 1))
    fold_models = {fold: trials[best, fold].build_model() for fold in folds}
    return GridSearchResult(fold_models, losses[best], profile, partial(fit_all_folds, best))
