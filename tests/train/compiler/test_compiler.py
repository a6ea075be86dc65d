import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import onnxruntime
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import generate_sweeps, run_detector
from tests.support.models import SMALL_MODEL, make_replacer, rewrite_member
from upcall import load_model, signing
from upcall.errors import ModelError
from upcall.model.archive import save_model, sign_model
from upcall.model.native_library import get_host_target
from upcall.model.tree_ensemble import SPLIT_DTYPE, compute_sigmoid
from upcall_train.compiler.compiler import compile_model
from upcall_train.compiler.lowering import generate_boundary_rows, load_booster, lower_booster
from upcall_train.compiler.onnx_export import convert_to_onnx


@settings(max_examples=12)
@given(st.integers(1, 8), st.integers(1, 20), st.integers(1, 9))
def test_tables_and_onnx_match_xgboost_at_thresholds_and_on_nan(depth, trees, features):
    rng = np.random.default_rng(depth)
    rows = rng.normal(size=(400, features)).astype(np.float32)
    is_call = rows.sum(1) + rng.normal(size=400) > 0.7
    rows[rng.random(rows.shape) < 0.1] = np.nan
    options = {"objective": "binary:logistic", "max_depth": depth, "nthread": 1}
    booster = xgboost.train(options, xgboost.DMatrix(rows, is_call), trees)
    ensemble = lower_booster(booster)
    rows = np.vstack([rows, generate_boundary_rows(ensemble, 400)])
    expected = booster.inplace_predict(rows)
    np.testing.assert_allclose(compute_sigmoid(ensemble.predict_margins(rows)), expected, atol=1e-6)
    session = onnxruntime.InferenceSession(convert_to_onnx(ensemble))
    np.testing.assert_allclose(session.run(None, {"features": rows})[1][:, 1], expected, atol=1e-5)


def test_boundary_rows_include_thresholds_neighbours_and_nan():
    ensemble = load_model(SMALL_MODEL).classes[0].trees
    root = np.frombuffer(ensemble.splits, SPLIT_DTYPE)[1]
    values = generate_boundary_rows(ensemble, 2000)[:, root["feature"] % ensemble.feature_count]
    neighbours = np.nextafter(root["threshold"], np.float32([-np.inf, np.inf]))
    assert {root["threshold"], *neighbours} <= set(values)
    assert np.isnan(values).any()


@pytest.fixture(scope="module")
def compiled(tmp_path_factory, cli):
    directory = tmp_path_factory.mktemp("compiled")
    cli("compile", SMALL_MODEL, "-o", directory / "fast.upcall", "--onnx", directory / "onnx")
    return directory / "fast.upcall"


def test_native_code_matches_xgboost_and_gives_the_same_events(compiled):
    model, samples = load_model(compiled), generate_sweeps([4, 11], 60)
    assert (model.backend, model.id) == ("native", load_model(SMALL_MODEL).id)
    ensemble = model.classes[0].trees
    rows = generate_boundary_rows(ensemble, 500)
    actual = compute_sigmoid(ensemble.predict_margins(rows))
    np.testing.assert_allclose(actual, load_booster(ensemble).inplace_predict(rows), atol=1e-6)
    assert run_detector(model, samples, threshold=0) == run_detector(
        SMALL_MODEL, samples, threshold=0
    )
    assert (compiled.parent / "onnx" / "0-trees.onnx").read_bytes() == model.onnx["0-trees.onnx"]


def test_native_code_is_loaded_only_after_its_key_is_trusted(tmp_path, monkeypatch, cli):
    marker_path = tmp_path / "loaded"
    source = "#include <stdio.h>\n"
    source += f'__attribute__((constructor)) void f() {{ fopen("{marker_path}", "w"); }}'
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "x.so"]
    subprocess.run(command, input=source, text=True, check=True)
    libraries = {get_host_target(): (tmp_path / "x.so").read_bytes()}
    save_model(
        sign_model(replace(load_model(SMALL_MODEL), libraries=libraries)), tmp_path / "x.upcall"
    )
    untrusted_key = signing.get_public_key()
    monkeypatch.setenv("UPCALL_HOME", str(tmp_path / "keys"))
    assert "runs_from: tables" in cli("info", tmp_path / "x.upcall").stdout
    assert compile_model(tmp_path / "x.upcall").libraries != libraries
    assert not marker_path.exists()
    cli("trust", untrusted_key)
    cli("info", tmp_path / "x.upcall", check=False)
    assert marker_path.exists()


def test_file_changed_after_signing_runs_from_its_tables(compiled, tmp_path):
    rewrite = partial(rewrite_member, compiled, tmp_path / "changed.upcall")
    for write_altered_model in (
        lambda: rewrite(f"native/{get_host_target()}", lambda code: code + b"\0"),
        lambda: rewrite("manifest.json", make_replacer(b'"seed": 0', b'"seed": 1')),
    ):
        model = load_model(write_altered_model())
        assert (model.backend, model.signature) == ("tables", None)


def test_library_that_differs_from_xgboost_is_rejected(monkeypatch):
    from upcall_train.compiler import compiler

    source = compiler.generate_c_source(load_model(SMALL_MODEL)).replace(
        "threshold > imputed", "threshold >= imputed"
    )
    monkeypatch.setattr(compiler, "generate_c_source", lambda _: source)
    with pytest.raises(ModelError, match="differs from XGBoost"):
        compile_model(SMALL_MODEL)


def test_missing_compiler_is_reported(tmp_path, monkeypatch, cli):
    monkeypatch.setenv("CC", "no-such-compiler")
    process = cli("compile", SMALL_MODEL, "-o", tmp_path / "out.upcall", check=False)
    assert (process.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "no C compiler" in process.stderr


def test_onnx_graphs_are_built_only_on_request():
    assert compile_model(SMALL_MODEL).onnx == {}


def test_split_between_missing_and_present_values_is_lowered_exactly():
    rng = np.random.default_rng(0)
    rows, is_missing = rng.normal(size=(400, 2)).astype(np.float32), rng.random(400) < 0.5
    rows[is_missing, 0] = np.nan
    # Under this constraint XGBoost makes the split with a threshold of minus infinity.
    parameters = {"objective": "binary:logistic", "monotone_constraints": (-1, 0)}
    booster = xgboost.train(parameters, xgboost.DMatrix(rows, is_missing), 8)
    expected = booster.inplace_predict(rows, predict_type="margin")
    np.testing.assert_allclose(lower_booster(booster).predict_margins(rows), expected, atol=1e-5)
