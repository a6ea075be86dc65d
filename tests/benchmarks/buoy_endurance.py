"""Replay months of audio through `upcall run`, and check memory, quota and time.

python -m tests.benchmarks.buoy_endurance [DAYS]
"""

import json
import sys
import tempfile
import time
from datetime import UTC, datetime

import numpy as np

from tests.support.audio import generate_audio
from tests.support.buoy import FROM_PIPE, finish_run, start_run, write_samples
from tests.support.processes import read_process_memory_mb
from upcall.buoy.log.reader import Log
from upcall.buoy.settings import change_settings
from upcall.buoy.state import State

START = datetime(2027, 1, 1, tzinfo=UTC)
CALLS_S = np.arange(100, 3600, 180)  # In every hour.


def _read_table_sizes(log):
    with log.connect() as db:
        return dict(db.execute("SELECT name, sum(pgsize) FROM dbstat GROUP BY name"))


def replay_days(directory, days, quota_mb):
    state, start_s = State(directory), time.monotonic()
    change_settings(state, quota_mb=quota_mb)
    hours, resident_mb = [generate_audio(3600, CALLS_S, seed=seed) for seed in range(3)], []
    with start_run(state, *FROM_PIPE, "--start", START.isoformat()) as process:
        for hour in range(24 * days):
            write_samples(process, hours[hour % len(hours)])
            resident_mb.append(read_process_memory_mb(process.pid, "VmRSS"))
        peak_mb = read_process_memory_mb(process.pid, "VmHWM")
        assert finish_run(process) == 0
    log, sizes = Log(state), _read_table_sizes(Log(state))
    times_s = [(d.at.utc_s - START.timestamp(), d.event.start_s) for d in log.detections()]
    logged_s, stream_times_s = np.array(times_s).T
    last_calls_s = (24 * days - 1) * 3600 + CALLS_S
    tenths = np.array_split(resident_mb, 10)
    with log.connect() as db:
        (clips,) = db.execute("SELECT count(*) FROM clips").fetchone()
    metrics = {
        "days": days,
        "wall_s": time.monotonic() - start_s,
        "memory_mb_by_tenth": [round(float(np.median(tenth)), 1) for tenth in tenths],
        "peak_mb": peak_mb,
        "detections": len(logged_s),
        "clips": clips,
        "clips_and_health_mb": sum(sizes[n] for n in ("clips", "clips_by_score", "health")) / 1e6,
        "bytes_a_detection": sizes["detections"] / len(logged_s),
        "effort_bytes_a_day": sizes["effort"] / days,
        "file_mb": state.log.stat().st_size / 1e6,
        "effort_error_s": log.sum_analysed_s() - 86_400 * days,
        "drift_s": float(np.abs(logged_s - stream_times_s).max()),
        "last_hour_error_s": float(np.abs(logged_s[:, None][-99:] - last_calls_s).min(0).max()),
    }
    assert np.median(tenths[-1]) < np.median(tenths[4]) + 2, metrics
    assert metrics["clips_and_health_mb"] <= quota_mb, metrics
    assert max(abs(metrics["effort_error_s"]), metrics["drift_s"]) < 0.001, metrics
    assert metrics["last_hour_error_s"] < 0.5, metrics
    return metrics


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        print(
            json.dumps(
                replay_days(directory, int((sys.argv[1:] or [180])[0]), quota_mb=100), indent=1
            )
        )
