"""Compile a model's trees to native libraries."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from upcall.errors import ModelError
from upcall.model import native_library
from upcall.model.archive import ModelSources, load_model, sign_model
from upcall.model.model import Model
from upcall.model.tree_ensemble import TreeEnsemble, compute_sigmoid
from upcall.util.extras import require_extra
from upcall_train.compiler.c_codegen import generate_c_source
from upcall_train.compiler.lowering import load_booster, lower_booster
from upcall_train.compiler.onnx_export import convert_to_onnx
from upcall_train.compiler.xgboost_check import Rows, check_against_xgboost

CROSS_TARGETS = {
    "aarch64": ["-target", "aarch64-linux-gnu.2.28"],
    "armv7": ["-target", "arm-linux-gnueabihf.2.28", "-mcpu=cortex_a7"],
}
_FLAGS = ["-O3", "-shared", "-fPIC", "-ffp-contract=off", "-fno-trapping-math", "-s"]


def build_library(source: str, target: str) -> bytes:
    if target == native_library.get_host_target():
        compiler = shlex.split(os.environ.get("CC", "cc"))
    elif target in CROSS_TARGETS:
        with require_extra("cross"):
            import_module("ziglang")
        compiler = [sys.executable, "-m", "ziglang", "cc", *CROSS_TARGETS[target]]
    else:
        raise ModelError(f"target must be native, {' or '.join(CROSS_TARGETS)}, got {target!r}")
    with tempfile.TemporaryDirectory(prefix="upcall-") as directory:
        Path(directory, "model.c").write_text(source)
        command = [*compiler, *_FLAGS, "model.c", "-o", "model.so"]
        try:
            process = subprocess.run(
                command, cwd=directory, capture_output=True, text=True, check=False
            )
        except FileNotFoundError:
            raise ModelError(
                f"there is no C compiler {compiler[0]!r}: install one, or set CC"
            ) from None
        if process.returncode:
            raise ModelError(f"{compiler[0]} failed for {target}: {process.stderr.strip()[-300:]}")
        return Path(directory, "model.so").read_bytes()


def compile_model(
    model: ModelSources, targets: Sequence[str] = ("native",), onnx: bool = False
) -> Model:
    """Return the model with a library for each target, and ONNX graphs if `onnx`, signed.

    Libraries already in it are dropped, so that the user never signs another's code. A foreign
    target's C is checked here in a native build, and the library itself wherever it is loaded.
    """
    model, host = load_model(model).strip_native_code(), native_library.get_host_target()
    graphs = {}
    for index, class_model in enumerate(model.classes):
        for stage, ensemble in class_model.ensembles.items():
            lowered = lower_booster(load_booster(ensemble))
            if (lowered.splits, lowered.leaves) != (ensemble.splits, ensemble.leaves):
                raise ModelError(
                    f"{model.name}: the tree tables differ from the XGBoost model: train again"
                )
            if onnx:
                graphs[f"{index}-{stage}.onnx"] = convert_to_onnx(ensemble)
    source = generate_c_source(model)
    requested = sorted({host if target == "native" else target for target in targets})
    libraries = {target: build_library(source, target) for target in {host, *requested}}
    compiled = model.attach_library(libraries[host])
    for class_model in compiled.classes:
        for ensemble in class_model.ensembles.values():
            check_against_xgboost(
                ensemble, partial(_predict_probabilities, ensemble), "the library"
            )
    model = compiled if host in requested else model
    libraries = {target: libraries[target] for target in requested}
    return sign_model(replace(model, libraries=libraries, onnx=graphs))


def _predict_probabilities(ensemble: TreeEnsemble, rows: Rows) -> NDArray[np.float64]:
    return compute_sigmoid(ensemble.predict_margins(rows))
