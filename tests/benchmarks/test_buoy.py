"""Processor time, over all threads, of `upcall run` and `upcall log`."""

import os
import time
from itertools import count

import pytest

from tests.support.audio import CALL_THRESHOLD, generate_audio, run_detector
from tests.support.buoy import run_buoy_on_blocks, split_blocks
from tests.support.models import RIGHT_WHALE_MODEL
from upcall.buoy.log.export import build_presence_rows, write_table
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Detection, Effort, Run, Timestamp
from upcall.buoy.log.writer import LogWriter
from upcall.buoy.state import State
from upcall.events.writers import write_events

pytestmark = pytest.mark.benchmark(timer=time.process_time)


@pytest.mark.parametrize(
    ("rate_hz", "hours", "calls_per_hour"), [(2000, 12, 0), (2000, 12, 60), (48_000, 2, 60)]
)
def test_run(benchmark, tmp_path, rate_hz, hours, calls_per_hour):
    calls_s = range(30, 600, 3600 // calls_per_hour) if calls_per_hour else ()
    blocks = split_blocks(generate_audio(600, calls_s, rate_hz), rate_hz // 4) * 6 * hours
    directories = (tmp_path / str(n) for n in count())
    benchmark.pedantic(lambda: run_buoy_on_blocks(next(directories), blocks, rate_hz), rounds=3)
    benchmark.extra_info["times_real_time"] = round(3600 * hours / benchmark.stats["min"])
    assert Log(State(tmp_path / "0")).count_detections() >= calls_per_hour * hours


@pytest.mark.parametrize("detections", [20_000, 200_000])
@pytest.mark.parametrize("export", ["detections", "presence"])
def test_log(benchmark, tmp_path, export, detections):
    [event] = run_detector(RIGHT_WHALE_MODEL, generate_audio(20, [5]), threshold=CALL_THRESHOLD)
    log = Log(State(tmp_path))
    with LogWriter(State(tmp_path), Run("card")) as writer:
        timestamps = [Timestamp(1.8e9 + 60 * n) for n in range(detections)]
        writer.write(Detection(at, event) for at in timestamps)
        writer.write(Effort(at, 3600) for at in timestamps[::60])
    exports = {
        "detections": lambda: write_events((d.event for d in log.detections()), os.devnull),
        "presence": lambda: write_table(build_presence_rows(log, 3600, 0, 2e9), os.devnull),
    }
    benchmark.pedantic(exports[export], rounds=2)
    assert log.count_detections() == detections
