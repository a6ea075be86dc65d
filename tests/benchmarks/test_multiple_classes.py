"""Processor time of `Detector` at 48 kHz, with eight identical classes and with one."""

import pytest
import soxr

import upcall
from tests.benchmarks.harness import (
    Workload,
    compare_timings,
    detect_in_blocks,
    load_benchmark_audio,
)
from tests.support.audio import RATE_HZ, split_samples
from tests.support.models import relabel_model

INPUT_RATE_HZ = 48_000
DURATION_S = 600
CLASS_COUNT = 8
MAX_TIME_RATIO = 2.5


@pytest.fixture(scope="module")
def samples():
    return soxr.resample(load_benchmark_audio()[: DURATION_S * RATE_HZ], RATE_HZ, INPUT_RATE_HZ)


@pytest.mark.parametrize("block_s", [0.25, DURATION_S], ids=["quarter-seconds", "whole"])
def test_eight_classes_share_preprocessing(samples, block_s):
    blocks = split_samples(samples, round(block_s * INPUT_RATE_HZ))
    models = [relabel_model("right-whale", f"class-{index}") for index in range(CLASS_COUNT)]

    def create_workload(class_count):
        detector = upcall.Detector(models[:class_count], INPUT_RATE_HZ)
        return Workload(DURATION_S, lambda: detect_in_blocks(detector, blocks))

    single, multiple = create_workload(1), create_workload(CLASS_COUNT)
    assert len(multiple.run()) == CLASS_COUNT * len(single.run()) > 0
    single_speed, multiple_speed = compare_timings(single, multiple)
    ratio = single_speed / multiple_speed
    print(
        f"\nBlocks of {block_s} s: 1 class runs at {single_speed:,.0f} times real time and "
        f"{CLASS_COUNT} at {multiple_speed:,.0f}, taking {ratio:.2f} times as long"
    )
    assert ratio <= MAX_TIME_RATIO
