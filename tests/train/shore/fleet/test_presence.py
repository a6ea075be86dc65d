import csv
import io

from tests.support.fleet import (
    fill_store,
    judge_detections,
    make_heartbeat,
    open_store_review,
)
from tests.support.messages import ADDRESS, NOON_S, make_event
from tests.support.shore import store_messages
from upcall.buoy.log.records import Fault
from upcall.util.utc import DAY_S
from upcall_bridge.wire.records import Message, Tally
from upcall_train.presence import compute_presence
from upcall_train.results import Verdict
from upcall_train.review.day_calendar import format_day
from upcall_train.shore.fleet.config import FleetConfig, load_fleet_config
from upcall_train.shore.fleet.presence import compute_daily_presence

FIRST_DAY = NOON_S // DAY_S


def list_results(store, *selection):
    config = load_fleet_config(store.directory, {})
    rows = compute_daily_presence(store.directory, config, *selection)
    return {
        (s, format_day(d), label): r
        for s, d, label, r in rows["site", "day", "label", "result"].rows()
    }


def test_results_match_rule_and_presence_command(store, cli, tmp_path):
    # For each day: the heartbeat's fields, the verdicts of the calls that arrive, and the result.
    days = [
        ({}, "", "not_detected"),
        ({"detections": 3}, "aaa", "detected"),
        ({"detections": 2}, "ar", "possibly_detected"),
        ({"detections": 1}, "r", "not_detected"),
        ({"detections": 1}, "-", "unreviewed"),
        (None, "", "not_available"),
        ({"effort_s": 0}, "", "not_available"),
        ({"detections": 2}, "r", "unreviewed"),
        ({"faults": Fault.DETECTIONS_LOST, "lost": 1}, "", "unreviewed"),
        ({"lost": 1}, "", "not_detected"),
        ({"detections": 9}, "", "unreviewed"),
    ]
    for index, (fields, verdicts, _) in enumerate(days):
        time_s = NOON_S + index * DAY_S
        calls = tuple(make_event(time_s - 1000 - 10 * n) for n in range(len(verdicts)))
        store_messages(store, Message(ADDRESS, 2 * index + 1, calls))
        if fields is not None:
            store_messages(store, make_heartbeat(2 * index + 2, time_s, **fields))
    tally = Tally("upcall", 9, time_s - 900, time_s - 800, 0.6)
    store_messages(store, Message(ADDRESS, 99, tallies=(tally,)))
    with open_store_review(store.directory) as review:
        judge_detections(review, "".join(verdicts for _, verdicts, _ in days))
    (store.directory / "deployments.csv").write_text("site,buoy\nbay,north-1\n")
    expected = {
        ("bay", format_day(FIRST_DAY + index), "upcall"): result
        for index, (*_, result) in enumerate(days)
    }
    assert list_results(store) == expected
    rows = csv.DictReader(io.StringIO(cli("presence", store.directory).stdout))
    assert {(r["site"], r["start_utc"][:10], r["label"]): r["result"] for r in rows} == expected


def test_selection_has_results_of_whole_store(store):
    # The periods of heartbeats cross midnight, and two buoys share a site.
    fill_store(store, 3, 6, NOON_S + 5000)
    table = "site,buoy\nbay,buoy-001\nbay,buoy-002\nsound,buoy-003"
    (store.directory / "deployments.csv").write_text(table)
    with open_store_review(store.directory) as review:
        judge_detections(review, ("r" * 33 + "aaau" + "r" * 22 + "-") * 3)
        review.set_verdict([100], Verdict.ACCEPTED, "sei")
    rows = compute_presence(store.directory).rows["site", "start_utc", "label", "result"].rows()
    expected = {(site, f"{time:%F}", label): result for site, time, label, result in rows}
    assert len(set(expected.values())) == 5
    for day in range(FIRST_DAY - 6, FIRST_DAY + 1):
        assert list_results(store, [1], day, day) == {
            key: result
            for key, result in expected.items()
            if key[:2] == ("bay", format_day(day)) and result != "not_available"
        }


def test_renumbered_buoy_keeps_its_site_and_counts_a_call_once(store):
    address = ADDRESS._replace(number=7)
    with open_store_review(store.directory) as review:
        store_messages(store, *(Message(a, 1, (make_event(),)) for a in (ADDRESS, address)))
        review.refresh_source()
        store_messages(
            store,
            make_heartbeat(2, NOON_S, address, faults=Fault.OUTBOX_REPLACED),
            Message(address, 3, (make_event(NOON_S + 50),)),
        )
        review.refresh_source()
        assert review.table["time_s"][-1] == NOON_S + 50
        judge_detections(review, "a-a")
    rows = compute_daily_presence(store.directory, FleetConfig())
    assert rows["site", "confirmed_count"].rows() == [("north-1", 2)]


def test_wrong_clock_adds_only_its_own_month(store):
    store_messages(store, make_heartbeat(1, 10 * DAY_S - 1), make_heartbeat(2, NOON_S))
    assert {day[:7] for _, day, _ in list_results(store)} == {"1970-01", "2026-06"}


def test_version_1_effort_is_for_labels_sent_under_its_model(store):
    store_messages(
        store,
        Message(ADDRESS, 1, (make_event(NOON_S - 100, label="moan"),)),
        make_heartbeat(2, NOON_S, labels=(), model=1, detections=1),
        make_heartbeat(3, NOON_S + DAY_S, labels=(), model=1),
        make_heartbeat(4, NOON_S + 2 * DAY_S, labels=(), model=2),
    )
    with store.write() as connection:
        connection.execute("UPDATE messages SET is_version_1 = 1")
    results = [result for (*_, label), result in list_results(store).items() if label == "moan"]
    assert results == ["unreviewed", "not_detected", "not_available"]
