import csv
import json
import math
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from upcall.errors import UpcallError
from upcall.events.event import Event
from upcall.events.writers import choose_format, write_events

START_UTC = datetime(2024, 3, 1, 12, 0, 1, 249_900, UTC)
FIRST = Event(
    1.25, 2.5, 80.0, 190.5, "upcall", 0.875, 6.5, (80.0, 190.5), "a.wav", 2, START_UTC, "b1"
)
SECOND = replace(FIRST, start_s=3.0, end_s=4.0, file="night/a.wav", start_utc=None)


def test_csv_goes_to_standard_output(capsys):
    assert write_events([FIRST]) == 1
    assert capsys.readouterr().out.splitlines() == [
        "file,start_s,end_s,low_hz,high_hz,label,score,snr_db,channel,start_utc,buoy,track,"
        "level_db,level_unit,site",
        "a.wav,1.25,2.5,80.0,190.5,upcall,0.875,6.5,2,2024-03-01T12:00:01.250Z,b1,80.0 190.5,,,",
    ]


def test_json_lines_are_strict_json(tmp_path):
    write_events([replace(FIRST, snr_db=math.nan), SECOND], path := tmp_path / "out.jsonl")
    first, second = map(json.loads, path.read_text().splitlines())
    assert (first["snr_db"], first["track"], second["start_utc"]) == (None, [80.0, 190.5], None)


@pytest.mark.parametrize("text", ["=SUM(1,2)", "+1", "-a", "@b", "\t=1"])
def test_spreadsheet_formulas_are_escaped(tmp_path, text):
    write_events([replace(FIRST, file=text, label=text, buoy=text)], path := tmp_path / "out.csv")
    (row,) = csv.DictReader(path.read_text().splitlines())
    assert row["label"][0] == row["buoy"][0] == "'"
    assert row["file"].startswith("./")
    assert Path(row["file"]) == Path(text)


@pytest.mark.filterwarnings("ignore:The inplace keyword in DataFrame.rename::crowsetta")
def test_raven_reads_back_through_crowsetta(tmp_path):
    from crowsetta.formats.bbox import Raven

    path = tmp_path / "out.selections.txt"
    write_events([FIRST, SECOND], path, offsets_s={"a.wav": 0, "night/a.wav": 600})
    boxes = Raven.from_file(path).to_bbox()
    assert [(b.onset, b.offset, b.low_freq, b.high_freq, b.label) for b in boxes] == [
        (1.25, 2.5, 80, 190.5, "upcall"),
        (603, 604, 80, 190.5, "upcall"),
    ]
    row = list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))[1]
    assert (row["Selection"], row["Channel"], float(row["File Offset (s)"])) == ("2", "2", 3)
    assert (row["Begin File"], row["Begin Path"]) == ("a.wav", str(Path.cwd() / "night/a.wav"))


def test_audacity_reads_back_through_crowsetta(tmp_path):
    from crowsetta.formats.bbox import AudBBox

    write_events([FIRST, replace(SECOND, file="a.wav")], path := tmp_path / "out.txt")
    boxes = AudBBox.from_file(path).to_bbox()
    assert [(b.onset, b.offset, b.low_freq, b.high_freq, b.label) for b in boxes] == [
        (1.25, 2.5, 80, 190.5, "upcall"),
        (3, 4, 80, 190.5, "upcall"),
    ]


def test_failed_write_preserves_previous_output(tmp_path):
    write_events([SECOND], path := tmp_path / "out.txt")
    previous_text = path.read_text()
    with pytest.raises(UpcallError, match="single recording"):
        write_events([FIRST, SECOND], path)
    assert [file.read_text() for file in tmp_path.iterdir()] == [previous_text]


def test_format_is_chosen_by_option_or_extension():
    names = [None, "-", "A.CSV", "a.Table.1.selections.txt", "a.txt", "a.jsonl"]
    assert list(map(choose_format, names)) == ["csv", "csv", "csv", "raven", "audacity", "jsonl"]
    assert choose_format("a.csv", "raven") == "raven"
    with pytest.raises(UpcallError, match="--format"):
        choose_format("a.xlsx")
