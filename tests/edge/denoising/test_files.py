import numpy as np
import pytest
import soundfile

import upcall
from upcall.denoising import Denoiser
from upcall.denoising.files import denoise_file
from upcall.errors import AudioError, LabelError
from upcall_train.acoustics.call_intervals import read_known_calls

RATE_HZ = 2000
HEADER = "file,start_s,end_s,low_hz,high_hz,label\n"


@pytest.fixture
def source(tmp_path):
    samples = np.random.default_rng(0).normal(0, 0.01, (8 * RATE_HZ + 1, 2))
    samples[4000:6000] += 0.1 * np.sin(0.5 * np.arange(2000))[:, None]
    soundfile.write(tmp_path / "sea.wav", samples, RATE_HZ)
    return tmp_path / "sea.wav"


def assert_denoised(output, source, method, **options):
    actual, rate_hz = soundfile.read(output)
    expected = upcall.denoise(soundfile.read(source)[0], RATE_HZ, method, **options)
    assert rate_hz == RATE_HZ
    np.testing.assert_allclose(actual, expected, atol=2e-7)


def test_command_output_matches_denoise_function(cli, source, tmp_path):
    output = tmp_path / "new" / "clean.FLAC"
    result = cli(
        "denoise", source, "-o", output, "--method", "VMD", "--band", 100, 200, "--keep", 1
    )
    assert_denoised(output, source, "vmd", band_hz=(100, 200), keep=1)
    assert "100%" in result.stderr
    assert not result.stdout


def test_adjacent_labels_set_noise_estimate_and_band(cli, source, tmp_path):
    (tmp_path / "labels.csv").write_text(f"{HEADER}sea.wav,2,3,120,200,up\nlost.wav,5,6,,,up\n")
    output = tmp_path / "clean.wav"
    cli("denoise", source, "-o", output, "--method", "wiener")
    assert_denoised(output, source, "wiener", calls=[(2, 3)])
    cli("denoise", source, "-o", output, "--method", "vmd")
    assert_denoised(output, source, "vmd", band_hz=(120, 200))
    cli("denoise", source, "-o", output, "--method", "wiener", "--no-labels")
    assert_denoised(output, source, "wiener")


def test_unreviewed_spans_are_excluded_from_noise(source, tmp_path):
    (tmp_path / "sea.txt").write_text("2\t3\tup\n")
    spans, (low_hz, high_hz) = read_known_calls(source)
    assert spans == [(2, 3)]
    assert 100 < low_hz < 159 < high_hz < 220  # The labels give no band, so the audio does.
    (tmp_path / "reviewed.csv").write_text("file,start_s,end_s\nsea.wav,1,6\n")
    assert sorted(read_known_calls(source).spans) == [(0, 1), (2, 3), (6, np.inf)]


def test_labels_of_other_recording_raise_only_if_explicit(source, tmp_path):
    (tmp_path / "labels.csv").write_text(f"{HEADER}other.wav,2,3,,,up\n")
    assert read_known_calls(source) is None
    with pytest.raises(LabelError, match=r"no labels for sea\.wav"):
        read_known_calls(source, tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("name", "band_hz", "message"),
    [
        ("sea.wav", None, "the recording itself"),
        ("clean.mp3", None, "name a .wav or .flac"),
        ("clean.wav", (3000, 4000), "ends at 1000 Hz"),
    ],
)
def test_invalid_arguments_write_no_output(source, tmp_path, name, band_hz, message):
    original_bytes = source.read_bytes()
    with pytest.raises(AudioError, match=message):
        denoise_file(source, tmp_path / name, Denoiser("vmd", band_hz))
    assert list(tmp_path.iterdir()) == [source]
    assert source.read_bytes() == original_bytes


def test_samples_above_full_scale_are_kept_in_wav_and_warn_in_flac(tmp_path, caplog):
    source = tmp_path / "pascals.wav"
    soundfile.write(source, 50 * np.sin(0.5 * np.arange(4000)), RATE_HZ, "FLOAT")
    denoise_file(source, tmp_path / "a.wav", Denoiser("vmd"))
    assert soundfile.read(tmp_path / "a.wav")[0].std() == pytest.approx(50 / 2**0.5, rel=0.02)
    assert not caplog.text
    denoise_file(source, tmp_path / "a.flac", Denoiser("vmd"))
    assert "clipped" in caplog.text
