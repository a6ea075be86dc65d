"""Choose between training from examples, from verdicts on such a model, and from labels."""

import os
from collections.abc import Sequence
from pathlib import Path

from upcall.audio import Paths, list_paths
from upcall.errors import UpcallError
from upcall.model.archive import load_model
from upcall.model.model import Model
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.acoustics.channels import select_channels
from upcall_train.acoustics.stft import Band
from upcall_train.dataset.loader import Dataset, load_dataset
from upcall_train.few_shot.example_training import ExampleConfig, train_from_examples
from upcall_train.few_shot.model_discovery import find_example_models, is_example_model
from upcall_train.few_shot.verdict_training import train_from_verdicts
from upcall_train.labels.label import DEFAULT_OPTIONS, LabelOptions
from upcall_train.training import pipeline
from upcall_train.training.profile_design import ProfileOverrides, validate_band
from upcall_train.training.review_base import find_review_bases, list_review_directories

type _Base = Model | str | os.PathLike[str] | None


def _has_only_verdicts(dataset: Dataset) -> bool:
    """Return whether no audio was reviewed outside the labels."""
    reviewed_s = sum(b - a for r in dataset.recordings for a, b in r.reviewed)
    labelled_s = sum(x.end_s - x.start_s for r in dataset.recordings for x in r.calls + r.noise)
    return not dataset.is_clips and reviewed_s <= 1.05 * labelled_s


def _find_reviewed_example_model(
    directories: Sequence[Path], base: _Base, label_options: LabelOptions, channel: int | None
) -> tuple[list[LabelledChannel], Model] | None:
    """Return the verdicts and their model, if the data is only verdicts on an example model."""
    if base is not None:
        models = [load_model(base)]
    elif list_review_directories(directories) == list(directories):
        models = find_example_models(directories)
    else:
        return None
    # A model that kept a built-in's trees is adapted like that built-in.
    models = [model for model in models if is_example_model(model) and not model.classes[0].species]
    if not models or not all((path / "reviewed.csv").is_file() for path in directories):
        return None
    dataset = load_dataset(directories, None, label_options, need_calls=False)
    if not _has_only_verdicts(dataset):
        return None
    sources = select_channels(dataset, channel)
    if base is None:
        base_ids = {Model((each,)).id for each in find_review_bases(sources, directories).values()}
        models = [model for model in models if model.id in base_ids]
    return (sources, models[0]) if models else None


def train(
    data: Paths | Dataset,
    *,
    examples: Paths = (),
    labels: str | os.PathLike[str] | None = None,
    features: str = "shape",
    denoise: str | None = None,
    base: _Base = None,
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
    """Fit a detector for each class in labelled directories. The arguments are `upcall train`'s.

    With `examples`, one or more clips of a call, `data` is unlabelled audio that may contain it.
    """
    overrides = ProfileOverrides(rate_hz, band_hz, window_s)
    label_only_options = {
        "--labels": labels is not None,
        "--features": features != "shape",
        "--denoise": denoise is not None,
        "--false-per-hour": false_per_hour is not None,
        "--no-augment": not augment,
    }
    has_default_profile = overrides == ProfileOverrides()
    if example_paths := list_paths(examples or ()):
        label_only_options["--base MODEL"] = base not in (None, "none")
        if conflicts := [name for name, is_set in label_only_options.items() if is_set]:
            raise UpcallError(f"{conflicts[0]} needs labelled audio: omit it, or omit --example")
        validate_band(band_hz)
        paths = [r.path for r in data.recordings] if isinstance(data, Dataset) else list_paths(data)
        allows_builtin_base = base is None and has_default_profile
        config = ExampleConfig(one_class, overrides, channel, allows_builtin_base, seed)
        return train_from_examples(paths, example_paths, config)
    if not isinstance(data, Dataset):
        data = list_paths(data)
        is_default = has_default_profile and not any(label_only_options.values()) and not one_class
        if (
            is_default
            and base != "none"
            and (found := _find_reviewed_example_model(data, base, label_options, channel))
        ):
            return train_from_verdicts(*found, seed)
    return pipeline.train(
        data,
        labels=labels,
        features=features,
        denoise=denoise,
        base=base,
        false_per_hour=false_per_hour,
        rate_hz=rate_hz,
        band_hz=band_hz,
        window_s=window_s,
        augment=augment,
        one_class=one_class,
        channel=channel,
        label_options=label_options,
        seed=seed,
    )
