"""Train the detector of one class."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from upcall.model.model import ClassModel
from upcall_train.simulation.recordings import contains_copied_calls
from upcall_train.training.audio_cache import AudioCache
from upcall_train.training.base_comparison import is_adaptation_better, is_threshold_better
from upcall_train.training.class_preparation import (
    ClassPlan,
    PreparedClass,
    TrainingConfig,
    add_other_classes,
    prepare_from_base,
    prepare_from_labels,
    select_profile,
)
from upcall_train.training.context_training import add_context_stage
from upcall_train.training.grid_search import run_grid_search
from upcall_train.training.peak_tuning import tune_peak_picking
from upcall_train.training.segments import lacks_background
from upcall_train.training.threshold import choose_threshold, find_threshold_for_recall
from upcall_train.training.training_matrix import build_training_matrix
from upcall_train.training.validation import (
    SegmentScores,
    pool_scores,
    score_segments,
    summarize_validation,
)

_MIN_CALLS_FOR_THRESHOLD = 15
_VERDICT_RECALL = 0.8

_logger = logging.getLogger(__name__)


def _choose_class_threshold(
    config: TrainingConfig, prepared: PreparedClass, results: Sequence[SegmentScores]
) -> float:
    curve, base = pool_scores(results), prepared.base
    threshold = choose_threshold(curve, config.false_per_hour)
    if base and config.false_per_hour is None:
        has_enough_calls = curve.call_count >= _MIN_CALLS_FOR_THRESHOLD
        if not (has_enough_calls and is_threshold_better(results, base.threshold, threshold)):
            return base.threshold
    if lacks_background(prepared.segments, prepared.profile):
        # Verdicts omit detections below the review threshold, so they cannot justify a lower one.
        return max(
            threshold, base.threshold if base else find_threshold_for_recall(curve, _VERDICT_RECALL)
        )
    return threshold


def _detach_class(base: ClassModel, label: str) -> ClassModel:
    """Return `base` for use in a new model, which lacks its compiled libraries."""
    return replace(base.replace_ensembles(native=None), label=label)


def _fit_prepared(plan: ClassPlan, prepared: PreparedClass) -> ClassModel:
    config, label, _ = plan
    segments, base = prepared.segments, prepared.base
    _logger.info("%s: extracting features", label)
    table = build_training_matrix(config, label, prepared)
    _logger.info("%s: cross-validating on %d windows", label, len(table))
    result = run_grid_search(table, prepared.profile, label, config.seed, base)
    if not base:
        result = tune_peak_picking(result, segments)
    result = add_context_stage(result, segments, base, config.seed)
    results = score_segments((result.fold_models[x.fold], x) for x in segments)
    metrics = {"log_loss": round(result.log_loss, 4)}
    class_model = None
    has_copies = any(contains_copied_calls(r.path) for r, _ in config.sources if r.calls)
    if base:
        preprocessed_base = replace(base, denoiser=None)  # The segments are already denoised.
        base_results = score_segments((preprocessed_base, segment) for segment in segments)
        if has_copies or not is_adaptation_better(base_results, results, base.threshold):
            _logger.warning(
                "%s: the base's trees are kept, because %s",
                label,
                "copies of the same calls cannot show a gain"
                if has_copies
                else "adapting showed no significant gain on held-out calls and false alarms",
            )
            class_model, results, metrics = _detach_class(base, label), base_results, {}
    class_model = class_model or replace(
        result.fit_final_model(), denoiser=prepared.denoiser, species=base.species if base else ""
    )
    threshold = _choose_class_threshold(config, prepared, results)
    if has_copies:
        _logger.warning(
            "%s: there are no validation figures, because `simulate --calls` put copies of the "
            "same calls in every fold: run `upcall evaluate` on real labelled recordings",
            label,
        )
        return replace(class_model, threshold=threshold, validation={})
    is_clips = all(segment.is_clip for segment in segments)
    metrics = summarize_validation(pool_scores(results), threshold, is_clips) | metrics
    return replace(class_model, threshold=threshold, validation=metrics)


def fit_classes(plans: Sequence[ClassPlan]) -> list[ClassModel]:
    """Read the audio of every class first, so that input errors precede any fitting."""
    with closing(AudioCache()) as audio_cache:
        class_models, prepared_classes = {}, []
        for plan in plans:
            config, label, base = plan
            if base and not config.sources:
                _logger.warning("%s: the base is kept, because no audio is labelled for it", label)
                class_models[label] = _detach_class(base, label)
                continue
            _logger.info("%s: reading the audio", label)
            prepared = (
                prepare_from_base(config, label, base, audio_cache)
                if base
                else prepare_from_labels(config, label, audio_cache)
            )
            prepared_classes.append((plan, prepared))
        for plan, prepared in prepared_classes:
            prepared = select_profile(plan, prepared, audio_cache)
            prepared = add_other_classes(plan, prepared, audio_cache)
            class_models[plan.label] = _fit_prepared(plan, prepared)
    return [class_models[plan.label] for plan in plans]
