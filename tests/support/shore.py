"""Fill a shore store, log in to its service, and run `upcall serve`."""

import base64
import subprocess
from contextlib import contextmanager

from tests.support.polling import wait_until
from tests.support.processes import UPCALL, start_process
from upcall_bridge.shore.database.decoder import decode_pending
from upcall_bridge.shore.payload import Payload, Source
from upcall_bridge.wire.messages import encode_message
from upcall_train.shore.credentials import Logins

IMEI = "300234010753370"


def store_messages(store, *messages, received_s=None, source=Source.ROCK7, **metadata):
    """Add and decode `messages`. `metadata` are other fields of Payload."""
    payloads = (Payload(encode_message(message), source, **metadata) for message in messages)
    store.add_payloads(*payloads, received_s=received_s)
    while decode_pending(store, 1000):
        pass


def query_store(store, query, *parameters):
    with store.read() as connection:
        return [tuple(row) for row in connection.execute(query, parameters)]


def make_rock7_post(data, **fields):
    return {
        "imei": IMEI,
        "serial": "12345",
        "momsn": "7",
        "transmit_time": "26-06-01 12:00:30",
        "iridium_latitude": "42.3867",
        "iridium_longitude": "-70.2938",
        "iridium_cep": "8",
        "data": data.hex(),
    } | fields


def make_cloudloop_post(data):
    session = {"year": 2026, "month": 6, "day": 1, "hour": 12, "second": 30}
    location = {"latitude": 42.3867, "longitude": -70.2938, "cep": 8}
    return {
        "identity": {"thingId": "thing-1", "hardware": {"imei": IMEI}},
        "sbd": {"imei": IMEI, "momsn": 7, "sessionAt": session, "location": location},
        "message": base64.b64encode(data).decode().rstrip("="),
    }


def read_token(directory):
    return (directory / "ingest.token").read_text().strip()


def log_in(service, name="analyst"):
    """Add the login `name`, and return a Flask test client that is logged in with it."""
    client = service.app.test_client()
    password = Logins(service.directory).reset_password(name)
    assert client.post("/login", data={"name": name, "password": password}).status_code == 303
    return client


@contextmanager
def start_server(directory, *options, port=0):
    """Yield the process and its URL, with no final slash. It logs to `DIRECTORY.log`."""
    log_path = directory.with_suffix(".log")
    arguments = *UPCALL, "serve", directory, "--port", port, *options
    with (
        log_path.open("w") as log,
        start_process(*arguments, stdout=log, stderr=subprocess.STDOUT) as process,
    ):
        wait_until(lambda: "Serving " in log_path.read_text() or process.poll() is not None)
        assert process.poll() is None, log_path.read_text()
        yield process, log_path.read_text().split("Serving ")[1].split()[0].removesuffix("/")
