import numpy as np
import pytest

from upcall.audio.resampler import Resampler

RATES = [1000, 2500, 8000, 44_100, 44_101, 96_000, 512_000]


def generate_tone(hz, rate_hz):
    return np.sin(2 * np.pi * hz * np.arange(rate_hz) / rate_hz).astype(np.float32)


@pytest.mark.parametrize("rate_hz", RATES)
def test_passband_tone_keeps_amplitude_and_phase(rate_hz):
    out = Resampler(rate_hz, 2000, 420).feed(generate_tone(400, rate_hz))
    np.testing.assert_allclose(out[100:1900], generate_tone(400, 2000)[100:1900], atol=1e-3)


@pytest.mark.parametrize("rate_hz", [8000, 44_100, 96_000])
def test_aliases_are_attenuated_by_80_db(rate_hz):
    assert (
        np.abs(Resampler(rate_hz, 2000, 420).feed(generate_tone(1600, rate_hz))[100:]).max() < 1e-4
    )


@pytest.mark.parametrize("rate_hz", RATES)
def test_any_start_and_chunking_are_bit_identical(rate_hz):
    rng = np.random.default_rng(0)
    samples = rng.integers(-9000, 9000, rate_hz, np.int16)
    resampler = Resampler(rate_hz, 2000, 420)
    expected = resampler.feed(samples / np.float32(32768))
    start = rate_hz // 3 + 1
    first = resampler.reset(start)
    chunks = np.split(samples[start:], np.sort(rng.integers(0, rate_hz - start, 30)))
    actual = np.concatenate([resampler.feed(chunk) for chunk in chunks])
    np.testing.assert_array_equal(actual[100:], expected[first + 100 :])
    assert np.isnan(actual[0])
