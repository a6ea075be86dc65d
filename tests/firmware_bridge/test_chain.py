import os
import subprocess

import pytest

from tests.support.bridge import make_detections, write_log
from tests.support.link_faults import run_fault_injection
from tests.support.polling import wait_until
from tests.support.processes import UPCALL, start_process
from upcall.buoy.settings import change_settings
from upcall.buoy.state import State
from upcall.buoy.status import query_runtime_status
from upcall_bridge.shore.message_store import decode_messages


def test_each_call_arrives_once_through_failures_noise_hangs_and_kills(cli, simulated, tmp_path):
    state = State(tmp_path / "buoy")
    for _ in range(3):
        cli("run", state.directory, "--source", simulated / "simulated-0001.wav")
    change_settings(state, daily_budget_units=1000)
    result = run_fault_injection(state, tmp_path, seed=1)
    assert result.arrived == result.logged > 36
    assert result.kills > 0


def test_running_buoy_applies_command_and_heartbeat_reports_it(cli, modem, tmp_path):
    state = State(tmp_path / "buoy")
    bridge = "bridge", state.directory, "--link=iridium", f"--port={modem.port}", "--once"
    run = "run", state.directory, "--source=-", "--rate=2000"
    with start_process(*UPCALL, *run, stdin=subprocess.PIPE):
        wait_until(lambda: state.exists() and query_runtime_status(state).model)
        cli(*bridge)
        (address,) = decode_messages([modem.received]).group_by_buoy()
        cli("command", address, "threshold", 0.875, "-o", modem.mailbox / "command.sbd")
        cli(*bridge, "--mailbox")
        wait_until(lambda: query_runtime_status(state).thresholds == {"upcall": 0.875})
        cli("command", address, "status", "-o", modem.mailbox / "command.sbd")
        cli(*bridge, "--mailbox")
        model = query_runtime_status(state).model
    heartbeat = decode_messages([modem.received]).group_by_buoy()[address][-1].heartbeat
    assert (heartbeat.threshold, f"{heartbeat.model:016x}") == (0.875, model)


def test_bridge_does_not_load_numpy_without_evidence(cli, state, modem):
    write_log(state, *make_detections([0.9]))
    (modem.mailbox / "junk.sbd").write_bytes(b"junk")
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    link_options = "--link=iridium", f"--port={modem.port}"
    imports = cli("bridge", state.directory, *link_options, "--once", env=environment).stderr
    assert "nacl" in imports
    assert "numpy" not in imports


def test_evidence_of_first_call_and_of_commanded_call_arrives(cli, simulated, modem, tmp_path):
    directory = tmp_path / "buoy"
    cli("run", directory, "--source", simulated / "simulated-0001.wav")
    bridge = "bridge", directory, "--link=iridium", f"--port={modem.port}", "--once"
    cli(*bridge)
    store = decode_messages([modem.received])
    (address,), events = store.group_by_buoy(), store.list_events()
    weakest = min(events, key=lambda event: event.score)
    command = "command", address, "evidence", weakest.start_utc.isoformat()
    cli(*command, "-o", modem.mailbox / "command.sbd")
    cli(*bridge, "--mailbox")
    messages = decode_messages([modem.received]).group_by_buoy()[address]
    first, commanded = (message.evidence for message in messages if message.evidence)
    assert first.start_s in [pytest.approx(e.start_utc.timestamp(), abs=0.011) for e in events]
    assert commanded.start_s == pytest.approx(weakest.start_utc.timestamp(), abs=0.011)
    assert max(map(max, first.decode_grid())) == 3
