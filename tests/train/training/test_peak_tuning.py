import numpy as np
import pytest

from tests.support.labelled_audio import create_sweep, write_recording
from upcall_train import evaluate, train


def write_echoed_calls(directory, seed):
    """Write calls that are each followed by two labelled echoes, which may overlap them."""
    rng, call, sounds = np.random.default_rng(seed), create_sweep(260, 130, 1), []
    for start_s in range(4, 240, 12):
        delay_s = rng.uniform(0.45, 1.1)
        sounds += [(start_s + index * delay_s, call, "x", 0.7**index) for index in range(3)]
    return write_recording(directory, 1000, 245, sounds, seed)


@pytest.mark.parametrize("seed", [0, 2])
def test_overlapping_echoes_are_detected_separately(tmp_path, seed):
    model = train(write_echoed_calls(tmp_path / "train", seed), augment=False)
    figures = evaluate(write_echoed_calls(tmp_path / "test", seed + 1), model).figures["x"]
    assert figures["average_precision"] > 0.95
