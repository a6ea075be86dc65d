import shutil

import numpy as np
import soundfile

from upcall_train import evaluate


def test_channel_with_the_calls_is_selected(tmp_path, simulated):
    samples = soundfile.read(simulated / "simulated-0001.wav")[0]
    noise = np.random.default_rng(0).normal(0, 0.01, len(samples))
    soundfile.write(tmp_path / "simulated-0001.wav", np.c_[noise, samples], 2000)
    shutil.copy(simulated / "labels.csv", tmp_path)
    assert evaluate(tmp_path).figures == evaluate(simulated).figures
