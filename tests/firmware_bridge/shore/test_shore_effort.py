from dataclasses import replace

from click.testing import CliRunner

from tests.support.message_strategies import V1_MESSAGES
from tests.support.messages import ADDRESS, NOON_S, make_event
from upcall_bridge.cli.shore import command
from upcall_bridge.shore.effort import list_effort
from upcall_bridge.shore.message_store import MessageStore, decode_messages
from upcall_bridge.wire.messages import encode_message
from upcall_bridge.wire.records import ClassStatus, Heartbeat, Message
from upcall_train.results.effort_reader import read_effort


def test_shore_spreads_each_class_over_the_hours_of_its_period(tmp_path):
    classes = (
        ClassStatus("upcall", 0.5, 7200, 96.5, is_calibrated=True),
        ClassStatus("fin", None, 1800, -70),
        ClassStatus("sei", 0.5, 0),
    )
    heartbeat = Heartbeat(NOON_S + 1800, 7200, 7200, classes=classes)
    without_classes = replace(heartbeat, time_s=NOON_S + 9000, classes=())
    for sequence, each in enumerate([heartbeat, without_classes], 1):
        payload = encode_message(Message(ADDRESS, sequence, heartbeat=each))
        (tmp_path / f"{sequence}.sbd").write_bytes(payload)
    result = CliRunner().invoke(command, [str(tmp_path), "-o", str(tmp_path / "calls.csv")])
    assert result.exit_code == 0
    rows = list(read_effort(tmp_path / "calls.effort.csv"))
    assert [(f"{r.start_utc:%H%M}-{r.end_utc:%H%M}", r.label, r.effort_s) for r in rows] == [
        ("1030-1100", "upcall", 1800),
        ("1030-1100", "fin", 450),
        ("1100-1200", "upcall", 3600),
        ("1100-1200", "fin", 900),
        ("1200-1230", "upcall", 1800),
        ("1200-1230", "fin", 450),
    ]
    assert {(row.buoy, row.noise_db, row.level_unit) for row in rows} == {
        ("north-1", 96.5, "dB re 1 uPa"),
        ("north-1", -70, "dBFS"),
    }


def test_version_1_heartbeats_give_effort_without_noise():
    store = decode_messages(V1_MESSAGES)
    expected_s = sum(m.heartbeat.effort_s for m in store.messages.values() if m.heartbeat)
    rows = list(list_effort(store))
    assert round(sum(row.effort_s for row in rows)) == expected_s > 0
    assert {(row.label, row.noise_db) for row in rows} == {("upcall", None)}


def test_version_1_effort_is_only_for_labels_sent_under_the_same_model():
    contents = [
        {"heartbeat": Heartbeat(NOON_S, 60, 60, model=1)},
        {"detections": (make_event(label="fin"),)},
        {"heartbeat": Heartbeat(NOON_S + 60, 60, 60, model=1)},
        {"heartbeat": Heartbeat(NOON_S + 120, 60, 60, model=2)},
    ]
    messages = {
        bytes([sequence]): Message(ADDRESS, sequence, is_version_1=True, **content)
        for sequence, content in enumerate(contents, 1)
    }
    assert [row.label for row in list_effort(MessageStore(messages))] == ["fin", "fin", "unknown"]
