import zipfile
from dataclasses import replace

import pytest

from tests.support.audio import run_detector
from tests.support.buoy import FROM_PIPE, finish_run, read_logged_events, start_run, write_samples
from tests.support.models import RIGHT_WHALE_MODEL, SMALL_MODEL, relabel_model
from tests.support.polling import wait_until
from upcall import signing
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Fault
from upcall.buoy.model_store import history
from upcall.buoy.model_store.installer import install_models, load_active_model, load_verified_model
from upcall.buoy.status import query_runtime_status
from upcall.denoising import Denoiser
from upcall.errors import ModelError
from upcall.model.archive import load_model, save_model, sign_model
from upcall.model.native_library import get_host_target
from upcall_train.compiler.compiler import compile_model


@pytest.fixture(scope="module")
def compiled(other_model):
    return compile_model(other_model, ["native"])


@pytest.fixture
def write_model(tmp_path):
    def write_file(model):
        save_model(model, tmp_path / "other.upcall")
        return tmp_path / "other.upcall"

    return write_file


def load_checked_model(state):
    model, errors = load_active_model(state)
    assert not errors
    return model


def test_native_code_needs_a_trusted_key(cli, state, compiled, write_model, tmp_path, monkeypatch):
    path = write_model(compiled)
    monkeypatch.setenv("UPCALL_HOME", str(tmp_path / "buoy-keys"))
    rejected = cli("install", state.directory, path, check=False)
    assert (
        rejected.returncode,
        f"upcall trust {compiled.signature.public_key}" in rejected.stderr,
    ) == (1, True)
    assert load_checked_model(state).name == "right-whale"
    assert "tables only" in cli("install", state.directory, path, "--tables").stderr
    signing.add_trusted_key(compiled.signature.public_key)
    assert load_checked_model(state).backend == "tables"
    assert "native code" in cli("install", state.directory, path).stderr
    assert (load_checked_model(state).id, load_checked_model(state).backend) == (
        compiled.id,
        "native",
    )


def test_unsigned_model_is_stored_without_its_code(state, compiled, write_model):
    install_models(state, [load_verified_model(write_model(replace(compiled, signature=None)))])
    assert load_checked_model(state).id == compiled.id
    assert [load_model(path).targets for path in state.models.glob("*.upcall")] == [[]]


def test_changed_file_or_another_target_is_rejected(compiled, write_model):
    path = write_model(compiled)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("note.txt", "added later")
    with pytest.raises(ModelError, match="does not match its signature"):
        load_verified_model(path)
    other_target = sign_model(replace(compiled, libraries={"armv7": b"code"}))
    with pytest.raises(ModelError, match=f"--target {get_host_target()}"):
        load_verified_model(write_model(other_target))


def test_model_that_fails_is_never_made_active(state, other_model):
    install_models(state, [other_model])
    before = sorted(state.models.iterdir()), history.read_history(state)
    (class_model,) = other_model.classes
    corrupt = replace(
        class_model, trees=replace(class_model.trees, base_margin=class_model.trees.base_margin + 1)
    )
    with pytest.raises(ModelError, match="test vectors"):
        install_models(state, [replace(other_model, classes=(corrupt,))])
    with pytest.raises(ModelError, match="too low"):
        install_models(state, [replace(other_model, name="high")], rate_hz=100)
    slow = replace(class_model, denoiser=Denoiser("eemd"))
    with pytest.raises(ModelError, match=r"(?i)eemd"):
        install_models(state, [replace(other_model, classes=(slow,))])
    assert (sorted(state.models.iterdir()), history.read_history(state)) == before


def test_rollback_undoes_one_install_at_a_time(cli, state, other_model):
    for name in ("first", "second", "second"):
        install_models(state, [replace(other_model, name=name)])
    assert "first" in cli("rollback", state.directory).stderr
    assert history.roll_back_models(state) == load_checked_model(state).name == "right-whale"
    with pytest.raises(ModelError, match="no earlier model"):
        history.roll_back_models(state)
    assert not list(state.models.glob("*.upcall"))


def test_corrupt_model_file_falls_back_to_the_previous_one(cli, state, other_model, wav, audio):
    install_models(state, [other_model])
    (path,) = state.models.glob("*.upcall")
    path.write_bytes(path.read_bytes()[:5000])
    cli("run", state.directory, "--source", wav)
    assert read_logged_events(state) == run_detector("right-whale", audio) != []
    assert Fault.MODEL_FAILED in Log(state).read_last_health().faults
    assert load_active_model(state)[0].name == "right-whale"


def test_running_buoy_applies_install_and_rollback_without_gap(state, compiled, audio, expected):
    first_model = install_models(state, [load_model(RIGHT_WHALE_MODEL)])
    thirds = audio.reshape(3, -1)
    options = [*FROM_PIPE, "--start", "2027-01-01", "--threshold", first_model.thresholds["upcall"]]
    with start_run(state, *options) as process:
        write_samples(process, thirds[0])
        wait_until(lambda: Log(state).sum_analysed_s() > 25)
        install_models(state, [compiled])
        wait_until(lambda: query_runtime_status(state).backend == "native")
        write_samples(process, thirds[1])
        wait_until(lambda: Log(state).sum_analysed_s() > 65)
        history.roll_back_models(state)
        wait_until(lambda: query_runtime_status(state).model == first_model.id)
        write_samples(process, thirds[2])
        assert finish_run(process) == 0
    assert read_logged_events(state) == expected
    effort = Log(state).read_effort()
    assert [span.model for span in effort] == [first_model.id, compiled.id, first_model.id]
    assert Log(state).sum_analysed_s() == pytest.approx(120)


def test_set_of_models_is_installed_and_rolled_back_together(cli, state, tmp_path):
    for label in ("fin", "sei"):
        save_model(relabel_model(SMALL_MODEL, label), tmp_path / f"{label}.upcall")
    cli("install", state.directory, "right-whale", tmp_path / "fin.upcall", tmp_path / "sei.upcall")
    assert load_checked_model(state).labels == ["upcall", "fin", "sei"]
    rejected = cli(
        "install", state.directory, tmp_path / "fin.upcall", "right-whale", SMALL_MODEL, check=False
    )
    assert "2 classes labelled 'upcall'" in rejected.stderr
    assert load_checked_model(state).labels == ["upcall", "fin", "sei"]
    state.installed.write_text("{")
    assert sorted(load_active_model(state)[0].labels) == ["fin", "sei"]
    cli("install", state.directory, "right-whale")
    cli("rollback", state.directory)
    assert sorted(load_checked_model(state).labels) == ["fin", "sei"]


def test_model_for_a_higher_rate_falls_back_or_is_skipped(cli, state, wav, audio):
    dolphin = relabel_model(SMALL_MODEL, "dolphin", rate_hz=48_000)
    install_models(state, [dolphin])
    cli("run", state.directory, "--source", wav)
    assert read_logged_events(state) == run_detector("right-whale", audio) != []
    assert Fault.MODEL_FAILED in Log(state).read_last_health().faults
    install_models(state, [dolphin, load_model()])
    assert (
        cli("run", state.directory, "--source", wav).stderr.count("not analysed for dolphin") == 1
    )
    assert list(Log(state).read_last_effort().thresholds) == ["upcall"]
