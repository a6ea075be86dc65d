import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest

from tests.support.messages import ADDRESS, HEARTBEAT, NOON_S, ONE_CALL
from tests.support.mosquitto import start_mosquitto
from tests.support.polling import wait_until
from tests.support.shore import IMEI, query_store, store_messages
from upcall.errors import UpcallError
from upcall_bridge.mqtt.clip_payload import AudioClip, encode_clip
from upcall_bridge.mqtt.topics import TopicKind, build_topic
from upcall_bridge.shore.database.commands import cancel_command, queue_command
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.wire.commands import Action, Command, encode_command
from upcall_bridge.wire.messages import encode_message
from upcall_bridge.wire.records import Heartbeat, Message, Outcome
from upcall_train.shore import command_delivery
from upcall_train.shore.application import open_service

SECRET = "provider-secret"


class ProviderHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.forms.append(dict(parse_qsl(body.decode())))
        status, text = self.server.responses.pop(0)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(tmp_path, monkeypatch):
    """A mock of both APIs, which the settings in `tmp_path` point to."""
    monkeypatch.setattr(command_delivery, "FIRST_RETRY_S", 0)
    with HTTPServer(("127.0.0.1", 0), ProviderHandler) as server:
        server.forms, server.responses = [], []
        url = f'url = "http://127.0.0.1:{server.server_port}/"'
        (tmp_path / "settings.toml").write_text(
            f'[rock7]\n{url}\nusername = "team"\npassword = "{SECRET}"\n'
            f'[cloudloop]\n{url}\ntoken = "{SECRET}"\n'
        )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def store(tmp_path):
    with ShoreStore(tmp_path) as store:
        store_messages(store, ONE_CALL, device=IMEI)
        yield store


def make_command(number):
    return encode_command(Command(Action.STATUS, number), ADDRESS)


def make_reply(sequence, number, outcome):
    heartbeat = Heartbeat(NOON_S, command_number=number, command_outcome=outcome)
    return Message(ADDRESS, sequence, heartbeat=heartbeat)


def list_statuses(store):
    return [row[0] for row in query_store(store, "SELECT status FROM commands ORDER BY number")]


def wait_until_sent(service):
    wait_until(lambda: service.wake_workers() or set(list_statuses(service.store)) == {"sent"}, 30)


def test_rock7_gets_commands_in_order_despite_failures(provider, tmp_path, caplog):
    provider.responses += [(500, ""), (200, f"FAILED,10,{SECRET}"), (200, "OK,1"), (200, "OK,2")]
    with ShoreStore(tmp_path) as store:
        store_messages(store, ONE_CALL, device=IMEI)
        for number in (2, 1, 2):
            queue_command(store, make_command(number), "analyst")
    with open_service(tmp_path, features=()) as service:
        wait_until_sent(service)
    assert provider.forms == [
        {"imei": IMEI, "username": "team", "password": SECRET, "data": make_command(number).hex()}
        for number in (1, 1, 1, 2)
    ]
    assert "FAILED,10" in caplog.text
    assert SECRET not in caplog.text


def test_route_is_that_of_the_last_contact(provider, tmp_path):
    provider.responses += [(200, '{"error": "TokenInvalid"}'), (200, "<html>"), (200, '{"id": 1}')]
    with open_service(tmp_path, features=()) as service:
        store_messages(service.store, ONE_CALL, device=IMEI)
        store_messages(service.store, ONE_CALL, source="cloudloop", thing="thing-1")
        queue_command(service.store, make_command(1), "analyst")
        wait_until_sent(service)
    expected = {"token": SECRET, "thing": "thing-1", "message": make_command(1).hex()}
    assert provider.forms == [expected] * 3


def test_unconfigured_route_names_the_remedy(tmp_path):
    with open_service(tmp_path, features=()) as service:
        store_messages(service.store, ONE_CALL, device=IMEI)
        queue_command(service.store, make_command(1), "analyst")
        service.wake_workers()
        query = "SELECT status, error_message FROM commands WHERE attempt_count"
        [(status, error_message)] = wait_until(lambda: query_store(service.store, query))
    assert status == "queued"
    assert "add [rock7] to settings.toml" in error_message


@pytest.mark.parametrize(
    "section", [f'token = "{SECRET}"', f'token = "{SECRET}"\nurl = "ftp://127.0.0.1/"', "token = 1"]
)
def test_invalid_provider_settings_are_refused(tmp_path, section):
    (tmp_path / "settings.toml").write_text(f"[cloudloop]\n{section}")
    with pytest.raises(UpcallError, match="url") as caught, open_service(tmp_path, features=()):
        pass
    assert SECRET not in str(caught.value)


def test_outcomes_are_matched_in_any_order(store):
    for number in range(1, 6):
        queue_command(store, make_command(number), "analyst")
    replies = [
        (4, Outcome.DONE),
        (4, Outcome.INTERRUPTED),
        (1, Outcome.FAILED),
        (3, Outcome.INTERRUPTED),
    ]
    store_messages(store, *(make_reply(index, *reply) for index, reply in enumerate(replies, 2)))
    assert list_statuses(store) == ["failed", "superseded", "interrupted", "done", "queued"]
    cancel_command(store, 5)
    assert list_statuses(store)[-1] == "cancelled"
    with pytest.raises(UpcallError, match="is not queued"):
        cancel_command(store, 4)


def test_command_that_cannot_succeed_is_refused(store):
    store_messages(store, HEARTBEAT)
    unknown = encode_command(Command(Action.STATUS, 1), ADDRESS._replace(number=1))
    for data, cause in [
        (make_command(1), "not above"),
        (unknown, "no message has arrived from buoy @000001"),
        (make_command(2**43)[:-1], "not an upcall command"),
    ]:
        with pytest.raises(UpcallError, match=cause):
            queue_command(store, data, "analyst")


def test_queue_command_takes_the_output_of_upcall_command(store, cli, tmp_path):
    cli("queue", tmp_path, "-", input=cli("command", ADDRESS, "threshold", 0.8).stdout)
    (tmp_path / "status.sbd").write_bytes(make_command(1))
    cli("queue", tmp_path, tmp_path / "status.sbd")
    _, first, second = cli("queue", tmp_path).stdout.splitlines()
    assert ",threshold 0.8,queued," in first
    assert second.startswith("2,north-1,1,status,queued,")


def test_mqtt_acknowledges_only_what_is_stored_and_delivers_commands(
    require_dependency, tmp_path, request, caplog
):
    message_topic, clip_topic, command_topic = (build_topic(ADDRESS, kind) for kind in TopicKind)
    clip = encode_clip(AudioClip(ADDRESS, ONE_CALL.detections[0], NOON_S, b"fLaC" + bytes(50_000)))
    with start_mosquitto(require_dependency, tmp_path / "broker") as broker:
        buoy = broker.create_connection("north-1", [command_topic])
        request.addfinalizer(buoy.close)
        options = {"features": (), "broker": broker.load_config()}
        caplog.set_level("INFO", "upcall_train")
        with open_service(tmp_path / "store", **options) as service:
            wait_until(lambda: "Subscribed to" in caplog.text, 30)
            with service.store.write() as connection:
                connection.execute("PRAGMA max_page_count = 1")
            buoy.publish(clip_topic, clip)
            wait_until(lambda: "disk is full" in caplog.text, 30)
        buoy.publish(message_topic, encode_message(ONE_CALL))

        with open_service(tmp_path / "store", **options) as service:
            query = "SELECT label FROM clips JOIN detections USING (label)"
            assert wait_until(lambda: query_store(service.store, query), 30) == [("upcall",)]
            queue_command(service.store, make_command(1), "analyst")
            assert buoy.receive_message(30).payload == make_command(1)
            buoy.publish(message_topic, encode_message(make_reply(2, 1, Outcome.DONE)))
            wait_until(lambda: list_statuses(service.store) == ["done"], 30)
