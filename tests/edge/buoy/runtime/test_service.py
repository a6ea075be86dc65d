"""`upcall run` in a subprocess, including its failure handling."""

import json
import os
import re
import resource
import socket
import sqlite3
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile

from tests.benchmarks import buoy_endurance, buoy_kills
from tests.support.audio import CALL_THRESHOLD, RATE_HZ, generate_audio, run_detector
from tests.support.buoy import (
    FROM_PIPE,
    FakeAudioSource,
    finish_run,
    read_logged_events,
    start_run,
    write_samples,
)
from tests.support.models import RIGHT_WHALE_MODEL
from tests.support.polling import wait_until
from tests.support.processes import UPCALL
from tests.support.tables import parse_csv
from upcall.buoy import clock, control
from upcall.buoy.log import background_writer, record_queue
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Clip, Detection, Effort, Fault, GapReason, Run, Timestamp
from upcall.buoy.runtime.service import run_buoy
from upcall.buoy.settings import change_settings
from upcall.buoy.status import query_runtime_status

HALF_FRAMES = 60 * RATE_HZ


@pytest.fixture
def state(installed_state):
    return installed_state


def feed_noise_until(process, state, condition):
    """Write noise to `process` until `condition(status)` is true."""
    noise = generate_audio(1)

    def feed_and_check():
        write_samples(process, noise)
        return condition(query_runtime_status(state))

    wait_until(feed_and_check)


def test_replay_output_and_log_match_detect(cli, state, tmp_path):
    path = tmp_path / "AMAR613.20190604T182000Z.flac"
    samples = np.stack(
        [generate_audio(40, [5, 25], 8000), generate_audio(40, [15], 8000, seed=1)], axis=1
    )
    soundfile.write(path, samples, 8000, "PCM_24")
    printed = cli("run", state.directory, "--source", path).stdout
    assert printed == cli("log", state.directory).stdout
    logged_rows = sorted(parse_csv(printed), key=lambda row: float(row["start_s"]))
    assert [row | {"buoy": ""} for row in logged_rows] == parse_csv(
        cli("detect", path, "--model", RIGHT_WHALE_MODEL).stdout
    )
    assert {row["channel"] for row in logged_rows} == {"1", "2"}


def test_undated_replays_are_logged_consecutively_from_current_time(cli, state, wav):
    before_s = time.time()
    for _ in range(2):
        cli("run", state.directory, "--source", wav)
    first, second = Log(state).read_effort()
    assert before_s < first.at.utc_s < time.time()
    assert second.at.utc_s == pytest.approx(first.at.utc_s + 120, abs=1e-3)


@pytest.mark.parametrize(("dtype", "scale"), [("int32", 2**16), ("float32", 2**-15)])
def test_raw_samples_of_each_format_with_a_given_start(cli, state, audio, expected, dtype, scale):
    raw = (audio.astype(dtype) * scale).tobytes() + b"\0"
    options = [*FROM_PIPE, "--sample-format", dtype, "--start", "2027-03-01T02:00+02:00"]
    cli("run", state.directory, *options, input=raw, text=False)
    assert read_logged_events(state) == expected
    assert Log(state).read_effort()[0].at.utc_s == datetime(2027, 3, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--source", "-"], "give --rate"),
        (["--source", "-", "--rate", 100], "too low"),
        (["--source", "missing.wav"], "No such file"),
        ([*FROM_PIPE, "--threshold", "orca=0.5"], "orca"),
        (FROM_PIPE, "header"),
    ],
)
def test_invalid_input_prints_error_without_traceback(cli, state, arguments, cause):
    process = cli("run", state.directory, *arguments, input="RIFF....WAVE", check=False)
    assert process.returncode == 1
    assert cause in process.stderr.splitlines()[-1]
    assert "Traceback" not in process.stderr


def test_status_log_and_controls_during_a_run(cli, state, audio, expected):
    with start_run(state, *FROM_PIPE, "--threshold", 0.3) as process:
        write_samples(process, audio)
        feed_noise_until(
            process, state, lambda status: status.hearing and Log(state).count_detections() >= 10
        )
        second = cli("run", state.directory, *FROM_PIPE, input="", check=False)
        assert (second.returncode, "another `upcall run`" in second.stderr) == (1, True)
        assert len(parse_csv(cli("log", state.directory).stdout)) >= 10

        control.set_threshold(state, 1.0)
        feed_noise_until(process, state, lambda status: status.thresholds == {"upcall": 1.0})
        state.settings.write_text("threshold = lots")
        feed_noise_until(
            process, state, lambda status: Fault.BAD_SETTINGS in status.faults and status.hearing
        )
        control.give_time(state, 2e9)
        feed_noise_until(
            process, state, lambda _: Log(state).read_last_detection().at.utc_s > 1.99e9
        )

        write_samples(process, np.zeros(3 * RATE_HZ, np.int16))
        wait_until(lambda: query_runtime_status(state).reason == "flat line")
        status_process = cli("status", state.directory, "--json", check=False)
        assert (status_process.returncode, json.loads(status_process.stdout)["running"]) == (
            1,
            True,
        )
        assert control.shut_down(state, 120)
        assert process.wait() == 0
    assert set(expected[:10]) <= set(read_logged_events(state))
    assert cli("status", state.directory, check=False).stdout.startswith("NOT HEARING")


@pytest.mark.parametrize("step_s", [-3e8, 3e8])
def test_system_clock_step_corrects_earlier_rows(state, audio, expected, monkeypatch, step_s):
    real_time = time.time
    monkeypatch.setattr(clock, "_is_disciplined", lambda: False)

    def generate_items():
        yield audio[:HALF_FRAMES].tobytes()
        wait_until(Log(state).count_detections)
        monkeypatch.setattr(time, "time", lambda: real_time() + step_s)
        for _ in range(2400):
            if abs(Log(state).read_last_detection().at.utc_s - time.time()) < 1e6:
                break
            time.sleep(0.05)
            yield None
        yield audio[HALF_FRAMES:].tobytes()

    run_buoy(state, audio=FakeAudioSource(generate_items()))
    times_s = [detection.at.utc_s - time.time() for detection in Log(state).detections()]
    assert read_logged_events(state) == expected
    assert times_s == sorted(times_s)
    assert max(map(abs, times_s)) < 1000


def test_status_exits_with_zero_while_audio_is_analysed(cli, state):
    with (
        subprocess.Popen(["yes", "sea"], stdout=subprocess.PIPE) as producer,
        start_run(state, *FROM_PIPE, "--threshold", 1, stdin=producer.stdout),
    ):
        wait_until(lambda: query_runtime_status(state).hearing)
        assert cli("status", state.directory).stdout.startswith("Hearing")


def test_watchdog_is_notified_only_while_audio_is_analysed(state, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{tmp_path.name}-{os.getpid()}")
        environment = os.environ | {"NOTIFY_SOCKET": f"@{tmp_path.name}-{os.getpid()}"}
        with start_run(state, *FROM_PIPE, env=environment) as process:
            systemd.settimeout(120)
            assert systemd.recv(64) == b"READY=1"
            wait_until(lambda: query_runtime_status(state).reason in ("starting", "stalled"))
            systemd.settimeout(1.2)
            with pytest.raises(TimeoutError):
                systemd.recv(64)
            feed_noise_until(process, state, lambda status: status.hearing)
            systemd.settimeout(120)
            assert systemd.recv(64) == b"WATCHDOG=1"


def test_detection_is_synced_before_it_is_printed(require_dependency, state, audio, tmp_path):
    trace = tmp_path / "trace"
    strace = [
        require_dependency("strace"),
        "-fy",
        "-s4200",
        "-etrace=pwrite64,write,fsync,fdatasync",
        "-o",
        trace,
    ]
    with start_run(
        state, *FROM_PIPE, "--threshold", CALL_THRESHOLD, prefix=strace, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        write_samples(process, generate_audio(30, [5]))
        assert b"upcall" in process.stdout.readline()
        assert finish_run(process) == 0
    (event,) = read_logged_events(state)
    syscalls = trace.read_text(errors="replace").splitlines()
    printed = next(n for n, syscall in enumerate(syscalls) if f",{event.start_s}," in syscall)
    stored = next(
        n for n, syscall in enumerate(syscalls) if re.search("pwrite64.*-wal>.*fLaC", syscall)
    )
    writer = syscalls[stored].split()[0]
    assert any(re.match(rf"{writer} +f(data)?sync\(.*-wal>", c) for c in syscalls[stored:printed])


def test_locked_log_and_blocked_stdout_do_not_block_audio(state):
    # Both the input and the output exceed a pipe's capacity.
    samples = generate_audio(3600, range(5, 3590, 4))
    with start_run(state, *FROM_PIPE, stdout=subprocess.PIPE) as process:
        wait_until(state.reserve.exists)
        with closing(sqlite3.connect(state.log, timeout=120)) as db:
            db.execute("BEGIN IMMEDIATE")
            write_samples(process, samples)
            assert Log(state).count_detections() == 0
        process.stdin.close()
        expected = run_detector(RIGHT_WHALE_MODEL, samples)
        wait_until(lambda: Log(state).count_detections() == len(expected))
        assert len(process.stdout.readlines()) == 1 + len(expected) > 600
    assert read_logged_events(state) == expected


def limit_file_size(process, size):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_detections_are_queued_and_not_printed_while_disk_is_full(state, audio, expected):
    with start_run(state, *FROM_PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        wait_until(state.reserve.exists)
        limit_file_size(process, 1)
        write_samples(process, audio)
        wait_until(lambda: Fault.DISK_FULL in query_runtime_status(state).faults)
        assert "cannot be written" in query_runtime_status(state).reason
        assert process.stdout.read(4096).count(b"\n") == 1
        limit_file_size(process, resource.RLIM_INFINITY)
        assert finish_run(process) == 0
    assert read_logged_events(state) == expected
    assert Log(state).sum_analysed_s() == pytest.approx(120, abs=0.5)


def test_unwritten_detections_cause_error_at_exit(state, audio, expected):
    with start_run(state, *FROM_PIPE, stderr=subprocess.PIPE) as process:
        wait_until(state.reserve.exists)
        limit_file_size(process, 1)
        write_samples(process, audio)
        assert finish_run(process) == 1
        assert f"the last {len(expected)} detections".encode() in process.stderr.read()


def test_queue_is_bounded_and_dropped_interval_is_logged_as_lost(state, expected, monkeypatch):
    monkeypatch.setattr(record_queue, "MAX_QUEUED_RECORDS", 30)
    writer = background_writer.BackgroundLogWriter(state, Run("card"), 1000)
    wait_until(state.reserve.exists)
    with closing(sqlite3.connect(state.log, timeout=120)) as db:
        db.execute("BEGIN IMMEDIATE")
        for second in range(1000):
            at = Timestamp(1e9 + second)
            writer.submit([Detection(at, expected[0], clip=Clip(b"flac", 0)), Effort(at, 1)])
    writer.close()
    log = Log(state)
    assert log.count_lost_detections() == 1000 - log.count_detections()
    assert 10 <= log.count_detections() == log.sum_analysed_s() < 100
    assert (
        sum(s.duration_s for s in log.read_effort() if s.gap is GapReason.LOST)
        == 1000 - log.count_detections()
    )


def test_corrupt_log_is_kept_and_does_not_block_the_start(cli, state, wav, expected):
    state.log.write_bytes(b"\xa5" * 20_000)
    assert "corrupt" in cli("run", state.directory, "--source", wav).stderr
    assert read_logged_events(state) == expected
    assert (state.quarantine / "1" / "log.sqlite").read_bytes() == b"\xa5" * 20_000
    assert Fault.LOG_CORRUPT in Log(state).read_last_health().faults


@pytest.mark.parametrize("corruption", ["overwritten", "removed"])
def test_run_continues_after_log_is_corrupted_or_removed(state, audio, expected, corruption):
    with start_run(state, *FROM_PIPE) as process:
        write_samples(process, audio[:HALF_FRAMES])
        wait_until(lambda: Log(state).sum_analysed_s() > 45)
        if corruption == "removed":
            state.log.unlink()
        else:
            with closing(sqlite3.connect(state.log, timeout=120)) as db:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            with state.log.open("r+b") as file:
                file.write(b"\xa5" * 5000)
        write_samples(process, audio[HALF_FRAMES:])
        assert finish_run(process) == 0
    assert read_logged_events(state)[-6:] == expected[-6:]


def test_kills_lose_no_printed_detection(state):
    assert buoy_kills.kill_repeatedly(state, kills=6)["reported"] > 0


def test_one_day_replay_stays_within_quota(tmp_path):
    metrics = buoy_endurance.replay_days(tmp_path / "buoy", days=1, quota_mb=2)
    assert metrics["clips"] < metrics["detections"]


@pytest.mark.parametrize("has_copy", [True, False])
@pytest.mark.parametrize("line", ["treshold = 0.5", "channels = [", "quota_mb = -1"])
def test_invalid_settings_do_not_stop_a_buoy_that_has_run(cli, state, wav, line, has_copy):
    change_settings(state, name="north-1", source=str(wav), threshold=0.75)
    cli("run", state.directory)
    if not has_copy:
        state.last_good_settings.unlink()
    state.settings.write_text(f"{state.settings.read_text()}\n{line}\n")
    assert "last good settings" in cli("run", state.directory).stderr
    log = Log(state)
    assert log.sum_analysed_s() == pytest.approx(240)
    assert log.read_last_effort().thresholds == {"upcall": 0.75}
    assert Fault.BAD_SETTINGS in log.read_last_health().faults


def test_source_that_cannot_open_falls_back_to_the_last_good_one(cli, state, wav):
    change_settings(state, source=str(wav))
    cli("run", state.directory)
    state.settings.write_text('source = "/missing/audio.wav"')
    cli("run", state.directory)
    assert Fault.BAD_SETTINGS in Log(state).read_last_health().faults


def test_first_start_refuses_invalid_settings(cli, state, wav):
    state.settings.write_text("treshold = 0.5")
    assert "treshold" in cli("run", state.directory, "--source", wav, check=False).stderr
    assert not state.log.exists()


FULL_DISK_SCRIPT = """
set -e
disk=$1 audio=$2; shift 2
mount -t tmpfs -o size=70m tmpfs "$disk"
"$@" run "$disk/state" --source "$audio" >/dev/null
for index in 1 2; do
    cat /dev/zero >"$disk/filler-$index" 2>/dev/null || true
    "$@" run "$disk/state" --source "$audio" >/dev/null
done
cat /dev/zero >"$disk/filler-3" 2>/dev/null || true
"$@" log "$disk/state"
"""


def test_restarts_on_a_full_disk_still_log_and_export(require_dependency, wav, audio, tmp_path):
    command = [
        require_dependency("unshare"),
        "-rm",
        "bash",
        "-c",
        FULL_DISK_SCRIPT,
        "-",
        tmp_path,
        wav,
        *UPCALL,
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert len(parse_csv(process.stdout)) == 3 * len(run_detector("right-whale", audio)) > 0
