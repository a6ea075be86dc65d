import pytest

from upcall import UpcallError, load_model
from upcall_train.demo import prepare_directory


def test_demo_trains_a_model_and_detects_six_species(tmp_path, cli):
    rows = [line.split() for line in cli("demo", "-o", tmp_path).stdout.splitlines()]
    assert load_model(tmp_path / "demo.upcall").backend == "native"
    assert next(float(row[1]) for row in rows if row[0] == "f1:") > 0.8
    recalls = {label: float(recall) for label, _, recall, _ in rows[-6:]}
    assert recalls.keys() == set(load_model("north-atlantic").labels)
    assert min(recalls.values()) > 0.5
    for name in ("detections.png", "species.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_demo_refuses_a_directory_with_other_files(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UpcallError, match="other files"):
        prepare_directory(tmp_path)
