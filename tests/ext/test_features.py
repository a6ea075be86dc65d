"""The shape kernel against a reference implementation in NumPy."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from scipy import stats

from tests.support.models import RIGHT_WHALE_MODEL
from upcall import load_model
from upcall.detection.feature_extractor import compute_window_features
from upcall.events.event import TRACK_POINTS
from upcall.model.feature_schema import list_feature_names, list_features
from upcall_ext import kernels

DEFAULT_PROFILE = load_model(RIGHT_WHALE_MODEL).classes[0].profile
PROFILES = [
    DEFAULT_PROFILE,
    replace(
        DEFAULT_PROFILE,
        frame_samples=100,
        hop_samples=30,
        fft_size=128,
        first_line=2,
        declick=False,
    ),
    replace(
        DEFAULT_PROFILE,
        frame_samples=400,
        hop_samples=110,
        fft_size=512,
        first_line=20,
        lines_per_bin=3,
        background_radius=20,
    ),
    replace(
        DEFAULT_PROFILE,
        frame_samples=1024,
        hop_samples=100,
        fft_size=1024,
        first_line=40,
        lines_per_bin=2,
        step_columns=3,
    ),
]


@pytest.fixture(scope="module")
def samples():
    time_s = np.arange(40_000) / 2000
    chirp = np.sin(2 * np.pi * (120 * time_s + 50 * (time_s - 9.5) ** 2)) * (abs(time_s - 10) < 0.5)
    return (np.random.default_rng(0).normal(5, 1, len(time_s)) + 2 * chirp).astype(np.float32)


def compute_reference_cells(samples, profile, column):
    window = np.hanning(profile.frame_samples + 1)[:-1]
    levels = []
    for neighbour in range(
        column - profile.background_radius, column + profile.background_radius + 1
    ):
        frame = samples[neighbour * profile.hop_samples - profile.frame_samples // 2 :][
            : profile.frame_samples
        ]
        lines = np.fft.rfft((frame - np.average(frame, weights=window)) * window, profile.fft_size)
        power = np.abs(lines[profile.first_line :][: 48 * profile.lines_per_bin]) ** 2
        levels.append(10 * np.log10(power.reshape(48, -1).sum(1)))
    excess = (
        levels[profile.background_radius] - np.mean(levels, axis=0)
    ) * profile.window_config.spectrogram.contrast
    excess -= profile.declick * (np.minimum(excess, excess.mean() + 4).mean() + 0.55)
    return np.clip(excess + 3, 0, 13) ** 2 / 20 + np.maximum(excess - 10, 0)


def compute_reference_path_scores(cells, costs):
    scores = cells[0] - 3.5
    for column in cells[1:]:
        padded = np.pad(scores, 4)
        best = np.max([padded[4 - move :][:48] - cost for move, cost in costs.items()], axis=0)
        scores = column - 3.5 + np.maximum(best, 0)
    return scores


@pytest.mark.parametrize("profile", PROFILES)
def test_band_moments_and_ridge_strength_match_reference(samples, profile):
    times_s, rows = compute_window_features(samples, profile)
    row_index = np.argmin(abs(times_s - 10))
    row = dict(zip(list_feature_names(profile), rows[row_index], strict=True))
    middle = round(times_s[row_index] / profile.hop_s)
    cells = np.array(
        [compute_reference_cells(samples, profile, middle + c) for c in range(-20, 21)]
    )
    for band in range(6):
        values = cells[6:35:2, 8 * band : 8 * band + 8].ravel()
        z = stats.zscore(values, ddof=1)
        actual = [row[f"band_{name}_{band}"] for name in ("mean", "std", "skewness", "kurtosis")]
        expected = [values.mean(), values.std(ddof=1), np.mean(z**3), np.mean(z**4) - 3]
        assert actual == pytest.approx(expected, abs=5e-3)
    rising = {-1: 5.0, 0: 0.3, 1: 0.1, 2: 1.5, 3: 4.0}
    backwards = {-move: cost for move, cost in rising.items()}
    path_scores = (
        compute_reference_path_scores(cells[:21], rising)
        + compute_reference_path_scores(cells[:19:-1], backwards)
        - cells[20]
        + 3.5
    )
    low, high = profile.window_config.low_bin, profile.window_config.high_bin
    assert row["ridge_strength"] == pytest.approx(path_scores[low : high + 1].max(), abs=0.02)


def test_ridge_features_match_chirp_pitch_and_sweep_rate(samples):
    times_s, rows = compute_window_features(samples, DEFAULT_PROFILE)
    row = dict(
        zip(list_feature_names(DEFAULT_PROFILE), rows[np.argmin(abs(times_s - 10))], strict=True)
    )
    assert DEFAULT_PROFILE.first_bin_hz + row[
        "ridge_pitch_mean"
    ] * DEFAULT_PROFILE.bin_hz == pytest.approx(170, abs=8)
    assert row["ridge_slope"] * DEFAULT_PROFILE.bin_hz / DEFAULT_PROFILE.hop_s == pytest.approx(
        100, abs=15
    )


def test_paper_features_are_the_moments_of_the_waveform(samples):
    import upcall

    profile = replace(DEFAULT_PROFILE, feature_set="paper", hop_samples=100, step_columns=10)
    times_s, rows = compute_window_features(samples, profile)
    assert times_s[0] == 0.5
    np.testing.assert_allclose(rows, upcall.moments(samples, 2000, 1000), 1e-5, 1e-6)


@pytest.mark.skipif(kernels.VARIANT != "avx2", reason="this processor runs only one build")
@pytest.mark.parametrize("profile", PROFILES)
def test_avx2_and_portable_builds_are_bit_identical(samples, profile):
    results = []
    for variant in ("portable", "avx2"):
        kernel = import_module(f"upcall_ext.{variant}._detector")
        extractor = kernel.FeatureExtractor(profile.window_config)
        kernel.SpectrogramBuffer(profile.window_config.spectrogram, [extractor]).feed(samples)
        results.append(extractor.pop_results())
    assert len(results[0]) > 20
    assert results[0] == results[1]


def test_nearby_activity_can_only_lower_the_margin():
    constrained = {
        feature.name: feature.direction
        for feature in list_features(DEFAULT_PROFILE)
        if feature.direction
    }
    assert constrained == (
        {f"context_ridge_{index}": -1 for index in range(3)}
        | {f"context_band_ridge_{index}": -1 for index in range(6)}
        | {f"context_energy_lead_{index}": 1 for index in range(3)}
        | {"context_ridge_lead": 1}
    )


def test_kernel_and_event_agree_on_the_track_length():
    assert kernels.detector.CONSTANTS["track_point_count"] == TRACK_POINTS
