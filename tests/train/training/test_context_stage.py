from dataclasses import replace

import numpy as np

from tests.support.labelled_audio import (
    create_sweep,
    write_calls,
    write_recording,
)
from upcall_train import evaluate, train


def write_bouts(directory, seed):
    """Write labelled bouts at a 12 s interval, and the same sound unlabelled at random times."""
    rng, pulse, sounds = np.random.default_rng(seed), create_sweep(26, 18, 1), []
    for start_s in range(20, 9600, 800):
        sounds += [(start_s + 12 * index, pulse, "x", 0.4) for index in range(25)]
        times_s = start_s + 340 + np.cumsum(rng.uniform(5, 30, 20))
        sounds += [(time_s, pulse, None, 0.4) for time_s in times_s if time_s < start_s + 770]
    return write_recording(directory, 100, 9700, sounds, seed)


def test_context_stage_separates_regular_from_irregular_pulses(tmp_path):
    model = train(write_bouts(tmp_path / "train", 0), augment=False)
    without_context = replace(model, classes=(replace(model.classes[0], context=None),))
    test_directory = write_bouts(tmp_path / "test", 1)
    precision, precision_without_context = (
        evaluate(test_directory, candidate).figures["x"]["average_precision"]
        for candidate in (model, without_context)
    )
    assert precision > precision_without_context + 0.05


def test_context_stage_is_omitted_without_gain(tmp_path):
    directory = write_calls(tmp_path / "x", 100, {"x": create_sweep(26, 18, 1)}, 60, spacing=12)
    assert train(directory, augment=False).classes[0].context is None
