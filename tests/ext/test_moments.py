import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import upcall


def compute_reference_moments(samples, frame, hop):
    rows = []
    for start in range(0, len(samples) - frame + 1, hop):
        x = samples[start : start + frame].astype(np.float64)
        z = (x - x.mean()) / (x.std(ddof=1) or 1)
        rows.append([x.mean(), x.std(ddof=1), np.mean(z**3), np.mean(z**4) - 3 * z.any()])
    return np.reshape(rows, (-1, 4))


def test_moments_match_known_values():
    # Deviations -1, -1, -1, 3: their squares sum to 12, cubes to 24 and fourth powers to 84.
    assert upcall.moments([0, 0, 0, 4], 4, 4) == pytest.approx(np.array([[1, 2, 0.75, -1.6875]]))


@given(st.integers(2, 300), st.integers(1, 400), st.sampled_from(["int16", "float32", "float64"]))
def test_any_frame_and_hop_match_two_pass_reference(frame, hop, dtype):
    samples = (1000 * np.random.default_rng(frame).gamma(2, size=900)).astype(dtype)
    expected = compute_reference_moments(samples, frame, hop)
    np.testing.assert_allclose(upcall.moments(samples, frame, hop), expected, 1e-9, 1e-9)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_large_dc_offset_loses_no_precision(dtype):
    samples = (30_000 + np.random.default_rng(0).normal(0, 3, 40_000)).astype(dtype)
    expected = compute_reference_moments(samples, 8000, 4000)
    np.testing.assert_allclose(upcall.moments(samples, 8000, 4000), expected, 1e-9, 1e-9)


def test_rounding_error_does_not_accumulate_over_three_days():
    samples = np.random.default_rng(0).integers(-30_000, 30_000, 3 * 86_400 * 100, np.int16)
    samples[-1000:] //= 10_000
    expected = compute_reference_moments(samples[-1000:], 100, 50)
    np.testing.assert_allclose(upcall.moments(samples, 100, 50)[-19:], expected, 1e-9, 1e-9)


def test_moments_match_scipy_after_divisor_correction():
    samples = np.random.default_rng(0).exponential(size=500)
    [[_, _, skewness, kurtosis]] = upcall.moments(samples, 500, 1)
    assert skewness == pytest.approx(stats.skew(samples) * (499 / 500) ** 1.5)
    assert kurtosis + 3 == pytest.approx((stats.kurtosis(samples) + 3) * (499 / 500) ** 2)


@pytest.mark.parametrize("level", [0, 0.1])
def test_silence_is_finite(level):
    assert upcall.moments(np.full(30, level), 20, 10).tolist() == [[level, 0, 0, 0]] * 2


def test_nan_affects_only_its_frames():
    samples = np.random.default_rng(0).normal(size=100)
    samples[45] = np.nan
    assert np.flatnonzero(np.isnan(upcall.moments(samples, 20, 10)).any(1)).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((np.zeros((9, 2)), 4, 2), "one channel"), (([1], 1, 1), "frame"), (([1], 4, 0.5), "hop")],
)
def test_invalid_arguments_raise_descriptive_errors(arguments, cause):
    with pytest.raises(upcall.UpcallError, match=cause):
        upcall.moments(*arguments)
