import shutil
import sqlite3
from collections import namedtuple
from contextlib import closing
from dataclasses import replace
from math import inf

import numpy as np
import pytest

from tests.support.buoy import strip_source_fields
from upcall.buoy.health.detection_rate import is_flooded
from upcall.buoy.log import database
from upcall.buoy.log.clip_store import MIN_FREE_BYTES
from upcall.buoy.log.database import LogError
from upcall.buoy.log.export import summarize_periods
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import (
    Clip,
    ClockStep,
    Detection,
    Effort,
    Fault,
    GapReason,
    Health,
    Run,
    Timestamp,
)
from upcall.buoy.log.writer import LogWriter, repair_log
from upcall.events.event import Event

DAY_S = 86_400
START_S = 20_000 * DAY_S
EVENT = Event(1.0, 2.0, 80.0, 190.0, "upcall", 0.9, 7.5, tuple(100.1 + n for n in range(8)))
RUN = Run("card", "b1", "boot-1")


def make_detection(after_s=0.0, score=0.9, clip=None):
    return Detection(
        Timestamp(START_S + after_s, after_s), replace(EVENT, score=score), "model", clip=clip
    )


def make_effort(after_s, duration_s, gap=None):
    return Effort(
        Timestamp(START_S + after_s, after_s),
        duration_s,
        gap,
        thresholds={} if gap else {"upcall": 0.5},
    )


def write_records(state, records, run=RUN, **options):
    with LogWriter(state, run, **options) as writer:
        writer.write(records)
    return Log(state)


def test_records_read_back_as_written(state):
    at = Timestamp(START_S, 3.0, 6000, True, "boot-1")
    health = Health(at, 300, 2, -40.0, -20.0, 0.5, 1.0, 2.0, 9.0, 40.0, 50.0, Fault.CLIPPING)
    effort = Effort(at, 300, None, 600_000, "00ff", {"upcall": 0.5})
    log = write_records(
        state, [Detection(at, EVENT, "model", clip=Clip(b"flac", 0.5)), effort, health]
    )
    (detection,) = log.detections()
    assert (detection.at, strip_source_fields(detection.event), detection.model) == (
        at,
        EVENT,
        "model",
    )
    assert (detection.event.start_utc.timestamp(), detection.event.buoy) == (START_S, "b1")
    assert log.read_detection(detection.id) == log.read_last_detection() == detection
    assert (log.clip(detection.id), log.read_effort(), log.read_health()) == (
        Clip(b"flac", 0.5),
        [effort],
        [health],
    )


def test_reading_does_not_modify_state_directory(state):
    assert list(Log(state).detections()) == []
    assert not state.directory.exists()
    log = write_records(state, [make_detection()])
    before = {path: path.read_bytes() for path in state.directory.iterdir()}
    assert log.count_detections() == 1
    assert {path: path.read_bytes() for path in state.directory.iterdir()} == before


def test_failed_batch_is_rolled_back(state):
    with LogWriter(state, RUN) as writer:
        with pytest.raises(sqlite3.IntegrityError):
            writer.write([make_detection(clip=Clip(b"x", 0)), Health(Timestamp(START_S), None)])
        assert Log(state).count_detections() == 0
        assert writer.write([make_detection()]) == [1]


def test_effort_is_merged_hourly_and_gaps_between_runs_have_reasons(state):
    write_records(state, [make_effort(start_s, 300) for start_s in range(0, 7200, 300)])
    killed = LogWriter(state, RUN)
    killed.write([make_effort(7300, 100)])
    killed.release_file()
    log = write_records(state, [make_effort(8000, 50)])
    assert [(span.duration_s, span.gap) for span in log.read_effort()] == [
        (3600, None), (3600, None), (100, GapReason.STOPPED),
        (100, None), (600, GapReason.CRASHED), (50, None),
    ]  # fmt: skip
    assert (log.sum_analysed_s(), log.sum_analysed_s(START_S + 7350)) == (7350, 100)


def test_presence_distinguishes_no_calls_from_no_audio(state):
    log = write_records(
        state,
        [
            make_effort(1800, 5400),
            make_detection(2000),
            make_detection(2100),
            make_effort(7200, 3600, GapReason.NO_DEVICE),
        ],
    )
    periods = summarize_periods(log, 3600, -inf, inf)
    assert [(p.analysed_s, p.gaps_s, p.counts.total()) for p in periods] == [
        (1800, {}, 2), (3600, {}, 0), (0, {GapReason.NO_DEVICE: 3600}, 0),
    ]  # fmt: skip


@pytest.mark.parametrize("step_s", [-5e8, 1e8])
def test_time_fix_corrects_only_untrusted_rows_of_current_boot(state, step_s):
    write_records(state, [make_detection(1)], replace(RUN, boot_id="boot-0"))
    write_records(state, [make_detection(2)], replace(RUN, replay=True))
    write_records(state, [make_detection(3), make_effort(0, 10)])
    fix = ClockStep(Timestamp(START_S + step_s + 20, 20, trusted=True), step_s)
    later = ClockStep(Timestamp(START_S + step_s + 32, 30, trusted=True), 0)
    log = write_records(state, [make_detection(4), fix, later])
    assert [(d.at.utc_s - START_S, d.at.trusted) for d in log.detections()] == [
        (1, False), (2, False), (step_s + 3, True), (step_s + 4, True),
    ]  # fmt: skip
    assert log.read_effort()[0].at.utc_s == START_S + step_s


def test_quota_evicts_lowest_scoring_clips_and_oldest_health_but_no_detections(state):
    scores = np.random.default_rng(0).permutation(300) / 300
    for indices in np.split(np.arange(300), 3):
        with LogWriter(state, RUN, quota_mb=0.3) as writer:
            for n in indices:
                health = Health(Timestamp(START_S + int(n)), 1)
                writer.write([make_detection(int(n), scores[n], Clip(bytes(12_000), 0)), health])
    log = Log(state)
    kept = sorted(d.event.score for d in log.detections() if log.clip(d.id))
    assert kept == sorted(scores)[-23:]
    assert log.count_detections() == 300
    assert [row.at.utc_s - START_S for row in log.read_health()] == list(range(164, 300))
    assert state.log.stat().st_size < 300_000 + 100_000


def test_low_disk_stops_new_clips_and_keeps_stored_ones(state, monkeypatch):
    write_records(state, [make_detection(index, 0.5, Clip(bytes(12_000), 0)) for index in range(5)])
    usage = namedtuple("Usage", "free")(MIN_FREE_BYTES - 5_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    log = write_records(state, [make_detection(9, 0.9, Clip(bytes(12_000), 0))])
    assert [bool(log.clip(row.id)) for row in log.detections()] == [True] * 5 + [False]


def test_full_log_uses_reserve_and_then_evicts_clips(state):
    with LogWriter(state, RUN) as writer:
        writer.write([make_detection(clip=Clip(bytes(100_000), 0))])
        writer.free_space(claim_bytes=100_000)
        # SQLite clamps this limit to the current size.
        writer._connection.execute("PRAGMA max_page_count = 1")
        writer.write(map(make_detection, range(400)))
        assert Log(state).clip(1)
        with pytest.raises(sqlite3.OperationalError, match="full"):
            writer.write(map(make_detection, range(400)))
        writer.free_space()
        writer.write(map(make_detection, range(400)))
    assert (Log(state).count_detections(), Log(state).clip(1)) == (801, None)


def corrupt_pages(path, needle, count):
    data = bytearray(path.read_bytes())
    pages = [at for at in range(4096, len(data), 4096) if data[at : at + 4096].count(needle) > 5]
    for at in pages[3 : 3 + count]:
        data[at : at + 4096] = b"\xa5" * 4096
    path.write_bytes(data)


def test_repair_quarantines_corrupt_file_and_recovers_readable_rows(state):
    log = write_records(
        state,
        [
            make_detection(0, clip=Clip(b"flac", 0)),
            *map(make_detection, range(1, 600)),
            make_effort(0, 600),
        ],
    )
    before = list(log.detections())
    corrupt_pages(state.log, b"upcall", 2)
    corrupt_bytes = state.log.read_bytes()
    with pytest.raises(LogError, match="--repair"):
        list(log.detections())
    kept = repair_log(state)
    after = list(log.detections())
    assert (kept / "log.sqlite").read_bytes() == corrupt_bytes
    assert 530 < len(after) < 600
    assert set(after) < set(before)
    assert (after[-1], log.clip(1), log.sum_analysed_s()) == (before[-1], Clip(b"flac", 0), 600)
    assert repair_log(state) is None


@pytest.mark.parametrize("corruption", ["garbage", "emptied", "halved", "removed"])
def test_ids_keep_increasing_after_log_corruption_or_removal(state, corruption):
    last_id = 0
    for _ in range(3):
        log = write_records(state, map(make_detection, range(200)))
        new_detections = list(log.detections(last_id))
        assert len(new_detections) == 200
        last_id, data = new_detections[-1].id, state.log.read_bytes()
        contents = {"garbage": b"\xa5" * 9000, "halved": data[: len(data) // 8192 * 4096]}
        state.log.write_bytes(contents.get(corruption, b""))
        if corruption == "removed":
            state.log.unlink()
        repair_log(state)
        shutil.rmtree(state.quarantine, ignore_errors=True)


def test_newer_log_version_is_rejected_and_unmodified(state, cli, wav):
    write_records(state, [make_detection()])
    with closing(sqlite3.connect(state.log)) as db:
        db.execute("PRAGMA user_version = 99")
    before = state.log.read_bytes()
    for command in (["log", "--repair"], ["run", "--source", wav]):
        process = cli(*command, state.directory, check=False)
        assert (process.returncode, process.stdout) == (1, "")
        assert "version 99, newer" in process.stderr
    assert state.log.read_bytes() == before


@pytest.mark.parametrize(
    ("baseline_count", "today_count", "expected"),
    [(5, 300, True), (5, 20, False), (200, 300, False)],
)
def test_flood_is_relative_to_baseline_detection_rate(state, baseline_count, today_count, expected):
    days = [baseline_count] * 5 + [today_count]
    calls = [
        make_detection(day * DAY_S + n) for day, count in enumerate(days) for n in range(count)
    ]
    log = write_records(state, [*calls, make_effort(0, len(days) * DAY_S)])
    assert is_flooded(log, START_S + len(days) * DAY_S) is expected


def test_later_fix_corrects_rows_that_a_wrong_fix_marked_trusted(state):
    def build_fix(error_s, uptime_s):
        return ClockStep(Timestamp(START_S + error_s + uptime_s, uptime_s, trusted=True), 0)

    write_records(
        state,
        [make_detection(1), make_effort(0, 10), build_fix(6e8, 20)],
        replace(RUN, boot_id="boot-0"),
    )
    log = write_records(
        state, [make_detection(2), make_effort(0, 10), build_fix(6e8, 20), build_fix(0, 30)]
    )
    times = [(row.at.utc_s - START_S, row.at.trusted) for row in log.detections()]
    assert times == [(6e8 + 1, False), (2, True)]
    assert log.read_effort()[-1].at.utc_s == START_S
    assert not log.corrupt_rows


@pytest.mark.parametrize("column", ["label", "utc_s", "score", "track", "id"])
def test_corrupt_row_is_skipped_and_reported(state, cli, column):
    write_records(state, map(make_detection, range(20)))
    value = {
        "label": "CAST(x'f570' AS TEXT)",
        "utc_s": "1e300",
        "score": "0.5",
        "track": "x'00'",
        "id": "99",
    }
    with closing(sqlite3.connect(state.log)) as db, db:
        db.execute(f"UPDATE detections SET {column} = {value[column]} WHERE id = 5")
    exported = cli("log", state.directory)
    assert len(exported.stdout.splitlines()) == 1 + 19
    assert "is corrupt" in exported.stderr
    assert (
        "corrupt rows, which are skipped: 1"
        in cli("doctor", state.directory, "--source", "x.wav", check=False).stdout
    )


def test_added_column_does_not_quarantine_the_log(state):
    write_records(state, map(make_detection, range(5)))
    with closing(sqlite3.connect(state.log)) as db:
        db.execute("ALTER TABLE detections ADD note TEXT")
    assert repair_log(state) is None
    assert len(list(write_records(state, [make_detection()]).detections())) == 6


def test_restored_log_counts_its_lost_detections_and_reuses_no_id(state):
    write_records(state, map(make_detection, range(5)))
    backup = state.log.read_bytes()
    write_records(state, map(make_detection, range(19)))
    state.log.write_bytes(backup)
    log = write_records(state, [make_detection(), Health(Timestamp(START_S), 1)])
    assert (log.count_lost_detections(), log.read_last_detection().id) == (19, 25)
    assert log.read_last_health().faults == Fault.LOG_ROLLED_BACK | Fault.DETECTIONS_LOST
    log = write_records(state, [Health(Timestamp(START_S), 1)])
    assert (log.count_lost_detections(), log.read_last_health().faults) == (19, 0)


def test_writer_waits_for_a_reader_that_opened_the_log_as_immutable(state, monkeypatch):
    log = write_records(state, [make_detection()])
    monkeypatch.setattr(database, "_LOCK_TIMEOUT_S", 0.05)
    writer = LogWriter(state, RUN)
    with log.connect(), pytest.raises(TimeoutError):
        writer.write([make_detection()])
    with writer:
        assert writer.write([make_detection()]) == [2]


def test_extended_effort_averages_noise_in_power_and_keeps_units_apart(state):
    spans = [(0, 90, -60, "dBFS"), (90, 10, -40, "dBFS"), (100, 10, 120, "dB re 1 uPa")]
    records = [
        replace(make_effort(start_s, duration_s), noise_db={"upcall": level_db}, level_unit=unit)
        for start_s, duration_s, level_db, unit in spans
    ]
    merged, calibrated = write_records(state, records).read_effort()
    assert (merged.duration_s, merged.noise_db) == (
        100,
        {"upcall": pytest.approx(-49.626, abs=1e-3)},
    )
    assert (calibrated.noise_db, calibrated.level_unit) == ({"upcall": 120}, "dB re 1 uPa")


@pytest.mark.parametrize("noise", [b'{"upcall":-70}', b"\xff{", b'{"upcall":9e9}', b"[]"])
def test_corrupt_noise_stays_detectable_when_its_row_is_extended(state, noise):
    first, second = (replace(make_effort(s, 10), noise_db={"upcall": -60}) for s in (0, 10))
    with LogWriter(state, RUN) as writer:
        writer.write([first])
        with closing(sqlite3.connect(state.log)) as connection, connection:
            connection.execute("UPDATE effort SET noise = CAST(? AS TEXT)", (noise,))
        writer.write([second])
    log = Log(state)
    assert (log.read_effort(), log.corrupt_rows) == ([], {("effort", 1)})
