import json

import numpy as np
import pytest
import soundfile

import upcall
from tests.support.labelled_audio import (
    create_pulse_train,
    create_sweep,
    write_calls,
    write_train_and_test,
)
from upcall.model.archive import save_model
from upcall_train import evaluate, simulate, train
from upcall_train.acoustics.band_estimation import estimate_call_band
from upcall_train.acoustics.channels import select_channels
from upcall_train.dataset.loader import load_dataset


@pytest.mark.parametrize(
    ("rate_hz", "call_type", "band", "spacing"),
    [
        (48_000, create_sweep(15_000, 18_000, 0.1), (15_000, 18_000), 6),
        (200, create_sweep(18, 12, 25), (12, 18), 6),
        (4000, create_pulse_train(600, 1), (580, 620), 6),
        (4000, create_sweep(900, 400, 0.8), (400, 900), 1.8),
    ],
)
def test_default_options_learn_diverse_calls(tmp_path, rate_hz, call_type, band, spacing):
    train_directory, test_directory = write_train_and_test(
        tmp_path, rate_hz, {"x": call_type}, spacing=spacing
    )
    low_hz, high_hz = estimate_call_band(select_channels(load_dataset(train_directory)), "x")
    assert 0.6 * band[0] < low_hz < np.mean(band) < high_hz < 1.4 * band[1]
    assert evaluate(test_directory, train(train_directory)).figures["x"]["f1"] > 0.9


def test_each_label_gets_a_separate_class(tmp_path):
    call_types = {"up": create_sweep(500, 700, 0.8), "down": create_sweep(700, 500, 0.8)}
    train_directory, test_directory = write_train_and_test(tmp_path, 2000, call_types)
    figures = evaluate(test_directory, train(train_directory, augment=False)).figures
    assert min(figures["up"]["f1"], figures["down"]["f1"]) > 0.9


def test_seed_determines_model(simulated, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        save_model(train(simulated, band_hz=(60, 280), window_s=2, seed=seed), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert upcall.load_model(tmp_path / "a").id != upcall.load_model(tmp_path / "c").id


def test_paper_features_train_and_evaluate(tmp_path, cli):
    directory = write_calls(tmp_path / "x", 2000, {"x": create_sweep(100, 200, 0.6)}, count=30)
    process = cli(
        "train", directory, "-o", tmp_path / "m", "--features", "paper", "--false-per-hour", 20
    )
    assert "waveform_std" in process.stdout
    assert upcall.load_model(tmp_path / "m").classes[0].validation["false_per_hour"] <= 20
    figures = json.loads(cli("evaluate", directory, "--model", tmp_path / "m", "--json").stdout)[
        "x"
    ]
    assert figures["f1"] > 0.9
    assert figures["frame_f1"] > 0.7


def test_denoiser_is_saved_with_model(simulated, tmp_path):
    save_model(train(simulated, denoise="wiener", augment=False), tmp_path / "m")
    assert upcall.load_model(tmp_path / "m").classes[0].denoiser.method == "wiener"
    assert evaluate(simulated, tmp_path / "m").figures["upcall"]["f1"] > 0.85


def test_clips_train_and_evaluate(tmp_path):
    rng, (waveform, _) = np.random.default_rng(0), create_sweep(700, 500, 0.7)
    for split in ("train", "test"):
        for name in ("down", "noise"):
            (tmp_path / split / name).mkdir(parents=True)
            for number in range(30):
                samples = rng.normal(size=4000)
                samples[rng.integers(2600) :][:1400] += (name == "down") * waveform(
                    np.arange(1400) / 2000
                )
                soundfile.write(tmp_path / split / name / f"{number}.wav", samples / 20, 2000)
    model = train(tmp_path / "train")
    assert model.classes[0].validation["roc_area"] > 0.95
    assert evaluate(tmp_path / "test", model).figures["down"]["roc_area"] > 0.95


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([], [], "no labelled calls"),
        (["1,2", "5,6"], [], "too few calls"),
        (["1,2", "500,501"], [], "outside"),
        ([f"{n},{n + 1}" for n in range(0, 50, 5)], ["--band", 1500, 3000], "too low"),
    ],
)
def test_invalid_input_prints_one_error_and_writes_no_model(tmp_path, cli, rows, options, cause):
    simulate(tmp_path / "x", minutes=1)
    lines = ["file,start_s,end_s", *(f"simulated-0001.wav,{row}" for row in rows)]
    (tmp_path / "x" / "labels.csv").write_text("\n".join(lines))
    process = cli("train", tmp_path / "x", "-o", tmp_path / "m", *options, check=False)
    [error] = [line for line in process.stderr.splitlines() if line.startswith("Error")]
    assert cause in error
    assert str(tmp_path / "x") in error
    assert (process.returncode, (tmp_path / "m").exists(), "Traceback" in process.stderr) == (
        1,
        False,
        False,
    )
