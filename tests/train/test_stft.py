import numpy as np
import pytest

from upcall_train.acoustics.stft import compute_stft


@pytest.mark.parametrize("sample_count", [1, 2, 7, 8, 9, 10, 16, 17, 101])
def test_stft_matches_frame_by_frame_reference(sample_count):
    samples = np.random.default_rng(0).standard_normal(sample_count, np.float32)
    padded = np.pad(samples - samples.mean(), 8, "reflect")
    window = np.hanning(17)[:-1] / (16 * np.sqrt(3 / 16))
    expected = [np.fft.rfft(padded[i : i + 16] * window) for i in range(0, sample_count + 1, 4)]
    np.testing.assert_allclose(compute_stft(samples, 16), expected, atol=1e-6)
