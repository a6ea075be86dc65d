import csv
import os
from pathlib import Path

import pytest

from tests.support.audio import generate_audio, write_audio
from tests.support.models import RIGHT_WHALE_MODEL
from tests.support.tables import parse_csv
from upcall_train.labels import read_labels


@pytest.fixture
def directory():
    write_audio("d/x/a.wav", generate_audio(20, [10]))
    write_audio("d/y/a.wav", generate_audio(20, [4]))
    write_audio("d/y/quiet.wav", generate_audio(20, []))
    return "d"


def test_rows_go_to_stdout_and_unreadable_file_sets_exit_status(cli, directory):
    Path("d/bad.wav").write_text("not audio, whatever its name")
    process = cli(
        "detect", directory, "--model", RIGHT_WHALE_MODEL, "--threshold", "upcall=0.6", check=False
    )
    rows = parse_csv(process.stdout)
    assert [row["file"] for row in rows] == ["d/x/a.wav", "d/y/a.wav"]
    assert process.returncode == 1
    assert "d/bad.wav: not readable" in process.stderr


def test_raven_times_are_cumulative_and_round_trip(cli, directory):
    cli(
        "detect",
        directory,
        "--model",
        RIGHT_WHALE_MODEL,
        "--threshold",
        0.6,
        "-o",
        "all.selections.txt",
    )
    rows = csv.DictReader(Path("all.selections.txt").read_text().splitlines(), delimiter="\t")
    assert [round(float(row["Begin Time (s)"])) for row in rows] == [10, 24]
    labels = read_labels("all.selections.txt")
    assert [(Path(x.file).parent.name, round(x.start_s)) for x in labels] == [("x", 10), ("y", 4)]


def test_directory_output_writes_one_file_per_recording_and_keeps_labels(cli, directory):
    Path("d/x/a.txt").write_text("mine")
    cli(
        "detect",
        directory,
        "--model",
        RIGHT_WHALE_MODEL,
        "--threshold",
        0.6,
        "-o",
        "d/",
        "--format",
        "audacity",
    )
    counts = {str(path): len(read_labels(path)) for path in Path("d").rglob("*.upcall.txt")}
    assert counts == {"d/x/a.upcall.txt": 1, "d/y/a.upcall.txt": 1, "d/y/quiet.upcall.txt": 0}
    assert Path("d/x/a.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["gone.wav", "-o", "out.csv"], "gone.wav: No such file"),
        (["d", "-o", "out.txt"], "--format raven"),
        (["d", "-o", "d/x/a.wav", "--format", "csv"], "names a recording"),
        (["d", "-o", "out.csv", "--threshold", "fin=0.5"], "no class 'fin'"),
    ],
)
def test_invalid_input_prints_one_error_line_and_no_output(cli, directory, arguments, cause):
    process = cli("detect", *arguments, check=False)
    (line,) = process.stderr.splitlines()
    assert cause in line
    assert (process.returncode, process.stdout, [path.name for path in Path().iterdir()]) == (
        1,
        "",
        ["d"],
    )


def test_small_scan_does_not_import_optional_modules(cli, directory):
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    process = cli("detect", "d/x/a.wav", "-o", "out.csv", env=environment)
    imported = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "soundfile" in imported
    assert not imported & {"tqdm", "multiprocessing", "concurrent", "zoneinfo", "distributed"}
