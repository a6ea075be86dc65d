import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.labelled_audio import (
    create_pulse_train,
    create_sweep,
    write_calls,
    write_recording,
)
from upcall_train import train
from upcall_train.training.profile_design import CallStatistics, ProfileOverrides, design_profile


@settings(max_examples=300)
@given(
    st.floats(-1, 1.5),
    st.floats(1, 4.3),
    st.floats(0.02, 0.95),
    st.floats(2.3, 12),
    st.sampled_from([0.6, 1, 2.5]),
    st.sampled_from(["shape", "paper"]),
)
def test_any_call_statistics_give_valid_profile(log_s, log_hz, width, headroom, scale, features):
    length_s, high_hz = 10**log_s, 10**log_hz
    band = high_hz * (1 - width), high_hz
    calls = CallStatistics(
        band,
        length_s / 2,
        length_s,
        2 * length_s,
        3 * length_s,
        max(round(headroom * high_hz), 100),
    )
    profile = design_profile(calls, features, ProfileOverrides(), scale)
    assert profile.first_bin_hz - 2 * profile.bin_hz < high_hz
    assert profile.top_hz > np.mean(band)


def test_similar_classes_share_one_spectrogram(tmp_path):
    call_types = {"up": create_sweep(500, 700, 0.8), "down": create_sweep(690, 510, 0.85)}
    model = train(write_calls(tmp_path / "x", 2000, call_types), augment=False)
    first, second = (class_model.profile for class_model in model.classes)
    assert first.rate_hz == second.rate_hz
    assert first.window_config.spectrogram == second.window_config.spectrogram


def test_pulse_train_gets_pulse_features(tmp_path):
    """The unlabelled trains differ only in pulse rate, which long frames cannot resolve."""
    call, confuser = create_pulse_train(120, 12, 48), create_pulse_train(120, 12, 66)
    rng = np.random.default_rng(0)
    sounds = [
        (40 * index + rng.uniform(5, 20), *((call, "x"), (confuser, None))[index % 2], 3)
        for index in range(40)
    ]
    directory = write_recording(tmp_path / "x", 500, 1620, sounds)
    [class_model] = train(directory, band_hz=(80, 160), augment=False).classes
    assert class_model.profile.feature_set == "pulse"
    assert class_model.validation["average_precision"] > 0.9
