"""Train a model from example clips and unlabelled recordings."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from upcall.audio import find_audio
from upcall.audio.discovery import walk_directory
from upcall.errors import AudioError, LabelError, UpcallError
from upcall.model.model import Model
from upcall.model.profile import USABLE_BANDWIDTH, AnalysisProfile
from upcall_train.acoustics.call_extraction import LabelledChannel
from upcall_train.acoustics.stft import Band
from upcall_train.dataset.loader import LabelledRecording
from upcall_train.few_shot.audio_sampling import (
    SourceChannel,
    estimate_site_noise,
    open_sources,
    plan_excerpts,
    read_excerpts,
)
from upcall_train.few_shot.builtin_selection import find_detecting_builtin
from upcall_train.few_shot.examples import Example, read_example
from upcall_train.few_shot.fitting import fit_model_labels
from upcall_train.few_shot.match_selection import select_matches
from upcall_train.few_shot.model_labels import ModelLabels, label_segments, merge_model_labels
from upcall_train.few_shot.similarity_search import search_similar_sounds
from upcall_train.labels import UNNAMED, Label
from upcall_train.labels.recording_index import TABLE_SUFFIXES
from upcall_train.simulation.scene import Scene
from upcall_train.training.audio_cache import AudioCache
from upcall_train.training.augmentation import sample_backgrounds
from upcall_train.training.profile_design import (
    CallStatistics,
    ProfileOverrides,
    compute_call_statistics,
    design_profile,
)
from upcall_train.training.segments import TrainingSegment, create_synthetic_segment

MAX_EXAMPLE_COUNT = 20
_BAND_MARGIN = 0.35  # Of the bandwidth, on each side: other calls differ from the examples.
_PROFILE_SCALE = 1.3
_SCENE_CALL_COUNT = 8
_SCENE_SPACING_IN_WINDOWS = 6
_MIN_SUFFICIENT_MATCHES = 10

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExampleConfig:
    label: str | None
    overrides: ProfileOverrides
    channel: int | None
    allows_builtin_base: bool
    seed: int


def _report_ignored_tables(paths: Sequence[Path]) -> None:
    for directory in filter(Path.is_dir, paths):
        tables = [p for p in walk_directory(directory) if p.suffix.lower() in TABLE_SUFFIXES]
        if tables:
            _logger.warning(
                "With --example, labels are ignored, including any in %s: omit --example to "
                "train on them",
                tables[0],
            )


def _read_examples(
    paths: Sequence[Path], sources: Sequence[SourceChannel], config: ExampleConfig
) -> list[Example]:
    """Read the clips at no more than the most common sample rate of `sources`."""
    [(rate_hz, _)] = Counter(source.rate_hz for source in sources).most_common(1)
    noise = estimate_site_noise([source for source in sources if source.rate_hz == rate_hz])
    band_hz = config.overrides.band_hz
    return [read_example(path, rate_hz, noise, band_hz, config.channel) for path in paths]


def _exclude_low_rates(sources: Sequence[SourceChannel], high_hz: float) -> list[SourceChannel]:
    if excluded := [source for source in sources if source.rate_hz < 2 * high_hz]:
        _logger.warning(
            "%d recordings, such as %s, are not searched: the call needs a sample rate of %.0f Hz",
            len(excluded), excluded[0].path, 2 * high_hz,
        )  # fmt: skip
    return [source for source in sources if source.rate_hz >= 2 * high_hz]


def _describe_calls(
    sizes: Sequence[tuple[float, Band]], source: SourceChannel, overrides: ProfileOverrides
) -> CallStatistics:
    """Return statistics that allow for calls unlike the few whose duration and band are given."""
    durations_s = [duration_s for duration_s, _ in sizes]
    low_hz, high_hz = min(band[0] for _, band in sizes), max(band[1] for _, band in sizes)
    margin_hz = _BAND_MARGIN * (high_hz - low_hz)
    limit_hz = USABLE_BANDWIDTH * min(source.rate_hz, overrides.rate_hz or source.rate_hz)
    band = max(low_hz - margin_hz, 0.6 * low_hz), max(min(high_hz + margin_hz, limit_hz), high_hz)
    calls = [Label("", 0, duration_s) for duration_s in durations_s]
    recording = LabelledRecording(source.path, source.rate_hz, 1, source.duration_s, calls, [], [])
    statistics = compute_call_statistics(
        [LabelledChannel(recording, 1)],
        UNNAMED,
        "shape",
        replace(overrides, band_hz=overrides.band_hz or band),
    )
    return replace(
        statistics,
        shortest_s=0.7 * min(durations_s),
        longest_s=1.4 * max(durations_s),
        gap_s=2.5 * statistics.median_s,
    )


def _embed_example(
    example: Example, segments: Sequence[TrainingSegment], profile: AnalysisProfile, seed: int
) -> TrainingSegment:
    """Return copies of the example's call, at its own SNR, in the segments' background."""
    rng, spacing_s = np.random.default_rng(seed), _SCENE_SPACING_IN_WINDOWS * profile.window_s
    sample_count = round((_SCENE_CALL_COUNT + 1) * spacing_s * profile.rate_hz)
    backgrounds = list(sample_backgrounds(rng, segments, profile, 100))
    background = np.concatenate(backgrounds or [rng.standard_normal(sample_count, np.float32)])
    scene = Scene(np.resize(background, sample_count), profile.rate_hz, profile.frame_samples)
    call = example.resample_call(profile.rate_hz)
    calls = [
        scene.add_sound(call, (index + 1) * spacing_s, example.snr_db)
        for index in range(_SCENE_CALL_COUNT)
    ]
    return create_synthetic_segment(scene.samples, profile.rate_hz, 0, calls)


def _search_examples(
    examples: Sequence[Example], segments: Sequence[TrainingSegment], rate_hz: int, seed: int
) -> tuple[ModelLabels, list[tuple[float, Band]]]:
    """Return the merged labels, and the duration and band of each example's matches."""
    hours = sum(segment.duration_s for segment in segments) / 3600
    all_labels, sizes = [], []
    for example in examples:
        call = example.resample_call(rate_hz)
        matches = search_similar_sounds(call, example.snr_db, segments, rate_hz, seed)
        labels = select_matches(matches, 3600 * hours)
        _logger.info("%s: %d similar sounds in %.2g h", example.path, len(labels.calls), hours)
        all_labels.append(labels)
        sizes.append((matches.duration_s, matches.band))
    merged = merge_model_labels(all_labels)
    if not merged.calls:
        raise LabelError(
            f"no sound in the {hours:.2g} h searched is similar to "
            f"{', '.join(str(example.path) for example in examples)}: give recordings that "
            "contain the call, such as the one that the clip is from, or a clearer clip"
        )
    return merged, sizes


def train_from_examples(
    paths: Sequence[Path], example_paths: Sequence[Path], config: ExampleConfig
) -> Model:
    """Search the recordings in `paths` for the examples' call, and fit one class to the matches."""
    if len(example_paths) > MAX_EXAMPLE_COUNT:
        raise UpcallError(
            f"at most {MAX_EXAMPLE_COUNT} examples are allowed, got {len(example_paths)}: "
            "choose the clearest, or train on them as a clip set"
        )
    clip_paths = {path.resolve() for path in example_paths}
    recordings = [path for path in find_audio(paths) if path.resolve() not in clip_paths]
    if not recordings:
        raise AudioError("there is no audio to search besides the examples: add recordings")
    _report_ignored_tables(paths)
    sources = open_sources(recordings, config.channel)
    examples = _read_examples(example_paths, sources, config)
    sources = _exclude_low_rates(sources, max(example.sound.band[1] for example in examples))
    lowest_rate_source = min(sources, key=lambda source: source.rate_hz)
    sizes = [(example.duration_s, example.sound.band) for example in examples]
    statistics = _describe_calls(sizes, lowest_rate_source, config.overrides)
    rate_hz = statistics.rate_hz
    profile = design_profile(statistics, "shape", config.overrides)
    with closing(AudioCache()) as audio_cache:
        excerpts = read_excerpts(plan_excerpts(sources, profile), profile, audio_cache)
        segments = list(excerpts.values())
        labels, sizes = _search_examples(examples, segments, rate_hz, config.seed)
        statistics = _describe_calls(
            sizes, lowest_rate_source, replace(config.overrides, rate_hz=rate_hz)
        )
        profile = design_profile(statistics, "shape", config.overrides, _PROFILE_SCALE)
        segments = label_segments(segments, labels)
        scenes = [_embed_example(example, segments, profile, config.seed) for example in examples]
        trained_on = {
            "recordings": len({excerpt.source.path for excerpt in excerpts}),
            "hours": round(sum(segment.duration_s for segment in segments) / 3600, 3),
            "examples": len(examples),
            "seed": config.seed,
        }
        if config.allows_builtin_base and (
            found := find_detecting_builtin(scenes, segments, rate_hz)
        ):
            name, builtin = found
            _logger.warning(
                "The built-in %s detects the examples and most similar sounds, so its trees are "
                "kept: `--base none` trains new ones",
                name,
            )
            class_model = replace(builtin, label=config.label or builtin.label, validation={})
            return Model((class_model,), trained_on=trained_on | {"base": name})
        if len(labels.calls) < _MIN_SUFFICIENT_MATCHES:
            _logger.warning(
                "Only %d similar sounds were found, so the model may miss calls that differ from "
                "the examples: add examples or recordings",
                len(labels.calls),
            )
            segments += scenes
        class_model = fit_model_labels(segments, profile, config.label or UNNAMED, config.seed)
    _logger.info(
        "The calls are model-labelled, so there are no validation figures: check the detections "
        "with `upcall review`, and train on the verdicts"
    )
    return Model((class_model,), trained_on=trained_on | {"model_labelled": len(labels.calls)})
