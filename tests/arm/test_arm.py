"""The wheel that `make wheels` builds, and compiled models, on emulated ARM processors."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

from ext import cross_wheels
from tests.arm.emulation import prepare_python_command
from tests.arm.installed import CACHE, install_on_arm64
from tests.arm.kernel_digests import compute_digests
from tests.support.audio import RATE_HZ, generate_audio
from tests.support.tables import parse_csv
from upcall.model.archive import load_model, save_model
from upcall.model.native_library import get_symbol_name
from upcall_train.compiler.compiler import compile_model

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def arm64(require_dependency, tmp_path_factory):
    """Run the arm64 Python, with upcall installed from the wheels alone, as on a buoy."""
    require_dependency("qemu-aarch64"), require_dependency(cross_wheels.COMPILER)
    directory = tmp_path_factory.mktemp("buoy")
    python = install_on_arm64(directory)

    def run_python(*arguments):
        environment = {name: os.environ[name] for name in ("PATH", "UPCALL_HOME")}
        command = [*python, *map(str, arguments)]
        process = subprocess.run(
            command, env=environment, cwd=directory, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        return process

    return run_python


@pytest.fixture(scope="module")
def compiled():
    return compile_model(load_model(), ["aarch64", "armv7"])


def test_kernels_are_bit_identical_on_arm64(arm64, tmp_path):
    samples = generate_audio(240, range(5, 240, 10))
    samples.tofile(tmp_path / "raw")
    actual = json.loads(arm64(HERE / "kernel_digests.py", tmp_path / "raw").stdout)
    assert actual == compute_digests(samples)


@pytest.mark.parametrize("rate_hz", [RATE_HZ, 44_100])
def test_buoy_with_the_compiled_model_logs_the_same_events(arm64, cli, compiled, tmp_path, rate_hz):
    wav, model, state = tmp_path / "sea_20270101T000000Z.wav", tmp_path / "m.upcall", tmp_path / "s"
    soundfile.write(wav, generate_audio(60, range(5, 60, 10), rate_hz), rate_hz)
    save_model(compiled, model)
    assert "native code" in arm64("-m", "upcall", "install", state, model).stderr
    arm_rows = parse_csv(
        arm64("-m", "upcall", "run", state, "--source", wav, "--threshold", 0).stdout
    )
    host_rows = parse_csv(cli("detect", wav, "--threshold", 0).stdout)
    assert len(host_rows) >= 6
    assert [row | {"buoy": ""} for row in arm_rows] == host_rows


def test_armv7_code_gives_the_same_scores(require_dependency, compiled, tmp_path):
    require_dependency("qemu-arm")
    library = tmp_path / "model.so"
    library.write_bytes(compiled.libraries["armv7"])
    score = [*prepare_python_command("armhf", CACHE), HERE / "armv7_scores.py", library]
    for index, class_model in enumerate(compiled.classes):
        for stage, ensemble in class_model.ensembles.items():
            vectors = np.frombuffer(ensemble.vectors, "<f4")
            rows = vectors.reshape(-1, ensemble.feature_count + 1)[:, :-1]
            command = [*score, get_symbol_name(index, stage), str(ensemble.feature_count)]
            process = subprocess.run(command, input=rows.tobytes(), capture_output=True, check=True)
            assert process.stdout == ensemble.predict_margins(rows).tobytes() != b""
