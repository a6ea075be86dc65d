"""The bridge and the simulated modem, over a pseudo-terminal."""

import logging
import shutil
import time
from contextlib import suppress

import pytest

from tests.support.bridge import make_detections, start_modem, write_log
from tests.support.polling import wait_until
from tests.support.processes import UPCALL, start_process
from upcall.buoy.model_store import history
from upcall.buoy.settings import change_settings, load_settings
from upcall.errors import UpcallError
from upcall_bridge.errors import LinkError
from upcall_bridge.service.bridge import LinkConfig, open_bridge
from upcall_bridge.shore.message_store import decode_messages
from upcall_bridge.shore.reports import summarize_store
from upcall_bridge.simulation.iridium_modem import FaultRates, SimulatedModem
from upcall_bridge.timer import Timer
from upcall_bridge.wire import commands
from upcall_bridge.wire.commands import Action, Command
from upcall_bridge.wire.records import Outcome

SPEED = 1000


def run_bridge_once(state, modem, *, check_mailbox=False, max_attempts=20):
    """Retry on LinkError, because a loaded machine can exceed the shortened timeouts."""
    with open_bridge(state, LinkConfig("iridium", str(modem.port)), Timer(SPEED)) as bridge:
        for _ in range(max_attempts - 1):
            with suppress(LinkError):
                return bridge.run_once(check_mailbox=check_mailbox)
        return bridge.run_once(check_mailbox=check_mailbox)


def decode_received(modem):
    store = decode_messages([modem.received])
    assert not store.errors
    return store


def post_commands(modem, *shore_commands):
    (address,) = decode_received(modem).group_by_buoy()
    for shore_command in shore_commands:
        data = (
            shore_command
            if isinstance(shore_command, bytes)
            else commands.encode_command(shore_command, address)
        )
        (modem.mailbox / f"{len(list(modem.mailbox.iterdir()))}.sbd").write_bytes(data)


def get_last_heartbeat(modem):
    (received,) = decode_received(modem).group_by_buoy().values()
    return received[-1].heartbeat


def create_modem_type(command, transform):
    """Return a modem class that passes responses to `command` through `transform`."""

    class TransformingModem(SimulatedModem):
        count = 0

        def _execute_command(self, line):
            if line != command:
                return super()._execute_command(line)
            self.count += 1
            return transform(super()._execute_command(line), self.count)

    return TransformingModem


def test_pending_detections_are_sent_once_and_second_run_bills_nothing(state, modem):
    write_log(state, *make_detections([0.9] * 20))
    for _ in range(2):
        run_bridge_once(state, modem)
        assert (len(decode_received(modem).list_events()), modem.billed_units) == (20, 7 + 2 + 2)


@pytest.mark.parametrize(
    "corrupt_response",
    [lambda _: b"", lambda text: text.replace(b": 0", b": 8"), lambda text: text[3:]],
    ids=["lost", "wrong digit", "cut"],
)
def test_success_with_corrupt_response_is_not_resent(state, tmp_path, corrupt_response):
    write_log(state, *make_detections([0.9]))
    with start_modem(
        tmp_path, modem_type=create_modem_type(b"AT+SBDIX", lambda a, _: corrupt_response(a))
    ) as modem:
        run_bridge_once(state, modem, check_mailbox=True)
    assert (len(decode_received(modem).list_events()), modem.billed_units) == (1, 3)


def test_failure_misread_as_success_is_resent(state, tmp_path):
    def drop_digit(response, count):
        modem.fault_rates.fail = count < 4
        return response.replace(b": 32", b": 3").replace(b": 18", b": 1")

    write_log(state, *make_detections([0.9]))
    with start_modem(
        tmp_path, FaultRates(1), modem_type=create_modem_type(b"AT+SBDIX", drop_digit)
    ) as modem:
        run_bridge_once(state, modem)
    assert len(modem.confirmed) == 2


def test_session_result_is_trusted_if_modem_has_no_status_command(state, tmp_path):
    write_log(state, *make_detections([0.9]))
    with start_modem(tmp_path, modem_type=create_modem_type(b"AT+SBDS", lambda *_: None)) as modem:
        run_bridge_once(state, modem)
    assert len(decode_received(modem).list_events()) == 1


@pytest.mark.parametrize(("code", "sessions"), [(16, 1), (36, 1), (32, 5)])
def test_run_once_fails_if_required_backoff_is_long(state, tmp_path, code, sessions):
    modem_type = create_modem_type(b"AT+SBDIX", lambda *_: b"+SBDIX: %d, 0, 2, 0, 0, 0\r\n" % code)
    with (
        start_modem(tmp_path, FaultRates(fail=1), modem_type=modem_type) as modem,
        open_bridge(state, LinkConfig("iridium", str(modem.port)), Timer(20)) as bridge,
        pytest.raises(LinkError, match="stays in the outbox"),
    ):
        bridge.run_once()
    assert modem.count <= sessions


def test_missing_port_and_second_bridge_are_reported(cli, state, tmp_path):
    arguments = (
        "bridge",
        state.directory,
        "--link",
        "iridium",
        "--port",
        tmp_path / "gone",
        "--once",
    )
    process = cli(*arguments, check=False)
    assert process.returncode == 1
    assert "gone: No such file or directory" in process.stderr.splitlines()[-1]
    link_config = LinkConfig("nmea", str(tmp_path / "gone"))
    with (
        open_bridge(state, link_config, Timer()),
        pytest.raises(UpcallError, match="already running"),
    ):
        open_bridge(state, link_config, Timer()).__enter__()


def test_port_is_reopened_after_disconnection(state, tmp_path):
    change_settings(state, batch_minutes=0)
    port = tmp_path / "port"
    with start_process(
        *UPCALL, "bridge", state.directory, "--link=iridium", f"--port={port}", "--speed=200"
    ):
        for count in (1, 2):
            write_log(state, *make_detections([0.9], start_s=1e9 + count))
            with start_modem(tmp_path) as modem:
                wait_until(lambda: len(decode_messages([modem.received]).list_events()) == count)  # noqa: B023


def test_commands_are_executed_and_acknowledged_in_heartbeat(state, modem):
    run_bridge_once(state, modem)
    post_commands(
        modem,
        Command(Action.THRESHOLD, 1, 0.8),
        Command(Action.DUTY, 2, listen_s=600, period_s=2400),
        Command(Action.BUDGET, 3, budget_units=40),
    )
    run_bridge_once(state, modem, check_mailbox=True)
    settings, heartbeat = load_settings(state), get_last_heartbeat(modem)
    assert (settings.threshold, settings.listen_s, settings.daily_budget_units) == (0.8, 600, 40)
    assert (heartbeat.threshold, heartbeat.duty_percent, heartbeat.budget_units) == (0.8, 25, 40)
    assert (heartbeat.command_number, heartbeat.command_outcome) == (3, Outcome.DONE)
    assert heartbeat.spent_units == modem.billed_units - 2

    post_commands(modem, Command(Action.ROLLBACK, 4))
    run_bridge_once(state, modem, check_mailbox=True)
    assert get_last_heartbeat(modem).command_outcome == Outcome.FAILED


def test_replayed_and_invalid_commands_are_logged_and_ignored(state, modem, caplog):
    with history.edit_history(state) as entries:
        entries[:0] = [["third.upcall"], ["second.upcall"]]
    run_bridge_once(state, modem)
    for _ in range(2):
        post_commands(modem, b"\r\nOK\r\nERROR\r\n\0", Command(Action.ROLLBACK, 1))
        with caplog.at_level(logging.WARNING):
            run_bridge_once(state, modem, check_mailbox=True)
    assert history.read_history(state)[0] == ["second.upcall"]
    assert "Ignored 14 bytes from the shore: it is not an upcall command" in caplog.text
    assert "it is a replay" in caplog.text


def test_mailbox_checks_count_against_the_budget(state, modem):
    change_settings(state, daily_budget_units=6)
    for _ in range(8):
        run_bridge_once(state, modem, check_mailbox=True)
    assert modem.billed_units == 6


def test_no_session_starts_before_the_modem_has_the_network_time(state, tmp_path):
    with start_modem(
        tmp_path, modem_type=create_modem_type(b"AT+SBDIX", lambda response, _: response)
    ) as modem:
        modem.has_network_time = False
        with pytest.raises(LinkError, match="stays in the outbox"):
            run_bridge_once(state, modem, max_attempts=1)
        assert modem.count == 0
        modem.has_network_time = True
        run_bridge_once(state, modem)
    assert get_last_heartbeat(modem).spent_units == 0


def test_three_wire_modem_is_told_to_ignore_dtr(state, tmp_path):
    with start_modem(
        tmp_path, modem_type=create_modem_type(b"AT&D0", lambda response, _: response)
    ) as modem:
        run_bridge_once(state, modem)
    assert modem.count > 0


def test_threshold_for_an_unknown_class_fails_and_reports_the_true_one(state, modem):
    change_settings(state, threshold=0.9)
    run_bridge_once(state, modem)
    post_commands(modem, Command(Action.THRESHOLD, 1, 0.8, "rightwhale"))
    run_bridge_once(state, modem, check_mailbox=True)
    heartbeat = get_last_heartbeat(modem)
    assert (heartbeat.command_outcome, heartbeat.threshold) == (Outcome.FAILED, 0.9)
    assert [(status.label, status.threshold) for status in heartbeat.classes] == [("upcall", 0.9)]


def test_restored_state_is_reported_and_rejects_old_command(state, modem, tmp_path):
    run_bridge_once(state, modem)
    shutil.copytree(state.directory, tmp_path / "image")
    old_command = Command(Action.BUDGET, time.time_ns() // 10**6 - 1000, budget_units=40)
    post_commands(modem, old_command)
    run_bridge_once(state, modem, check_mailbox=True)
    assert load_settings(state).daily_budget_units == 40
    shutil.rmtree(state.directory)
    shutil.copytree(tmp_path / "image", state.directory)
    post_commands(modem, old_command)
    run_bridge_once(state, modem, check_mailbox=True)
    assert load_settings(state).daily_budget_units == 100
    summary = "\n".join(summarize_store(decode_received(modem)))
    assert "Conflict" in summary
    assert "state copied" in summary.splitlines()[-1]
