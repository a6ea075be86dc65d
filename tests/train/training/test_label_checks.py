import csv

import numpy as np
import pytest

from tests.support.labelled_audio import create_sweep, write_calls, write_recording
from upcall.errors import LabelError
from upcall_train import simulate, train
from upcall_train.acoustics.channels import select_channels
from upcall_train.acoustics.label_contrast import are_labels_louder
from upcall_train.dataset.loader import load_dataset
from upcall_train.training.label_outliers import exclude_outliers, mask_outliers

CALL = create_sweep(500, 700, 0.8)


def edit_labels(directory, edit_row):
    """Merge the dict `edit_row(index, row)` into each row of labels.csv."""
    path = directory / "labels.csv"
    rows = csv.DictReader(path.read_text().splitlines())
    rows = [row | edit_row(index, row) for index, row in enumerate(rows)]
    lines = [rows[0], *(row.values() for row in rows)]
    path.write_text("\n".join(",".join(map(str, line)) for line in lines))
    return rows


def load_sources(directory):
    return select_channels(load_dataset(directory))


def test_label_with_late_end_is_reported_and_does_not_affect_profile(tmp_path, caplog):
    directory = write_calls(tmp_path / "x", 2000, {"x": CALL}, count=10, spacing=12)
    [expected] = train(directory, augment=False).classes
    rows = edit_labels(directory, lambda index, row: {"end_s": 95} if index == 1 else {})
    [class_model] = train(directory, augment=False).classes
    assert f"a.wav: x, {rows[1]['start_s']} to 95.000 s" in caplog.text
    assert class_model.profile.window_s == expected.profile.window_s
    assert class_model.profile.max_duration_s == expected.profile.max_duration_s
    assert class_model.validation["average_precision"] > 0.95


def test_box_around_a_bout_is_not_used_as_background(tmp_path):
    directory = write_calls(tmp_path / "x", 2000, {"x": CALL}, count=10)
    bout = {"start_s": 45, "end_s": 52}
    edit_labels(directory, lambda index, row: bout if index == 9 else {})
    [(recording, _)] = exclude_outliers(load_sources(directory), "x")
    assert len(recording.calls) == 9
    assert not any(start_s < 52 and end_s > 45 for start_s, end_s in recording.reviewed)


def test_outlying_band_is_reported_and_ignored(tmp_path, caplog):
    directory = write_calls(tmp_path / "x", 2000, {"x": CALL}, count=6)
    bands = {"low_hz": 500, "high_hz": 700}, {"low_hz": 5, "high_hz": 70}
    edit_labels(directory, lambda index, row: bands[index == 2])
    [(recording, _)] = exclude_outliers(load_sources(directory), "x")
    assert [call.high_hz for call in recording.calls] == [700, 700, None, 700, 700, 700]
    assert "5 to 70 Hz" in caplog.text


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1] * 9 + [400], [9]),
        ([0.01] + [1] * 7 + [30, 400], [0, 8, 9]),
        ([0.3] * 40 + [2.5, 2.6, 2.8, 3, 3.1, 3.2], []),  # A second call type.
        (np.geomspace(2, 40, 30).tolist(), []),
    ],
)
def test_only_isolated_values_are_outliers(values, expected):
    assert np.flatnonzero(mask_outliers(values)).tolist() == expected


def test_labels_with_time_offset_abort_training(tmp_path):
    directory = write_calls(tmp_path / "x", 2000, {"x": CALL}, count=20, spacing=12)
    edit_labels(directory, lambda _, row: {k: float(row[k]) + 3 for k in ("start_s", "end_s")})
    with pytest.raises(LabelError, match="no louder than the audio around"):
        train(directory)


def test_labels_in_wrong_band_are_not_louder(tmp_path):
    directory = write_calls(tmp_path / "x", 2000, {"x": CALL}, count=20)
    edit_labels(directory, lambda *_: {"low_hz": 50, "high_hz": 200})
    assert not are_labels_louder(load_sources(directory), "x", None)


def test_faint_calls_among_confusers_are_louder(tmp_path):
    simulate(tmp_path / "x", minutes=5, snr_db=(-3, 3), confusers_per_minute=12)
    assert are_labels_louder(load_sources(tmp_path / "x"), "upcall", None)


def test_calls_without_gaps_pass_the_loudness_check(tmp_path):
    sounds = [(0.8 * index, CALL, "x", 1) for index in range(30)]
    directory = write_recording(tmp_path / "x", 2000, 24, sounds)
    assert are_labels_louder(load_sources(directory), "x", None)
