import csv
import io
import math
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from upcall.errors import LabelError
from upcall.events.event import Event
from upcall.events.writers import write_events
from upcall_train.dataset.detections import read_detections
from upcall_train.labels import read_labels

START_UTC = datetime(2024, 3, 1, 12, 0, 1, 250_000, UTC)
EVENT = Event(1.125, 2.5, 80.0, 190.5, "=up", 0.875, -1.5, (80.0, 190.5), "", 2, START_UTC, "b1")


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.selections.txt"])
@pytest.mark.parametrize("files", [("x/a.wav", "y/a.wav"), ("", ""), ("x/a.wav", "")])
def test_events_round_trip(tmp_path, name, files):
    events = [replace(EVENT, file=file and str(tmp_path / file)) for file in files]
    write_events(events, tmp_path / name, offsets_s={str(tmp_path / "y/a.wav"): 600})
    assert read_detections(tmp_path / name) == events


@pytest.mark.parametrize("format", ["raven", "audacity"])
@pytest.mark.parametrize("label", ["=1+1", "+1", "-up", "@SUM(A1)"])
def test_formula_label_is_escaped_in_file_and_unescaped_on_read(tmp_path, format, label):
    path = tmp_path / "out.txt"
    write_events([replace(EVENT, label=label)], path, format)
    cells = [cell for line in path.read_text().splitlines() for cell in line.split("\t")]
    assert f"'{label}" in cells
    assert label not in cells
    assert [event.label for event in read_detections(path)] == [label]
    assert [call.label for call in read_labels(path)] == [label]


def test_audacity_file_resolves_to_sibling_recording(tmp_path):
    (tmp_path / "a.wav").touch()
    write_events([EVENT], tmp_path / "a.upcall.txt")
    (event,) = read_detections(tmp_path / "a.upcall.txt")
    assert (event.file, event.start_s, event.high_hz) == (str(tmp_path / "a.wav"), 1.125, 190.5)
    assert (event.score, math.isnan(event.snr_db)) == (1, True)


def test_spreadsheet_csv_resolves_audio_relative_to_table(tmp_path):
    (tmp_path / "a.wav").touch()
    (path := tmp_path / "out.csv").write_text("File;Start_s;End_s;Score\na.wav;1,125;2;0,9\n")
    (event,) = read_detections(path)
    assert (event.file, event.start_s, event.score) == (str(tmp_path / "a.wav"), 1.125, 0.9)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
def test_resaved_csv_keeps_site_and_level(tmp_path, separator, decimal):
    events = [
        replace(EVENT, site="=north", level_db=101.5, level_unit="dB re 1 µPa"),
        replace(EVENT, site="007", level_db=-42.5, level_unit="dBFS"),
        EVENT,
    ]
    write_events(events, path := tmp_path / "calls.csv")
    rows = list(csv.reader(io.StringIO(path.read_text())))
    with path.open("w", encoding="utf-8-sig", newline="") as stream:
        csv.writer(stream, delimiter=separator).writerows(
            [cell if "T" in cell else cell.replace(".", decimal) for cell in row] for row in rows
        )
    assert read_detections(path) == events


@pytest.mark.parametrize(
    "text", ['{"start_s": 1, "end_s": 2}\n{"start', "time,start_utc\n1,1/2/24"]
)
def test_error_names_invalid_line(tmp_path, text):
    (path := tmp_path / "out").write_text(text)
    with pytest.raises(LabelError, match="out: line 2"):
        read_detections(path)


def test_total_row_is_skipped(tmp_path):
    path = tmp_path / "calls.csv"
    write_events([Event(1, 2, 100, 200, "upcall", 0.5, 9, file="a.wav")], path)
    path.write_text(path.read_text() + "Total,1,2,100,200,,0.5,9,1,,,\n")
    assert [event.file for event in read_detections(path)] == ["a.wav"]
