"""Time each way to score the built-in trees: python -m tests.benchmarks.trees [DATA]

The rows are those that pass the gate. `Detector` pays no Python call per row. TL2cgen is
included if it is installed (pip install tl2cgen); building its two libraries takes two minutes.
"""

import sys
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np
import treelite

from tests.benchmarks.baselines import create_onnx_session
from tests.benchmarks.harness import Workload, compare_timings, load_benchmark_audio
from upcall import load_model
from upcall.detection.feature_extractor import compute_window_features
from upcall.model.tree_ensemble import TOLERANCE, NativeFunction, compute_sigmoid
from upcall_ext import kernels
from upcall_train.compiler.compiler import compile_model
from upcall_train.compiler.lowering import load_booster
from upcall_train.compiler.onnx_export import convert_to_onnx

# TL2cgen marks a missing value by the integer -1, and adds its prediction to the result.
_ADAPTER = """
float one_row(const float *row) {{
    union Entry entries[{features}];
    float margin = 0;
    for (int i = 0; i < {features}; i++)
        entries[i] = row[i] == row[i] ? (union Entry){{.fvalue = row[i]}} : (union Entry){{-1}};
    predict(entries, 1, &margin);
    return margin;
}}
"""


def select_gated_rows(class_model, samples):
    """Return the feature rows of `samples` that pass the gate."""
    _, rows = compute_window_features(samples, class_model.profile)
    return rows[class_model.gate.predict_margins(rows) >= class_model.gate_cut]


def compile_trees(model):
    """Return the first class's main ensemble, running from a native library."""
    return compile_model(model).classes[0].trees


def compile_with_tl2cgen(ensemble, directory, annotate_on=None):
    """Return `ensemble` running from a library that TL2cgen generates and builds."""
    import tl2cgen

    model, settings = treelite.frontend.from_xgboost(load_booster(ensemble)), {}
    directory.mkdir()
    if annotate_on is not None:
        settings["annotate_in"] = str(directory / "branches.json")
        tl2cgen.annotate_branch(model, tl2cgen.DMatrix(annotate_on), settings["annotate_in"])
    tl2cgen.generate_c_code(model, directory, settings)
    with (directory / "main.c").open("a") as source:
        source.write(_ADAPTER.format(features=ensemble.feature_count))
    library = Path(tl2cgen.create_shared("gcc", directory, nthread=1)).read_bytes()
    return replace(ensemble, native=NativeFunction(library, "one_row"))


def create_tree_workload(ensemble, rows, reference):
    """Score `rows` with one Python call each, after checking the scores against `reference`."""
    actual, expected = (compute_sigmoid(e.predict_margins(rows)) for e in (ensemble, reference))
    assert np.abs(actual - expected).max() <= TOLERANCE
    tables, margin = ensemble.get_tables(), np.empty(1, np.float32)
    predict_margins, single_rows = kernels.trees.predict_margins, list(rows[:, None])
    return Workload(
        len(rows), lambda: [predict_margins(tables, row, margin) for row in single_rows]
    )


def create_onnx_workload(ensemble, rows):
    session = create_onnx_session(convert_to_onnx(ensemble))
    inputs = [{"features": row[None]} for row in rows]
    return Workload(len(rows), lambda: [session.run(["probabilities"], feed) for feed in inputs])


def create_batch_workload(ensemble, rows):
    return Workload(len(rows), lambda: ensemble.predict_margins(rows))


def create_onnx_batch_workload(ensemble, rows):
    session = create_onnx_session(convert_to_onnx(ensemble))
    return Workload(len(rows), lambda: session.run(["probabilities"], {"features": rows}))


def main(data=None):
    model = load_model()
    reference = model.classes[0].trees
    rows = select_gated_rows(model.classes[0], load_benchmark_audio(data))
    ensembles = {"The library of `upcall compile`": compile_trees(model), "Tables": reference}
    if find_spec("tl2cgen"):
        with tempfile.TemporaryDirectory() as directory:
            for name, annotation_rows in {"annotated": rows, "plain": None}.items():
                compiled = compile_with_tl2cgen(reference, Path(directory, name), annotation_rows)
                ensembles[f"TL2cgen, {name}"] = compiled
    workloads = {
        name: (
            create_tree_workload(ensemble, rows, reference),
            create_batch_workload(ensemble, rows),
        )
        for name, ensemble in ensembles.items()
    }
    workloads["ONNX Runtime"] = (
        create_onnx_workload(reference, rows),
        create_onnx_batch_workload(reference, rows),
    )
    speeds = compare_timings(*chain.from_iterable(workloads.values()), rounds=50)
    print(f"{reference.tree_count} trees of depth {reference.depth}, {len(rows):,} rows\n")
    print("| Back end | µs per row, one call per row | One call for all rows |\n|---|---|---|")
    for name, single, batch in zip(workloads, speeds[::2], speeds[1::2], strict=True):
        print(f"| {name} | {1e6 / single:.2f} | {1e6 / batch:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
