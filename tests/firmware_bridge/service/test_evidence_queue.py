"""When evidence is sent, and that it does not displace other messages."""

import io
import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import soundfile

from tests.support.bridge import make_detections, write_log
from tests.support.bridge_harness import start_harness
from tests.support.messages import NOON_S
from upcall.buoy.log.records import Clip
from upcall.buoy.settings import Settings, change_settings
from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall_bridge.service import evidence_encoder
from upcall_bridge.service.command_handler import handle_command
from upcall_bridge.wire.commands import Action, Command, encode_command
from upcall_bridge.wire.records import Outcome

HOUR_S = 3600
CACHED_ENCODER = cache(evidence_encoder.encode_clip)


@cache
def get_clip():
    flac = io.BytesIO()
    soundfile.write(flac, np.random.default_rng(0).normal(0, 0.01, 6000), 500, format="FLAC")
    return Clip(flac.getvalue(), -8)


@pytest.fixture(autouse=True)
def cache_encoder(monkeypatch):
    monkeypatch.setattr(evidence_encoder, "encode_clip", CACHED_ENCODER)


def log_calls(harness, delay_s=0, count=1, label="upcall", **changes):
    harness.now_s += delay_s
    detections = make_detections([0.9] * count, NOON_S + harness.now_s, label)
    write_log(harness.state, *(replace(d, **{"clip": get_clip()} | changes) for d in detections))
    harness.advance_time()


def send_command(harness, offset_s, **selection):
    number, address = harness.outbox.state["command"]["number"] + 1, harness.scheduler.get_address()
    command = Command(Action.EVIDENCE, number, start_s=NOON_S + offset_s, **selection)
    assert handle_command(encode_command(command, address), address, harness.state, harness.outbox)
    return harness.outbox.state["command"]["outcome"]


def list_evidence_times(harness):
    return [m.evidence.start_s - NOON_S for m in harness.list_messages() if m.evidence]


def test_evidence_follows_first_call_only(harness):
    log_calls(harness, count=2)
    log_calls(harness, 60)
    log_calls(harness, 2 * HOUR_S)
    assert list_evidence_times(harness) == [0, 7260]
    call, heartbeat, message = harness.list_messages()[:3]
    assert heartbeat.heartbeat
    assert (message.evidence.label, message.evidence.start_s) == (
        "upcall",
        call.detections[0].start_s,
    )
    assert (message.evidence.lead_s, message.evidence.duration_s) == (8, 12)


@pytest.mark.parametrize(("setting", "expected"), [(False, []), (["fin"], [5]), (True, [0, 5])])
def test_setting_selects_classes(harness, setting, expected):
    change_settings(harness.state, evidence=setting)
    log_calls(harness)
    log_calls(harness, 5, label="fin")
    assert list_evidence_times(harness) == expected
    assert send_command(harness, 0) == (Outcome.FAILED if setting is False else Outcome.DONE)


@pytest.mark.parametrize("setting", ["false", 1, [1]])
def test_invalid_setting_is_rejected(setting):
    with pytest.raises(UpcallError, match="true, false or a list"):
        Settings(evidence=setting)


@pytest.mark.parametrize("clip", [None, Clip(b"noise", -8)])
def test_missing_or_corrupt_clip_blocks_nothing(harness, clip, caplog):
    log_calls(harness, clip=clip)
    log_calls(harness, 2 * HOUR_S)
    assert (len(harness.list_scores()), list_evidence_times(harness)) == (2, [2 * HOUR_S])
    assert "No evidence for 2026-06-01T12:00:00.000Z" in caplog.text


def test_command_selects_nearest_matching_detection_with_a_clip(harness):
    change_settings(harness.state, evidence=[])
    log_calls(harness, count=3)
    log_calls(harness, 60, clip=None)
    for offset_s, selection in ((5, {}), (60, {}), (10, {"label": "fin"}), (10, {"channel": 2})):
        assert send_command(harness, offset_s, **selection) == Outcome.FAILED
    for _ in range(2):
        assert send_command(harness, 10.6, label="upcall", channel=1) == Outcome.DONE
    harness.advance_time()
    assert list_evidence_times(harness) == [10]


@pytest.mark.parametrize("is_outbox_lost", [False, True])
def test_requests_and_their_cost_survive_restart(harness, is_outbox_lost):
    def restart():
        harness.stack.close()
        if is_outbox_lost:
            harness.path.unlink()
        harness.restart()

    harness.is_link_down = True
    log_calls(harness, count=2)
    send_command(harness, 10)
    restart()
    harness.is_link_down = False
    harness.advance_time(60)
    restart()
    harness.advance_time(60)
    assert list_evidence_times(harness) == [10, 0]
    assert sum(charge.is_evidence for charge in harness.outbox.list_charges(0)) == 2


def test_automatic_evidence_has_a_limit_and_commands_wait_for_budget(harness):
    for _ in range(6):
        log_calls(harness, HOUR_S)
    assert list_evidence_times(harness) == [HOUR_S, 2 * HOUR_S, 3 * HOUR_S]
    for hour in (4, 5, 6):
        send_command(harness, hour * HOUR_S)
    harness.advance_time()
    assert len(list_evidence_times(harness)) == 5
    harness.advance_time(24 * HOUR_S)
    assert list_evidence_times(harness) == [hour * HOUR_S for hour in range(1, 7)]


def test_dropped_evidence_is_resent_unchanged_after_a_later_call(harness):
    harness.should_drop = lambda: len(harness.payload) > 300
    log_calls(harness)
    harness.should_drop = lambda: False
    log_calls(harness, 5, label="fin", clip=None)
    assert [units for _, units in harness.charges] == [1, 2, 7, 1, 7]
    assert list_evidence_times(harness) == [0]


def test_first_calls_are_sent_at_once_in_flood_after_maximum_evidence(harness):
    log_calls(harness, count=6, label="sei")
    for index in range(1, 6):
        send_command(harness, 10 * index)
    harness.advance_time()
    assert len(list_evidence_times(harness)) == 5
    for _ in range(10):
        for _ in range(3):
            log_calls(harness, 2700, 20, "fin", clip=None)
        log_calls(harness, 1)
        assert any(
            (event.label, event.start_s) == ("upcall", NOON_S + harness.now_s)
            for message in harness.list_messages()
            for event in message.detections
        )


def run_traffic(directory, monkeypatch, seed, flood_count, *, evidence):
    """Return the harness after a day of random calls, and a day with `flood_count` an hour."""
    rng, state = random.Random(seed), State(directory / str(evidence))
    change_settings(state, name="north-1", evidence=evidence)
    with start_harness(state, monkeypatch) as harness:
        for hour in range(48):
            harness.now_s = hour * HOUR_S
            if hour >= 24 and flood_count:
                log_calls(harness, 0, flood_count, "fin", clip=None)
            elif rng.random() < 0.4:
                label = rng.choice(["upcall", "fin", "sei"])
                log_calls(harness, rng.randrange(HOUR_S), rng.choice([1, 1, 2, 9]), label)
            harness.advance_time()
        harness.pending_count = harness.outbox.count_pending()
    assert harness.compute_max_daily_units() <= 100
    return harness


def list_other_traffic(harness):
    sent = zip(harness.received.values(), harness.list_messages(), strict=True)
    return [(t, m.detections, m.tallies, bool(m.heartbeat)) for t, m in sent if not m.evidence]


@pytest.mark.parametrize("seed", range(3))
def test_same_detections_and_heartbeats_are_sent_at_same_times(tmp_path, monkeypatch, seed):
    on, off = (run_traffic(tmp_path, monkeypatch, seed, 0, evidence=e) for e in (True, False))
    assert len(list_evidence_times(on)) >= 4
    assert list_other_traffic(on) == list_other_traffic(off)


def test_flood_after_evidence_loses_at_most_its_units_and_no_heartbeat(tmp_path, monkeypatch):
    on, off = (run_traffic(tmp_path, monkeypatch, 0, 30, evidence=e) for e in (True, False))
    assert len(list_evidence_times(on)) == 3
    assert off.count_tallied() > 0
    assert len(off.list_scores()) - len(on.list_scores()) <= 3 * 18
    assert len(on.list_scores()) + on.count_tallied() + on.pending_count == (
        len(off.list_scores()) + off.count_tallied() + off.pending_count
    )
    assert [h.time_s for h in on.list_heartbeats()] == [h.time_s for h in off.list_heartbeats()]
