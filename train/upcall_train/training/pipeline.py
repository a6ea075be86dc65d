"""Train a model on labelled recordings."""

import logging
import os
from collections import Counter
from dataclasses import replace

from upcall.audio import Paths, list_paths
from upcall.errors import UpcallError
from upcall.model.archive import load_model
from upcall.model.model import Model
from upcall_train.acoustics.channels import select_channels
from upcall_train.acoustics.stft import Band
from upcall_train.dataset.loader import Dataset, load_dataset
from upcall_train.labels.label import DEFAULT_OPTIONS, LabelOptions
from upcall_train.training.class_planning import plan_classes
from upcall_train.training.class_preparation import TrainingConfig
from upcall_train.training.class_training import fit_classes
from upcall_train.training.profile_design import ProfileOverrides, validate_band
from upcall_train.training.review_base import list_review_directories

_FEATURE_CHOICES = ("shape", "paper")  # With "shape", pulse trains may get the pulse features.

_logger = logging.getLogger(__name__)


def train(
    data: Paths | Dataset,
    *,
    labels: str | os.PathLike[str] | None = None,
    features: str = "shape",
    denoise: str | None = None,
    base: Model | str | os.PathLike[str] | None = None,
    false_per_hour: float | None = None,
    rate_hz: int | None = None,
    band_hz: Band | None = None,
    window_s: float | None = None,
    augment: bool = True,
    one_class: str | None = None,
    channel: int | None = None,
    label_options: LabelOptions = DEFAULT_OPTIONS,
    seed: int = 0,
) -> Model:
    """Fit a detector for each class in labelled directories. The arguments are `upcall train`'s."""
    overrides = ProfileOverrides(rate_hz, band_hz, window_s)
    if features not in _FEATURE_CHOICES:
        raise UpcallError(f"features must be {' or '.join(_FEATURE_CHOICES)}, got {features!r}")
    validate_band(band_hz)
    has_default_profile = overrides == ProfileOverrides() and not denoise and features == "shape"
    base_model = None if base is None or base == "none" else load_model(base)
    if base_model and not has_default_profile:
        raise UpcallError(
            "--base sets the profile: omit --rate, --band, --window, --denoise and --features"
        )
    if isinstance(data, Dataset):
        dataset, directories = data, []
    else:
        dataset = load_dataset(data, labels, label_options, need_calls=not base_model)
        directories = [] if labels else list_paths(data)
    if base_model and len(base_model.classes) == 1:
        [base_label] = base_model.labels
        # In verdicts, another name means that the reviewer relabelled the detection.
        is_only_class = len(dataset.classes) == 1 and not list_review_directories(directories)
        if is_only_class and dataset.classes != [base_label]:
            _logger.info("Calls labelled %r are trained as %r", dataset.classes[0], base_label)
        if is_only_class or one_class:
            one_class = base_label
    dataset = relabel_calls(dataset, one_class) if one_class else dataset
    location = os.path.commonpath([r.path.absolute().parent for r in dataset.recordings])
    config = TrainingConfig(
        select_channels(dataset, channel),
        location,
        features,
        overrides,
        denoise,
        false_per_hour,
        augment=augment and features == "shape",
        allows_builtin_base=base is None and has_default_profile and augment,
        seed=seed,
    )
    classes = fit_classes(plan_classes(config, base_model, directories))
    trained_on = {
        "recordings": len(dataset.recordings),
        "hours": round(sum(b - a for r in dataset.recordings for a, b in r.reviewed) / 3600, 3),
        "calls": dict(Counter(call.label for call in dataset.calls)),
        "seed": seed,
    }
    if base_model:
        trained_on |= {"base": base_model.id}
    return Model(tuple(classes), trained_on=trained_on)


def relabel_calls(dataset: Dataset, label: str) -> Dataset:
    return Dataset(
        [replace(r, calls=[replace(x, label=label) for x in r.calls]) for r in dataset.recordings]
    )
