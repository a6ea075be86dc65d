"""The MQTT link against a real mosquitto, with the configuration of docs/mqtt.md."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.bridge import make_detections, write_log
from tests.support.messages import NOON_S
from tests.support.mosquitto import HOST, PASSWORD, create_certificates, start_mosquitto
from tests.support.polling import wait_until
from tests.support.processes import UPCALL, start_process
from upcall import signing
from upcall.buoy.log.records import Clip
from upcall.buoy.settings import change_settings, load_settings
from upcall_bridge.errors import LinkError
from upcall_bridge.mqtt.broker_config import load_broker_config
from upcall_bridge.mqtt.clip_payload import decode_clip
from upcall_bridge.mqtt.connection import MqttConnection
from upcall_bridge.mqtt.topics import SHORE_TOPIC_FILTERS, TopicKind, build_topic, parse_topic
from upcall_bridge.service import clip_uploader
from upcall_bridge.service.bridge import LinkConfig, open_bridge
from upcall_bridge.timer import Timer
from upcall_bridge.wire.commands import Action, Command, encode_command
from upcall_bridge.wire.messages import decode_message
from upcall_bridge.wire.records import Outcome

TOPIC = "upcall/north-1/000001/message"


@pytest.fixture
def broker(require_dependency, tmp_path):
    usernames = ["north-1", "south-2", "a%2F%2B%23"]
    with start_mosquitto(require_dependency, tmp_path / "broker", usernames) as broker:
        yield broker


@pytest.fixture
def shore(broker):
    with closing(broker.create_connection("shore", SHORE_TOPIC_FILTERS)) as connection:
        connection.connect()
        yield connection


def run_bridge_once(state, config):
    with open_bridge(state, LinkConfig("mqtt", broker=config), Timer(1000)) as bridge:
        bridge.run_once()


def receive_all(shore):
    """Return the messages and the clips that the broker has for the shore."""
    messages, clips = [], []
    # The ACL's patterns apply to the shore too. This marker arrives after all earlier messages.
    shore.publish("upcall/shore/000000/message", b"")
    while (received := shore.receive_message(60)).payload:
        shore.acknowledge_message(received)
        address, kind = parse_topic(received.topic)
        is_clip = kind is TopicKind.CLIP
        decoded = (decode_clip if is_clip else decode_message)(received.payload)
        assert decoded.address == address
        (clips if is_clip else messages).append(decoded)
    shore.acknowledge_message(received)
    return messages, clips


def list_scores(messages):
    return [round(event.score, 2) for message in messages for event in message.detections]


def write_clips(state, count, start_s=NOON_S):
    change_settings(state, evidence=False)  # It would need real audio.
    clip = Clip(b"fLaC" + bytes(9_900), -1.5)
    write_log(state, *(replace(d, clip=clip) for d in make_detections([0.9] * count, start_s)))


def list_clip_indices(clips):
    return [round((clip.detection.start_s - NOON_S) / 10) for clip in clips]


@pytest.mark.parametrize("name", ["north-1", "a/+#"])
def test_detections_and_heartbeat_are_sent_once(state, broker, shore, name):
    change_settings(state, name=name)
    write_log(state, *make_detections([0.7, 0.8]))
    for _ in range(2):
        run_bridge_once(state, broker.load_config())
    messages, _ = receive_all(shore)
    assert list_scores(messages) == [0.7, 0.8]
    assert [bool(message.heartbeat) for message in messages] == [False, True]
    assert messages[0].address.name == name


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"username": "south-2"}, "refused the topic upcall/north-1/.*Not authorized"),
        ({"password": "wrong"}, "refused the connection: Not authorized"),
        ({"password": None}, "refused the connection: Not authorized"),
        ({"host": "localhost"}, "certificate verification: Hostname mismatch"),
        ({"tls_context": None}, "closed the connection"),
    ],
)
def test_refused_message_stays_in_outbox(state, broker, shore, changes, cause):
    write_log(state, *make_detections([0.7]))
    with pytest.raises(LinkError, match=cause):
        run_bridge_once(state, replace(broker.load_config(), **changes))
    assert receive_all(shore) == ([], [])
    run_bridge_once(state, broker.load_config())
    assert list_scores(receive_all(shore)[0]) == [0.7]


def test_certificate_of_unknown_ca_is_refused(state, broker, tmp_path):
    create_certificates(tmp_path / "other")
    for ca_file in (None, tmp_path / "other/ca.crt"):
        with pytest.raises(LinkError, match="failed certificate verification"):
            run_bridge_once(state, load_broker_config(broker.url, ca_file=ca_file))


def test_client_certificate_authenticates(state, require_dependency, tmp_path):
    with start_mosquitto(require_dependency, tmp_path, client_name="north-1") as broker:
        with pytest.raises(LinkError, match=r"closed the connection|unreachable"):
            run_bridge_once(state, broker.load_config())
        files = {"cert_file": tmp_path / "client.crt", "key_file": tmp_path / "client.key"}
        # The broker reports this only for a message that has passed the login and the ACL.
        with pytest.raises(LinkError, match="has no subscriber"):
            run_bridge_once(state, load_broker_config(broker.url, ca_file=broker.ca_file, **files))


def test_message_waits_for_first_subscriber(state, broker):
    write_log(state, *make_detections([0.7]))
    with pytest.raises(LinkError, match="has no subscriber"):
        run_bridge_once(state, broker.load_config())
    with closing(broker.create_connection("shore", SHORE_TOPIC_FILTERS)) as shore:
        shore.connect()
        run_bridge_once(state, broker.load_config())
        assert list_scores(receive_all(shore)[0]) == [0.7]


def test_message_survives_kill_of_broker_right_after_publish(broker, shore):
    with closing(broker.create_connection("north-1", ["upcall/north-1/+/command"])) as buoy:
        buoy.publish(TOPIC, b"payload")
        broker.kill()
    shore.close()
    broker.start()
    assert shore.receive_message(60).payload == b"payload"


def test_publish_to_stopped_broker_times_out(broker, shore, monkeypatch):
    with closing(broker.create_connection("north-1")) as buoy:
        buoy.connect()
        monkeypatch.setattr(buoy, "_timeout_s", 0.1)
        broker.process.send_signal(signal.SIGSTOP)
        with pytest.raises(LinkError, match="sent no PUBACK"):
            buoy.publish(TOPIC, b"payload")


def test_running_bridge_reconnects_and_prints_no_password(state, broker, shore, tmp_path):
    environment = os.environ | {"UPCALL_MQTT_URL": f"north-1:{PASSWORD}@{HOST}:{broker.port}"}
    arguments = ["--link", "mqtt", "--ca-file", broker.ca_file, "--speed", 20]
    output_path = tmp_path / "output.txt"
    with (
        output_path.open("w") as output,
        start_process(
            *UPCALL, "bridge", state.directory, *arguments, env=environment, stderr=output
        ) as process,
    ):
        wait_until(lambda: "Sent message 1" in output_path.read_text())
        broker.kill()
        shore.close()
        write_clips(state, 1)
        wait_until(lambda: "is unreachable" in output_path.read_text())
        broker.start()
        payloads = {}
        while len(payloads) < 3:
            received = shore.receive_message(60)
            payloads[received.payload] = parse_topic(received.topic)[1]
        process.terminate()
        assert process.wait(60) == 0
    assert list(payloads.values()) == ["message", "message", "clip"]
    assert list_scores(map(decode_message, list(payloads)[:2])) == [0.9]
    assert PASSWORD not in output_path.read_text()


def test_commands_queued_while_offline_are_each_executed_and_answered(
    state, broker, shore, monkeypatch
):
    monkeypatch.setenv("UPCALL_HOME", str(state.directory.parent / "keys"))
    signing.add_trusted_key(signing.get_public_key())
    run_bridge_once(state, broker.load_config())
    address = receive_all(shore)[0][0].address
    threshold = encode_command(Command(Action.THRESHOLD, 1, threshold=0.8), address)
    budget = encode_command(Command(Action.BUDGET, 2, budget_units=40), address)
    unsigned = encode_command(Command(Action.BUDGET, 3, budget_units=9), address)[:-64] + bytes(64)
    for payload in (threshold, b"", unsigned, budget, threshold):
        shore.publish(build_topic(address, TopicKind.COMMAND), payload)
    run_bridge_once(state, broker.load_config())
    replies = [message.heartbeat for message in receive_all(shore)[0]]
    assert [(reply.command_number, reply.command_outcome) for reply in replies] == [
        (1, Outcome.DONE),
        (2, Outcome.DONE),
    ]
    assert (load_settings(state).threshold, load_settings(state).daily_budget_units) == (0.8, 40)


def test_clip_backlog_keeps_newest(state, broker, shore, monkeypatch):
    monkeypatch.setattr(clip_uploader, "MAX_BACKLOG_COUNT", 3)
    write_clips(state, 5)
    for _ in range(2):
        run_bridge_once(state, broker.load_config())
    messages, clips = receive_all(shore)
    assert len(list_scores(messages)) == 5
    assert list_clip_indices(clips) == [4, 3, 2]
    assert clips[0].start_s == pytest.approx(NOON_S + 40 - 1.5)


def test_daily_clip_volume_holds_across_restarts_and_renews(state, broker, shore):
    change_settings(state, daily_clip_mb=0.025)
    write_clips(state, 3)
    for _ in range(2):
        run_bridge_once(state, broker.load_config())
    messages, clips = receive_all(shore)
    assert list_clip_indices(clips) == [2, 1]
    uploader = clip_uploader.ClipUploader(state, broker.load_config())
    now_s = next(message.heartbeat.time_s for message in messages if message.heartbeat)
    for hours, expected_indices in ((23, []), (26, [0])):
        uploader.start_upload(clips[0].address, 3, now_s + 3600 * hours, 0.025)
        uploader.wait_for_upload()
        assert list_clip_indices(receive_all(shore)[1]) == expected_indices


def test_blocked_clip_upload_delays_no_detection(state, broker, shore, monkeypatch):
    release = threading.Event()
    publish = MqttConnection.publish

    def publish_unless_clip(connection, topic, payload):
        if topic.endswith("/clip"):
            write_log(state, *make_detections([0.9], NOON_S + 10))
            release.wait(60)
            raise LinkError("the upload stalled")
        publish(connection, topic, payload)
        if [e for e in decode_message(payload).detections if e.start_s > NOON_S + 5]:
            raise KeyboardInterrupt

    write_clips(state, 1)
    config = LinkConfig("mqtt", broker=broker.load_config())
    with monkeypatch.context() as patch, open_bridge(state, config, Timer(100)) as bridge:
        patch.setattr(MqttConnection, "publish", publish_unless_clip)
        with pytest.raises(KeyboardInterrupt):
            bridge.run()
        (upload_thread,) = [each for each in threading.enumerate() if each.name == "clips"]
        release.set()
        upload_thread.join()
    assert list_scores(receive_all(shore)[0]) == [0.9, 0.9]


def test_other_links_import_neither_paho_nor_ssl():
    modules = "upcall_bridge.cli.bridge, upcall_bridge.service.bridge"
    code = f"import sys, {modules}; assert not {{'paho', 'ssl'}} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
