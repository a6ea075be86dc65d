"""Processor time of the detector and its kernels, at one size and at ten times that."""

import time

import numpy as np
import pytest

import upcall
from tests.benchmarks import trees
from tests.benchmarks.harness import detect_in_blocks, load_benchmark_audio
from tests.support.audio import RATE_HZ, split_samples
from upcall.audio.resampler import Resampler

pytestmark = pytest.mark.benchmark(timer=time.process_time, max_time=0.3)


@pytest.fixture(scope="module")
def samples():
    return load_benchmark_audio()


@pytest.fixture(scope="module")
def model():
    return upcall.load_model()


@pytest.mark.parametrize("minutes", [4, 40])
@pytest.mark.parametrize("block_s", [0.25, 3600], ids=["quarter-seconds", "whole"])
def test_detector(benchmark, model, samples, block_s, minutes):
    blocks = split_samples(samples[: 60 * minutes * RATE_HZ], round(block_s * RATE_HZ))
    assert benchmark(detect_in_blocks, upcall.Detector(model, RATE_HZ), blocks)


@pytest.mark.parametrize("minutes", [4, 40])
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_moments(benchmark, samples, dtype, minutes):
    audio = np.resize(samples, 60 * minutes * 8000).astype(dtype)
    assert len(benchmark(upcall.moments, audio, 8000, 4000)) == 120 * minutes - 1


@pytest.mark.parametrize("duration_s", [10, 100])
@pytest.mark.parametrize("rate_hz", [8000, 44_100, 48_000, 96_000])
def test_resampling(benchmark, model, samples, rate_hz, duration_s):
    resampler = Resampler(rate_hz, RATE_HZ, model.classes[0].profile.passband_hz)
    out = benchmark(resampler.feed, np.resize(samples, duration_s * rate_hz))
    assert len(out) == pytest.approx(duration_s * RATE_HZ, abs=20)


@pytest.fixture(scope="module")
def ensembles(model):
    return {"tables": model.classes[0].trees, "compiled": trees.compile_trees(model)}


@pytest.mark.parametrize("row_count", [1000, 10_000])
@pytest.mark.parametrize("backend", ["tables", "compiled"])
def test_trees(benchmark, model, samples, ensembles, backend, row_count):
    rows = trees.select_gated_rows(model.classes[0], samples)
    rows = np.resize(rows, (row_count, rows.shape[1]))
    workload = trees.create_tree_workload(ensembles[backend], rows, ensembles["tables"])
    assert len(benchmark(workload.run)) == row_count
