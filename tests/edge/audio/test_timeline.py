import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from tests.support import recorders
from tests.support.audio import generate_audio, write_audio
from upcall.audio import Recording, read_timeline

START = datetime(2019, 3, 4, 5, 6, 7)
START_UTC = START.replace(tzinfo=UTC)
NOISE = generate_audio(4)
RAW_FILES = [(START + timedelta(seconds=time_s), NOISE) for time_s in (0, 4, 600.25)]
COMMENT = "Recorded at 05:06:07 04/03/2019 (UTC{}) by AudioMoth 0123456789ABCDEF at low gain."


def load_timeline(path):
    with Recording(path) as audio:
        return read_timeline(audio)


@pytest.mark.parametrize(("version", "channels"), [(0, 1), (1, 1), (1, 4), (2, 4)])
def test_harp_raw_files_are_merged_into_runs(tmp_path, version, channels):
    raw_files = [(time, np.tile(samples[:, None], channels)) for time, samples in RAW_FILES]
    timeline = load_timeline(recorders.write_harp(tmp_path / "a.x.wav", raw_files, version))
    assert timeline.start == START
    assert timeline.runs == ((0, 8, 0), (8, 12, 600.25))
    assert timeline.compute_utc(9) is None
    assert timeline.compute_utc(9, UTC) == START_UTC + timedelta(seconds=601.25)
    assert [timeline.find_offset_s(t) for t in (-1, 7, 300, 601.25, 605)] == [
        None,
        7,
        None,
        9,
        None,
    ]


def test_harp_rate_overrides_format_chunk(tmp_path):
    path = recorders.write_harp(tmp_path / "a.x.wav", RAW_FILES, format_rate_hz=44_100)
    with Recording(path) as audio:
        assert (audio.rate_hz, audio.duration_s) == (2000, 12)


def test_truncated_harp_file_keeps_its_times(tmp_path):
    path = recorders.write_harp(tmp_path / "a.x.wav", RAW_FILES)
    os.truncate(path, Path(path).stat().st_size - 3 * NOISE.nbytes // 2)
    assert load_timeline(path).runs == ((0, 6, 0),)


def test_harp_header_is_read_from_flac_foreign_metadata(tmp_path):
    path = Path(write_audio(tmp_path / "a.x.flac", np.tile(NOISE, 3)))
    assert "HARP header is missing" in load_timeline(path).warning
    chunks = recorders.build_format_chunk(2000), recorders.build_harp_chunk(RAW_FILES)
    blocks = b"".join(b"\2" + (len(c) + 4).to_bytes(3) + b"riff" + c for c in chunks)
    flac = path.read_bytes()
    path.write_bytes(flac[:42] + blocks + flac[42:])
    assert load_timeline(path).runs == ((0, 8, 0), (8, 12, 600.25))


@pytest.mark.parametrize(("offset", "value"), [(80, 200), (133, 13)], ids=["count", "month"])
def test_invalid_harp_header_gives_no_time(tmp_path, offset, value):
    path = Path(recorders.write_harp(tmp_path / "a_190304_050607.x.wav", RAW_FILES))
    contents = bytearray(path.read_bytes())
    contents[offset] = value
    path.write_bytes(contents)
    timeline = load_timeline(path)
    assert timeline.start is None
    assert "HARP header is invalid" in timeline.warning


@pytest.mark.parametrize("first_frames", [0, 12, 131_072 - 256, 131_072 - 100, 131_072])
def test_gap_markers_are_found_at_any_offset(tmp_path, first_frames):
    parts = [generate_audio(70)[:first_frames], 1000, NOISE, 64, 128, NOISE, 64]
    timeline = load_timeline(recorders.write_audiomoth(tmp_path / "050607T.WAV", parts, ""))
    frames = np.round(np.array(timeline.runs[1:]) * 2000) - first_frames
    assert frames.tolist() == [[256, 8256, 256_000], [8768, 16_768, 264_000 + 192 * 256]]


def test_quiet_audio_has_no_gap_markers(tmp_path):
    samples = np.random.default_rng(0).integers(-1, 2, 50_000, np.int16)
    samples[20_000:30_000] = 0
    path = recorders.write_audiomoth(tmp_path / "050607T.WAV", [samples], "")
    assert load_timeline(path).runs == ((0, 25, 0),)


def test_renamed_triggered_file_is_recognised_by_its_comment(tmp_path):
    comment = COMMENT.format("") + " Amplitude threshold was 512."
    path = recorders.write_audiomoth(tmp_path / "bay.wav", [NOISE, 125, NOISE], comment)
    assert load_timeline(path).compute_utc(4.128) == START_UTC + timedelta(seconds=20)


@pytest.mark.parametrize(
    ("name", "zone_text", "expected"),
    [
        ("20190304_050607.WAV", "", "2019-03-04T05:06:07Z"),
        ("050607T.WAV", "-4", "2019-03-04T09:06:07Z"),
        ("20190304_050607.WAV", "+5:30", "2019-03-03T23:36:07Z"),
        ("20190304_050607_+0100.WAV", "", "2019-03-04T04:06:07Z"),
        ("20190304_051107.WAV", "", "2019-03-04T05:11:07"),
    ],
)
def test_audiomoth_comment_supplies_the_zone(tmp_path, name, zone_text, expected):
    path = recorders.write_audiomoth(tmp_path / name, [NOISE], COMMENT.format(zone_text))
    assert load_timeline(path).start == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    "text",
    [
        "2019-03-04T13:06:07",
        "2019-03-04 13:06:07 UTC",
        "3/4/2019 1:06:07 PM",
        "4/03/2019 1:06:07 p.m.",
        "04.03.2019 13:06:07",
    ],
)
def test_soundtrap_log_supplies_utc(tmp_path, text):
    path = write_audio(tmp_path / "5001.190304050607.flac", NOISE)
    recorders.write_soundtrap_log(path, text, 43_000)
    assert load_timeline(path).start == START_UTC + timedelta(hours=8, milliseconds=43)


@pytest.mark.parametrize("text", ["", "<", "2019-03-04 13:06:07 CET", "7/8/2019 13:06:07"])
def test_unusable_soundtrap_log_is_reported(tmp_path, text):
    path = write_audio(tmp_path / "5001.190304050607.wav", NOISE)
    recorders.write_soundtrap_log(path, text)
    timeline = load_timeline(path)
    assert timeline.start == START
    assert ".log.xml file is ignored" in timeline.warning
