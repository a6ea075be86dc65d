"""Decide which classes to train, from which base and audio, and check their labels."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from upcall.errors import LabelError
from upcall.model.model import ClassModel, Model
from upcall_train.acoustics.label_contrast import are_labels_louder
from upcall_train.training.class_preparation import ClassPlan, TrainingConfig
from upcall_train.training.label_outliers import exclude_outliers, format_labels
from upcall_train.training.review_base import find_review_bases, list_review_directories
from upcall_train.training.source_selection import (
    exclude_low_rates,
    find_min_rate,
    split_by_label_coverage,
)

MIN_CALL_COUNT = 5

_logger = logging.getLogger(__name__)


def _choose_bases(
    config: TrainingConfig, base_model: Model | None, directories: Sequence[Path]
) -> dict[str, ClassModel | None]:
    """Return the base, or None, of each class to train. Warn of the calls that get no class."""
    calls = [call for source in config.sources for call in source.recording.calls]
    counts = Counter(call.label for call in calls)
    bases: dict[str, ClassModel | None]
    if base_model:
        bases = {class_model.label: class_model for class_model in base_model.classes}
        if counts and not counts.keys() & bases.keys():
            raise LabelError(
                f"{config.location}: no label ({', '.join(counts)}) is one of the base model's "
                f"({', '.join(bases)}): rename them, or pass --one-class"
            )
        reason = "the base model has no such class (omit --base, or pass --one-class)"
    else:
        bases = {label: None for label, count in counts.items() if count >= MIN_CALL_COUNT}
        if config.allows_builtin_base:
            bases |= find_review_bases(config.sources, list_review_directories(directories))
        bases = dict(sorted(bases.items()))
        reason = f"a class needs {MIN_CALL_COUNT} calls"
    summary = ", ".join(f"{label!r} has {n}" for label, n in counts.items() if label not in bases)
    if not bases:
        raise LabelError(
            f"{config.location}: too few calls to validate ({summary}): label at least "
            f"{MIN_CALL_COUNT} of a class, or adapt a model with --base"
        )
    if untrained := [call for call in calls if call.label not in bases]:
        _logger.warning(
            "These calls are used only as negatives (%s), because %s:%s",
            summary,
            reason,
            format_labels(untrained),
        )
    return bases


def _plan_class(
    config: TrainingConfig, label: str, base: ClassModel | None, directories: Sequence[Path]
) -> ClassPlan:
    sources, negative_sources = split_by_label_coverage(config.sources, label, directories)
    sources, band = exclude_outliers(sources, label), config.overrides.band_hz
    if base:
        sources = exclude_low_rates(sources, label, base.profile.min_rate_hz)
        band = base.profile.low_hz, base.profile.high_hz
    else:
        sources = exclude_low_rates(sources, label, find_min_rate(sources, label, band))
    if not are_labels_louder(sources, label, band):
        raise LabelError(
            f"{config.location}: the spans labelled {label!r} are no louder than the audio around "
            "them: check that times are seconds from the start of each file, that frequencies "
            "are in Hz, and that the labels name the right files and channels"
        )
    return ClassPlan(
        replace(config, sources=sources, negative_sources=negative_sources), label, base
    )


def plan_classes(
    config: TrainingConfig, base_model: Model | None, directories: Sequence[Path]
) -> list[ClassPlan]:
    """Return a plan for each class. `directories` are the inputs that `config` was loaded from."""
    bases = _choose_bases(config, base_model, directories)
    plans = [_plan_class(config, label, base, directories) for label, base in bases.items()]
    if not any(plan.config.sources for plan in plans):
        raise LabelError(
            f"{config.location}: the sample rate of every recording is too low for the base model"
        )
    return plans
