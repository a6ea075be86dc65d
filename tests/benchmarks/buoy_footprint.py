"""Start-up time, memory and a quiet day's writes, of `upcall run`.

python -m tests.benchmarks.buoy_footprint [DIR]

Give a DIR on an otherwise idle device, to count its file system's own writes too.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.support.audio import CALL_THRESHOLD, RATE_HZ, generate_audio
from tests.support.buoy import (
    FROM_PIPE,
    configure_alsa_card,
    finish_run,
    split_blocks,
    start_run,
    write_samples,
)
from tests.support.polling import wait_until
from tests.support.processes import read_process_memory_mb, restore_default_environment
from upcall.buoy.health.monitor import REPORT_INTERVAL_S
from upcall.buoy.log.reader import Log
from upcall.buoy.model_store.installer import install_models
from upcall.buoy.state import State
from upcall.model.archive import load_model
from upcall_train.compiler.compiler import compile_model

CARD_HZ = 48_000


def measure_startup_s(state, *arguments, **options):
    times_s = []
    for _ in range(9):
        start_s = time.monotonic()
        with start_run(state, *arguments, stderr=subprocess.PIPE, **options) as process:
            assert process.stderr.readline().startswith(b"Listening")
            times_s.append(time.monotonic() - start_s)
    return median(times_s)


def measure_peak_mb(state, rate_hz, *arguments, feed=None, **options):
    """Measure over ten minutes with twenty calls, at forty times real time."""
    before = Log(state).count_detections()
    with start_run(state, *arguments, **options) as process:
        for block in split_blocks(generate_audio(600, range(5, 600, 30), rate_hz), rate_hz // 4):
            (feed or process.stdin).write(block)
            time.sleep(0.25 / 40)
        wait_until(lambda: Log(state).count_detections() >= before + 19)
        return read_process_memory_mb(process.pid, "VmHWM")


def _read_device_written_mb(directory):
    device = directory.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    os.sync()
    return int(counters.read_text().split()[6]) * 512 / 1e6 if counters.exists() else 0


def measure_quiet_day_writes_mb(state):
    """Five calls. Each commit is waited for, so that there are as many as in a real day."""
    steps, log = round(86_400 / REPORT_INTERVAL_S), Log(state)
    before_mb = _read_device_written_mb(state.directory.parent)
    with start_run(
        state, *FROM_PIPE, "--start", "2027-01-01", "--threshold", CALL_THRESHOLD
    ) as process:
        for step in range(steps):
            write_samples(process, generate_audio(REPORT_INTERVAL_S, [100] * (step % 60 == 0)))
            wait_until(lambda step=step: log.sum_analysed_s() > step * REPORT_INTERVAL_S)
        counters = Path(f"/proc/{process.pid}/io").read_text()
        assert finish_run(process) == 0
    return {
        "detections": log.count_detections(),
        "process": int(counters.split("\nwrite_bytes:")[1].split()[0]) / 1e6,
        "whole_device": _read_device_written_mb(state.directory.parent) - before_mb,
    }


def measure_footprint(directory):
    restore_default_environment()
    os.environ["UPCALL_HOME"] = str(directory / "keys")
    state = State(directory / "buoy")
    install_models(state, [compile_model(load_model(), ["native"])])
    os.mkfifo(directory / "fifo")
    card = {"env": configure_alsa_card(directory, directory / "fifo")}
    from_card = ["--source", "hydrophone", "--rate", CARD_HZ]
    with (directory / "fifo").open("r+b", buffering=0) as feed:
        yield "start_s, pipe", measure_startup_s(state, *FROM_PIPE)
        yield "start_s, card", measure_startup_s(state, *from_card, **card)
        for rate_hz in (RATE_HZ, CARD_HZ):
            yield (
                f"peak_mb, pipe at {rate_hz} Hz",
                measure_peak_mb(state, rate_hz, "--source=-", "--rate", rate_hz),
            )
        yield (
            f"peak_mb, card at {CARD_HZ} Hz",
            measure_peak_mb(state, CARD_HZ, *from_card, feed=feed, **card),
        )
    yield "quiet_day_mb", measure_quiet_day_writes_mb(State(directory / "quiet"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=(sys.argv[1:] or [None])[0]) as temporary_directory:
        for name, metrics in measure_footprint(Path(temporary_directory)):
            print(name, json.dumps(metrics), flush=True)
