"""CPU time, wake-ups and memory of `upcall run` on paced 48 kHz audio, and of idle bridges.

    python -m tests.benchmarks.buoy_power [--data DIR] [--warm-up S] [--duration S]

All processes run at the same time. A wake-up is a voluntary context switch of any thread.
It needs mosquitto and a C compiler.
"""

import argparse
import csv
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soxr

from tests.benchmarks.harness import load_benchmark_audio
from tests.support.audio import CALL_THRESHOLD, RATE_HZ, generate_audio
from tests.support.bridge import make_detections, run_make, start_modem, write_log
from tests.support.buoy import finish_run, start_run, write_samples
from tests.support.mosquitto import start_mosquitto
from tests.support.polling import wait_until
from tests.support.processes import (
    UPCALL,
    read_process_memory_mb,
    restore_default_environment,
    start_process,
)
from upcall.buoy.log.reader import Log
from upcall.buoy.settings import change_settings
from upcall.buoy.state import State

CARD_HZ = 48_000
PERIOD_S = 0.125  # arecord's default: a quarter of a 500 ms buffer.
CALL_INTERVAL_S = 7.3  # Not a multiple of the batch interval, so that every phase occurs.
BASELINE = "reading loop"
READING_LOOP = "import os\nwhile os.read(0, 1 << 17): pass"


def read_counters(pid):
    """Return the CPU time in µs and the count of wake-ups, each summed over threads."""
    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    cpu_ns = sum(int((task / "schedstat").read_text().split()[0]) for task in tasks)
    statuses = [(task / "status").read_text() for task in tasks]
    counts = [int(text.split("\nvoluntary_ctxt_switches:")[1].split()[0]) for text in statuses]
    return np.array([cpu_ns / 1000, sum(counts)])


def start_listening_run(stack, state, *arguments, **options):
    arguments = ["--source=-", "--rate", CARD_HZ, *arguments]
    process = stack.enter_context(start_run(state, *arguments, stderr=subprocess.PIPE, **options))
    assert process.stderr.readline().startswith(b"Listening")
    return process


@contextmanager
def start_idle_iridium_bridge(directory):
    """With modem and controller, after sending detections and checking a message from the shore."""
    state = State(directory / "buoy")
    write_log(state, *make_detections([0.9] * 30))
    run_make("example", directory)
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        start_modem(directory) as modem,
        start_process(directory / "controller", **pipes) as controller,
    ):
        (modem.mailbox / "junk.sbd").write_bytes(b"junk")
        link_options = (
            f"--port={modem.port}",
            f"--controller={controller.stderr.readline().strip()}",
        )
        with start_process(
            *UPCALL, "bridge", state.directory, "--link=iridium", *link_options
        ) as bridge:
            wait_until(lambda: len(modem.confirmed) == 3)
            yield bridge


def start_idle_mqtt_bridge(stack, directory):
    state = State(directory / "buoy")
    write_log(state, *make_detections([0.9] * 30))
    change_settings(state, name="north-1")
    broker = stack.enter_context(start_mosquitto(str, directory / "broker"))
    shore = broker.create_connection("shore", ["upcall/#"])
    shore.connect()  # The broker then queues messages for this persistent session.
    shore.close()
    command = [*UPCALL, "bridge", state.directory, "--link=mqtt", f"--url={broker.url}"]
    bridge = stack.enter_context(start_process(*command, *broker.options, stderr=subprocess.PIPE))
    assert any("Sent message" in line for line in bridge.stderr)
    return bridge


def write_paced_audio(streams, start_s, first_s, stop_s):
    """Write each stream's samples from `first_s` to `stop_s`, each period once it has passed."""
    frame_count = round(PERIOD_S * CARD_HZ)
    for index in range(round(first_s / PERIOD_S), round(stop_s / PERIOD_S)):
        time.sleep(max(start_s + (index + 1) * PERIOD_S - time.monotonic(), 0))
        for process, samples in streams:
            write_samples(process, samples[index * frame_count : (index + 1) * frame_count])


def read_report_delays_s(process, start_s, end_s):
    """Return the time from each call's start to its line, which follows its sync to disk."""
    return [
        now_s - start_s - float(row["start_s"])
        for row in csv.DictReader(line.decode() for line in process.stdout)
        if (now_s := time.monotonic()) < end_s and row["label"] == "upcall"
    ]


def print_report(directory, data, warm_up_s, duration_s):
    total_s = warm_up_s + duration_s
    sea = soxr.resample(load_benchmark_audio(data)[: total_s * RATE_HZ], RATE_HZ, CARD_HZ)
    calls = generate_audio(total_s, np.arange(5, total_s - 5, CALL_INTERVAL_S), CARD_HZ)
    states = {name: State(directory / name) for name in ("right-whale", "north-atlantic", "calls")}
    with ThreadPoolExecutor() as executor, ExitStack() as stack:
        pipe = {"stdin": subprocess.PIPE, "bufsize": 0, "text": False}
        reader = stack.enter_context(start_process(sys.executable, "-c", READING_LOOP, **pipe))
        processes = {BASELINE: reader} | {
            name: start_listening_run(stack, states[name], "--model", name)
            for name in ("right-whale", "north-atlantic")
        }
        options = ["--model=north-atlantic", f"--threshold=upcall={CALL_THRESHOLD}"]
        delay_run = start_listening_run(stack, states["calls"], *options, stdout=subprocess.PIPE)
        streams = [(process, sea) for process in processes.values()] + [(delay_run, calls)]
        processes["Iridium bridge"] = stack.enter_context(start_idle_iridium_bridge(directory))
        processes["MQTT bridge"] = start_idle_mqtt_bridge(stack, directory / "mqtt")

        start_s = time.monotonic()
        delays = executor.submit(read_report_delays_s, delay_run, start_s, start_s + total_s)
        write_paced_audio(streams, start_s, 0, warm_up_s)
        before = {name: read_counters(process.pid) for name, process in processes.items()}
        write_paced_audio(streams, start_s, warm_up_s, total_s)
        rates = {n: (read_counters(p.pid) - before[n]) / duration_s for n, p in processes.items()}
        print("| Process | CPU, µs/s | Ratio | Wake-ups/s | Peak memory, MB |\n" + "|---" * 5 + "|")
        for name, (cpu_us, wake_ups) in rates.items():
            peak_mb = read_process_memory_mb(processes[name].pid, "VmHWM")
            ratio = cpu_us / rates[BASELINE][0]
            print(f"| {name} | {cpu_us:.0f} | {ratio:.2f} | {wake_ups:.2f} | {peak_mb:.1f} |")
        assert not any(finish_run(process) for process, _ in streams)
    delays_s = delays.result()
    print(f"{len(delays_s)} calls synced {min(delays_s):.2f} to {max(delays_s):.2f} s after start")
    for name, state in states.items():
        log = Log(state)
        gaps = sorted({str(span.gap) for span in log.read_effort() if span.gap and span.at.sample})
        print(
            f"{name}: {log.sum_analysed_s():.2f} of {total_s} s analysed, "
            f"{log.count_detections()} detections, later gaps: {', '.join(gaps) or 'none'}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="has right-whale/train; by default, audio is simulated")
    parser.add_argument("--warm-up", type=int, default=180, help="seconds before the measurement")
    parser.add_argument("--duration", type=int, default=300, help="seconds of measurement")
    arguments = parser.parse_args()
    restore_default_environment()
    with TemporaryDirectory() as temporary_directory:
        print_report(
            Path(temporary_directory), arguments.data, arguments.warm_up, arguments.duration
        )
