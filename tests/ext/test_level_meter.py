import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from upcall_ext import kernels

LevelMeter = kernels.level_meter.LevelMeter


def test_statistics_match_known_values():
    meter = LevelMeter(4)
    assert meter.feed(np.array([0.5, -0.5, 0.5, -0.5, 1, 0, 1, 0], np.float32)) is None
    assert meter.pop_statistics() == (0.25, 1.0, 0.25, 0)
    assert meter.pop_statistics() == (None, 0.0, 0.0, 0)


@given(st.integers(2, 3000), st.integers(1, 5000), st.sampled_from([0, 20_000]), st.integers(1, 3))
def test_agrees_with_numpy_for_any_chunks_offset_and_stride(frame, chunk, offset, stride):
    noise = np.random.default_rng(frame).normal(offset, 30, 4 * frame * stride)
    samples, meter = noise.astype(np.int16)[::stride], LevelMeter(frame)
    for start in range(0, len(samples), chunk):
        meter.feed(samples[start : start + chunk])
    power, peak, clipped, _ = meter.pop_statistics()
    scaled = samples / 32768
    assert power == pytest.approx(scaled.reshape(4, frame).var(axis=1).mean(), rel=1e-4)
    assert (peak, clipped) == (np.abs(scaled).max(), 0)


@pytest.mark.parametrize("constant_value", [0, 0.25, np.nan, np.inf])
def test_flat_line_start_and_end_are_reported(constant_value):
    samples = np.random.default_rng(0).normal(0, 0.1, 1000).astype(np.float32)
    samples[250:720] = constant_value
    meter = LevelMeter(100)
    assert meter.feed(samples) == [300, 700]
    power, _, _, flat_samples = meter.pop_statistics()
    assert flat_samples == 400
    assert 0.003 < power < 0.01
