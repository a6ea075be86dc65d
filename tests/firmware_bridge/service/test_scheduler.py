"""Scheduling and budgets over days of simulated time, with a real log and outbox."""

import random
import sqlite3
from contextlib import closing

import pytest

from tests.support.bridge import make_detections, write_log
from tests.support.messages import NOON_S, make_event
from tests.support.models import SMALL_MODEL, relabel_model
from upcall.buoy.log.records import ClockStep, Detection, Effort, Fault, Health, Run, Timestamp
from upcall.buoy.log.writer import LogWriter
from upcall.buoy.model_store.installer import install_models
from upcall.buoy.settings import change_settings
from upcall.errors import UpcallError
from upcall.util.utc import DAY_S
from upcall_bridge.links.base import compute_backoff_s

HOUR_S = 3600


def test_first_call_is_sent_immediately_and_later_ones_are_batched(harness):
    harness.advance_time(0, [0.9])
    harness.advance_time(60, [0.8])
    harness.advance_time(60, [0.7])
    harness.advance_time(1739)
    assert harness.list_scores() == [0.9]
    harness.advance_time(1)
    harness.advance_time(1860, [0.6])
    batches = [[e.score for e in m.detections] for m in harness.list_messages() if m.detections]
    assert batches == [[0.9], [0.8, 0.7], [0.6]]


def test_long_outage_with_restarts_loses_no_detections(harness):
    harness.is_link_down = True
    for _ in range(20):
        harness.advance_time(6 * HOUR_S, [0.5] * 9)
        harness.restart()
    harness.is_link_down = False
    for _ in range(24):
        harness.advance_time(HOUR_S)
    assert (len(harness.list_scores()), harness.count_tallied()) == (180, 0)
    assert sum(heartbeat.detections for heartbeat in harness.list_heartbeats()) == 180


@pytest.mark.parametrize("budget", [3, 4, 6, 10, 20, 37, 100])
def test_flood_sends_highest_scores_and_tallies_remainder(harness, budget):
    scores = random.Random(0).choices([index / 250 for index in range(250)], k=1000)
    change_settings(harness.state, daily_budget_units=budget)
    harness.restart(flush_all=True)
    harness.advance_time(0, scores)
    sent = sorted(harness.list_scores(), reverse=True)
    assert sent == sorted(scores, reverse=True)[: len(sent)]
    assert len(sent) >= 1.8 * (budget - 10)
    assert len(sent) + harness.count_tallied() == 1000
    assert harness.compute_max_daily_units() <= budget
    assert [heartbeat.detections for heartbeat in harness.list_heartbeats()] == [1000]


@pytest.mark.parametrize(("budget", "heartbeat_count"), [(2, 3), (9, 3), (30, 9), (100, 12)])
@pytest.mark.parametrize("drop_probability", [0, 0.5])
def test_budget_holds_in_any_24_hours_of_long_flood(
    harness, budget, heartbeat_count, drop_probability
):
    rng = random.Random(budget)
    change_settings(harness.state, daily_budget_units=budget)
    harness.should_drop = lambda: rng.random() < drop_probability
    for _ in range(72):
        harness.advance_time(0, [rng.random() for _ in range(30)])
        harness.advance_time(HOUR_S / 2)
        harness.now_s += HOUR_S / 2
    assert harness.compute_max_daily_units() <= budget
    assert (
        len(harness.list_scores()) + harness.count_tallied() + harness.outbox.count_pending()
        <= 72 * 30
    )
    if not drop_probability:
        assert len(harness.list_heartbeats()) == heartbeat_count
        assert (
            len(harness.list_scores()) + harness.count_tallied() + harness.outbox.count_pending()
            == 72 * 30
        )
        assert harness.outbox.count_pending() < 1000


def test_pacing_reserves_budget_for_later_calls(harness):
    for _ in range(8):
        harness.advance_time(HOUR_S / 2, [0.5] * 100)
    harness.advance_time(2 * HOUR_S, [1.0])
    assert 1.0 in harness.list_scores()


def test_clock_steps_and_reboots_do_not_renew_budget(harness):
    change_settings(harness.state, daily_budget_units=20)
    for reboot_index in range(10):
        harness.clock_error_s = -NOON_S * (reboot_index % 2)
        harness.booted_s = harness.now_s
        harness.restart(flush_all=True)
        harness.advance_time(60, [0.5] * 100)
    assert 15 < harness.compute_max_daily_units() <= 20


def test_powered_off_time_counts_towards_budget_renewal(harness):
    for _ in range(2):
        harness.restart(flush_all=True)
        harness.advance_time(0, [0.5] * 400)
        harness.now_s = harness.booted_s = harness.now_s + DAY_S
    assert sum(units for _, units in harness.charges) > 180


def test_queued_message_above_reduced_budget_does_not_block_outbox(harness):
    harness.is_link_down = True
    harness.advance_time(0, [0.5] * 18)
    change_settings(harness.state, daily_budget_units=5)
    harness.restart()
    harness.is_link_down = False
    harness.advance_time(2 * HOUR_S, [0.9])
    assert (harness.list_scores(), len(harness.list_heartbeats())) == ([0.9], 1)
    change_settings(harness.state, daily_budget_units=50)
    harness.restart()
    harness.advance_time()
    assert len(harness.list_scores()) == 19


def test_unbilled_link_sends_everything_at_once_in_order(harness):
    harness.restart(billed=False)
    scores = [index / 250 for index in range(250)]
    harness.advance_time(0, scores)
    harness.advance_time(5, scores)
    assert harness.list_scores() == 2 * scores


def test_pending_detection_is_sent_with_corrected_time(harness):
    harness.advance_time(0, [0.9])
    with LogWriter(harness.state, Run("test", "north-1", boot_id="b")) as writer:
        writer.write([Detection(Timestamp(100, uptime_s=100), make_event(0))])
        harness.advance_time(60)
        writer.write([ClockStep(Timestamp(NOON_S + 200, uptime_s=200, trusted=True), NOON_S)])
    harness.advance_time(1800)
    last = harness.list_messages()[-1]
    assert (last.detections[0].start_s, last.clock_unset) == (NOON_S + 100, False)


def test_heartbeat_covers_the_time_since_the_last(harness):
    def log_and_get_heartbeat(effort_s, level_db, faults):
        at = Timestamp(NOON_S + harness.now_s)
        effort = Effort(at, effort_s, model="00000000000000ff", thresholds={"upcall": 0.6})
        write_log(harness.state, effort, Health(at, 300, level_db=level_db, faults=faults))
        harness.advance_time(6 * HOUR_S)
        return harness.list_heartbeats()[-1]

    change_settings(harness.state, threshold=0.6)
    assert (
        log_and_get_heartbeat(100, -60, Fault.CLIPPING).faults == Fault.CLIPPING | Fault.NOT_HEARING
    )
    heartbeat = log_and_get_heartbeat(20_000, -41.5, Fault(0))
    assert (heartbeat.period_s, heartbeat.effort_s, heartbeat.noise_dbfs) == (
        6 * HOUR_S,
        20_000,
        -41.5,
    )
    assert (heartbeat.model, heartbeat.threshold, heartbeat.faults) == (
        0xFF,
        0.6,
        Fault.NOT_HEARING,
    )


def test_heartbeats_continue_with_corrupt_log_and_invalid_settings(harness):
    harness.state.log.write_bytes(b"noise" * 1000)
    harness.state.settings.write_text("daily_budget_units = many")
    harness.advance_time()
    both = Fault.LOG_CORRUPT | Fault.BAD_SETTINGS
    assert harness.list_heartbeats()[0].faults & both == both


@pytest.mark.parametrize("content", [b"", b"noise" * 1000])
def test_corrupt_outbox_is_kept_and_replaced(harness, content):
    harness.advance_time(0, [0.5])
    harness.stack.close()
    harness.path.write_bytes(content)
    harness.restart()
    harness.advance_time(2 * DAY_S)
    assert harness.list_heartbeats()[-1].faults & Fault.OUTBOX_REPLACED
    harness.restart()
    harness.advance_time(60, [0.9])
    assert harness.list_scores() == [0.5, 0.9]
    assert len({message.address for message in harness.list_messages()}) == 1
    [kept_path] = harness.path.parent.glob("outbox.damaged*")
    assert kept_path.read_bytes().startswith(content)


def test_newer_outbox_is_rejected(harness):
    with closing(sqlite3.connect(harness.path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(UpcallError, match="version 99"):
        harness.restart()


def test_outbox_files_do_not_grow_on_busy_day(harness):
    def read_file_sizes():
        return {path.name: path.stat().st_size for path in harness.path.parent.glob("outbox*")}

    before = read_file_sizes()
    for _ in range(4):
        harness.advance_time(6 * HOUR_S, [0.5] * 300)
    assert read_file_sizes() == before


def test_backoff_follows_iridium_recommendation():
    random.seed(0)
    max_delays_s = [
        max(compute_backoff_s(failures) for _ in range(500)) for failures in range(1, 7)
    ]
    assert max_delays_s == pytest.approx([5, 5, 30, 30, 300, 300], rel=0.02)


@pytest.mark.parametrize("loss", ["restored", "deleted"])
def test_detections_after_log_rollback_are_sent(harness, loss):
    harness.restart(flush_all=True)
    backup = {
        path: path.read_bytes() for path in (harness.state.log, harness.state.detection_count)
    }
    harness.advance_time(0, [0.5] * 19)
    for path, content in backup.items():
        path.write_bytes(content) if loss == "restored" else path.unlink()
    harness.state.generation.unlink()
    harness.advance_time(3600, [0.9] * 17)
    assert harness.list_scores() == [0.5] * 19 + [0.9] * 17
    assert harness.list_heartbeats()[-1].faults & Fault.LOG_ROLLED_BACK


def test_corrupt_log_row_costs_one_detection_and_is_counted(harness):
    harness.restart(flush_all=True)
    write_log(harness.state, *make_detections([0.5] * 5))
    with closing(sqlite3.connect(harness.state.log)) as db, db:
        db.execute("UPDATE detections SET label = CAST(x'f570' AS TEXT) WHERE id = 2")
    harness.advance_time(3600, [0.9] * 19)
    assert len(harness.list_scores()) == 23
    assert harness.list_heartbeats()[-1].lost == 1


def test_corrupt_outbox_loses_no_old_unsent_detection(harness):
    harness.advance_time(0, [0.5] * 17)
    harness.is_link_down = True
    harness.advance_time(3600, [0.9] * 30)
    harness.advance_time(3 * DAY_S)
    harness.stack.close()
    harness.path.write_bytes(b"noise" * 1000)
    harness.is_link_down = False
    harness.restart(flush_all=True)
    harness.advance_time()
    assert sorted(harness.list_scores()) == [0.5] * 17 + [0.9] * 30


def test_heartbeat_gives_effort_and_threshold_of_six_classes_in_three_units(harness):
    labels = ["upcall", "humpback", "fin", "sei", "blue", "minke"]
    models = [relabel_model(SMALL_MODEL, label) for label in labels]
    install_models(harness.state, models)
    at = Timestamp(NOON_S, trusted=True)
    thresholds = dict.fromkeys(labels[:2], 0.5)
    write_log(harness.state, *2 * [Effort(at, 600, model="ff", thresholds=thresholds)])
    harness.advance_time()
    efforts = {status.label: status.effort_s for status in harness.list_heartbeats()[0].classes}
    assert efforts == dict.fromkeys(labels, 0) | dict.fromkeys(thresholds, 600)
    assert harness.charges == [(0, 3)]


def test_heartbeat_averages_each_class_noise_in_power(harness):
    spans = [(0, 900, 90), (2000, 100, 110)]
    rows = [
        Effort(
            Timestamp(NOON_S + start_s, trusted=True),
            duration_s,
            None,
            0,
            "ff",
            {"upcall": 0.5},
            {"upcall": level_db},
            "dB re 1 uPa",
        )
        for start_s, duration_s, level_db in spans
    ]
    write_log(harness.state, *rows)
    harness.advance_time()
    (status,) = (each for each in harness.list_heartbeats()[0].classes if each.label == "upcall")
    assert (status.effort_s, status.noise_db, status.is_calibrated) == (1000, 100.5, True)


@pytest.mark.parametrize("flood_hours", [1, 23, 47])
def test_first_call_of_a_class_is_sent_at_once_during_flood_of_another(harness, flood_hours):
    for _ in range(2 * flood_hours):
        write_log(harness.state, *make_detections([1.0] * 40, NOON_S + harness.now_s, "fin"))
        harness.advance_time(HOUR_S / 2)
    assert harness.outbox.count_pending() > 0 or flood_hours == 1
    for label, score in (("upcall", 0.4), ("sei", 0.3)):
        write_log(harness.state, *make_detections([score], NOON_S + harness.now_s, label))
        harness.advance_time(1)
        assert harness.list_scores().count(score) == 1
    harness.advance_time(1, [0.2])
    assert 0.2 not in harness.list_scores()
    assert harness.compute_max_daily_units() <= 100


def test_first_call_overtakes_queued_message_that_waits_for_budget(harness):
    harness.should_drop = lambda: True
    write_log(harness.state, *make_detections([1.0] * 40, NOON_S, "fin"))
    for _ in range(10):
        harness.advance_time(1)
    harness.should_drop = lambda: False
    harness.advance_time(1, [0.4])
    assert 0.4 in harness.list_scores()
    assert any(message.has_detections for message in harness.outbox.list_queued_messages())
