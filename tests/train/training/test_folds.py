from itertools import pairwise

import numpy as np
import soundfile

import upcall
from tests.support.labelled_audio import CallType, write_calls
from upcall_train import train
from upcall_train.acoustics.channels import select_channels
from upcall_train.dataset.loader import load_dataset
from upcall_train.training import class_planning
from upcall_train.training.audio_cache import AudioCache
from upcall_train.training.segments import cut_segments


def test_folds_are_contiguous_and_split_no_call(simulated):
    dataset, profile = load_dataset(simulated), upcall.load_model().classes[0].profile
    audio_cache = AudioCache()
    segments = cut_segments(
        select_channels(dataset), "upcall", profile, None, audio_cache, profile.window_s
    )
    assert all(a.fold <= b.fold for a, b in pairwise(segments))
    assert {segment.fold for segment in segments if segment.calls} == {0, 1, 2, 3}
    assert sum(0 < x.start_s < x.end_s < p.duration_s for p in segments for x in p.calls) == 18
    expected = soundfile.read(dataset.recordings[0].path, dtype="float32")[0]
    np.testing.assert_array_equal(
        np.concatenate([segment.read() for segment in segments]), expected
    )
    audio_cache.close()


def test_labels_on_noise_get_low_validation_precision(tmp_path, monkeypatch):
    """A leak between folds, for example through augmentation, would raise the precision."""
    monkeypatch.setattr(class_planning, "are_labels_louder", lambda *_: True)
    directory = write_calls(tmp_path / "x", 2000, {"x": CallType(np.zeros_like, 1)}, spacing=14)
    assert train(directory, band_hz=(100, 300)).classes[0].validation["average_precision"] < 0.35
