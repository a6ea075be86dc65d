"""The context stage, through the built-in models."""

import os
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.audio import RATE_HZ, generate_sweeps, run_detector, write_audio
from upcall import Detector, load_model
from upcall_train.simulation.chorus import synthesize_chorus
from upcall_train.simulation.scene import Scene
from upcall_train.simulation.species import SPECIES


@pytest.fixture(scope="module")
def north_atlantic():
    return load_model("north-atlantic")


@pytest.fixture(scope="module")
def chorus():
    return np.concatenate([synthesize_chorus(seed)[0] for seed in (0, 1)])


@pytest.fixture(scope="module")
def chorus_events(north_atlantic, chorus):
    return run_detector(north_atlantic, chorus, threshold=0)


def remove_context(name):
    model = load_model(name)
    return replace(model, classes=tuple(replace(c, context=None) for c in model.classes))


def add_song(samples, seed):
    scene = Scene(samples, RATE_HZ, 256)
    song = SPECIES["humpback"].generate_bout(np.random.default_rng(seed), RATE_HZ)
    for start_s, sound, level_db, _ in takewhile(lambda e: e.start_s < scene.duration_s, song):
        scene.add_at_energy(sound, start_s, 27 + level_db)
    return scene.samples


@settings(max_examples=5)
@given(st.lists(st.integers(0, 1800 * RATE_HZ), max_size=200))
def test_any_chunking_gives_the_same_events(north_atlantic, chorus, chorus_events, split_indices):
    detector = Detector(north_atlantic, RATE_HZ, threshold=0)
    events = [e for chunk in np.split(chorus, sorted(split_indices)) for e in detector.feed(chunk)]
    assert events + detector.finish() == chorus_events


@pytest.mark.parametrize("start", [1, 333_333, 700_001])
def test_events_are_independent_of_start_after_memory_s(
    north_atlantic, chorus, chorus_events, start
):
    partial_events = run_detector(north_atlantic, chorus[start:], threshold=0, start_sample=start)
    for class_model in north_atlantic.classes:
        first_s = start / RATE_HZ + class_model.memory_s
        actual, expected = (
            [e for e in events if e.label == class_model.label and e.start_s >= first_s]
            for events in (partial_events, chorus_events)
        )
        assert len(expected) > 5
        assert actual == expected


def test_events_do_not_depend_on_audio_after_latency_s(north_atlantic, chorus, chorus_events):
    for end_s in (190, 333, 615):
        truncated = run_detector(north_atlantic, chorus[: end_s * RATE_HZ], threshold=0)
        latencies_s = {c.label: c.latency_s for c in north_atlantic.classes}
        actual, expected = (
            {e for e in events if e.start_s < end_s - latencies_s[e.label]}
            for events in (truncated, chorus_events)
        )
        assert len(expected) > 50
        assert actual == expected


def test_threshold_only_filters_events(north_atlantic, chorus, chorus_events):
    thresholds = north_atlantic.thresholds
    expected = [event for event in chorus_events if event.score >= thresholds[event.label]]
    assert run_detector(north_atlantic, chorus) == expected


def test_context_adds_no_latency():
    assert load_model("right-whale").latency_s == remove_context("right-whale").latency_s


def test_call_without_history_is_scored_by_shape_alone():
    samples = generate_sweeps([1, 60], 70)
    actual, shape_only = (
        run_detector(m, samples) for m in ("right-whale", remove_context("right-whale"))
    )
    assert actual[0] == shape_only[0]
    assert actual[1].score != shape_only[1].score


def test_lone_clear_call_is_found_after_an_hour_of_quiet():
    [event] = run_detector("right-whale", generate_sweeps([3600], 3620, snr_db=8))
    assert event.start_s == pytest.approx(3600, abs=0.3)
    assert event.score > 0.6


def test_clear_calls_are_found_during_song():
    found_count = sum(
        any(abs(event.start_s - 150) < 1 for event in run_detector("right-whale", samples))
        for samples in (add_song(generate_sweeps([150], 170, 14, seed=n), n) for n in range(20))
    )
    assert found_count >= 16


def test_context_rejects_most_false_alarms_in_song():
    songs = [add_song(generate_sweeps([], 400, seed=seed), seed) for seed in range(20)]
    with_context, shape_only = (
        sum(len(run_detector(model, song)) for song in songs)
        for model in (load_model("right-whale"), remove_context("right-whale"))
    )
    assert shape_only > 50
    assert with_context < shape_only / 2


def test_regular_interval_raises_the_score_of_fin_pulses():
    bout = SPECIES["fin"].generate_bout(np.random.default_rng(2), 100)
    pulses = [emission.sound for emission in islice(bout, 20)]
    rng = np.random.default_rng(0)
    mean_scores = []
    for starts_s in (15.0 * np.arange(1, 21), np.cumsum(rng.uniform(7, 23, 20))):
        scene = Scene(np.random.default_rng(1).standard_normal(36_000, np.float32), 100, 128)
        for sound, start_s in zip(pulses, starts_s, strict=True):
            scene.add_at_energy(sound, start_s, 21)
        scores = [event.score for event in run_detector("fin", scene.samples, 100, threshold=0)]
        mean_scores.append(np.mean(sorted(scores)[-20:]))
    assert mean_scores[0] > mean_scores[1] + 0.03


def test_portable_build_gives_the_same_events(tmp_path, chorus, cli):
    path = write_audio(tmp_path / "chorus.wav", chorus)
    default, portable = (
        cli("detect", path, "--model", "north-atlantic", "--threshold", 0, env=os.environ | extra)
        for extra in ({}, {"UPCALL_PORTABLE": "1"})
    )
    assert default.stdout.count("minke") > 5
    assert default.stdout == portable.stdout
