"""Noise and received levels, against signals of known level."""

from dataclasses import replace
from functools import cache
from math import inf, log10

import numpy as np
import pytest

from tests.support.audio import generate_audio, generate_sweeps, run_detector, split_samples
from upcall import Detector, load_model
from upcall.denoising import Denoiser
from upcall.model.catalog import BUILT_IN

load_built_in = cache(load_model)
RATES_HZ = (2000, 5512, 16_000)


def measure_noise_dbfs(model, samples, rate_hz):
    detector = Detector(model, rate_hz, measures_noise=True)
    detector.feed(samples.astype(np.float32))
    detector.finish()
    (meter,) = detector.noise_meters.values()
    return meter.sum_power(0, inf).level_dbfs


def generate_tone(frequency_hz, amplitude, duration_s, rate_hz):
    return amplitude * np.sin(2 * np.pi * frequency_hz / rate_hz * np.arange(duration_s * rate_hz))


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("name", BUILT_IN)
def test_noise_level_equals_power_in_band(name, rate_hz):
    model = load_built_in(name)
    low_hz, high_hz = model.classes[0].profile.low_hz, model.classes[0].profile.high_hz
    tone = generate_tone((low_hz + high_hz) / 2, 0.1, 20, rate_hz)
    assert measure_noise_dbfs(model, tone + 0.3, rate_hz) == pytest.approx(-23.01, abs=0.05)
    assert measure_noise_dbfs(model, generate_tone(low_hz / 2, 0.1, 20, rate_hz), rate_hz) < -45

    # Every line has one amplitude, so the in-band power has no sampling error.
    count = 120 * rate_hz
    noise = np.fft.irfft(np.exp(2j * np.pi * np.random.default_rng(0).random(count // 2 + 1)))
    expected_dbfs = -40 + 10 * log10((high_hz - low_hz) / (rate_hz / 2))
    actual_dbfs = measure_noise_dbfs(model, noise * 0.01 / noise.std(), rate_hz)
    assert actual_dbfs == pytest.approx(expected_dbfs, abs=0.2)


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("name", BUILT_IN)
def test_received_level_equals_power_of_call(name, rate_hz):
    model = load_built_in(name)
    profile = model.classes[0].profile
    call_s = (profile.min_duration_s * profile.max_duration_s) ** 0.5
    count, start = round(call_s * rate_hz), round(6 * call_s * rate_hz)
    centre_hz = (profile.low_hz + profile.high_hz) / 2
    sweep_hz = (profile.sweep or 1) * (profile.high_hz - profile.low_hz) / 8
    pitch_hz = centre_hz + np.linspace(-1, 1, count) * sweep_hz * (profile.feature_set != "pulse")
    call = 0.01 * np.sin(2 * np.pi * np.cumsum(pitch_hz) / rate_hz)
    if profile.feature_set == "pulse":
        call *= np.sin(np.pi * 2.5 * np.arange(count) / rate_hz) ** 8
    samples = np.random.default_rng(0).normal(
        0, 1e-4 * (rate_hz / profile.rate_hz) ** 0.5, 2 * start
    )
    samples[start : start + count] += call
    events = run_detector(model, samples.astype(np.float32), rate_hz, threshold=0)
    event = max(events, key=lambda event: event.snr_db)
    if profile.feature_set != "pulse":  # A train's level is that of the pulses around its peak.
        call = samples[round(event.start_s * rate_hz) : round(event.end_s * rate_hz)]
    assert event.level_unit == "dBFS"
    assert event.level_db == pytest.approx(10 * log10(np.mean(call**2)), abs=1)


def test_noise_is_averaged_in_power():
    samples = generate_tone(150, 0.001, 100, 2000)
    samples[90_000:110_000] *= 100
    assert measure_noise_dbfs("right-whale", samples, 2000) == pytest.approx(-33.0, abs=0.1)


def test_noise_and_events_do_not_depend_on_chunking_or_on_measuring():
    samples, powers = generate_audio(30, [5, 20]), set()
    for block_frames in (7, 1000, len(samples)):
        detector = Detector("right-whale", 2000, measures_noise=True)
        events = [e for block in split_samples(samples, block_frames) for e in detector.feed(block)]
        assert events + detector.finish() == run_detector("right-whale", samples)
        powers.add(detector.noise_meters["upcall"].sum_power(3, 17))
    assert len(powers) == 1


def test_noise_is_measured_before_denoising():
    model, samples = load_built_in("right-whale"), generate_sweeps([10], 20)
    denoised = replace(model, classes=(replace(model.classes[0], denoiser=Denoiser("wiener")),))
    assert measure_noise_dbfs(denoised, samples, 2000) == measure_noise_dbfs(model, samples, 2000)
    assert {event.level_db for event in run_detector(denoised, samples, threshold=0)} == {None}
