"""`upcall log`."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests.support.audio import RATE_HZ, generate_audio
from tests.support.models import RIGHT_WHALE_MODEL, SMALL_MODEL, relabel_model
from tests.support.processes import UPCALL
from tests.support.tables import parse_csv
from upcall import save_model


@pytest.fixture(scope="module")
def directory(cli, wav, tmp_path_factory):
    """Two minutes across midnight, and two more three hours later."""
    directory = tmp_path_factory.mktemp("buoy")
    for start in ("2027-03-01T23:59", "2027-03-02 03:00"):
        cli("run", directory, "--source", wav, "--start", start, "--model", RIGHT_WHALE_MODEL)
    return directory


def test_detections_are_filtered_by_time_in_any_format(cli, directory, expected):
    process = cli(
        "log", directory, "--since=2027-03-02", "--until=2027-03-02T01:00z", "--format=jsonl"
    )
    starts_s = [json.loads(line)["start_s"] for line in process.stdout.splitlines()]
    assert starts_s == [event.start_s for event in expected if event.start_s >= 60]


def test_presence_count_is_empty_without_effort(cli, directory, expected):
    early_count = sum(event.start_s < 60 for event in expected)
    hours = parse_csv(cli("log", directory, "--presence", "hourly").stdout)
    assert [(h["analysed_s"], h["stopped_s"], h["detections"]) for h in hours] == [
        ("60.0", "0.0", str(early_count)),
        ("60.0", "3540.0", str(len(expected) - early_count)),
        ("0.0", "3600.0", ""), ("0.0", "3600.0", ""), ("120.0", "0.0", str(len(expected))),
    ]  # fmt: skip
    days = parse_csv(cli("log", directory, "--presence", "daily").stdout)
    assert [(day["start_utc"][:10], day["analysed_s"]) for day in days] == [
        ("2027-03-01", "60.0"), ("2027-03-02", "180.0"),
    ]  # fmt: skip


def test_effort_and_health_are_listed(cli, directory):
    assert [row["gap"] for row in parse_csv(cli("log", directory, "--effort").stdout)] == [
        "",
        "stopped",
        "",
    ]
    assert {
        round(float(row["level_db"]) / 10)
        for row in parse_csv(cli("log", directory, "--health").stdout)
    } == {-4}


def test_saved_clips_are_the_source_audio(cli, directory, audio, expected, tmp_path):
    first = parse_csv(cli("log", directory, "--clips", tmp_path).stdout)[0]
    clip, _ = soundfile.read(first["file"], dtype="int16")
    start = round((expected[0].start_s - float(first["start_s"])) * RATE_HZ)
    assert np.array_equal(clip, audio[start : start + len(clip)])
    assert len(clip) > 3 * RATE_HZ


def test_invalid_arguments_print_descriptive_errors(cli, directory, tmp_path):
    for arguments, cause in (
        ([tmp_path], "not a buoy's directory"),
        ([directory, "--since", "01/02/2027"], "2027-03-01"),
        (
            [directory, "-o", directory / "log.sqlite", "--format", "csv"],
            "is not a file of detections",
        ),
    ):
        process = cli("log", *arguments, check=False)
        assert (process.returncode != 0, cause in process.stderr, process.stdout) == (
            True,
            True,
            "",
        )


@pytest.mark.parametrize("command", ["log", "status"])
def test_read_only_commands_do_not_import_numpy(directory, command):
    arguments = [sys.executable, "-Ximporttime", *UPCALL[1:], command, directory]
    imports = subprocess.run(arguments, capture_output=True, text=True, check=False).stderr
    assert ("sqlite3" in imports, "numpy" in imports) == (True, False)


def test_presence_counts_time_and_calls_once(cli, installed_state, audio, expected, tmp_path):
    state = installed_state
    soundfile.write(tmp_path / "four.wav", np.tile(audio[:, None], 4), RATE_HZ)
    for _ in range(2):
        cli("run", state.directory, "--source", tmp_path / "four.wav", "--start", "2027-03-01")
    [day] = parse_csv(cli("log", state.directory, "--presence", "daily").stdout)
    assert (day["analysed_s"], day["detections"]) == ("120.0", str(len(expected)))


def test_presence_is_empty_for_a_class_that_was_not_analysed(cli, state, wav, tmp_path):
    save_model(relabel_model(SMALL_MODEL, "fin"), tmp_path / "fin.upcall")
    cli("run", state.directory, "--source", wav, "--start", "2027-03-01")
    cli(
        "run",
        state.directory,
        "--source",
        wav,
        "--start",
        "2027-03-02",
        "--model",
        tmp_path / "fin.upcall",
    )
    days = parse_csv(cli("log", state.directory, "--presence", "daily").stdout)
    assert [(bool(day["upcall_detections"]), bool(day["fin_detections"])) for day in days] == [
        (True, False),
        (False, True),
    ]
    assert [day["fin_analysed_s"] for day in days] == ["0.0", "120.0"]


def test_clips_of_two_buoys_share_a_directory(cli, tmp_path):
    names = []
    for seed in (1, 2):
        soundfile.write(tmp_path / "a.wav", generate_audio(20, [5], seed=seed), RATE_HZ)
        cli("run", tmp_path / f"n{seed}", "--source", tmp_path / "a.wav")
        rows = parse_csv(cli("log", tmp_path / f"n{seed}", "--clips", tmp_path / "clips").stdout)
        names.append({row["file"] for row in rows})
    assert names[0]
    assert not names[0] & names[1]
