"""Alerts through the whole service."""

import threading
import time

from tests.support.alert_receivers import WEBHOOK_SECRET, start_webhook, write_alert_settings
from tests.support.messages import make_event
from tests.support.polling import wait_until
from tests.support.shore import log_in, store_messages
from tests.support.shore_kills import run_kill_experiment
from upcall_bridge.wire.records import Address, Message
from upcall_train.shore.application import open_service


def add_detection(service, name="north-1"):
    store_messages(service.store, Message(Address(name, 1), 1, (make_event(time.time() - 5),)))
    service.wake_workers()


def test_random_kills_lose_and_duplicate_nothing(require_dependency, tmp_path):
    counts = run_kill_experiment(require_dependency, tmp_path, seed=1, round_count=1, buoy_count=2)
    assert (counts["server"], counts["broker"], counts["bridge"]) == (2, 1, 2)


def test_blocked_destination_does_not_delay_another(tmp_path, webhook):
    release_event = threading.Event()
    with start_webhook() as blocked:
        blocked.on_post = release_event.wait
        write_alert_settings(
            tmp_path, webhooks={"a": {"url": blocked.url}, "b": {"url": webhook.url}}
        )
        with open_service(tmp_path) as service:
            try:
                add_detection(service)
                wait_until(lambda: webhook.posts and blocked.posts)
                assert "queued for webhook a" in log_in(service).get("/alerts").text
            finally:
                release_event.set()


def test_pages_show_failure_until_corrected_url_delivers(tmp_path, webhook):
    with start_webhook() as wrong:
        wrong.status = 404
        write_alert_settings(tmp_path, webhooks={"team": {"url": wrong.url}})
        with open_service(tmp_path) as service:
            assert service.app.test_client().get("/alerts").status_code == 401
            client = log_in(service)
            add_detection(service, "<b>north</b>")
            wait_until(lambda: "HTTP status 404" in client.get("/alerts").text)
            page = client.get("/alerts").text
            assert "&lt;b&gt;north&lt;/b&gt;: upcall" in page
            assert "FAILED for webhook team" in page
            assert WEBHOOK_SECRET not in page
            assert "Alerts cannot be delivered" in client.get("/").text
    write_alert_settings(tmp_path, webhooks={"team": {"url": webhook.url}})
    with open_service(tmp_path) as service:
        client = log_in(service)
        wait_until(lambda: "sent to 1" in client.get("/alerts").text)
        assert "Alerts cannot be delivered" not in client.get("/").text
    assert webhook.attempt_keys == wrong.attempt_keys[:1]


def test_page_warns_without_destination(tmp_path):
    with open_service(tmp_path) as service:
        assert "are sent to nobody" in log_in(service).get("/").text
