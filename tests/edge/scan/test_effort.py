from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import upcall
from tests.support.audio import RATE_HZ, generate_audio, write_audio
from tests.support.recorders import write_audiomoth, write_harp
from upcall.errors import UpcallError
from upcall.events.effort_file import get_effort_path
from upcall.scan import Scan
from upcall.scan.output import choose_scan_format, write_scan
from upcall_train.dataset.detections import read_detections
from upcall_train.labels.discovery import collect_labels
from upcall_train.labels.label import DEFAULT_OPTIONS
from upcall_train.results.effort_reader import read_effort

NOISE_DBFS = -47.35  # `generate_audio` has -40.77 dBFS, of which 60 to 280 Hz holds 0.22.


def list_spans(path, **options):
    return [(row.start_s, row.end_s) for row in upcall.detect(path, **options).effort]


def format_times(rows):
    return [f"{row.start_utc:%H:%M:%S}-{row.end_utc:%H:%M:%S}" for row in rows]


def test_effort_is_split_at_utc_hours_and_describes_the_analysis():
    path = write_audio("a_20240301_122930.wav", generate_audio(60))
    first, second = upcall.detect(path, timezone="+05:30", threshold=0.7).effort
    assert format_times([first, second]) == ["06:59:30-07:00:00", "07:00:00-07:00:30"]
    assert (second.start_s, second.end_s, second.effort_s) == (30, 60, 30)
    assert (first.label, first.species, first.threshold) == ("upcall", "right-whale", 0.7)
    assert (first.rate_hz, first.bit_depth, first.low_hz, first.high_hz) == (2000, 16, 60, 280)
    assert (first.model, first.site, first.level_unit) == (upcall.load_model().id, "", "dBFS")
    assert first.noise_db == pytest.approx(NOISE_DBFS, abs=0.2)


@pytest.mark.parametrize("rate_hz", [2000, 4410])
@pytest.mark.parametrize("value", [0.0, 0.9, np.nan])
def test_flat_audio_is_neither_effort_nor_noise(value, rate_hz):
    samples = np.stack(2 * [generate_audio(40, rate_hz=rate_hz) / 32768], axis=1)
    samples[10 * rate_hz : 25 * rate_hz, 0] = value
    rows = upcall.detect(write_audio("a.wav", samples, rate_hz, "FLOAT")).effort
    assert [(r.channel, r.start_s, r.end_s) for r in rows] == [(1, 0, 10), (2, 0, 40), (1, 25, 40)]
    assert {row.start_utc for row in rows} == {None}
    assert rows[0].noise_db == pytest.approx(rows[1].noise_db, abs=0.4)
    assert list_spans(write_audio("b.wav", np.full(rate_hz // 2, value), rate_hz, "FLOAT")) == []


def test_unreadable_audio_is_not_effort():
    path = Path(write_audio("a.flac", generate_audio(60, rate_hz=16_000), 16_000))
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 100] = bytes(100)
    path.write_bytes(data)
    (_, gap_start_s), (gap_end_s, end_s) = list_spans(path)
    assert 29 < gap_start_s < gap_end_s < 31
    assert end_s == 60


def test_class_skipped_for_its_rate_has_no_effort():
    path = write_audio("a.wav", generate_audio(30, rate_hz=250), 250)
    assert [row.label for row in upcall.detect(path, ["right-whale", "fin"]).effort] == ["fin"]


def test_harp_effort_follows_the_duty_cycle():
    start = datetime(2024, 3, 1, 11, 59, 50)
    raw_files = [(start + timedelta(minutes=10 * i), generate_audio(20, seed=i)) for i in range(2)]
    rows = upcall.detect(write_harp("a.x.wav", raw_files), timezone="UTC").effort
    assert format_times(rows) == ["11:59:50-12:00:00", "12:00:00-12:00:10", "12:09:50-12:10:10"]
    assert [(row.start_s, row.end_s) for row in rows] == [(0, 10), (10, 20), (20, 40)]


def test_triggered_recording_has_no_effort_in_its_gaps():
    sound = generate_audio(13)[: 100 * 256]
    comment = "Recorded at 12:00:00 01/03/2024 (UTC) by AudioMoth 0123456789ABCDEF."
    first_length = 100 * 256 - 244  # Markers are aligned to 512 bytes of the file.
    path = write_audiomoth("20240301_120000T.WAV", [sound[:first_length], 1000, sound], comment)
    first, second = upcall.detect(path).effort
    assert (first.effort_s, second.effort_s) == (first_length / RATE_HZ, 12.8)
    assert (second.start_utc - first.end_utc).total_seconds() == 128


def test_soundtrap_calibration_tones_are_effort_but_not_noise():
    samples = generate_audio(60)
    samples[: 4 * RATE_HZ] = 20_000 * np.sin(np.arange(4 * RATE_HZ) * 0.5)
    (row,) = upcall.detect(write_audio("6075.220210080000.wav", samples)).effort
    assert (row.effort_s, row.noise_db) == (60, pytest.approx(NOISE_DBFS, abs=0.2))
    assert upcall.detect(write_audio("other.wav", samples)).effort[0].noise_db > -25


def test_effort_file_is_identical_for_any_segmentation_and_after_resuming(request):
    samples = generate_audio(1500, range(10, 1490, 97))
    samples[326 * RATE_HZ - 900 : 326 * RATE_HZ + 1500] = 5
    samples[640 * RATE_HZ : 1000 * RATE_HZ] = -3
    write_audio("d/a_20240301_115500.wav", samples[: 700 * RATE_HZ])
    write_audio("d/a_20240301_120640.wav", samples[700 * RATE_HZ :])
    write_scan(Scan("d", jobs=1, timezone="UTC"), "whole.csv", "csv")
    assert len(list(read_effort("whole.effort.csv"))) == 4
    request.getfixturevalue("_short_segments")
    write_scan(Scan("d", jobs=3, timezone="UTC"), "split.csv", "csv")
    for name, zone in (("resumed", "UTC"), ("rezoned", "+05:30")):
        events = Scan("d", jobs=1, timezone=zone).events(Path(f"{name}.csv.resume"))
        assert len(list(islice(events, 6))) == 6
        events.close()
        write_scan(Scan("d", jobs=2, timezone="UTC"), f"{name}.csv", "csv")
    for name in ("split", "resumed", "rezoned"):
        assert Path(f"{name}.effort.csv").read_text() == Path("whole.effort.csv").read_text()
        assert Path(f"{name}.csv").read_text() == Path("whole.csv").read_text()


@pytest.mark.parametrize("output", ["a.jsonl", "a.selections.txt", "a.txt", "out/"])
def test_every_output_has_an_effort_file(output):
    path = write_audio("d/=a.wav", generate_audio(10))
    write_scan(Scan(path), output, choose_scan_format(output, None))
    assert list(read_effort(get_effort_path(output))) == upcall.detect(path).effort


def test_other_file_at_the_effort_path_is_not_replaced():
    Path("calls.effort.csv").write_text("my notes")
    with pytest.raises(UpcallError, match="is not a table of effort"):
        choose_scan_format("calls.csv", None)


def test_effort_file_is_not_read_as_labels_or_detections():
    write_scan(Scan(write_audio("d/a.wav", generate_audio(10))), "d/a.upcall.csv", "csv")
    Path("d/a.upcall.effort.csv").rename("d/a.effort.csv")
    (annotations,) = collect_labels([Path("d")], None, DEFAULT_OPTIONS, need_calls=False).values()
    assert annotations.labels == []
    with pytest.raises(UpcallError, match="is an effort file"):
        read_detections(Path("d/a.effort.csv").rename("renamed.csv"))


def test_deployments_give_each_directory_its_zone_site_and_calibration():
    for seed, directory in enumerate(("east", "other")):
        write_audio(f"d/{directory}/a_20240301_120000.wav", generate_audio(30, [10], seed=seed))
    Path("sites.csv").write_text("site,directory,timezone,calibration_db\nE1,east,-05:00,176\n")
    plain, events = upcall.detect("d"), upcall.detect("d", timezone="UTC", deployments="sites.csv")
    assert [(row.site, row.start_utc, row.level_unit) for row in events.effort] == [
        ("E1", datetime(2024, 3, 1, 17, tzinfo=UTC), "dB re 1 uPa"),
        ("other", datetime(2024, 3, 1, 12, tzinfo=UTC), "dBFS"),
    ]
    assert events.effort[0].noise_db == pytest.approx(plain.effort[0].noise_db + 176, abs=0.11)
    assert (events[0].site, events[0].start_utc.hour) == ("E1", 17)
    assert events[0].level_db == pytest.approx(plain[0].level_db + 176)
    assert (events[0].level_unit, events[-1].level_unit) == ("dB re 1 uPa", "dBFS")
