"""Several classes in one detector, one scan and one run."""

import numpy as np
import pytest
import soundfile

import upcall
from tests.support.audio import generate_sweeps, run_detector
from tests.support.models import RIGHT_WHALE_MODEL, SMALL_MODEL, relabel_model
from tests.support.tables import parse_csv
from upcall.detection.preprocessor import Preprocessor, plan_preprocessing

RIGHT_WHALE = upcall.load_model(RIGHT_WHALE_MODEL)
SHARED = relabel_model(RIGHT_WHALE, "shared", step_columns=3)
CASCADED = relabel_model(SMALL_MODEL, "cascaded", resampling="cascade")
SLOW = relabel_model(RIGHT_WHALE, "slow", rate_hz=200, resampling="cascade")
MODELS = [RIGHT_WHALE, SHARED, CASCADED, SLOW]


@pytest.fixture(scope="module")
def samples():
    return np.repeat(generate_sweeps(range(5, 200, 9), 200), 8)


def test_class_gives_the_same_events_alone_or_with_others_in_any_chunks(samples):
    detector = upcall.Detector(MODELS, 16_000, threshold=0)
    events = [event for chunk in np.array_split(samples, 777) for event in detector.feed(chunk)]
    events += detector.finish()
    assert events == run_detector(MODELS, samples, 16_000, threshold=0)
    for model in MODELS:
        alone = run_detector(model, samples, 16_000, threshold=0)
        assert [event for event in events if event.label in model.labels] == alone != []


def test_slow_class_does_not_delay_a_fast_one(samples):
    detector = upcall.Detector([RIGHT_WHALE, SLOW], 16_000)
    delays_s = [
        second + 1 - event.start_s
        for second, chunk in enumerate(np.split(samples, 200))
        for event in detector.feed(chunk)
        if event.label == "upcall"
    ]
    assert SLOW.latency_s > 60
    assert max(delays_s) <= RIGHT_WHALE.latency_s + 1


def test_cascade_shares_its_first_stage():
    plans = [plan_preprocessing(48_000, m.classes[0].profile, None) for m in (CASCADED, SLOW)]
    assert [[step.output_rate_hz for step in plan] for plan in plans] == [
        [4000, 2000],
        [4000, 1000, 250, 200],
    ]
    assert len(Preprocessor(plans).reset()) == 1 + 5


def test_files_are_in_time_order_and_low_rates_skip_only_some_classes(cli, samples, tmp_path):
    soundfile.write(tmp_path / "a.wav", samples[::8], 2000, "FLOAT")
    options = ["--threshold", 0.001]
    for model in (RIGHT_WHALE, SLOW, relabel_model(SMALL_MODEL, "dolphin", rate_hz=48_000)):
        upcall.save_model(model, tmp_path / f"{model.name}.upcall")
        options += ["--model", tmp_path / f"{model.name}.upcall"]
    detected = cli("detect", tmp_path / "a.wav", *options)
    assert detected.stderr.count("not analysed for dolphin") == 1
    cli("run", tmp_path / "state", "--source", tmp_path / "a.wav", *options)
    tables = [
        [(float(row["start_s"]), row["label"]) for row in parse_csv(text)]
        for text in (detected.stdout, cli("log", tmp_path / "state").stdout)
    ]
    assert {label for _, label in tables[0]} == {"upcall", "slow"}
    assert sorted(tables[1]) == tables[0]
    assert tables[1] == sorted(tables[1], key=lambda row: row[0])
