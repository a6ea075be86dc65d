import upcall
from tests.support.labelled_audio import create_sweep, write_calls, write_train_and_test
from upcall.model.archive import save_model
from upcall.model.model import Model
from upcall_train import evaluate, train


def test_matching_builtin_is_selected_as_base(simulated):
    assert train(simulated).classes[0].species == "right-whale"


def test_dense_calls_do_not_select_unrelated_builtin(tmp_path):
    [class_model] = train(
        write_calls(tmp_path / "x", 2000, {"x": create_sweep(500, 700, 0.8)}, 5, spacing=1.3)
    ).classes
    assert not class_model.species
    assert 400 < class_model.profile.low_hz < class_model.profile.high_hz < 800


def test_call_free_audio_reduces_false_alarms_of_base(tmp_path, simulated):
    local_sound = {"x": create_sweep(135, 215, 0.7)}
    train_directory, test_directory = write_train_and_test(tmp_path, 2000, local_sound, count=40)
    (train_directory / "labels.csv").unlink()
    adapted = train(train_directory, base="right-whale")
    assert len(upcall.detect(test_directory, adapted)) < len(upcall.detect(test_directory)) / 4
    # The local sound is within the range of real calls, so recall must fall somewhat.
    assert evaluate(simulated, adapted).figures["upcall"]["recall"] > 0.6


def test_base_is_kept_without_significant_gain(simulated, tmp_path):
    save_model(train(simulated, base="right-whale"), tmp_path / "m")
    assert upcall.detect(simulated, tmp_path / "m") == upcall.detect(simulated, "right-whale")


def test_base_class_without_labelled_audio_is_unchanged(simulated):
    classes = tuple(upcall.load_model(name).classes[0] for name in ("right-whale", "fin"))
    assert train(simulated, base=Model(classes)).classes[1] == classes[1]
