import shutil

import pytest
import soundfile

from tests.support.labelled_audio import create_sweep, write_calls, write_recording
from upcall_train import evaluate, train
from upcall_train.dataset.loader import load_dataset

CALL_TYPES = {"x": create_sweep(26, 18, 1)}


def test_copied_directory_does_not_change_training_or_evaluation(tmp_path, caplog):
    original = write_calls(tmp_path / "original", 100, CALL_TYPES)
    directories = [original, shutil.copytree(original, tmp_path / "backup")]
    model = train(directories, augment=False)
    assert "backup/a.wav is excluded" in caplog.text
    assert model.trained_on == train(original, augment=False).trained_on
    assert model.classes[0].validation["calls"] == 16
    assert evaluate(directories, model).figures == evaluate(original, model).figures


def test_labels_of_copies_are_merged(tmp_path):
    directory = write_recording(tmp_path / "x", 100, 30, [])
    soundfile.write(directory / "b.flac", *soundfile.read(directory / "a.wav", dtype="int16"))
    (directory / "labels.csv").write_text(
        "file,start_s,end_s\na.wav,1,2\na.wav,5,6\nb.flac,5.2,6.2\nb.flac,9,10\n"
    )
    [recording] = load_dataset(directory).recordings
    assert [call.start_s for call in recording.calls] == pytest.approx([1, 5.1, 9])


def test_call_free_copies_count_once(tmp_path):
    directory = write_recording(tmp_path / "x", 100, 30, [])
    (directory / "labels.csv").unlink()
    shutil.copy(directory / "a.wav", directory / "b.wav")
    [recording] = load_dataset(directory, need_calls=False).recordings
    assert recording.reviewed == [(0, 30)]


def test_copies_in_directories_of_different_classes_stay_separate(tmp_path):
    directories = [write_calls(tmp_path / name, 100, {name: CALL_TYPES["x"]}) for name in "xy"]
    recordings = load_dataset(directories).recordings
    assert [{call.label for call in r.calls} for r in recordings] == [{"x"}, {"y"}]
