import sqlite3

import pytest

from tests.support.messages import FLOOD, HEARTBEAT, ONE_CALL
from tests.support.polling import wait_until
from tests.support.shore import make_cloudloop_post, make_rock7_post, query_store, read_token
from upcall.errors import UpcallError
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.shore.payload import Payload, Source
from upcall_bridge.wire.messages import encode_message
from upcall_train.shore import ingest, rate_limit
from upcall_train.shore.application import open_service

POST = make_rock7_post(encode_message(ONE_CALL))


@pytest.fixture
def service(tmp_path):
    with open_service(tmp_path / "store", features=()) as service:
        yield service


def send_post(service, token=None, **options):
    path = f"/ingest/{token or read_token(service.directory)}"
    return service.app.test_client().post(path, **options).status_code


def wait_for_decoder(store):
    wait_until(lambda: not query_store(store, "SELECT id FROM payloads WHERE is_pending"))


def test_every_post_is_kept_and_each_detection_is_stored_once(service):
    posts = [
        {"json": make_cloudloop_post(encode_message(HEARTBEAT))},
        {"json": make_rock7_post(encode_message(FLOOD))},
        {"data": POST},
        {"data": POST},
        {"data": make_rock7_post(b"")},
        {"data": make_rock7_post(b"Hello")},
        {"data": b"\xff not a post"},
    ]
    assert [send_post(service, **post) for post in posts] == [200] * len(posts)
    wait_for_decoder(service.store)
    assert query_store(service.store, "SELECT count(*) FROM detections") == [(3,)]
    assert query_store(service.store, "SELECT count(*) FROM payloads WHERE cep_km = 8") == [(6,)]
    assert query_store(service.store, "SELECT data FROM payloads WHERE error_message NOTNULL") == [
        (b"Hello",),
        (b"\xff not a post",),
    ]


def test_pending_payload_is_decoded_at_start_and_wakes_workers(tmp_path):
    with ShoreStore(tmp_path) as store:
        store.add_payloads(Payload(encode_message(ONE_CALL), Source.ROCK7))
    observed = []

    def register_observer(service):
        def read_labels():
            observed.extend(query_store(service.store, "SELECT label FROM detections"))

        service.add_worker("observer", read_labels, interval_s=3600)

    with open_service(tmp_path, [register_observer]):
        assert wait_until(lambda: observed, timeout_s=30)[0] == ("upcall",)


def test_full_database_gives_503_until_there_is_space(service):
    with service.store.write() as connection:
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the current size.
    statuses = [send_post(service, data=POST) for _ in range(60)]
    assert set(statuses) == {200, 503}
    assert query_store(service.store, "SELECT count(*) FROM payloads") == [(statuses.count(200),)]
    with service.store.write() as connection:
        connection.execute("PRAGMA max_page_count = 100000")
    assert send_post(service, data=POST) == 200


def test_wrong_tokens_are_limited_without_locking_out_the_provider(service):
    statuses = [send_post(service, "wrong-é", data=POST) for _ in range(12)]
    assert statuses == [403] * 10 + [429] * 2
    assert send_post(service, data=POST) == 200
    assert query_store(service.store, "SELECT count(*) FROM payloads") == [(1,)]


def test_excessive_posts_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "MAX_POSTS", 2)
    with open_service(tmp_path, features=()) as service:
        assert [send_post(service, data=POST) for _ in range(3)] == [200, 200, 429]


def test_request_counts_are_bounded_and_expire(monkeypatch):
    monkeypatch.setattr(rate_limit, "MAX_CLIENTS", 5)
    limit = rate_limit.RateLimit(10, "posts")
    for client in range(50):
        limit.check_client(str(client))
        limit.count_request(str(client))
    assert len(limit._counts) == 5
    limit._window_end_s = 0
    limit.check_client("0")
    assert not limit._counts


def test_unexpected_error_is_logged_without_the_token(service, monkeypatch, caplog):
    monkeypatch.setattr(service, "receive_payload", lambda _: 1 / 0)
    assert send_post(service, data=POST) == 500
    assert "/ingest/TOKEN" in caplog.text
    assert read_token(service.directory) not in caplog.text


def test_second_service_on_one_store_is_refused(service):
    with (
        pytest.raises(UpcallError, match="another process is serving"),
        open_service(service.directory),
    ):
        pass


def test_foreign_database_is_refused_and_unchanged(tmp_path):
    connection = sqlite3.connect(tmp_path / "store.sqlite")
    connection.execute("CREATE TABLE notes (text)")
    with pytest.raises(UpcallError, match="cannot use"), open_service(tmp_path):
        pass
    assert connection.execute("SELECT name FROM sqlite_schema").fetchall() == [("notes",)]
    connection.close()
