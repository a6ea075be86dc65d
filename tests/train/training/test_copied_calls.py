from tests.support.labelled_audio import create_sweep, write_calls
from upcall import load_model
from upcall_train import simulate
from upcall_train.simulation.recordings import contains_copied_calls


def test_copied_calls_give_no_validation_figures(tmp_path, cli):
    original = write_calls(tmp_path / "original", 100, {"x": create_sweep(26, 18, 1)}, count=1)
    simulate(tmp_path / "copies", calls=original, minutes=5)
    process = cli("train", tmp_path / "copies", "-o", tmp_path / "m", "--no-augment")
    assert load_model(tmp_path / "m").classes[0].validation == {}
    assert "precision" not in process.stdout
    assert "out of fold" not in process.stderr
    assert "copies of the same calls" in process.stderr


def test_synthesized_calls_are_not_marked_as_copies(simulated):
    assert not contains_copied_calls(simulated / "simulated-0001.wav")
