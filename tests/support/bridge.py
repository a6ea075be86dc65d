"""Logs, a simulated modem and firmware builds for the bridge's tests and benchmarks."""

import subprocess
import threading
from contextlib import closing, contextmanager

from tests.support.messages import NOON_S, make_event
from tests.support.processes import ROOT
from upcall.buoy.log.records import Detection, Run, Timestamp
from upcall.buoy.log.writer import LogWriter
from upcall_bridge.simulation.iridium_modem import FaultRates, SimulatedModem


def write_log(state, *records):
    with LogWriter(state, Run(source="test")) as writer:
        writer.write(list(records))


def make_detections(scores, start_s=NOON_S, label="upcall"):
    """Return one detection per score, ten seconds apart."""
    return [
        Detection(Timestamp(start_s + 10 * index, trusted=True), make_event(0, score, label))
        for index, score in enumerate(scores)
    ]


@contextmanager
def start_modem(directory, fault_rates=None, seed=0, speed=200, modem_type=SimulatedModem):
    stop = threading.Event()

    def serve_commands():
        while not stop.is_set():
            modem.serve(0.02)

    with closing(modem_type(directory, fault_rates or FaultRates(), seed, speed)) as modem:
        thread = threading.Thread(target=serve_commands)
        thread.start()
        try:
            yield modem
        finally:
            stop.set()
            thread.join()


def run_make(target, directory, *settings):
    command = [
        "make",
        "-s",
        "-f",
        "firmware_bridge/Makefile",
        f"OUT={directory}",
        *settings,
        target,
    ]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
