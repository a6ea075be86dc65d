"""Alert latency over MQTT, and delivery under kills: python -m tests.benchmarks.alerts"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.alert_receivers import (
    create_server_context,
    start_smtp_server,
    start_webhook,
    write_alert_settings,
)
from tests.support.mosquitto import start_mosquitto
from tests.support.polling import wait_until
from tests.support.processes import UPCALL, start_process
from tests.support.shore import start_server
from tests.support.shore_kills import run_kill_experiment
from upcall_train.fleet_demo.audio import RATE_HZ, stream_audio, synthesize_audio

MAX_LATENCY_S = 60
BUOY_COUNT = 5


def find_program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")


def start_buoy(stack, state, broker):
    """Start `run` and `bridge` with default settings, and return the pipe for the audio."""
    state.mkdir()
    (state / "settings.toml").write_text(f'version = 1\nname = "{state.name}"\n')
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "text": False}
    bridge = "bridge", state, "--link", "mqtt", "--url", broker.url, *broker.options
    stack.enter_context(start_process(*UPCALL, *bridge, **options))
    run = "run", state, "--model", "north-atlantic", "--source", "-", "--rate", RATE_HZ
    process = start_process(*UPCALL, *run, stdin=subprocess.PIPE, bufsize=0, **options)
    return stack.enter_context(process).stdin


def measure_latencies_s(directory):
    """Return, by destination, the time from each buoy's first call to its alert's arrival."""
    names = [f"buoy-{index}" for index in range(BUOY_COUNT)]
    call_starts_s, arrivals_s = {}, {"e-mail": {}, "webhook": {}}

    def record_arrival(destination, text):
        for name in names:
            if f"{name}: upcall at" in text:
                arrivals_s[destination].setdefault(name, time.monotonic())

    with ExitStack() as stack:
        mailbox = stack.enter_context(start_smtp_server(create_server_context(directory / "ca")))
        webhook = stack.enter_context(start_webhook())
        mailbox.on_message = lambda: record_arrival("e-mail", mailbox.messages[-1].get_content())
        webhook.on_post = lambda: record_arrival("webhook", webhook.posts[-1]["text"])
        write_alert_settings(
            directory / "store",
            ca_file=str(directory / "ca/ca.crt"),
            email=mailbox.settings,
            webhooks={"team": {"url": webhook.url}},
        )
        broker = stack.enter_context(start_mosquitto(find_program, directory / "broker", names))
        stack.enter_context(
            start_server(directory / "store", "--mqtt", broker.url, *broker.options)
        )
        stop_event = threading.Event()
        for index, name in enumerate(names):
            call_offset_s = 40 + 7.3 * index
            audio = synthesize_audio(1, 180, [call_offset_s])
            pipe = start_buoy(stack, directory / name, broker)
            thread = threading.Thread(target=stream_audio, args=(audio, pipe, stop_event))
            call_starts_s[name] = time.monotonic() + call_offset_s
            thread.start()
            stack.callback(thread.join)
            stack.callback(stop_event.set)
        wait_until(lambda: all(len(times) == BUOY_COUNT for times in arrivals_s.values()), 170)
    return {
        destination: [times_s[name] - call_starts_s[name] for name in names]
        for destination, times_s in arrivals_s.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["latency", "kills"])
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seed", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.experiment == "kills":
            counts = run_kill_experiment(
                find_program,
                Path(name),
                seed=options.seed,
                round_count=options.rounds,
                buoy_count=3,
            )
            print(counts)
            return
        for destination, latencies_s in measure_latencies_s(Path(name)).items():
            median_s, max_s = statistics.median(latencies_s), max(latencies_s)
            print(f"{destination}: median {median_s:.1f} s, maximum {max_s:.1f} s")
            assert 0 < min(latencies_s) <= max_s <= MAX_LATENCY_S, latencies_s


if __name__ == "__main__":
    main()
