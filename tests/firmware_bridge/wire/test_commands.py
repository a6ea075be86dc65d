import pytest

from tests.support.messages import ADDRESS, NOON_S
from upcall import signing
from upcall_bridge.errors import MessageError
from upcall_bridge.wire.commands import Action, Command, encode_command, verify_command
from upcall_bridge.wire.records import Address

ROLLBACK = Command(Action.ROLLBACK, 1000)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("status", Command(Action.STATUS, 5)),
        ("rollback", Command(Action.ROLLBACK, 5)),
        ("threshold 0.8125", Command(Action.THRESHOLD, 5, 0.8125)),
        ("threshold Default --label fin", Command(Action.THRESHOLD, 5, None, "fin")),
        ("duty 600 604800", Command(Action.DUTY, 5, listen_s=600, period_s=604_800)),
        ("budget 40", Command(Action.BUDGET, 5, budget_units=40)),
        ("evidence 2026-06-01T12:00:00.250Z", Command(Action.EVIDENCE, 5, start_s=NOON_S + 0.25)),
        (
            "evidence 2026-06-01t08:00-04:00 --label fin --channel 2",
            Command(Action.EVIDENCE, 5, label="fin", start_s=NOON_S, channel=2),
        ),
    ],
)
def test_command_line_output_verifies_on_buoy(cli, arguments, expected):
    data = bytes.fromhex(cli("command", ADDRESS, *arguments.split(), "--number", 5).stdout)
    assert verify_command(data, ADDRESS, 4) == expected
    assert len(data) <= 100


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("north-1 status", "not a buoy's address"),
        (f"{ADDRESS} threshold nan", "not from 0 to 1"),
        (f"{ADDRESS} duty 60 30", "longer than"),
        (f"{ADDRESS} evidence noon", "not a time"),
    ],
)
def test_invalid_command_arguments_are_rejected(cli, arguments, cause):
    process = cli("command", *arguments.split(), check=False)
    assert (process.returncode != 0, process.stdout) == (True, "")
    assert cause in process.stderr


def test_longest_command_fits():
    assert len(encode_command(Command(Action.THRESHOLD, 1, 0.5, "x" * 63), ADDRESS)) <= 270
    with pytest.raises(MessageError, match="63 bytes"):
        encode_command(Command(Action.THRESHOLD, 1, 0.5, "x" * 64), ADDRESS)


@pytest.mark.parametrize("last_number", [1000, 1001])
def test_replay_is_rejected(last_number):
    with pytest.raises(MessageError, match="replay"):
        verify_command(encode_command(ROLLBACK, ADDRESS), ADDRESS, last_number)


@pytest.mark.parametrize("other", [Address("north-2", ADDRESS.number), Address("north-1", 1)])
def test_command_for_another_buoy_is_rejected(other):
    with pytest.raises(MessageError):
        verify_command(encode_command(ROLLBACK, other), ADDRESS, 0)


def test_any_changed_byte_is_rejected():
    data = encode_command(Command(Action.THRESHOLD, 1000, 0.5, "fin"), ADDRESS)
    for offset in range(len(data)):
        with pytest.raises(MessageError):
            verify_command(
                data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :], ADDRESS, 0
            )


def test_command_is_accepted_only_after_key_is_trusted(tmp_path, monkeypatch):
    data, signer = encode_command(ROLLBACK, ADDRESS), signing.get_public_key()
    monkeypatch.setenv("UPCALL_HOME", str(tmp_path))
    with pytest.raises(MessageError, match="no trusted key"):
        verify_command(data, ADDRESS, 0)
    signing.add_trusted_key(signer)
    assert verify_command(data, ADDRESS, 0) == ROLLBACK
