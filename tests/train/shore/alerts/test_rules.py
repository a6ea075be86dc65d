"""Which messages and verdicts raise alerts, with a real store and a simulated clock."""

from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.messages import ADDRESS, NOON_S, make_event
from tests.support.shore import store_messages
from upcall.buoy.log.records import Fault
from upcall.util.utc import DAY_S
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.wire.records import Address, Heartbeat, Message, Tally
from upcall_train.results.shore_store import REVIEW_DIRECTORY_NAME, StoreSource
from upcall_train.results.verdict_store import Verdict
from upcall_train.review.opening import open_session
from upcall_train.shore.alerts.database import AlertDatabase, convert_to_alert
from upcall_train.shore.alerts.detection_rule import DetectionRule
from upcall_train.shore.alerts.presence_rule import PresenceRule
from upcall_train.shore.alerts.settings import parse_alert_settings
from upcall_train.shore.alerts.status_rule import StatusRule
from upcall_train.shore.fleet.config import FleetConfig

HOUR_S = 3600


class RuleHarness:
    def __init__(self, store, database):
        self.store, self.database, self._sequence, self._last_id = store, database, 0, 0
        self.restart_rules()

    def restart_rules(self):
        store, database, config = self.store, self.database, FleetConfig()
        settings = parse_alert_settings({}, store.directory)
        self.rules = (
            DetectionRule(store, database, settings, config.deployments),
            PresenceRule(store.directory, database, settings, config),
            StatusRule(store, database, config),
        )

    def run_rules(self, now_s, was_running=True):
        """Return the new alerts. With `was_running`, the previous check was 5 s earlier."""
        with self.database.open_transaction() as connection:
            if was_running:
                query = "UPDATE checkpoints SET value = ? WHERE name = 'status_check_s'"
                connection.execute(query, [now_s - 5])
        while any([rule.raise_alerts(now_s) for rule in self.rules]):  # noqa: C419
            pass
        with self.database.open_transaction() as connection:
            rows = connection.execute("SELECT * FROM alerts WHERE id > ?", [self._last_id])
            alerts = list(map(convert_to_alert, rows))
        self._last_id += len(alerts)
        return alerts

    def receive_message(self, now_s, address=ADDRESS, **fields):
        self._sequence += 1
        store_messages(self.store, Message(address, self._sequence, **fields), received_s=now_s)
        return self.run_rules(now_s)

    def receive_call(self, now_s, label="upcall"):
        return self.receive_message(now_s, detections=(make_event(now_s - 5, label=label),))

    def set_verdict(self, indices, verdict):
        directory = self.store.directory / REVIEW_DIRECTORY_NAME
        with open_session(StoreSource(self.store.directory, directory), directory) as review:
            review.set_verdict(indices, verdict)


@pytest.fixture
def harness(tmp_path):
    with ShoreStore(tmp_path) as store, closing(AlertDatabase(tmp_path, [])) as database:
        yield RuleHarness(store, database)


def list_kinds(alerts):
    return [alert.kind for alert in alerts]


def test_six_species_calling_all_day_raise_six_alerts(harness):
    labels = ["upcall", "humpback", "fin", "sei", "blue", "minke"]
    alerts = []
    for now_s in range(NOON_S, NOON_S + 12 * HOUR_S, HOUR_S):
        events = tuple(make_event(now_s - 5, label=label) for label in labels)
        alerts += harness.receive_message(now_s, detections=events)
        harness.restart_rules()
    assert sorted((a.label, a.is_urgent) for a in alerts) == sorted(
        (label, label == "upcall") for label in labels
    )
    assert list_kinds(harness.receive_call(NOON_S + 13 * HOUR_S)) == ["detection"]


def test_rejected_false_alarm_does_not_hide_next_call(harness):
    assert harness.receive_call(NOON_S)
    assert not harness.receive_call(NOON_S + 60)
    harness.set_verdict([0, 1], Verdict.REJECTED)
    (alert,) = harness.receive_call(NOON_S + 120)
    assert (alert.time_s, alert.is_urgent) == (NOON_S + 115, True)
    assert not harness.receive_call(NOON_S + 180)


def test_detected_day_is_alerted_once_and_ends_detection_alerts(harness):
    for minute in range(3):
        harness.receive_call(NOON_S + 60 * minute)
    harness.set_verdict([0, 1], Verdict.ACCEPTED)
    assert not harness.run_rules(NOON_S + 200)
    harness.set_verdict([2], Verdict.ACCEPTED)
    (alert,) = harness.run_rules(NOON_S + 210)
    assert (alert.kind, alert.buoy, alert.is_urgent) == ("day_detected", "north-1", True)
    assert alert.time_s == NOON_S - 12 * HOUR_S
    for verdict in (Verdict.UNREVIEWED, Verdict.ACCEPTED):
        harness.set_verdict([2], verdict)
        harness.restart_rules()
        assert not harness.run_rules(NOON_S + 220)
    assert not harness.receive_call(NOON_S + 300)


def test_imported_season_raises_one_digest_alert(harness):
    messages = [
        Message(ADDRESS, 100 + index, (make_event(NOON_S - 2 * DAY_S - index * 4 * HOUR_S),))
        for index in range(600)
    ]
    store_messages(harness.store, *messages, received_s=NOON_S)
    assert [(a.kind, a.is_urgent) for a in harness.run_rules(NOON_S)] == [("backlog", False)]
    harness.set_verdict(range(300, 320), Verdict.ACCEPTED)
    assert list_kinds(harness.receive_call(NOON_S + 60)) == ["detection"]


@pytest.mark.parametrize(("offset_days", "clock_unset"), [(-400, True), (400, False)])
def test_wrong_buoy_clock_does_not_hide_call(harness, offset_days, clock_unset):
    events = (make_event(NOON_S + offset_days * DAY_S),)
    (alert,) = harness.receive_message(NOON_S, detections=events, clock_unset=clock_unset)
    assert (alert.kind, alert.time_s, alert.is_urgent) == ("detection", NOON_S, True)


def test_tally_is_alerted_once_and_does_not_hide_detection(harness):
    tally = Tally("upcall", 3, NOON_S - 60, NOON_S - 10, 0.7)
    assert list_kinds(harness.receive_message(NOON_S, tallies=(tally,))) == ["tally"]
    assert not harness.receive_message(NOON_S + 10, tallies=(replace(tally, last_s=NOON_S),))
    assert list_kinds(harness.receive_call(NOON_S + 60)) == ["detection"]


def test_flapping_buoy_is_alerted_daily_and_persistent_fault_once(harness):
    alert_hours = []
    for hour in range(100):
        now_s, is_deaf = NOON_S + hour * HOUR_S, hour % 2 == 0 or hour > 30
        heartbeat = Heartbeat(now_s, HOUR_S, HOUR_S, faults=Fault.NOT_HEARING * is_deaf)
        alert_hours += [(a.kind, hour) for a in harness.receive_message(now_s, heartbeat=heartbeat)]
    assert alert_hours == [("deaf", 0), ("deaf", 26), ("deaf", 51)]


def test_drift_alert_gives_position(harness):
    alerts = []
    for hour, latitude_deg in enumerate([42, 42, 42, 42.1, 42.2]):
        now_s = NOON_S + hour * HOUR_S
        heartbeat = Heartbeat(now_s, latitude_deg=latitude_deg, longitude_deg=-70)
        alerts += harness.receive_message(now_s, heartbeat=heartbeat)
    assert [(a.kind, a.detail) for a in alerts] == [
        ("adrift", "11.1 km from its station, at 42.1000, -70.0000")
    ]


def test_outage_alerts_only_buoys_that_stay_silent(harness):
    addresses = [Address(f"buoy-{index}", index + 1) for index in range(4)]
    for address in addresses:
        harness.receive_message(NOON_S, address, heartbeat=Heartbeat(NOON_S))
    restart_s = NOON_S + 2 * DAY_S
    assert not harness.run_rules(restart_s, was_running=False)
    for address in addresses[1:]:
        now_s = restart_s + 5 * HOUR_S
        assert not harness.receive_message(now_s, address, heartbeat=Heartbeat(now_s))
    (alert,) = harness.run_rules(restart_s + 6 * HOUR_S)
    assert (alert.kind, alert.buoy) == ("silent", "buoy-0")
    assert alert.detail == "last contact 2026-06-01 12:00 UTC"
