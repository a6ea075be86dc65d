import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import upcall
from tests.support.audio import generate_audio, run_detector, write_audio
from tests.support.models import RIGHT_WHALE_MODEL
from upcall.errors import AudioError
from upcall.scan import Scan

detect = partial(upcall.detect, model=RIGHT_WHALE_MODEL)


def list_calls(events):
    """Return the file, channel and nearest whole second of each confident event."""
    return [(e.file, e.channel, round(e.start_s)) for e in events if e.score > 0.6]


@pytest.mark.usefixtures("_short_segments")
@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("rate_hz", [2000, 3150])
@pytest.mark.parametrize("model", [RIGHT_WHALE_MODEL, "right-whale"], ids=["fixed", "built-in"])
def test_any_segmentation_matches_single_pass(jobs, rate_hz, model):
    write_audio(
        "a.wav", soxr.resample(generate_audio(400, range(0, 399, 7)), 2000, rate_hz), rate_hz
    )
    expected = run_detector(model, soundfile.read("a.wav", dtype="int16")[0], rate_hz, threshold=0)
    assert len(expected) > 50
    actual = upcall.detect("a.wav", model, threshold=0, jobs=jobs)
    assert actual == [replace(event, file="a.wav") for event in expected]


def test_rate_depth_and_gain_do_not_change_the_calls():
    samples = generate_audio(60, [5, 20, 41])
    quiet = soxr.resample(samples / 32768, 2000, 48_000) * 10 ** (-30 / 20)
    first = detect(write_audio("a.wav", samples))
    second = detect(write_audio("b.wav", quiet, 48_000, "PCM_24"))
    assert len(list_calls(first)) == 3
    assert [e.start_s for e in second] == pytest.approx([e.start_s for e in first], abs=0.1)
    assert [e.score for e in second] == pytest.approx([e.score for e in first], abs=0.02)


def test_every_channel_of_every_format_is_scanned():
    write_audio(
        "d/x/a.WAV", np.column_stack([generate_audio(30, [20]), generate_audio(30, [10], seed=1)])
    )
    write_audio("d/y/a.flac", soxr.resample(generate_audio(30, [5]), 2000, 8000), 8000)
    assert list_calls(detect("d")) == [
        ("d/x/a.WAV", 2, 10),
        ("d/x/a.WAV", 1, 20),
        ("d/y/a.flac", 1, 5),
    ]
    with Scan("d", RIGHT_WHALE_MODEL, channel=2) as scan:
        assert list_calls(scan.events()) == [("d/x/a.WAV", 2, 10)]
        assert "no channel 2" in scan.problems["d/y/a.flac"]


def test_nan_samples_have_local_effect():
    samples = generate_audio(60, [10, 24, 50]) / 32768
    samples[40_000:40_100], samples[70_000] = np.nan, np.inf
    assert [c[2] for c in list_calls(detect(write_audio("a.wav", samples, 2000, "FLOAT")))] == [
        10,
        24,
        50,
    ]


@pytest.mark.usefixtures("_short_segments")
@pytest.mark.parametrize("jobs", [1, 2])
def test_contiguous_files_match_single_file(jobs):
    samples = generate_audio(180, [30, 59.5, 119.7, 150])
    names = ["01/r_20240301_235900.wav", "02/r_20240302_000000.wav", "02/r_20240302_000100.wav"]
    for name, part in zip(names, np.split(samples, 3), strict=True):
        write_audio(name, part)
    single_file_events = detect(write_audio("whole.wav", samples), threshold=0)
    actual = detect(names[::-1], threshold=0, jobs=jobs, timezone="UTC")
    assert [call[0] for call in list_calls(actual)] == [names[0], *names]
    assert [e.score for e in actual] == [e.score for e in single_file_events]
    start_utc = datetime(2024, 3, 1, 23, 59, tzinfo=UTC)
    assert [e.start_utc for e in actual] == [
        start_utc + timedelta(seconds=e.start_s) for e in single_file_events
    ]


@pytest.mark.parametrize(
    "second", ["x/r_20240301_000011.wav", "x/s_20240301_000010.wav", "y/r_20240301_000010.wav"]
)
def test_gap_or_another_recorder_is_not_joined(second):
    names = [
        write_audio(name, generate_audio(10, [])) for name in ("x/r_20240301_000000.wav", second)
    ]
    with Scan(names) as scan:
        assert [source.start_frame for source in scan.sources] == [0, 0]


def test_start_utc_requires_zone():
    name = write_audio("r_20240301_120000.wav", generate_audio(20, [10]))
    assert detect(name)[0].start_utc is None
    event = detect(name, timezone="-05:00")[0]
    assert event.start_utc == datetime(2024, 3, 1, 17, tzinfo=UTC) + timedelta(0, event.start_s)


def test_unreadable_files_are_reported_and_others_are_scanned():
    write_audio("d/good.wav", generate_audio(20, [10]))
    write_audio("d/slow.wav", np.zeros(1000), 100)
    os.truncate(write_audio("d/cut.wav", generate_audio(40, [5, 30])), 80_001)
    Path("d/empty.wav").touch()
    with Scan(["d", "typo.wav"], RIGHT_WHALE_MODEL) as scan:
        assert list_calls(scan.events()) == [("d/cut.wav", 1, 5), ("d/good.wav", 1, 10)]
    assert list(scan.problems) == ["d/empty.wav", "d/slow.wav", "typo.wav"]
    with pytest.raises(AudioError, match=r"slow\.wav: .*too low"):
        detect("d/slow.wav")


@pytest.mark.usefixtures("_short_segments")
def test_corruption_inside_file_loses_only_affected_frames():
    flac = bytearray(
        Path(write_audio("a.flac", generate_audio(300, [10, 130, 170, 290]))).read_bytes()
    )
    flac[len(flac) // 2 : len(flac) // 2 + 3000] = bytes(3000)
    Path("a.flac").write_bytes(flac)
    with Scan("a.flac", RIGHT_WHALE_MODEL, jobs=1) as scan:
        events = list(scan.events())
    assert [call[2] for call in list_calls(events)] == [10, 130, 170, 290]
    assert "corrupt" in scan.problems["a.flac"]
    assert detect("a.flac", jobs=3) == events


def test_clips_contain_detected_samples():
    samples = generate_audio(40, [10, 19.5])
    write_audio(
        "x/r_20240301_000000.wav", np.column_stack([generate_audio(20, seed=1), samples[:40_000]])
    )
    write_audio(
        "x/r_20240301_000020.wav", np.column_stack([generate_audio(20, seed=2), samples[40_000:]])
    )
    write_audio("y/r_20240301_000000.wav", samples[:30_000])
    events = detect(".", threshold=0.6, clips="clips")
    clips = sorted(Path("clips").rglob("*.wav"))
    assert len(events) == len(clips) == 3
    for event, clip in zip(events, clips, strict=True):
        assert str(clip).startswith(f"clips/{event.file}")
        expected = samples[round((event.start_s - 1) * 2000) : round((event.end_s + 1) * 2000)]
        np.testing.assert_array_equal(soundfile.read(clip, dtype="int16")[0], expected)
    assert detect(".", threshold=0.6, clips="clips") == events
