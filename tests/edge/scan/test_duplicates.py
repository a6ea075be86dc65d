import os
from pathlib import Path

import numpy as np
import pytest
import soxr

from tests.support import recorders
from tests.support.audio import generate_audio, write_audio
from tests.support.models import RIGHT_WHALE_MODEL
from upcall.scan import Scan
from upcall.scan.output import write_scan

SAMPLES = generate_audio(30, [10])
NAME = "r_20240301_120000"


def scan_directory(**options):
    """Return the scanned files, their duration, and the file and second of each call."""
    with Scan(".", RIGHT_WHALE_MODEL, 0.6, **options) as scan:
        calls = [(event.file, round(event.start_s)) for event in scan.events()]
    return [source.file for source in scan.sources], scan.duration_s, calls


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        (f"{NAME}.wav", f"{NAME}.flac"),
        (f"{NAME}.wav", f"backup/{NAME}.wav"),
        (f"{NAME}.wav", f"{NAME} (1).wav"),
        (f"{NAME}.wav", "a.wav"),
        ("r_20240301T110000Z.wav", f"{NAME}.wav"),
        ("bay.wav", "Copy of bay.aiff"),
    ],
)
def test_identical_samples_are_scanned_once(original, copy, caplog):
    write_audio(original, SAMPLES)
    write_audio(copy, SAMPLES)
    assert scan_directory(timezone="+01:00") == ([original], 30, [(original, 10)])
    assert f"{copy} is skipped: it repeats {original}" in caplog.messages


def test_truncated_copy_is_skipped():
    os.truncate(write_audio("a.wav", SAMPLES), 80_000)
    write_audio("complete.wav", SAMPLES)
    assert scan_directory()[0] == ["complete.wav"]


def test_resampled_copy_is_skipped_but_another_site_is_not():
    original = soxr.resample(SAMPLES / 32768, 2000, 8000)
    write_audio(f"raw/{NAME}.wav", original, 8000, "PCM_24")
    write_audio(f"low/{NAME}.wav", 2 * soxr.resample(original, 8000, 2000)[3:])
    write_audio(f"site/{NAME}.wav", generate_audio(30, [10], seed=1))
    assert scan_directory()[0] == [f"raw/{NAME}.wav", f"site/{NAME}.wav"]


def test_expanded_copy_of_triggered_recording_is_skipped():
    later = generate_audio(10, [5], seed=1)
    triggered = recorders.write_audiomoth("20240301_120000T.WAV", [SAMPLES, 125, later], "")
    write_audio("20240301_120000.WAV", np.r_[SAMPLES, np.zeros(125 * 256, np.int16), later])
    assert scan_directory()[0] == [triggered]


@pytest.mark.parametrize("is_silent", [False, True])
def test_simultaneous_recordings_are_both_scanned(is_silent):
    for site, call_s in (("a", 10), ("b", 20)):
        write_audio(f"{site}/{NAME}.wav", generate_audio(30, [call_s]) * (not is_silent))
    assert scan_directory()[1] == 60


def test_identical_samples_with_different_times_are_reported(caplog):
    write_audio(f"{NAME}.wav", SAMPLES)
    write_audio("r_20240302_120000.wav", SAMPLES)
    assert scan_directory()[1] == 60
    assert "same samples under different start times" in caplog.text


@pytest.mark.usefixtures("_short_segments")
@pytest.mark.parametrize("jobs", [1, 2])
def test_overlap_of_successive_files_is_scanned_once(jobs):
    samples = generate_audio(120, [10, 55, 100])
    first = write_audio(f"{NAME}.wav", samples[:140_000])
    second = write_audio("r_20240301_120050.wav", samples[100_300:])
    expected = [first, second], 120, [(first, 10), (second, 5), (second, 50)]
    assert scan_directory(jobs=jobs) == expected
    with Scan(".", RIGHT_WHALE_MODEL, 0.6) as scan:
        write_scan(scan, "calls.selections.txt", "raven")
    rows = Path("calls.selections.txt").read_text().splitlines()[1:]
    assert [round(float(row.split("\t")[3])) for row in rows] == [10, 75, 120]


def test_excerpt_of_a_recording_is_skipped():
    write_audio(f"{NAME}.wav", SAMPLES)
    write_audio("r_20240301_120005.wav", SAMPLES[10_000:30_000])
    assert scan_directory()[0] == [f"{NAME}.wav"]


def test_overlap_in_names_alone_is_reported(caplog):
    write_audio(f"{NAME}.wav", SAMPLES)
    write_audio("r_20240301_120010.wav", generate_audio(30, seed=1))
    assert scan_directory()[1] == 60
    assert "samples differ" in caplog.text


def test_overlap_is_trimmed_across_a_dropped_excerpt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = generate_audio(60, [30])
    for start_s, end_s in ((0, 40), (5, 15), (25, 60)):
        write_audio(f"r_20240301_1200{start_s:02}.wav", samples[2000 * start_s : 2000 * end_s])
    _, duration_s, calls = scan_directory()
    assert (duration_s, calls) == (60, [("r_20240301_120025.wav", 5)])
