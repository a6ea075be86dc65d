"""Train the built-in models on simulated sound alone: `make models`."""

import logging
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from upcall.model.archive import save_model
from upcall.model.feature_schema import list_feature_names
from upcall.model.model import ClassModel, Model
from upcall_train.compiler.lowering import lower_booster
from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.species import SPECIES
from upcall_train.training.builtin_recipes import RECIPES, Recipe
from upcall_train.training.cascade import BoostingParameters, Cascade, compute_importance
from upcall_train.training.context_training import (
    CandidateTable,
    build_candidate_table,
    fit_context_booster,
    join_candidate_tables,
)
from upcall_train.training.feature_matrix import FeatureMatrix, build_feature_matrix
from upcall_train.training.segments import TrainingSegment
from upcall_train.training.synthetic_scenes import (
    synthesize_dense_scene,
    synthesize_empty_scene,
    synthesize_soundscape,
)
from upcall_train.training.validation import compute_validation_curve, summarize_validation

_SEED = 0
_SOUNDSCAPE_STEPS = 1000  # Twice the longest history.
_CONTEXT_PARAMETERS = {
    "max_depth": 5, "eta": 0.1, "min_child_weight": 15, "colsample_bytree": 0.6, "subsample": 0.7,
}  # fmt: skip
_CONTEXT_TREE_COUNT = 128

_logger = logging.getLogger(__name__)


def _generate_dense_scenes(rng: Generator, name: str, count: int) -> Iterator[TrainingSegment]:
    """Yield two scenes, and clips that lack surroundings, on each of `count` backgrounds."""
    species, profile = SPECIES[name], RECIPES[name].profile
    clip_samples = round(1.02 * max(profile.window_s, 1.5 * species.call_s) * profile.rate_hz)
    for _ in range(count):
        noise = generate_ocean_noise(rng, 14 * clip_samples, profile.rate_hz)
        clips = np.split(noise, clip_samples * np.array([1, 2, 3, 4, 6, 9]))[:-1]
        for background in (noise, noise[::-1], *clips):
            yield synthesize_dense_scene(rng, background, species, profile, 0)


def _generate_soundscapes(
    rng: Generator, name: str, count: int, may_resemble_call: bool
) -> Iterator[TrainingSegment]:
    profile = RECIPES[name].profile
    sample_count = round(_SOUNDSCAPE_STEPS * profile.step_s * profile.rate_hz)
    for _ in range(count):
        noise = generate_ocean_noise(rng, sample_count, profile.rate_hz)
        yield synthesize_soundscape(rng, noise, SPECIES[name], profile, may_resemble_call)


def _generate_empty_scenes(
    rng: Generator, name: str, count: int, step_count: int
) -> Iterator[TrainingSegment]:
    profile = RECIPES[name].profile
    for _ in range(count):
        yield synthesize_empty_scene(rng, step_count * profile.step_s, profile.rate_hz)


def _build_shape_batch(name: str, index: int) -> FeatureMatrix:
    rng = np.random.default_rng([_SEED, 0, index])
    sampled_scenes = [  # With the fraction of negative windows to keep.
        (_generate_dense_scenes(rng, name, 100), 0.45),
        (_generate_soundscapes(rng, name, 12, may_resemble_call=False), 0.15),
        (_generate_empty_scenes(rng, name, 160, 80), 0.15),
    ]
    return FeatureMatrix.join(
        build_feature_matrix(scene, RECIPES[name].profile, fraction, rng)
        for scenes, fraction in sampled_scenes
        for scene in scenes
    )


def _build_context_batch(name: str, shape_model: ClassModel, index: int) -> CandidateTable:
    rng = np.random.default_rng([_SEED, 1, index])
    scene_sources = (
        _generate_soundscapes(rng, name, 40, may_resemble_call=True),
        _generate_empty_scenes(rng, name, 60, 600),
    )
    return join_candidate_tables(
        build_candidate_table(shape_model, scene) for scenes in scene_sources for scene in scenes
    )


def _map_batches[T](build_batch: Callable[[int], T], batch_count: int) -> list[T]:
    with ProcessPoolExecutor() as pool:
        return list(pool.map(build_batch, range(batch_count)))


def fit_shape_stage(name: str) -> ClassModel:
    recipe = RECIPES[name]
    batches = _map_batches(partial(_build_shape_batch, name), recipe.shape_batch_count)
    cascade = Cascade(FeatureMatrix.join(batches), recipe.profile, _SEED, None)
    booster = cascade.boost(
        BoostingParameters(
            depth=6,
            trees=recipe.tree_count,
            eta=19 / recipe.tree_count,
            columns=0.15,
            min_child_weight=30,
        )
    )
    return replace(
        cascade.finish(booster, SPECIES[name].label),
        species=name,
        importance=compute_importance(booster, recipe.profile),
    )


def simulate_candidates(name: str, shape_model: ClassModel) -> CandidateTable:
    build_batch = partial(_build_context_batch, name, shape_model)
    return join_candidate_tables(_map_batches(build_batch, RECIPES[name].context_batch_count))


def fit_context_stage(recipe: Recipe, shape_model: ClassModel, table: CandidateTable) -> ClassModel:
    directions = [
        next((d for prefix, d in recipe.context_features.items() if name.startswith(prefix)), None)
        for name in list_feature_names(recipe.profile, "context")
    ]
    # No tree splits on a constant column.
    rows = np.where([direction is None for direction in directions], np.float32(0), table.rows)
    booster = fit_context_booster(
        table._replace(rows=rows),
        _CONTEXT_PARAMETERS | {"monotone_constraints": tuple(d or 0 for d in directions)},
        _CONTEXT_TREE_COUNT,
        recipe.context_negative_weight,
    )
    return replace(shape_model, context=lower_booster(booster), threshold=recipe.threshold)


def finish_model(name: str, class_model: ClassModel) -> Model:
    scenes = _generate_soundscapes(np.random.default_rng([_SEED, 2]), name, 40, True)
    curve = compute_validation_curve((class_model, scene) for scene in scenes)
    profile, factor = class_model.profile, RECIPES[name].rate_factor
    profile = replace(
        profile,
        rate_hz=factor * profile.rate_hz,
        frame_samples=factor * profile.frame_samples,
        hop_samples=factor * profile.hop_samples,
        fft_size=factor * profile.fft_size,
    )
    validation = summarize_validation(curve, class_model.threshold)
    return Model(
        (replace(class_model, profile=profile, validation=validation),),
        name,
        {"audio": "simulated", "seed": _SEED},
    )


def build_model(name: str) -> Model:
    _logger.info("%s: fitting the shape stage", name)
    shape_model = fit_shape_stage(name)
    _logger.info("%s: fitting the context stage", name)
    table = simulate_candidates(name, shape_model)
    return finish_model(name, fit_context_stage(RECIPES[name], shape_model, table))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for path in map(Path, sys.argv[1:]):
        save_model(build_model(path.stem), path)
