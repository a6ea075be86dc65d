import random
from collections import Counter
from dataclasses import replace

import pytest

from tests.support.evidence import make_evidence
from tests.support.messages import ADDRESS, FLOOD, HEARTBEAT, NOON_S, ONE_CALL, VECTORS, make_event
from tests.support.processes import ROOT
from tests.support.shore import IMEI, query_store, store_messages
from upcall.buoy.log.records import Fault
from upcall_bridge.mqtt.clip_payload import AudioClip, encode_clip
from upcall_bridge.mqtt.topics import TopicKind, build_topic
from upcall_bridge.shore.database import decoder, media
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.shore.message_store import MessageStore, decode_messages
from upcall_bridge.shore.payload import Payload, Source
from upcall_bridge.wire import messages
from upcall_bridge.wire.messages import encode_message
from upcall_bridge.wire.records import Address, Heartbeat, Message


@pytest.fixture
def store(tmp_path):
    with ShoreStore(tmp_path / "store") as store:
        yield store


def make_messages(address, offsets_s, first_sequence=1, **fields):
    return [
        Message(address, sequence, (make_event(NOON_S + offset_s),), **fields)
        for sequence, offset_s in enumerate(offsets_s, first_sequence)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_detections_equal_those_of_message_store_in_any_order(store, seed):
    replaced = Heartbeat(NOON_S, faults=Fault.OUTBOX_REPLACED)
    received = [
        *make_messages(Address("renumbered", 1), [0, 10]) * 2,
        *make_messages(Address("renumbered", 2), [0, 10, 20]),
        *make_messages(Address("renumbered", 3), [10, 20, 30]),
        Message(Address("renumbered", 3), 9, heartbeat=replaced),
        *make_messages(Address("namesake", 4), [100]),
        *make_messages(Address("namesake", 5), [100]),
        *make_messages(Address("copied", 6), [200, 210]),
        *make_messages(Address("copied", 6), [200, 220, 230], instance=0xBEEF),
        *make_messages(Address("old-name", 7), [300]),
        *make_messages(Address("new-name", 7), [300, 310], first_sequence=2),
        Message(Address("twice", 8), 1, (make_event(NOON_S + 400),) * 2),
    ]
    random.Random(seed).shuffle(received)
    store_messages(store, *received)
    reference = MessageStore()
    for message in received:
        reference.add_payload(encode_message(message))

    rows = query_store(store, "SELECT start_s FROM detections WHERE NOT is_duplicate")
    times_s = sorted(start_s for (start_s,) in rows)
    assert times_s == [event.start_utc.timestamp() for event in reference.list_events()]
    assert Counter(time_s - NOON_S for time_s in times_s) == Counter(
        [0, 10, 20, 30, 100, 100, 200, 210, 220, 230, 300, 310, 400, 400]
    )


def test_display_names_are_distinct_and_never_change(store):
    store_messages(
        store,
        *make_messages(ADDRESS, [0]),
        *make_messages(ADDRESS._replace(number=1), [10]),
        *make_messages(ADDRESS, [20], instance=0xBEEF),
    )
    assert query_store(store, "SELECT display_name FROM buoys ORDER BY id") == [
        ("north-1",),
        ("north-1@000001",),
        ("north-1@3fa9c2/beef",),
    ]


def test_repeated_messages_add_only_payloads(store):
    store_messages(store, *VECTORS * 2)
    expected = {"payloads": 6, "messages": 3, "detections": 3, "tallies": 1, "class_statuses": 1}
    for table, row_count in expected.items():
        assert query_store(store, f"SELECT count(*) FROM {table}") == [(row_count,)]
    assert query_store(store, "SELECT battery_v, model FROM heartbeats") == [
        (12.6, "0123456789abcdef")
    ]


def test_mailbox_check_is_a_contact_and_late_retry_is_not(store):
    store_messages(store, ONE_CALL, device=IMEI, session_s=100)
    store.add_payloads(Payload(b"", Source.ROCK7, IMEI, session_s=300))
    store_messages(store, FLOOD, device=IMEI, session_s=200)
    assert query_store(store, "SELECT last_contact_s FROM buoys") == [(300,)]


def test_newer_version_is_kept_and_decoded_after_an_upgrade(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(messages, "VERSION", 3)
        data = encode_message(ONE_CALL)
    store.add_payloads(Payload(data, Source.ROCK7))
    store_messages(store, HEARTBEAT)
    [(kept, error_message)] = query_store(store, "SELECT data, error_message FROM payloads LIMIT 1")
    assert kept == data
    assert "version" in error_message

    monkeypatch.setattr(messages, "VERSION", 3)
    decoder.retry_invalid_payloads(store)
    assert decoder.decode_pending(store) == 1
    assert query_store(store, "SELECT count(*) FROM detections") == [(1,)]
    assert query_store(store, "SELECT DISTINCT error_message FROM payloads") == [(None,)]


def test_unexpected_error_rolls_back_only_its_payload(store, monkeypatch):
    monkeypatch.setattr(decoder, "record_outcome", lambda *_: 1 / 0)
    store_messages(store, ONE_CALL, HEARTBEAT, FLOOD)
    assert query_store(store, "SELECT sequence FROM messages ORDER BY id") == [(1,), (2,)]
    assert query_store(store, "SELECT id FROM payloads WHERE error_message NOTNULL") == [(2,)]


def test_version_1_messages_are_decoded(store):
    released = decode_messages([ROOT / "tests/data/format_v1"])
    store.add_payloads(*(Payload(data, Source.ROCK7) for data in released.messages))
    decoder.decode_pending(store, 1000)
    [(detection_count,)] = query_store(store, "SELECT count(*) FROM detections")
    assert detection_count == len(released.list_events()) > 0


def test_message_on_another_buoys_topic_is_not_decoded(store):
    topic = build_topic(Address("south-1", 1), TopicKind.MESSAGE)
    store_messages(store, ONE_CALL, source=Source.MQTT, device=topic)
    assert query_store(store, "SELECT * FROM detections") == []
    [error_message] = decode_messages([store.directory]).errors
    assert f"arrived on the topic {topic}" in error_message


def test_media_that_precede_their_detection_are_found(store):
    event = ONE_CALL.detections[0]
    clip = encode_clip(AudioClip(ADDRESS, event, NOON_S - 2, b"fLaC audio"))
    payload = Payload(clip, Source.MQTT_CLIP, build_topic(ADDRESS, TopicKind.CLIP))
    store.add_payloads(payload, payload)
    store_messages(
        store, replace(ONE_CALL, sequence=2, detections=(), evidence=make_evidence(event))
    )
    store_messages(store, ONE_CALL)
    [identity] = query_store(store, "SELECT buoy_id, label, channel, start_s FROM detections")
    with store.read() as connection:
        assert media.find_clip(connection, *identity).flac == b"fLaC audio"
        assert media.find_evidence(connection, *identity).label == "upcall"
        assert media.find_clip(connection, *identity[:3], identity[3] + 1) is None
    assert query_store(store, "SELECT count(*) FROM clips") == [(1,)]


def test_shore_command_reads_an_open_store_and_writes_evidence(store, cli, tmp_path):
    evidence = Message(ADDRESS, 4, evidence=make_evidence(make_event()))
    store_messages(store, ONE_CALL, HEARTBEAT, evidence)
    store.add_payloads(Payload(encode_message(FLOOD), Source.ROCK7), Payload(b"", Source.ROCK7))
    cli("shore", store.directory, "-o", tmp_path / "calls.csv")
    assert len((tmp_path / "calls.csv").read_text().splitlines()) == 4
    [image] = (tmp_path / "calls.evidence").iterdir()
    assert image.name == "north-1_20260601T120000.250Z_upcall_1.svg"
