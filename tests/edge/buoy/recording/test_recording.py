import csv
import io
import os
import resource
import shutil
import subprocess
import sys
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from tests.support.audio import RATE_HZ, generate_audio, write_audio
from tests.support.buoy import (
    FROM_PIPE,
    FakeAudioSource,
    read_logged_events,
    split_blocks,
    start_run,
    write_samples,
)
from tests.support.polling import wait_until
from upcall.audio.filename_time import parse_start_time
from upcall.buoy.clock import ClockOffset
from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Timestamp
from upcall.buoy.recording import recorder as recorder_module
from upcall.buoy.recording import writer as writer_module
from upcall.buoy.recording.directory import MIN_FREE_BYTES, RecordingDirectory
from upcall.buoy.recording.recorder import Recorder
from upcall.buoy.recording.writer import AudioBlock, RecordingWriter
from upcall.buoy.runtime.service import run_buoy
from upcall.buoy.status import query_runtime_status

BOOT_UTC_S = 1.8e9


def make_blocks(samples, rate_hz=RATE_HZ, start_s=0.0, start_sample=0, offset_s=BOOT_UTC_S):
    frames = samples.reshape(len(samples), -1)
    for index in range(0, len(frames), rate_hz):
        block, uptime_s = frames[index : index + rate_hz], start_s + index / rate_hz
        start = Timestamp(offset_s + uptime_s, uptime_s, start_sample + index)
        yield AudioBlock(block, rate_hz, start, uptime_s + len(block) / rate_hz)


def record_blocks(directory, blocks, rate_hz=RATE_HZ, quota_bytes=1e9):
    recorder = Recorder(
        RecordingWriter(RecordingDirectory(directory, quota_bytes), rate_hz), is_replay=True
    )
    for block in blocks:
        if isinstance(block, ClockOffset):
            recorder.submit_clock_step(block)
        else:
            recorder.submit_audio(*block)
    recorder.close()


def list_files(directory):
    return sorted(directory.glob("upcall_*.flac"))


def list_spans(directory):
    """Return each file's start, from BOOT_UTC_S, and its duration."""
    return [
        (round(parse_start_time(path).timestamp() - BOOT_UTC_S, 3), soundfile.info(path).duration)
        for path in list_files(directory)
    ]


def read_samples(directory, dtype="int16"):
    return np.concatenate([soundfile.read(path, dtype=dtype)[0] for path in list_files(directory)])


def test_files_rotate_losslessly_and_rate_is_never_raised(tmp_path, audio, monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_FILE_S", 50)
    stereo = np.stack([audio, audio[::-1]], axis=1)
    record_blocks(tmp_path, make_blocks(stereo), 48_000)
    assert list_spans(tmp_path) == [(0, 50), (50, 50), (100, 20)]
    np.testing.assert_array_equal(read_samples(tmp_path), stereo)


@pytest.mark.parametrize(("source_hz", "rate_hz"), [(48_000, 2000), (44_100, 8000), (2000, 250)])
def test_passband_is_flat_and_nothing_above_nyquist_aliases(tmp_path, source_hz, rate_hz):
    fractions = [0.01, 0.4, 0.5001, 0.51, 0.55, 0.61, 0.99, 2.3]
    phase = 2 * np.pi * rate_hz * np.arange(2 * source_hz)[:, None] / source_hz * fractions
    record_blocks(tmp_path, make_blocks(np.float32(np.sin(phase) / 2), source_hz), rate_hz)
    gain_db = 20 * np.log10(2 * abs(read_samples(tmp_path, "float64")).max(axis=0) + 1e-12)
    assert abs(gain_db[0]) < 0.01
    assert -0.5 < gain_db[1] < 0.01  # The peak falls between the samples.
    assert gain_db[2:].max() < -85


def test_overload_is_clipped_and_nan_is_silence(tmp_path):
    record_blocks(tmp_path, make_blocks(np.float32([3, -np.inf, np.nan, 0.5])))
    assert read_samples(tmp_path, "float64") == pytest.approx([1, -1, 0, 0.5], abs=1e-6)


def test_gap_starts_new_file_and_clock_slew_does_not(tmp_path, audio):
    part = audio[: 3 * RATE_HZ]
    starts = enumerate([0, 3.01, 6.5])
    blocks = [
        b for i, start_s in starts for b in make_blocks(part, RATE_HZ, start_s, i * len(part))
    ]
    record_blocks(tmp_path, blocks)
    assert list_spans(tmp_path) == [(0, 6), (6.5, 3)]


def test_clock_step_starts_new_file_and_renames_earlier_ones(tmp_path, audio):
    part = audio[: 3 * RATE_HZ]
    before, after = make_blocks(part, offset_s=0), make_blocks(part, RATE_HZ, 3, len(part))
    record_blocks(tmp_path, [*before, ClockOffset(BOOT_UTC_S, True), *after])
    assert list_spans(tmp_path) == [(0, 3), (3, 3)]


def test_second_run_at_same_time_overwrites_nothing(tmp_path, audio):
    for duration_s in (2, 3):
        record_blocks(tmp_path, make_blocks(audio[: duration_s * RATE_HZ]))
    assert list_spans(tmp_path) == [(0, 2), (0.001, 3)]


def test_quota_deletes_only_own_oldest_files(tmp_path, audio):
    (tmp_path / "notes.flac").write_bytes(bytes(500_000))
    for start_s in (0, 120):
        record_blocks(tmp_path, make_blocks(audio, start_s=start_s), quota_bytes=200_000)
    assert 100_000 < sum(path.stat().st_size for path in list_files(tmp_path)) <= 200_000
    samples = read_samples(tmp_path)
    np.testing.assert_array_equal(samples, audio[-len(samples) :])
    assert list_spans(tmp_path)[0][0] == 240 - len(samples) / RATE_HZ
    assert (tmp_path / "notes.flac").exists()


def test_low_disk_deletes_oldest_files_then_stops(tmp_path, audio, monkeypatch, caplog):
    def get_disk_usage(_):
        used_bytes = sum(path.stat().st_size for path in tmp_path.iterdir())
        return SimpleNamespace(free=MIN_FREE_BYTES + spare_bytes - used_bytes)

    monkeypatch.setattr(writer_module, "MAX_FILE_S", 10)
    monkeypatch.setattr(shutil, "disk_usage", get_disk_usage)
    spare_bytes = 100_000
    record_blocks(tmp_path, make_blocks(audio))
    assert list_spans(tmp_path) == [(90, 10), (100, 10), (110, 10)]
    spare_bytes = 0
    record_blocks(tmp_path, make_blocks(audio, start_s=120))
    assert list_files(tmp_path) == []
    assert "120 s were not recorded: under 200 MB is free" in caplog.text


def test_recording_resumes_after_write_error(tmp_path, audio, caplog):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with caplog.at_level("CRITICAL"):  # The limit applies to pytest's output files too.
            record_blocks(tmp_path, make_blocks(audio))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (_, first_s), (start_s, second_s) = list_spans(tmp_path)
    assert 10 < start_s - first_s < 14
    assert start_s + second_s == 120


def test_hung_disk_drops_recording_and_no_detection(
    installed_state, audio, expected, monkeypatch, caplog
):
    state = installed_state

    def generate_blocks():
        yield from split_blocks(audio)
        wait_until(lambda: "not recording: the disk" in query_runtime_status(state).reason)

    release = threading.Event()
    monkeypatch.setattr(RecordingWriter, "write_block", lambda *_: release.wait())
    monkeypatch.setattr(recorder_module, "MAX_QUEUED_BYTES", 20_000)
    monkeypatch.setattr(recorder_module, "_CLOSE_TIMEOUT_S", 0.01)
    try:
        run_buoy(state, audio=FakeAudioSource(generate_blocks()), record_rate_hz=RATE_HZ)
    finally:
        release.set()
    assert read_logged_events(state) == expected
    assert "Recording has stopped: the disk is too slow" in caplog.text
    assert "s were not recorded: the disk is too slow" in caplog.text


def test_killed_run_leaves_readable_file(state, audio):
    with start_run(state, *FROM_PIPE, "--record-rate", RATE_HZ) as process:
        write_samples(process, audio[: 20 * RATE_HZ])
        wait_until(lambda: sum(span[1] for span in list_spans(state.recordings)) > 18)
        process.kill()
    samples = read_samples(state.recordings)
    assert len(samples) > 18 * RATE_HZ
    np.testing.assert_array_equal(samples, audio[: len(samples)])


def test_detect_finds_logged_calls_at_their_times(state, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(writer_module, "MAX_FILE_S", 1)
    path = write_audio(tmp_path / "sea.wav", generate_audio(40, [8, 19, 31], 8000), 8000)
    start = datetime(2026, 6, 1, 23, 59, 40, 250_000, UTC)
    run_buoy(state, source=path, start=start, record_rate_hz=2000, threshold=0.6)
    environment = os.environ | {"TZ": "America/New_York"}
    output = cli("detect", state.recordings, "--threshold", 0.6, env=environment).stdout
    rows = csv.DictReader(io.StringIO(output))
    found_s = [datetime.fromisoformat(row["start_utc"]).timestamp() for row in rows]
    assert len(found_s) == 3
    logged_s = [detection.at.utc_s for detection in Log(state).detections()]
    assert found_s == pytest.approx(logged_s, abs=0.1)


def test_run_without_recording_does_not_import_it(state, wav):
    code = f"""
import sys
from upcall.buoy.runtime.service import State, run_buoy
run_buoy(State({str(state.directory)!r}), source={str(wav)!r})
assert "upcall.buoy.recording" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not state.recordings.exists()
