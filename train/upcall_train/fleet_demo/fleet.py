"""Start the shore and three buoys, and run them until interrupted."""

import logging
import re
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from upcall.buoy.clock import give_time
from upcall.buoy.state import State
from upcall.buoy.status import query_runtime_status
from upcall.errors import UpcallError
from upcall.util.file_lock import acquire_file_lock
from upcall_bridge.simulation.iridium_modem import FaultRates, SimulatedModem
from upcall_train.fleet_demo.audio import RATE_HZ, stream_audio, synthesize_audio
from upcall_train.fleet_demo.processes import ProcessGroup
from upcall_train.fleet_demo.provider import forward_messages, serve_endpoints
from upcall_train.shore import credentials
from upcall_train.shore.service import SETTINGS_NAME


@dataclass(frozen=True)
class _Buoy:
    name: str
    imei: str
    station_deg: tuple[float, float]
    drift_deg: float = 0
    call_times_s: tuple[float, ...] = ()
    has_hydrophone: bool = True


_BUOYS = (
    _Buoy("north-1", "300000000000010", (42.4, -70.3), call_times_s=(15, 35, 50, 130, 230)),
    _Buoy("east-2", "300000000000020", (42.2, -69.8), drift_deg=0.4),
    _Buoy("south-3", "300000000000030", (41.0, -70.6), has_hydrophone=False),
)
_AUDIO_S = 300
_AUDIO_SEED = 1
_LOCK_NAME = ".upcall-fleet-demo"
_BUOY_SETTINGS = """\
version = 1
name = "{name}"
daily_budget_units = 60000
heartbeat_hours = 0.006
batch_minutes = 0.1
"""
_SHORE_SETTINGS = """\
[alerts]
digest_minutes = 0

[alerts.webhooks.terminal]
url = "{url}/alert"

[rock7]
url = "{url}/command"
username = "demo"
password = "demo"
"""


def run_fleet_demo(directory: Path, report: Callable[[str], object]) -> None:
    """Replace any earlier demo in `directory`. Ends only with an exception, such as Ctrl-C's."""
    if directory.exists() and any(directory.iterdir()) and not (directory / _LOCK_NAME).exists():
        raise UpcallError(f"{directory} holds other files: name a new directory with -o")
    logging.getLogger(SimulatedModem.__module__).setLevel(logging.WARNING)
    with ExitStack() as stack:
        lock_message = f"another demo is running in {directory}"
        stack.enter_context(acquire_file_lock(directory / _LOCK_NAME, lock_message))
        for name in ("buoys", "logs", "modems", "store"):
            shutil.rmtree(directory / name, ignore_errors=True)
        modems = {
            buoy: stack.enter_context(
                closing(SimulatedModem(directory / "modems" / buoy.name, FaultRates()))
            )
            for buoy in _BUOYS
        }
        mailboxes = {buoy.imei: modem.mailbox for buoy, modem in modems.items()}
        url = stack.enter_context(serve_endpoints(mailboxes, partial(_report_alerts, report)))
        processes = ProcessGroup(directory / "logs")
        threads, stop_event = stack.enter_context(ExitStack()), threading.Event()
        stack.callback(stop_event.set)
        stack.callback(processes.close)  # First, while the modems still answer the bridges.

        def start_thread(target: Callable[..., None], *arguments: object) -> None:
            thread = threading.Thread(target=target, args=(*arguments, stop_event), daemon=True)
            thread.start()
            threads.callback(thread.join)

        store = directory / "store"
        page_url = _start_shore(processes, store, url)
        password = credentials.load_secret(store / credentials.FIRST_PASSWORD_NAME)
        report(f"Open {page_url} and log in as {credentials.FIRST_LOGIN}, password {password}")
        report("Alerts appear below, the first right whale within a minute. Ctrl-C stops it.")
        ingest_url = f"{page_url}ingest/{credentials.load_secret(store / credentials.TOKEN_NAME)}"
        for buoy, modem in modems.items():
            position_deg = buoy.station_deg[0], buoy.station_deg[1] + buoy.drift_deg
            start_thread(forward_messages, modem, buoy.imei, position_deg, ingest_url)
            start_thread(stream_audio, *_start_detector(processes, directory, buoy))
        for buoy, modem in modems.items():
            _start_bridge(processes, directory, buoy, modem.port)
        processes.wait_until(stop_event.is_set)


def _report_alerts(report: Callable[[str], object], text: str) -> None:
    for line in text.splitlines():
        report(f"Alert: {line}")


def _start_shore(processes: ProcessGroup, store: Path, endpoints_url: str) -> str:
    """Return the page's URL."""
    store.mkdir(mode=0o700)
    credentials.write_private_file(store / SETTINGS_NAME, _SHORE_SETTINGS.format(url=endpoints_url))
    rows = [f"{b.name},{b.name},{b.station_deg[0]},{b.station_deg[1]}\n" for b in _BUOYS]
    (store / "deployments.csv").write_text("".join(["site,buoy,latitude,longitude\n", *rows]))
    processes.start_command("serve", "serve", store, "--port", 0)
    match = processes.wait_until(lambda: re.search(r"Serving (\S+/)", processes.read_log("serve")))
    return match[1]


def _start_detector(
    processes: ProcessGroup, directory: Path, buoy: _Buoy
) -> tuple[bytes, IO[bytes]]:
    """Return the buoy's audio and the pipe to write it to."""
    audio = synthesize_audio(_AUDIO_SEED, _AUDIO_S, buoy.call_times_s)
    state = directory / "buoys" / buoy.name
    state.mkdir(parents=True)
    (state / "settings.toml").write_text(_BUOY_SETTINGS.format(name=buoy.name))
    give_time(State(state), time.time())  # As GPS would. Without NTP, the clock counts as unset.
    arguments = "run", state, "--source", "-", "--rate", RATE_HZ
    process = processes.start_command(f"{buoy.name}.run", *arguments)
    assert process.stdin
    return audio if buoy.has_hydrophone else bytes(len(audio)), process.stdin


def _start_bridge(processes: ProcessGroup, directory: Path, buoy: _Buoy, port: Path) -> None:
    state = directory / "buoys" / buoy.name
    # The first heartbeat is sent at once, and would otherwise report NOT_HEARING during start-up.
    processes.wait_until(
        lambda: not buoy.has_hydrophone or query_runtime_status(State(state)).hearing
    )
    arguments = "bridge", state, "--link", "iridium", "--port", port
    processes.start_command(f"{buoy.name}.bridge", *arguments)
