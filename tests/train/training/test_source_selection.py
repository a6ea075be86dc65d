import shutil

import pytest

from tests.support.labelled_audio import create_sweep, write_calls, write_recording
from upcall.errors import LabelError
from upcall_train import evaluate, train
from upcall_train.training import class_preparation

LOW_CALL, HIGH_CALL = create_sweep(26, 18, 1), create_sweep(1000, 1500, 0.8)


def test_each_class_is_trained_at_the_rate_of_its_own_recordings(tmp_path):
    low = write_calls(tmp_path / "low", 100, {"low": LOW_CALL})
    high = write_calls(tmp_path / "high", 4000, {"high": HIGH_CALL})
    high_class, low_class = train([low, high], augment=False).classes
    assert high_class.profile.high_hz > 1400
    assert low_class.profile.rate_hz == 100
    assert min(high_class.validation["f1"], low_class.validation["f1"]) > 0.9


def test_directory_of_another_class_contributes_only_its_labelled_calls(tmp_path):
    up, down = create_sweep(500, 700, 0.8), create_sweep(700, 500, 0.8)
    write_calls(tmp_path / "data" / "up", 2000, {"up": up})
    sounds = [(3 + 6 * i, *((down, "down") if i % 3 == 0 else (up, None)), 1) for i in range(48)]
    directory = write_recording(tmp_path / "data" / "down", 2000, 295, sounds)
    (directory / "labels.csv").rename(directory / "Labels.CSV")
    model = train(tmp_path / "data", augment=False)
    assert model.classes[1].validation["precision"] > 0.9
    mixed = write_calls(tmp_path / "test", 2000, {"up": up, "down": down}, seed=1)
    assert evaluate(mixed, model).figures["up"]["f1"] > 0.9


def test_recording_with_low_rate_is_reported_and_does_not_limit_band(tmp_path, caplog):
    directory = write_calls(tmp_path / "x", 4000, {"x": HIGH_CALL})
    low_rate = write_recording(tmp_path / "noise", 2000, 30, [])
    shutil.copy(low_rate / "a.wav", directory / "low-rate.wav")
    assert train(directory, augment=False).classes[0].profile.high_hz > 1400
    assert "low-rate.wav" in caplog.text


def test_error_in_last_class_precedes_fitting(tmp_path, monkeypatch):
    valid = write_calls(tmp_path / "a", 100, {"a": LOW_CALL})
    invalid = write_calls(tmp_path / "z", 100, {"z": create_sweep(26, 18, 400)}, 5, spacing=2)
    monkeypatch.setattr(
        class_preparation, "choose_profile", lambda *_: pytest.fail("fitting began")
    )
    with pytest.raises(LabelError, match="'z'"):
        train([valid, invalid])
