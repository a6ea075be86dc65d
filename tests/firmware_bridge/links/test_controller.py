"""The bridge against the example firmware, and against a data logger."""

import os
import random
import subprocess
import tty
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.support.bridge import make_detections, run_make, write_log
from tests.support.buoy import FROM_PIPE, start_run
from tests.support.polling import wait_until
from tests.support.processes import UPCALL, start_process
from upcall.buoy.log.records import Fault
from upcall.buoy.settings import load_settings
from upcall_bridge.errors import LinkError
from upcall_bridge.links.controller import Controller
from upcall_bridge.links.serial_port import SerialPort
from upcall_bridge.service.bridge import LinkConfig, open_bridge
from upcall_bridge.shore.message_store import decode_messages
from upcall_bridge.timer import Timer
from upcall_bridge.wire import commands, frames, messages
from upcall_bridge.wire.commands import Action, Command
from upcall_bridge.wire.frames import Frame, FrameType


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("firmware")
    run_make("example", directory)
    return directory / "controller"


@pytest.fixture
def firmware(program, tmp_path):
    output_path = tmp_path / "messages.hex"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with output_path.open("w") as output, start_process(program, stdout=output, **pipes) as child:
        yield SimpleNamespace(
            child=child,
            port=child.stderr.readline().strip(),
            output_path=output_path,
            write_line=lambda line: print(line, file=child.stdin, flush=True),
        )


@pytest.fixture
def terminal():
    master, slave = os.openpty()
    tty.setraw(slave)
    yield master, os.ttyname(slave)
    os.close(master)
    os.close(slave)


def test_messages_reach_the_firmware_and_its_readings_reach_the_shore(cli, state, firmware):
    write_log(state, *make_detections([0.9] * 30))
    cli("bridge", state.directory, "--link", "serial", "--port", firmware.port, "--once")
    store = decode_messages([firmware.output_path])
    (received,) = store.group_by_buoy().values()
    heartbeat = received[-1].heartbeat
    assert (len(store.list_events()), store.duplicate_count, store.errors) == (
        30,
        0,
        [],
    )
    assert (heartbeat.battery_v, heartbeat.latitude_deg, heartbeat.longitude_deg) == (
        12.6,
        42.35,
        -70.3,
    )
    assert state.time.exists()
    assert not received[-1].clock_unset


def test_firmware_forwards_command(state, firmware):
    with start_process(
        *UPCALL, "bridge", state.directory, "--link=serial", f"--port={firmware.port}"
    ):
        wait_until(lambda: firmware.output_path.read_text().endswith("\n"))
        address = messages.decode_message(
            bytes.fromhex(firmware.output_path.read_text().split()[0])
        ).address
        firmware.write_line(
            commands.encode_command(Command(Action.THRESHOLD, 1, 0.75), address).hex()
        )
        wait_until(lambda: firmware.output_path.read_text().count("\n") == 2)
    assert load_settings(state).threshold == 0.75


def test_shutdown_completes_while_modem_is_hung(state, firmware, terminal, tmp_path):
    master, silent_port = terminal
    link_options = "--link=iridium", f"--port={silent_port}", f"--controller={firmware.port}"
    with (
        start_run(state, *FROM_PIPE) as run,
        start_process(
            *UPCALL,
            "bridge",
            state.directory,
            *link_options,
            "--on-shutdown=touch off",
            cwd=tmp_path,
        ) as bridge,
    ):
        wait_until(state.is_running)
        assert os.read(master, 2) == b"AT"
        firmware.write_line("shutdown")
        assert (bridge.wait(120), run.wait(120), firmware.child.wait(120)) == (0, 0, 0)
    assert (tmp_path / "off").exists()


def test_unresponsive_controller_sets_fault_and_does_not_block_sending(cli, state, modem, tmp_path):
    link_options = "--port", modem.port, "--controller", tmp_path / "gone"
    cli("bridge", state.directory, "--link", "iridium", *link_options, "--once")
    ((message,),) = decode_messages([modem.received]).group_by_buoy().values()
    assert message.heartbeat.faults & Fault.CONTROLLER_SILENT
    assert message.heartbeat.battery_v is None


def test_message_stays_queued_until_acknowledged(cli, state, terminal, firmware):
    write_log(state, *make_detections([0.9]))
    with (
        open_bridge(state, LinkConfig("serial", terminal[1]), Timer(1000)) as bridge,
        pytest.raises(LinkError, match="does not acknowledge"),
    ):
        bridge.run_once()
    cli("bridge", state.directory, "--link", "serial", "--port", firmware.port, "--once")
    assert len(decode_messages([firmware.output_path]).list_events()) == 1


def test_bridge_decodes_frames_in_noise_and_ignores_repeated_command(terminal):
    master, device = terminal
    received_commands, noise = [], random.Random(0).randbytes
    command_frame = frames.encode_frame(Frame(FrameType.COMMAND, 7, b"order"))
    with closing(SerialPort(device, 115_200)) as port:
        controller = Controller(port, received_commands.append, on_time=None)
        controller.serve()
        for data in (
            noise(500),
            command_frame[:-3],
            noise(9),
            command_frame,
            command_frame,
            noise(500),
        ):
            os.write(master, data)
            controller.serve()
        os.write(master, frames.encode_frame(Frame(FrameType.COMMAND, 8, b"next")))
        wait_until(lambda: controller.serve(0.1) or b"next" in received_commands)
    assert received_commands == [b"order", b"next"]


def test_nmea_log_decodes_among_other_sentences(cli, state, terminal, tmp_path):
    master, port = terminal
    write_log(state, *make_detections([0.9] * 20))
    cli("bridge", state.directory, "--link", "nmea", "--port", port, "--once")
    text = b""
    while not (b"$PUPCH" in text and text.endswith(b"\n")):
        text += os.read(master, 4096)
    assert text.count(b"$PUPCD,20260601,12") == 20
    logged = tmp_path / "logger.txt"
    logged.write_bytes(text.replace(b"$", b"12:00 $GPZDA,120000,01,06,2026,,*4A\n12:00 $"))
    assert len(decode_messages([logged]).list_events()) == 20
