"""No command replaces a file that is not its own kind of output."""

import shutil

import pytest

from tests.support.models import FORMAT_V1, SMALL_MODEL

COMMANDS = {
    "detect": ["detect", FORMAT_V1 / "audio.flac", "--threshold=0", "--format=csv", "-o"],
    "raven": ["detect", FORMAT_V1 / "audio.flac", "--threshold=0", "--format=raven", "-o"],
    "audacity": ["detect", FORMAT_V1 / "audio.flac", "--threshold=0", "--format=audacity", "-o"],
    "jsonl": ["detect", FORMAT_V1 / "audio.flac", "--threshold=0", "--format=jsonl", "-o"],
    "compile": ["compile", SMALL_MODEL, "-o"],
    "labels": ["labels", FORMAT_V1 / "calls.csv", "-o"],
    "denoise": ["denoise", FORMAT_V1 / "audio.flac", "--method=wiener", "--no-labels", "-o"],
    "log": ["log", FORMAT_V1 / "state", "--health", "--format=csv", "-o"],
    "shore": ["shore", FORMAT_V1 / "messages", "--heartbeats"],
    "command": ["command", "north-1@3fa9c2", "status", "-o"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_command_replaces_its_own_output_and_nothing_else(cli, tmp_path, name):
    path = tmp_path / ("out.flac" if name == "denoise" else "out")
    cli(*COMMANDS[name], path)
    cli(*COMMANDS[name], path)
    analyst_labels = b"1.234567\t2.345678\tupcall\n\\\t81.123456\t200.654321\n"
    for content in ((FORMAT_V1 / "audio.flac").read_bytes(), analyst_labels):
        path.write_bytes(content)
        assert "exists and is not" in cli(*COMMANDS[name], path, check=False).stderr
        assert path.read_bytes() == content


@pytest.mark.parametrize(
    "arguments", [["detect", "-o"], ["train", "-o"], ["evaluate", "--report"], ["labels", "-o"]]
)
def test_labels_of_a_directory_are_never_overwritten(cli, simulated, tmp_path, arguments):
    labels = shutil.copytree(simulated, tmp_path / "site") / "labels.csv"
    before = labels.read_bytes()
    assert cli(arguments[0], labels.parent, arguments[1], labels, check=False).returncode
    assert labels.read_bytes() == before


def test_repeated_option_is_not_dropped_silently(cli, simulated):
    process = cli("evaluate", simulated, "--labels", "a.csv", "--labels", "b.csv", check=False)
    assert "--labels may be given only once" in process.stderr
