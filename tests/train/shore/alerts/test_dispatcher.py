"""Digests, retries and repeats, with a simulated clock."""

from contextlib import closing
from pathlib import Path

import pytest

from tests.support.alert_receivers import WEBHOOK_SECRET
from tests.support.messages import NOON_S
from upcall.util.utc import DAY_S
from upcall_train.shore.alerts.database import AlertDatabase
from upcall_train.shore.alerts.dispatcher import Dispatcher, logger
from upcall_train.shore.alerts.records import Alert, AlertKind
from upcall_train.shore.alerts.settings import parse_alert_settings
from upcall_train.shore.alerts.webhook import WebhookDestination


@pytest.fixture
def database(tmp_path):
    with closing(AlertDatabase(tmp_path, ["webhook team"])) as database:
        yield database


@pytest.fixture
def dispatcher(database, webhook):
    settings = parse_alert_settings(
        {"alerts": {"webhooks": {"team": {"url": webhook.url}}}}, Path()
    )
    return Dispatcher(database, settings.destinations[0], settings.digest_interval_s)


def add_alert(database, buoy, is_urgent=False):
    with database.open_transaction() as connection:
        alert = Alert(AlertKind.DETECTION, buoy, NOON_S, is_urgent=is_urgent)
        database.add_alert(connection, alert, NOON_S)


def list_posted_buoys(webhook):
    return [[alert["buoy"] for alert in post["alerts"]] for post in webhook.posts]


def test_urgent_alert_bypasses_digest_interval(database, dispatcher, webhook):
    for minute, buoy in enumerate(["a", "b", "whale", "c"]):
        add_alert(database, buoy, is_urgent=buoy == "whale")
        dispatcher.send_next(NOON_S + 60 * minute)
    assert not dispatcher.send_next(NOON_S + 1799)
    assert dispatcher.send_next(NOON_S + 1800)
    assert not dispatcher.send_next(NOON_S + DAY_S)
    assert list_posted_buoys(webhook) == [["a"], ["whale"], ["b", "c"]]


def test_burst_of_urgent_alerts_is_merged(database, dispatcher, webhook):
    for second, buoy in enumerate("abcd"):
        add_alert(database, buoy, is_urgent=True)
        dispatcher.send_next(NOON_S + second)
    assert list_posted_buoys(webhook) == [["a"], ["b", "c", "d"]]


def test_failure_backs_off_and_is_logged_once(database, dispatcher, webhook, monkeypatch):
    warnings = []
    monkeypatch.setattr(logger, "warning", lambda *arguments: warnings.append(str(arguments)))
    webhook.status, now_s = 500, NOON_S
    add_alert(database, "a")
    for attempt_count, delay_s in enumerate([2, 4, 8, 16, 32, 64, 128, 256, 300, 300], 1):
        dispatcher.send_next(now_s)
        dispatcher.send_next(now_s + delay_s - 0.1)
        assert len(webhook.attempt_keys) == attempt_count
        now_s += delay_s + 31  # The delay starts when the attempt ends.
    webhook.status = 200
    assert dispatcher.send_next(now_s)
    assert len(set(webhook.attempt_keys)) == len(webhook.posts) == len(warnings) == 1
    assert WEBHOOK_SECRET not in warnings[0]


def test_new_urgent_alert_does_not_wait_for_retry_after(database, dispatcher, webhook):
    webhook.status, webhook.response_headers = 429, {"Retry-After": "600"}
    add_alert(database, "a", is_urgent=True)
    dispatcher.send_next(NOON_S)
    webhook.status = 200
    assert not dispatcher.send_next(NOON_S + 500)
    add_alert(database, "b", is_urgent=True)
    assert dispatcher.send_next(NOON_S + 501)
    assert dispatcher.send_next(NOON_S + 700)
    assert list_posted_buoys(webhook) == [["b"], ["a"]]


def test_alerts_during_outage_share_one_digest(database, dispatcher, webhook):
    webhook.status = 503
    for hour, buoy in enumerate("abcd"):
        add_alert(database, buoy)
        dispatcher.send_next(NOON_S + 3600 * hour)
    webhook.status = 200
    while dispatcher.send_next(NOON_S + 3600 * 5):
        pass
    assert list_posted_buoys(webhook) == [["a"], ["b", "c", "d"]]


def test_repeat_after_unrecorded_send_is_identical(database, dispatcher, webhook, monkeypatch):
    send_notification = WebhookDestination.send_notification

    def send_and_exit(*arguments):
        send_notification(*arguments)
        raise SystemExit

    add_alert(database, "a")
    with monkeypatch.context() as patch:
        patch.setattr(WebhookDestination, "send_notification", send_and_exit)
        with pytest.raises(SystemExit):
            dispatcher.send_next(NOON_S)
    add_alert(database, "b")
    assert dispatcher.send_next(NOON_S + 10)
    assert webhook.posts == [webhook.posts[0]] * 2


def test_clock_set_back_does_not_stop_delivery(database, dispatcher, webhook):
    webhook.status = 500
    add_alert(database, "a")
    dispatcher.send_next(NOON_S + 365 * DAY_S)
    webhook.status = 200
    assert dispatcher.send_next(NOON_S)
