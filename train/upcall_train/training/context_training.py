"""Fit the context stage: trees that add to the margin of each candidate."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xgboost
from numpy.typing import NDArray

from upcall.detection.feature_extractor import compute_context_features
from upcall.events.event import Event
from upcall.model.model import ClassModel
from upcall.model.tree_ensemble import TreeEnsemble
from upcall_train.compiler.lowering import lower_booster
from upcall_train.evaluation.matching import match_events
from upcall_train.evaluation.metrics import DetectionCurve
from upcall_train.training.cascade import COMMON_PARAMETERS
from upcall_train.training.feature_matrix import mask_intervals
from upcall_train.training.grid_search import GridSearchResult
from upcall_train.training.segments import TrainingSegment

_MIN_MARGIN = -4.0
# One site's labels contain few bouts, so the trees are small and need an out-of-fold gain.
_SITE_PARAMETERS = {"max_depth": 2, "eta": 0.08, "min_child_weight": 2, "colsample_bytree": 0.5}
_SITE_TREE_COUNT = 48
_MIN_CALL_COUNT = 30
_MIN_PRECISION_GAIN = 0.005


class CandidateTable(NamedTuple):
    rows: NDArray[np.float32]  # All NaN where a candidate has too little history.
    margins: NDArray[np.float32]
    targets: NDArray[np.float32]
    folds: NDArray[np.int64]

    @property
    def has_history(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.rows[:, 0]))

    def select(self, mask: NDArray[np.bool_]) -> "CandidateTable":
        return CandidateTable(
            self.rows[mask], self.margins[mask], self.targets[mask], self.folds[mask]
        )


def join_candidate_tables(tables: Iterable[CandidateTable]) -> CandidateTable:
    return CandidateTable(*map(np.concatenate, zip(*tables, strict=True)))


def build_candidate_table(class_model: ClassModel, segment: TrainingSegment) -> CandidateTable:
    """Return the candidates of the shape stage in the reviewed audio, matched to the calls."""
    spans_s, margins, rows = compute_context_features(
        segment.read(), replace(class_model, context=None), _MIN_MARGIN
    )
    events = [
        Event(start_s=start_s, end_s=end_s, low_hz=0, high_hz=0, label="", score=margin, snr_db=0)
        for (start_s, end_s), margin in zip(spans_s.tolist(), margins.tolist(), strict=True)
    ]
    certainties = segment.certainties or [1.0] * len(segment.calls)
    matches = match_events(events, [replace(call, file="") for call in segment.calls])
    targets = np.array([0 if i is None else certainties[i] for i in matches], np.float32)
    centres_s = spans_s.mean(axis=1)
    order = np.argsort(centres_s)
    is_reviewed = mask_intervals(centres_s[order], segment.reviewed)[np.argsort(order)]
    table = CandidateTable(rows, margins, targets, np.full(len(rows), segment.fold))
    return table.select(is_reviewed | (targets > 0))


def fit_context_booster(
    table: CandidateTable,
    parameters: Mapping[str, object],
    tree_count: int,
    negative_weight: float = 1,
) -> xgboost.Booster:
    """Boost from the shape stage's margins, so that the trees learn only what context adds."""
    table = table.select(table.has_history)
    # Weighting the negative part of a soft target is the same as lowering the target's odds.
    weights = table.targets + negative_weight * (1 - table.targets)
    matrix = xgboost.DMatrix(
        table.rows, table.targets / weights, weight=weights, base_margin=table.margins, nthread=1
    )
    return xgboost.train({**COMMON_PARAMETERS, **parameters, "base_score": 0.5}, matrix, tree_count)


def _fit_site_context(table: CandidateTable, seed: int) -> TreeEnsemble:
    parameters = _SITE_PARAMETERS | {"seed": seed}
    return lower_booster(fit_context_booster(table, parameters, _SITE_TREE_COUNT))


def _compute_average_precision(table: CandidateTable, margins: NDArray[np.float32]) -> float:
    is_hit = table.targets > 0
    return DetectionCurve.from_scores(margins, is_hit, int(is_hit.sum()), 1).average_precision


def _cross_validate_context(
    table: CandidateTable, folds: Iterable[int], seed: int
) -> dict[int, TreeEnsemble] | None:
    """Return the context fitted without each fold, or None if it gains too little on that fold."""
    margins, contexts = table.margins.copy(), {}
    for fold in folds:
        others = table.select(table.has_history & (table.folds != fold))
        if others.targets.sum() < _MIN_CALL_COUNT / 2:
            return None
        contexts[fold] = _fit_site_context(others, seed)
        is_rescored = table.has_history & (table.folds == fold)
        margins[is_rescored] += contexts[fold].predict_margins(table.rows[is_rescored])
    with_context, without = (_compute_average_precision(table, m) for m in (margins, table.margins))
    return contexts if with_context >= without + _MIN_PRECISION_GAIN else None


def add_context_stage(
    result: GridSearchResult,
    segments: Sequence[TrainingSegment],
    base: ClassModel | None,
    seed: int,
) -> GridSearchResult:
    """Keep the base's context stage, or else fit one if it improves the out-of-fold precision."""
    if base and base.context:
        final, contexts = base.context, dict.fromkeys(result.fold_models, base.context)
    else:
        continuous = [s for s in segments if s.fold in result.fold_models and not s.is_clip]
        call_count = sum(len(segment.calls) for segment in continuous)
        if result.profile.feature_set == "paper" or call_count < _MIN_CALL_COUNT:
            return result
        table = join_candidate_tables(
            build_candidate_table(result.fold_models[segment.fold], segment)
            for segment in continuous
        )
        if not (validated := _cross_validate_context(table, result.fold_models, seed)):
            return result
        final, contexts = _fit_site_context(table, seed), validated
    return replace(
        result,
        context=final,
        fold_models={
            fold: replace(result.fold_models[fold], context=contexts[fold]) for fold in contexts
        },
    )
