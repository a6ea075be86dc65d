import numpy as np
import pytest

from tests.support.audio import RATE_HZ, generate_sweeps, run_detector
from upcall import load_model
from upcall.model.catalog import BUILT_IN, resolve_model_path
from upcall_train import evaluate, simulate
from upcall_train.simulation.ocean_noise import generate_ocean_noise
from upcall_train.simulation.species import SPECIES
from upcall_train.training.builtin_recipes import RECIPES


def generate_pulse_train(start_s, duration_s, pulse_rate_hz, rate_hz=500):
    time_s = np.arange(120 * rate_hz) / rate_hz
    is_pulse = (abs(time_s - start_s - duration_s / 2) < duration_s / 2) & (
        time_s % (1 / pulse_rate_hz) < 0.06
    )
    noise = np.random.default_rng(0).normal(size=len(time_s))
    return noise + 5 * is_pulse * np.sin(2 * np.pi * 140 * time_s)


@pytest.mark.parametrize("name", BUILT_IN)
def test_file_is_small_and_matches_its_recipe(name):
    [class_model] = load_model(name).classes
    assert resolve_model_path(name).stat().st_size < 1_000_000
    assert class_model.label == SPECIES[name].label
    assert class_model.threshold == RECIPES[name].threshold
    assert class_model.profile.window_s == RECIPES[name].profile.window_s
    assert class_model.context


def test_north_atlantic_holds_six_classes():
    labels = ["upcall", "humpback", "fin", "sei", "blue", "minke"]
    assert load_model("north-atlantic").labels == labels


@pytest.mark.parametrize(
    ("name", "rate_hz"),
    [
        ("right-whale", 2000),
        ("southern-right-whale", 8000),
        ("humpback", 2000),
        ("fin", 100),
        ("sei", 250),
        ("blue", 100),
        ("minke", 500),
    ],
)
def test_model_finds_its_simulated_species(tmp_path, name, rate_hz):
    simulate(tmp_path / "audio", species=name, rate_hz=rate_hz, minutes=30, seed=5)
    [metrics] = evaluate(tmp_path / "audio", name).figures.values()
    assert metrics["average_precision"] > 0.7


def test_no_class_detects_anything_in_silence_or_noise():
    model, rng = load_model("north-atlantic"), np.random.default_rng(0)
    assert run_detector(model, np.zeros(3600 * RATE_HZ, np.int16), threshold=0) == []
    assert run_detector(model, generate_sweeps([], 3600)) == []
    for _ in range(12):
        assert run_detector(model, generate_ocean_noise(rng, 300 * RATE_HZ, RATE_HZ)) == []


@pytest.mark.parametrize("snr_db", [15, 25, 40])
@pytest.mark.parametrize(("duration_s", "rise_hz", "exponent"), [(1.9, 110, 2), (1, 230, 5)])
def test_loud_long_and_steep_up_calls_with_harmonics_are_found(
    snr_db, duration_s, rise_hz, exponent
):
    samples = generate_sweeps([], 3)
    fraction = np.linspace(0, 1, round(duration_s * RATE_HZ))
    phase = 2 * np.pi * np.cumsum(100 + rise_hz * fraction**exponent) / RATE_HZ
    call = np.sin(phase) + 0.5 * np.sin(2 * phase) + 0.3 * np.sin(3 * phase)
    samples[1000:][: len(call)] += call * np.sqrt(0.2 * 10 ** (snr_db / 10)) / 1000
    assert len(run_detector("right-whale", samples)) == 1


@pytest.mark.parametrize(("offset_s", "length_s"), [(1.1, 1.3), (1, 1), (1.3, 1)])
def test_overlapping_and_consecutive_up_calls_give_separate_events(offset_s, length_s):
    starts_s = [start_s + k * offset_s for start_s in (10, 47, 101) for k in (0, 1)]
    events = run_detector("right-whale", generate_sweeps(starts_s, 110, length_s=length_s))
    assert [event.start_s for event in events] == pytest.approx(starts_s, abs=0.3)


def test_southern_model_finds_long_low_calls():
    samples, time_s = generate_sweeps([], 20), np.arange(RATE_HZ) / RATE_HZ
    samples[10 * RATE_HZ :][:RATE_HZ] += np.sin(2 * np.pi * (60 * time_s + 25 * time_s**3)) / 800
    [event] = run_detector("southern-right-whale", samples)
    assert event.start_s == pytest.approx(10, abs=0.4)


@pytest.mark.parametrize(("duration_s", "pulse_rate_hz"), [(10, 2), (25, 1.4), (25, 3.5)])
def test_pulse_train_gives_one_event_with_its_span(duration_s, pulse_rate_hz):
    [event] = run_detector("minke", generate_pulse_train(50, duration_s, pulse_rate_hz), 500)
    assert (event.start_s, event.end_s) == pytest.approx((50, 50 + duration_s), abs=2.5)
    assert event.low_hz < 140 < event.high_hz
