import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import RATE_HZ, generate_sweeps, run_detector
from tests.support.models import RIGHT_WHALE_MODEL
from upcall import Detector, UpcallError, load_model


@pytest.fixture(scope="module")
def model():
    return load_model(RIGHT_WHALE_MODEL)


@pytest.fixture(scope="module")
def samples(simulated):
    return soundfile.read(simulated / "simulated-0001.wav", dtype="int16")[0]


@pytest.mark.parametrize("snr_db", [4, 12, 25, 40])
def test_each_call_gives_one_event_with_its_span_band_snr_and_track(model, snr_db):
    starts_s = 5 + 7.13 * np.arange(10)
    events = run_detector(model, generate_sweeps(starts_s, 80, snr_db))
    assert len(events) == 10
    overlaps = [
        (min(e.end_s, s + 1) - max(e.start_s, s)) / (max(e.end_s, s + 1) - min(e.start_s, s))
        for e, s in zip(events, starts_s, strict=True)
    ]
    assert np.median(overlaps) > 0.75
    assert np.median([e.snr_db for e in events]) == pytest.approx(snr_db, abs=2)
    assert np.median([(e.low_hz, e.high_hz) for e in events], 0) == pytest.approx(
        [100, 200], abs=20
    )
    assert np.median([e.track for e in events], 0) == pytest.approx(
        np.linspace(100, 200, 8), abs=10
    )


def test_calls_at_stream_boundaries_are_detected(model):
    first, last = run_detector(model, generate_sweeps([0, 19], 20))
    assert 0 <= first.start_s < 0.2
    assert 19.8 < last.end_s <= 20


def test_clip_of_one_window_is_scored(model):
    assert len(run_detector(model, generate_sweeps([0.5], 2))) == 1


@settings(max_examples=15)
@given(st.lists(st.integers(0, 120_000), max_size=40), st.sampled_from([2000, 4410]))
def test_any_chunking_gives_the_same_events(model, samples, split_indices, rate_hz):
    detector = Detector(model, rate_hz, threshold=0)
    events = [
        e
        for chunk in np.split(samples[:120_000], sorted(split_indices))
        for e in detector.feed(chunk)
    ]
    assert len(events) > 3
    assert events + detector.finish() == run_detector(
        model, samples[:120_000], rate_hz, threshold=0
    )


@pytest.mark.parametrize("rate_hz", [2000, 2205])
@pytest.mark.parametrize("start", [1, 33_333, 100_001])
def test_events_are_independent_of_start_after_memory_s(model, samples, rate_hz, start):
    stop = start + 150_000
    partial_events = run_detector(
        model, samples[start:stop], rate_hz, threshold=0, start_sample=start
    )
    first_s, last_s = start / rate_hz + model.memory_s, stop / rate_hz - model.latency_s
    expected = [
        e
        for e in run_detector(model, samples, rate_hz, threshold=0)
        if first_s <= e.start_s < last_s
    ]
    assert len(expected) > 5
    assert [e for e in partial_events if first_s <= e.start_s < last_s] == expected


def test_times_are_exact_after_a_year(model):
    year_samples = 365 * 86_400 * RATE_HZ  # A whole number of steps.
    [now], [later] = (
        run_detector(model, generate_sweeps([9], 20), start_sample=start)
        for start in (0, year_samples)
    )
    assert later.start_s - year_samples / RATE_HZ == pytest.approx(now.start_s, abs=1e-3)
    assert later.score == now.score


def test_events_are_emitted_within_latency_s(model):
    detector, samples = Detector(model, RATE_HZ), generate_sweeps([5], 40)
    [(sample_index, event)] = [
        (i, e) for i in range(0, 80_000, 100) for e in detector.feed(samples[i : i + 100])
    ]
    assert sample_index / RATE_HZ <= event.start_s + model.latency_s


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (300, 0), (-1, 0), (1, 0.4)])
def test_events_are_invariant_to_gain_and_offset(model, samples, gain, offset):
    expected, actual = (
        run_detector(model, samples),
        run_detector(model, samples / 32768 * gain + offset),
    )
    assert len(expected) > 10
    assert [(e.start_s, e.end_s) for e in actual] == [(e.start_s, e.end_s) for e in expected]
    assert [e.score for e in actual] == pytest.approx([e.score for e in expected], abs=0.01)


def test_sample_types_and_strides_agree(model, samples):
    forms = [samples / 32768, samples.astype(np.int32) << 16, np.c_[samples, samples][:, 1]]
    forms += [samples.tolist(), samples.astype(np.int64)]
    assert all(run_detector(model, form) == run_detector(model, samples) for form in forms)


@pytest.mark.parametrize("rate_hz", [1000, 44_100, 96_000])
def test_other_rates_give_the_same_calls(model, rate_hz):
    samples = generate_sweeps([3, 11, 17], 22)
    events = run_detector(model, soxr.resample(samples, RATE_HZ, rate_hz), rate_hz)
    assert [e.start_s for e in events] == pytest.approx(
        [e.start_s for e in run_detector(model, samples)], abs=0.05
    )


def test_threshold_only_filters_events(model, samples):
    all_events = run_detector(model, samples, threshold=0)
    min_score = sorted(event.score for event in all_events)[-12]
    assert run_detector(model, samples, threshold=min_score) == [
        e for e in all_events if e.score >= min_score
    ]


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, 0, 1e38])
def test_invalid_samples_have_local_effect(model, invalid_value):
    samples = generate_sweeps([5, 12], 20)
    samples[16_000:19_000] = invalid_value
    assert [round(event.start_s) for event in run_detector(model, samples)] == [5, 12]


def test_southern_model_finds_short_calls():
    assert (
        len(run_detector("southern-right-whale", generate_sweeps([3, 7, 11], 15, 16, length_s=0.4)))
        == 3
    )


def test_memory_does_not_grow(model, samples):
    detector = Detector(model, RATE_HZ, threshold=0)
    tracemalloc.start()
    sizes = [
        (len(detector.feed(samples)), tracemalloc.get_traced_memory()[0])[1] for _ in range(40)
    ]
    tracemalloc.stop()
    assert sizes[-1] < sizes[5] + 20_000


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        ([0.0], {"rate_hz": 500}, "too low"),
        ([0.0], {"rate_hz": 8e8}, "rate_hz"),
        ([0.0], {"threshold": 2}, "from 0 to 1"),
        ([0.0], {"threshold": {"fin": 0.5}}, "no class 'fin'"),
        (np.zeros((9, 2)), {}, "one channel"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(model, samples, options, cause):
    with pytest.raises(UpcallError, match=cause):
        run_detector(model, samples, **options)


def test_snr_that_rounds_to_zero_has_no_sign():
    detector = Detector(RIGHT_WHALE_MODEL, 2000, threshold=0)
    events = detector.feed(np.random.default_rng(0).normal(size=1_200_000))
    assert {str(event.snr_db) for event in events if event.snr_db == 0} == {"0.0"}
