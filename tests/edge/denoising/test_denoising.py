import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import upcall
from upcall.denoising import METHODS, Denoiser, DenoisingStream
from upcall.errors import AudioError, ModelError, UpcallError

RATE_HZ = 2000
BAND_HZ = (90, 210)
FAST_METHODS = ["subtraction", "wiener", "vmd"]


def create_denoiser(method, **parameters):
    return Denoiser(method, band_hz=BAND_HZ, trials=2, **parameters)


def generate_noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 1, round(seconds * RATE_HZ)).astype(np.float32)


def generate_calls(seconds, starts_s):
    t = np.arange(RATE_HZ) / RATE_HZ
    samples = np.zeros(seconds * RATE_HZ, np.float32)
    for start_s in starts_s:
        call = 4 * np.sin(np.pi * t) * np.sin(2 * np.pi * (100 * t + 50 * t**2))
        samples[round(start_s * RATE_HZ) :][:RATE_HZ] += call
    return samples


def run_denoiser(samples, method, **options):
    return upcall.denoise(samples, RATE_HZ, create_denoiser(method), jobs=1, **options)


def compute_error_db(actual, clean):
    return 10 * np.log10(np.sum((actual - clean) ** 2) / np.sum(clean**2))


@pytest.mark.parametrize(
    ("method", "gain_db"), [("subtraction", 9), ("wiener", 9), ("emd", 2), ("eemd", 2), ("vmd", 6)]
)
def test_denoising_reduces_error(method, gain_db):
    clean = generate_calls(4, [1.5])
    noisy = clean + generate_noise(4)
    # At this rate three empirical modes would span nearly all frequencies.
    assert (
        compute_error_db(run_denoiser(noisy, method, keep=2), clean)
        < compute_error_db(noisy, clean) - gain_db
    )


@pytest.mark.parametrize("method", ["subtraction", "wiener"])
@pytest.mark.parametrize("starts_s", [[0], [19], np.arange(0, 19, 2)])
def test_boundary_and_dense_calls_are_preserved(method, starts_s):
    clean = generate_calls(20, starts_s)
    signal_gain = run_denoiser(clean + generate_noise(20), method) @ clean / (clean @ clean)
    assert 0.85 < signal_gain < 1.05


def test_zero_oversubtraction_returns_input():
    samples = generate_calls(6, [0.3, 2.2, 4.9])
    actual = upcall.denoise(samples, RATE_HZ, "subtraction", oversubtraction=0, residue=0)
    np.testing.assert_allclose(actual, samples, atol=2e-3)


@pytest.mark.parametrize("method", ["emd", "vmd"])
def test_tone_is_continuous_across_block_boundaries(method):
    tone = np.sin(2 * np.pi * 151.3 * np.arange(5 * RATE_HZ) / RATE_HZ)
    np.testing.assert_allclose(run_denoiser(tone, method)[400:-400], tone[400:-400], atol=0.02)


@pytest.mark.parametrize("method", ["emd", "vmd"])
def test_band_selects_modes(method):
    t = np.arange(2 * RATE_HZ) / RATE_HZ
    tones = {hz: np.sin(2 * np.pi * hz * t) for hz in (31, 203)}
    for hz, tone in tones.items():
        band_hz = (hz - 10, hz + 10)
        actual = upcall.denoise(
            sum(tones.values()), RATE_HZ, method, band_hz=band_hz, keep=1, jobs=1
        )
        assert compute_error_db(actual, tone) < -12


@pytest.mark.parametrize("method", ["emd", "vmd"])
def test_strong_mode_adjacent_to_band_is_dropped(method):
    time_s = np.arange(4 * RATE_HZ) / RATE_HZ
    expected = np.sin(2 * np.pi * 170 * time_s)
    samples = expected + 2 * np.sin(2 * np.pi * 40 * time_s)
    assert compute_error_db(run_denoiser(samples, method), expected) < -10
    assert compute_error_db(run_denoiser(samples, method, min_band_fraction=0), expected) > 0


def test_stored_denoiser_without_min_band_fraction_is_unchanged():
    fields = create_denoiser("vmd").to_record()
    del fields["min_band_fraction"]
    loaded = Denoiser.from_record(fields)
    assert loaded.min_band_fraction == 0
    assert loaded.to_record() == fields


def test_running_noise_estimate_matches_measured_estimate():
    samples = generate_noise(60)
    running, measured = run_denoiser(samples, "wiener"), run_denoiser(samples, "wiener", calls=[])
    assert running.std() == pytest.approx(measured.std(), rel=0.15)


def test_labels_exclude_long_call_from_noise_estimate():
    t = np.arange(40 * RATE_HZ) / RATE_HZ
    long_call = 2 * np.sin(2 * np.pi * 150 * t) * (t > 5)
    samples = long_call + generate_noise(40)
    assert compute_error_db(run_denoiser(samples, "subtraction", calls=[(5, 40)]), long_call) < -15
    assert compute_error_db(run_denoiser(samples, "subtraction"), long_call) > -5


def test_fully_labelled_audio_uses_running_estimate():
    samples = generate_noise(5)
    actual = run_denoiser(samples, "wiener", calls=[(0, 3), (1, 5)])
    np.testing.assert_array_equal(actual, run_denoiser(samples, "wiener"))


@settings(max_examples=25)
@given(
    method=st.sampled_from(FAST_METHODS),
    start=st.integers(0, 10**12),
    split_indices=st.lists(st.integers(0, 8 * RATE_HZ), max_size=12),
)
def test_any_chunking_is_bit_identical_within_latency(method, start, split_indices):
    samples = generate_noise(8)
    stream = DenoisingStream(create_denoiser(method), RATE_HZ, start)
    expected = np.concatenate([stream.feed(samples), stream.finish()])
    stream.reset(start)
    chunks, pending_count = [], 0
    for chunk in np.split(samples, sorted(split_indices)):
        chunks.append(stream.feed(chunk))
        pending_count += len(chunk) - len(chunks[-1])
        assert pending_count <= create_denoiser(method).get_latency_s(RATE_HZ) * RATE_HZ
    assert len(expected) == len(samples)
    np.testing.assert_array_equal(np.concatenate([*chunks, stream.finish()]), expected)


@pytest.mark.parametrize("method", METHODS)
def test_output_is_independent_of_start_after_memory_s(method):
    memory_s = create_denoiser(method).get_memory_s(RATE_HZ)
    samples, start = generate_noise(memory_s + 2.5), 2101
    stream = DenoisingStream(create_denoiser(method), RATE_HZ, start, jobs=1)
    late = np.concatenate([stream.feed(samples[start:]), stream.finish()])
    memory_samples = round(memory_s * RATE_HZ)
    np.testing.assert_array_equal(
        late[memory_samples:], run_denoiser(samples, method)[start + memory_samples :]
    )


@pytest.mark.parametrize("method", METHODS)
def test_output_is_invariant_to_gain_and_offset(method):
    samples = (generate_calls(2, [0.5]) + generate_noise(2)).astype(float)
    expected = run_denoiser(samples, method)
    for gain in (1e-12, 3e9):
        actual = run_denoiser((samples + 5000) * gain, method) / np.float32(gain)
        np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_constant_nan_and_short_inputs(method):
    assert not run_denoiser(np.full(5000, 0.1), method).any()
    assert np.isnan(run_denoiser(np.full(5000, np.nan), method)).all()
    for length in (0, 1, 2, 3, 7, 255):
        actual = run_denoiser(generate_noise(1)[:length], method)
        assert actual.shape == (length,)
        assert np.isfinite(actual).all()


@pytest.mark.parametrize("method", FAST_METHODS)
def test_non_finite_samples_have_local_effect(method):
    clean = generate_calls(12, [8])
    samples = clean + generate_noise(12)
    expected = run_denoiser(samples, method)
    samples[4000:9000], samples[100] = np.nan, np.inf
    actual = run_denoiser(samples, method)
    np.testing.assert_array_equal(np.isnan(actual), ~np.isfinite(samples))
    np.testing.assert_allclose(actual[14000:], expected[14000:], atol=0.5)


def test_dropout_is_excluded_from_noise_estimate():
    samples = generate_noise(20)
    samples[: 14 * RATE_HZ] = 0
    assert run_denoiser(samples, "subtraction")[15 * RATE_HZ :].std() < 0.25


@pytest.mark.parametrize("method", ["eemd", "vmd"])
def test_output_is_independent_of_job_count(method):
    samples = generate_noise(1.5)
    parallel = upcall.denoise(samples, RATE_HZ, create_denoiser(method), jobs=2)
    np.testing.assert_array_equal(parallel, run_denoiser(samples, method))


def test_eemd_output_depends_on_seed():
    assert not np.allclose(
        run_denoiser(generate_noise(0.5), "eemd", seed=1), run_denoiser(generate_noise(0.5), "eemd")
    )


def test_channels_are_independent():
    stereo = (np.stack([generate_noise(3), 9 * generate_noise(3, seed=1)], axis=1) * 500).astype(
        np.int16
    )
    np.testing.assert_array_equal(
        run_denoiser(stereo, "wiener")[:, 1], run_denoiser(stereo[:, 1], "wiener")
    )


@pytest.mark.parametrize("method", FAST_METHODS)
def test_memory_does_not_grow(method):
    stream, chunk = DenoisingStream(create_denoiser(method), RATE_HZ), generate_noise(20)
    tracemalloc.start()
    allocated_bytes = []
    for _ in range(8):
        stream.feed(chunk)
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert allocated_bytes[-1] < allocated_bytes[1] + chunk.nbytes


def test_fast_methods_import_no_optional_dependency():
    script = (
        "import sys, numpy, upcall\n"
        f"for method in {FAST_METHODS}: upcall.denoise(numpy.arange(999.0), 2000, method)\n"
        "assert not {'scipy', 'PyEMD', 'joblib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_defaults_match_paper():
    assert Denoiser("wiener").get_window_length(8000) == 1024
    assert [Denoiser(m).mode_counts for m in ("emd", "eemd", "vmd")] == [(10, 3), (7, 3), (5, 2)]
    assert [m for m in METHODS if Denoiser(m).buoy_error_message] == ["emd", "eemd"]


def test_parameters_round_trip_through_json():
    stored = json.dumps(create_denoiser("eemd", seed=7).to_record())
    assert Denoiser.from_record(json.loads(stored)) == create_denoiser("eemd", seed=7)


@pytest.mark.parametrize(
    "fields",
    [
        None,
        {"method": "median"},
        {"method": "vmd", "colour": 1},
        {"method": "vmd", "modes": 2.5},
        {"method": "vmd", "keep": 6},
        {"method": "vmd", "band_hz": [300, 50]},
        {"method": "vmd", "band_hz": [1]},
        {"method": "wiener", "noise_s": float("nan")},
    ],
)
def test_invalid_record_is_rejected(fields):
    with pytest.raises(ModelError, match="denoiser is not valid"):
        Denoiser.from_record(fields)


def test_invalid_arguments_raise_descriptive_errors():
    with pytest.raises(UpcallError, match="use subtraction, wiener, emd, eemd, vmd"):
        upcall.denoise(generate_noise(1), RATE_HZ, "median")
    with pytest.raises(AudioError, match="ends at 50 Hz"):
        upcall.denoise(generate_noise(1), 100, create_denoiser("vmd"))
    with pytest.raises(AudioError, match="sample rate is 0 Hz"):
        upcall.denoise(generate_noise(1), 0, "wiener", calls=[])
    with pytest.raises(AudioError, match="frames, channels"):
        upcall.denoise(np.zeros((2, 4000)), RATE_HZ, "vmd")
