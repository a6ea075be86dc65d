"""Score models on labelled recordings."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from upcall.audio import Paths, list_paths
from upcall.errors import AudioError, LabelError, UpcallError
from upcall.events.event import Event
from upcall.model.archive import ModelSources, list_model_sources, load_model
from upcall.model.catalog import DEFAULT_MODEL
from upcall.model.model import ClassModel, Model
from upcall.scan import Scan
from upcall_train.acoustics.channels import select_channels
from upcall_train.dataset.loader import Dataset, load_dataset
from upcall_train.evaluation.audio_selection import AudioSelector
from upcall_train.evaluation.comparison import Comparison, compute_differences
from upcall_train.evaluation.scoring import (
    ChannelCalls,
    ClassResult,
    count_reviewed_hours,
    score_class,
)
from upcall_train.labels.label import DEFAULT_OPTIONS, LabelOptions


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`classes` is by label or, where models share a class, by "label (model name)".

    `comparisons` has the same keys, for each such model but the first. `model` holds every class,
    labelled by its key.
    """

    model: Model
    hours: float
    is_clips: bool
    classes: dict[str, ClassResult]
    comparisons: dict[str, Comparison] = field(default_factory=dict)

    def __repr__(self) -> str:
        lines = [f"\n  {key}: {result.format_summary()}" for key, result in self.classes.items()]
        return f"<Evaluation on {self.hours:.3g} h:{''.join(lines)}>"

    @property
    def figures(self) -> dict[str, dict[str, float]]:
        return {key: result.figures for key, result in self.classes.items()}

    def to_columns(self) -> dict[str, list[Any]]:
        """Return a row for each class and model, for `pandas.DataFrame`."""
        rows: list[dict[str, Any]] = [
            {"label": each.model.label, "model": each.model_name, "threshold": each.model.threshold}
            | each.figures
            for each in self.classes.values()
        ]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name) for row in rows] for name in names}


class _Entry(NamedTuple):
    """A class of one of the models. `key` is unique among the entries."""

    key: str
    model_name: str
    model: ClassModel


def evaluate(
    data: Paths | Dataset,
    model: ModelSources = DEFAULT_MODEL,
    *,
    labels: str | os.PathLike[str] | None = None,
    threshold: float | dict[str, float] | None = None,
    one_class: bool = False,
    channel: int | None = None,
    label_options: LabelOptions = DEFAULT_OPTIONS,
    progress: bool = False,
) -> Evaluation:
    """Compute event and frame metrics for each class of each model.

    Models that share a class are scored on the same audio, and compared with the first of them.
    """
    models = _load_models(model)
    is_merged = one_class and all(len(each.classes) == 1 for each in models.values())
    groups = _group_classes(models, threshold, is_merged)
    roots = [] if isinstance(data, Dataset) else list_paths(data)
    dataset = data if isinstance(data, Dataset) else load_dataset(roots, labels, label_options)
    matches_any_label = len(groups) == 1 and (one_class or len(dataset.classes) == 1)
    call_names = [
        dataset.classes
        if matches_any_label
        else _match_label(group[0].model.label, dataset.classes)
        for group in groups
    ]
    if not any(call_names):
        raise LabelError(
            f"the labels ({', '.join(dataset.classes)}) name none of the model's classes "
            f"({', '.join(group[0].model.label for group in groups)}): "
            "rename them, or pass --one-class"
        )
    selector = AudioSelector(select_channels(dataset, channel), roots, labels is not None)
    selections = []
    for group, names in zip(groups, call_names, strict=True):
        min_rate_hz = max(entry.model.profile.min_rate_hz for entry in group)
        if channels := selector.select_channels(group[0].model.label, names, min_rate_hz):
            selections.append((group, channels))
    if not selections:
        raise AudioError(
            "the sample rate of the labelled audio is too low for the model: "
            "use a model trained at that rate"
        )
    candidates = _scan_candidates(selections, progress)
    results, comparisons = {}, {}
    for group, channels in selections:
        for key, model_name, class_model in group:
            events = [candidates[key, str(s.recording.path), s.channel] for s, _ in channels]
            results[key] = score_class(class_model, model_name, channels, events)
            if key != (baseline := group[0].key):
                differences = compute_differences(results[key], results[baseline])
                comparisons[key] = Comparison(baseline, differences)
    sources = {(s.recording.path, s.channel): s for _, channels in selections for s, _ in channels}
    if len(models) == 1:
        [combined_model] = models.values()
    else:
        combined_model = _combine_entries([e for group in groups for e in group], "+".join(models))
    hours = count_reviewed_hours(list(sources.values()))
    return Evaluation(combined_model, hours, dataset.is_clips, results, comparisons)


def _load_models(model: ModelSources) -> dict[str, Model]:
    """Return the models by name. Files that share a name are known by their directories too."""
    sources = list_model_sources(model)
    loaded = [load_model(source) for source in sources]
    if not loaded:
        raise UpcallError("model must name at least one model, got none")
    names = [each.name for each in loaded]
    models: dict[str, Model] = {}
    for number, (source, each) in enumerate(zip(sources, loaded, strict=True), 1):
        is_ambiguous = names.count(each.name) > 1 and not isinstance(source, Model)
        name = str(Path(*Path(str(source)).parts[-2:])) if is_ambiguous else each.name
        models[f"{name} #{number}" if name in models else name] = each
    return models


def _group_classes(
    models: Mapping[str, Model], threshold: float | Mapping[str, float] | None, is_merged: bool
) -> list[list[_Entry]]:
    """Group the classes by label or, if `is_merged`, all together, and set their thresholds."""
    by_label = {each.label: each for model in models.values() for each in model.classes}
    Model(tuple(by_label.values())).resolve_thresholds(threshold)  # Validates `threshold`.
    if not isinstance(threshold, Mapping):
        threshold = {} if threshold is None else dict.fromkeys(by_label, threshold)
    groups: dict[str, list[tuple[str, ClassModel]]] = defaultdict(list)
    for name, model in models.items():
        for each in model.classes:
            class_model = replace(each, threshold=threshold.get(each.label, each.threshold))
            groups["" if is_merged else each.label].append((name, class_model))
    return [
        [
            _Entry(f"{each.label} ({name})" if len(group) > 1 else each.label, name, each)
            for name, each in group
        ]
        for group in groups.values()
    ]


def _match_label(label: str, names: Sequence[str]) -> list[str]:
    """Return the names that mean `label`: itself, or else those that differ only in case."""
    return [label] if label in names else [n for n in names if n.casefold() == label.casefold()]


def _combine_entries(entries: Sequence[_Entry], name: str = "model") -> Model:
    return Model(tuple(replace(entry.model, label=entry.key) for entry in entries), name)


def _scan_candidates(
    selections: Sequence[tuple[list[_Entry], list[ChannelCalls]]], progress: bool
) -> dict[tuple[str, str, int], list[Event]]:
    """Return every candidate, by key, file and channel. Classes on the same files share a pass."""
    entries_by_paths: dict[tuple[Path, ...], list[_Entry]] = defaultdict(list)
    for group, channels in selections:
        entries_by_paths[tuple(dict.fromkeys(s.recording.path for s, _ in channels))] += group
    candidates = defaultdict(list)
    for paths, entries in entries_by_paths.items():
        model, labels = _combine_entries(entries), {e.key: e.model.label for e in entries}
        with Scan(paths, model, 0, progress=progress, dated=False, deduplicate=False) as scan:
            for event in scan.events():
                candidates[event.label, event.file, event.channel].append(
                    replace(event, label=labels[event.label])
                )
        if scan.problems:  # Their calls would count as missed.
            raise AudioError(f"{next(iter(scan.problems))} could not be read: repair or remove it")
    return candidates
