"""Check a set of models and make it the active one."""

import os
import time
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256

import numpy as np

from upcall.buoy.model_store import history
from upcall.buoy.state import State
from upcall.detection.detector import Detector, select_classes, warn_of_skipped_classes
from upcall.errors import ModelError, UpcallError
from upcall.model.archive import SIGNATURE_NAME, load_model, write_model_file
from upcall.model.catalog import DEFAULT_MODEL, ModelName, resolve_model_path
from upcall.model.model import Model, combine_models
from upcall.model.native_library import get_host_target

_MAX_STEM_LENGTH = 48
_SMOKE_TEST_S = 30


def load_verified_model(name: ModelName) -> Model:
    """Load a model whose signature, if any, is valid, trusted and covers code for this machine."""
    model = load_model(name)
    remedy = "or install with --tables"
    if not model.signature:
        with zipfile.ZipFile(resolve_model_path(name)) as archive:
            if SIGNATURE_NAME in archive.namelist():
                raise ModelError(f"{model.name} does not match its signature: compile it again")
    elif not model.signature.is_trusted:
        raise ModelError(
            f"{model.name} is signed by a key that is not trusted here: if `upcall key` on the "
            f"signer's machine prints it, run `upcall trust {model.signature.public_key}`, {remedy}"
        )
    elif model.targets and get_host_target() not in model.targets:
        raise ModelError(
            f"{model.name} is compiled for {', '.join(model.targets)}: "
            f"compile it with --target {get_host_target()}, {remedy}"
        )
    return model


def install_models(state: State, models: Sequence[Model], rate_hz: int | None = None) -> Model:
    """Store the models, check that the stored copies work together, and then activate them all."""
    models = [model if model.signature else model.strip_native_code() for model in models]
    name, model_set = combine_models(models).name, list(map(_choose_entry_name, models))
    with history.edit_history(state) as sets:
        try:
            _write_models(state, models, model_set)
            del models  # Frees them before their copies are loaded, unless the caller keeps them.
            stored = _load_for_detection(state, model_set)
            _run_smoke_test(stored, rate_hz)
        except UpcallError as error:
            for entry in set(model_set).difference(*sets):
                (state.models / entry).unlink(missing_ok=True)
            raise ModelError(f"{name} was not installed: {error}") from error
        if sets[0] != model_set:
            sets.insert(0, model_set)
    return stored


def _write_models(state: State, models: Sequence[Model], model_set: history.ModelSet) -> None:
    now_ns = time.time_ns()
    for model, entry in zip(models, model_set, strict=True):
        if entry != DEFAULT_MODEL:
            write_model_file(model, state.models / entry)
            os.utime(state.models / entry, ns=(now_ns, now_ns))  # See read_usable_history.


def _choose_entry_name(model: Model) -> str:
    if model.name == DEFAULT_MODEL and not model.signature:
        with suppress(ModelError):
            if model.id == load_model(DEFAULT_MODEL).id:
                return DEFAULT_MODEL
    digest = sha256(model.id.encode() + (model.signature.value if model.signature else b""))
    return f"{model.name[:_MAX_STEM_LENGTH]}-{digest.hexdigest()[:8]}.upcall"


def _run_smoke_test(model: Model, rate_hz: int | None) -> None:
    """Run noise through the whole detector, at the buoy's rate if that is known."""
    for class_model in model.classes:
        if class_model.denoiser and class_model.denoiser.buoy_error_message:
            raise ModelError(class_model.denoiser.buoy_error_message)
    rate_hz = rate_hz or model.min_rate_hz
    detector = Detector(model, rate_hz, threshold=0, quiet=True)
    second = np.sin(np.arange(rate_hz, dtype=np.float32) ** 2)
    for _ in range(_SMOKE_TEST_S):
        detector.feed(second)
    detector.finish()


def load_active_model(state: State, rate_hz: int | None = None) -> tuple[Model, list[str]]:
    """Return the newest installed set that works at `rate_hz`, and the errors of newer ones.

    The history is not changed, so a set that fails only for now is tried again at the next start.
    """
    sets, history_error = history.read_usable_history(state)
    errors = [history_error] if history_error else []
    for model_set in [*sets, [DEFAULT_MODEL]]:
        try:
            model = _load_for_detection(state, model_set)
            if rate_hz:
                select_classes(model, rate_hz)
        except (UpcallError, OSError) as error:
            errors.append(str(error))
            continue
        if rate_hz:
            warn_of_skipped_classes(model, rate_hz)
        return model, errors
    raise ModelError(errors[0])


def _load_for_detection(state: State, model_set: history.ModelSet) -> Model:
    paths = history.locate_models(state, model_set)
    return combine_models([_strip_for_detection(load_model(path)) for path in paths])


def _strip_for_detection(model: Model) -> Model:
    """Drop the XGBoost and ONNX models, test vectors and other targets' code: most of the file."""
    classes = tuple(each.replace_ensembles(booster=b"", vectors=b"") for each in model.classes)
    return replace(model, classes=classes, onnx={}, libraries={})
