import numpy as np
import pytest

from tests.support.audio import RATE_HZ, generate_sweeps, write_audio
from upcall.errors import AudioError
from upcall_train.few_shot.examples import read_example

WHITE_SPECTRUM = np.ones(513, np.float32)


def read_samples_as_example(directory, samples, rate_hz=RATE_HZ, site_rate_hz=RATE_HZ):
    path = write_audio(directory / "clip.wav", samples, rate_hz, "FLOAT")
    return read_example(path, site_rate_hz, WHITE_SPECTRUM)


@pytest.mark.parametrize("rate_hz", [1000, 2000, 44100])
@pytest.mark.parametrize(("start_s", "duration_s"), [(0, 1), (0.3, 1.6), (4.5, 10), (3, 30)])
def test_call_is_found_in_tight_and_loose_clips(tmp_path, start_s, duration_s, rate_hz):
    samples = generate_sweeps([start_s], duration_s, 15, rate_hz=rate_hz)
    example = read_samples_as_example(tmp_path, samples, rate_hz)
    sound = example.sound
    assert sound.start / example.rate_hz == pytest.approx(start_s, abs=0.25)
    assert sound.end / example.rate_hz == pytest.approx(start_s + 1, abs=0.25)
    assert sound.band == pytest.approx((100, 200), abs=25)


@pytest.mark.parametrize("snr_db", [28, 40])
def test_loud_call_in_long_clip_keeps_its_duration(tmp_path, snr_db):
    example = read_samples_as_example(tmp_path, generate_sweeps([50], 100, snr_db))
    assert example.duration_s == pytest.approx(1, abs=0.3)


def test_constant_tone_that_fills_its_clip_is_found(tmp_path):
    tone = np.sin(2 * np.pi * 300 * np.arange(2 * RATE_HZ) / RATE_HZ) / 500
    example = read_samples_as_example(tmp_path, generate_sweeps([], 2) + tone)
    assert example.duration_s > 1.5
    assert example.sound.band == pytest.approx((300, 300), abs=20)


def test_central_call_is_preferred_to_louder_one_at_edge(tmp_path):
    samples = generate_sweeps([4.5], 10, 15) + generate_sweeps([0.7], 10, 21, seed=1)
    assert read_samples_as_example(tmp_path, samples).sound.start / RATE_HZ > 4


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (np.zeros(4000), "silent"),
        (generate_sweeps([], 4), "no sound is clearly above the noise"),
        (generate_sweeps([100], 200), "at most 150 s, got 200 s"),
        (generate_sweeps([], 0.005), "at least 0.012 s"),
    ],
    ids=["silent", "noise", "long", "short"],
)
def test_unusable_clip_is_refused(tmp_path, samples, message):
    with pytest.raises(AudioError, match=message):
        read_samples_as_example(tmp_path, samples)


def test_call_above_recordings_band_is_refused(tmp_path):
    with pytest.raises(AudioError, match="recordings at 100 Hz cannot contain"):
        read_samples_as_example(tmp_path, generate_sweeps([2], 5, 20), site_rate_hz=100)
