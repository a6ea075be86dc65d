"""The package as users install it: from a wheel, unpinned, outside the checkout."""

import subprocess
import sys
import zipfile

import pytest

from tests.support.processes import ROOT

PACKAGE_ROOTS = ("ext", "edge", "train", "firmware_bridge")
WORKSTATION_PACKAGES = {"xgboost", "xgboost-cpu", "treelite", "scipy", "matplotlib"}


def run_command(*command, cwd, check=True):
    process = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert not check or process.returncode == 0, process.stderr
    assert "Warning:" not in process.stderr
    return process


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, which must therefore be complete."""
    directory = tmp_path_factory.mktemp("dist")
    command = [sys.executable, "-m", "build", "--outdir", directory, ROOT]
    subprocess.run(command, capture_output=True, check=True)
    [path] = directory.glob("*.whl")
    return path


def test_wheel_contains_every_tracked_package_file(wheel):
    tracked = run_command("git", "ls-files", *PACKAGE_ROOTS, cwd=ROOT).stdout.splitlines()
    expected = {
        name
        for name in (path.partition("/")[2] for path in tracked)
        if name.startswith("upcall") and not name.endswith((".pyx", ".pxd"))
    }
    assert "upcall_train/review/static/icon.svg" in expected
    with zipfile.ZipFile(wheel) as archive:
        assert expected - set(archive.namelist()) == set()


@pytest.mark.parametrize("version", ["3.13", "3.15"])
def test_wheel_runs_without_and_with_train_extra(
    version, wheel, require_dependency, tmp_path, simulated
):
    def run_in_directory(*command, check=True):
        return run_command(*command, cwd=tmp_path, check=check)

    run_in_directory(require_dependency(f"python{version}"), "-m", "venv", "venv")
    run_in_directory("venv/bin/pip", "install", wheel)
    assert not WORKSTATION_PACKAGES & set(
        run_in_directory("venv/bin/pip", "list").stdout.lower().split()
    )
    assert len(run_in_directory("venv/bin/upcall", "detect", simulated).stdout.splitlines()) > 15
    recording = min(simulated.glob("*.wav"))
    run_in_directory("venv/bin/upcall", "run", "state", "--source", recording)
    assert len(run_in_directory("venv/bin/upcall", "log", "state").stdout.splitlines()) > 15
    assert "review" in run_in_directory("venv/bin/upcall", "--help").stdout
    rejected = run_in_directory(
        "venv/bin/upcall", "train", simulated, "-o", "model.upcall", check=False
    )
    assert "pip install '.[train]'" in rejected.stderr

    rejected = run_in_directory("venv/bin/upcall", "serve", "store", check=False)
    assert "pip install '.[serve]'" in rejected.stderr
    run_in_directory("venv/bin/pip", "install", "--only-binary=:all:", f"{wheel}[serve]")
    assert "xgboost" not in run_in_directory("venv/bin/pip", "list").stdout
    run_in_directory("venv/bin/python", "-c", "import upcall_train.shore.server")

    run_in_directory("venv/bin/pip", "install", "--only-binary=:all:", f"{wheel}[train]")
    run_in_directory("venv/bin/upcall", "demo")
    rejected = run_in_directory(
        "venv/bin/upcall", "compile", "right-whale", "-o", "m.upcall", "--onnx", "onnx", check=False
    )
    assert "pip install '.[onnx]'" in rejected.stderr
