import json

import numpy as np
import pytest
import soundfile

import upcall
from upcall.denoising import Denoiser
from upcall.errors import LabelError
from upcall_train import simulate
from upcall_train.dataset.loader import load_dataset
from upcall_train.labels import LabelOptions
from upcall_train.study import baseline_features
from upcall_train.study.baseline_tuning import split_folds
from upcall_train.study.baselines import create_baselines
from upcall_train.study.data import count_minutes, prepare_data
from upcall_train.study.denoiser_experiment import compare_denoisers
from upcall_train.study.frame_grid import FrameGrid
from upcall_train.study.metrics import build_frame_mask
from upcall_train.study.peak_picking import PeakPicker

GRID = FrameGrid(rate_hz=2000, hop=1000, low_hz=100, high_hz=200, call_s=0.6)


def write_tone_dataset(directory, starts_s, seconds=30, rate_hz=2000, channel=1):
    """Write white noise of power 1e-4 with labelled 0.5 s tones of power 1e-3."""
    directory.mkdir()
    samples = np.random.default_rng(0).normal(0, 0.01, (round(seconds * rate_hz), channel))
    tone = 0.01 * 20**0.5 * np.sin(2 * np.pi * 150 * np.arange(rate_hz // 2) / rate_hz)
    for start_s in starts_s:
        samples[round(start_s * rate_hz) :, -1][: len(tone)] += tone
    soundfile.write(directory / "a.wav", samples, rate_hz, "FLOAT")
    rows = [f"a.wav,{s},{s + 0.5},100,200,kind{i % 2},{channel}\n" for i, s in enumerate(starts_s)]
    header = "file,start_s,end_s,low_hz,high_hz,label,channel\n"
    (directory / "labels.csv").write_text(header + "".join(rows))
    return directory


def prepare_with_defaults(train, test, temporary_directory):
    temporary_directory.mkdir()
    return prepare_data(train, test, temporary_directory, False, None, LabelOptions())


def test_paper_features_equal_moments_of_normalised_recording(tmp_path):
    path = write_tone_dataset(tmp_path / "a", [70], seconds=130.3) / "a.wav"
    samples = soundfile.read(path)[0]
    for method in (None, "vmd"):
        parameters = {"band_hz": GRID.band_hz, "min_band_fraction": 0}
        denoised = upcall.denoise(samples, 2000, method, **parameters) if method else samples
        (rows,) = baseline_features.extract_waveform_moments(path, GRID, method)
        np.testing.assert_allclose(
            rows, upcall.moments(denoised / abs(denoised).max(), 2000, 1000), 1e-4
        )


@pytest.mark.parametrize("name", ["energy", "mfcc", "cnn"])
def test_front_ends_peak_at_call_frame(tmp_path, name):
    data = load_dataset(write_tone_dataset(tmp_path / "a", [100.25], seconds=130.3))
    truth, baseline = build_frame_mask(data.calls, data, GRID), create_baselines(quick=False)[name]
    for front_end in baseline.front_ends:
        rows = np.concatenate(list(baseline.extract(data.recordings[0].path, GRID, **front_end)))
        assert len(rows) == len(truth) == 259
        level = rows[:, :, 17:27].mean((1, 2)) if name == "cnn" else rows[:, 0]
        assert level.argmax() == 200
    assert list(np.flatnonzero(truth)) == [199, 200, 201]


def test_peaks_are_suppressed_and_interpolated():
    scores = np.array([0, 0, 4, 4, 0, 0, 0, 2, 0, 3, 0.0])
    events = PeakPicker(1, -3, apart=2).pick_events(scores, GRID, "a.wav")
    assert [(e.start_s + e.end_s) / 2 for e in events] == pytest.approx([1.75, 5])
    assert [e.score for e in events] == pytest.approx([0.731, 0.5], abs=1e-3)


def test_folds_have_equal_call_counts_and_do_not_overlap():
    truth = np.zeros(1000, bool)
    for start in (600, 620, 700, 800, 810, 990):
        truth[start : start + 2] = True
    validation_counts = np.zeros(1000, int)
    for training_mask, validation_slice in split_folds(truth):
        validation_counts[validation_slice] += 1
        assert truth[validation_slice].sum() == 4
        assert not training_mask[
            max(validation_slice.start - 4, 0) : validation_slice.stop + 4
        ].any()
    assert (validation_counts == 1).all()


def test_onnx_output_matches_pytorch(require_dependency):
    require_dependency("torch")
    import torch

    from upcall_train.study import cnn

    torch.manual_seed(0)
    network = cnn.build_network().eval()
    images = np.random.default_rng(0).normal(size=(70, 44, 44)).astype(np.float32)
    expected = network(torch.from_numpy(images[:, None, :, 2:-2])).detach().numpy()[:, 0]
    actual = create_baselines(quick=True)["cnn"].load(cnn.export_onnx(network))(images)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_only_reviewed_spans_of_labelled_channel_are_copied(tmp_path):
    train = write_tone_dataset(
        tmp_path / "train", np.arange(25, 140, 10), 150, rate_hz=16_000, channel=2
    )
    (train / "reviewed.csv").write_text("file,start_s,end_s\na.wav,0,1\na.wav,20,140\n")
    data = prepare_with_defaults(
        train, write_tone_dataset(tmp_path / "test", [3], rate_hz=8000), tmp_path / "temporary"
    )
    assert data.grid == FrameGrid(8000, 4000, 100, 200, 0.5)
    assert [count_minutes(dataset) for dataset in data.training_sets] == pytest.approx(
        [4 / 3, 2], 0.02
    )
    full = data.training_sets[-1]
    assert full.classes == ["call"]
    assert [call.start_s for call in full.calls] == list(range(5, 120, 10))
    samples = soundfile.read(full.recordings[0].path)[0]
    assert samples[40_000:44_000].var() > 10 * samples[:40_000].var()


def test_invalid_datasets_are_rejected(tmp_path):
    enough = write_tone_dataset(tmp_path / "a", range(2, 26, 4))
    few = write_tone_dataset(tmp_path / "b", [3, 9])
    low_rate = write_tone_dataset(tmp_path / "c", [3], rate_hz=360)
    cases = {
        "in both sets": (enough, enough),
        "at least 5": (few, enough),
        "too low": (enough, low_rate),
    }
    for message, directories in cases.items():
        with pytest.raises(LabelError, match=message):
            prepare_with_defaults(*directories, tmp_path / message)


def test_denoisers_are_compared_on_same_calls(tmp_path):
    data = load_dataset(write_tone_dataset(tmp_path / "a", [0, 9.1, 20.4, 29.5]))
    base = Denoiser("vmd", GRID.band_hz, trials=2)
    full, emd, eemd = compare_denoisers(data, GRID, base, 2, tmp_path, jobs=1, progress=False)
    assert [sample["calls"] for sample in (full, emd, eemd)] == [4, 4, 2]
    before = full["methods"]["none"]["snr_db"]
    assert before == pytest.approx([10 * np.log10(11)] * 4, abs=0.5)
    assert eemd["methods"]["none"]["snr_db"] == before[:2]
    assert full["methods"]["wiener"]["median_snr_db"] > 18
    for method in eemd["methods"].values():
        assert method["median_snr_db"] > 9
        assert method["deviation"]["average_precision"] == 1


def test_study_command_writes_results_and_report(cli, require_dependency, tmp_path):
    require_dependency("torch")
    train, test, output = (tmp_path / name for name in ("train", "<test>", "study"))
    for seed, directory in enumerate((train, test)):
        simulate(
            directory,
            minutes=1,
            calls_per_minute=6,
            confusers_per_minute=0,
            snr_db=(25, 28),
            seed=seed,
        )
    result = cli("study", train, test, "-o", output, "--quick", "--sample", 1)
    assert "event AP" in result.stdout
    assert sorted(path.name for path in output.iterdir()) == ["report.html", "results.json"]

    results = json.loads((output / "results.json").read_text())
    methods = results["sizes"][-1]["methods"]
    assert list(methods) == ["energy", "mfcc", "cnn", "paper", "moments", "upcall"]
    for method in methods.values():
        assert method["events"]["average_precision"] > 0.6
        assert method["frames"]["f1"] > 0.4
    # In a shared process, each method would report the highest peak of all earlier methods.
    assert methods["upcall"]["detection"]["peak_mb"] < methods["cnn"]["training"]["peak_mb"] / 2
    low_snr, *_, high_snr = (level["methods"]["energy"] for level in results["embedded"]["levels"])
    assert high_snr["average_precision"] > low_snr["average_precision"] + 0.2
    assert max(results["shap"], key=lambda name: results["shap"][name]["mean_size"]) == "deviation"

    page = (output / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 9
    assert "<test>" not in page
