import logging
import os
from itertools import islice
from pathlib import Path

import pytest

import upcall
from tests.support.audio import generate_audio, write_audio
from tests.support.models import RIGHT_WHALE_MODEL
from upcall.errors import UpcallError
from upcall.scan import Scan, worker
from upcall.scan.output import write_scan

pytestmark = pytest.mark.usefixtures("_short_segments")
CHECKPOINT_PATH = Path("out.csv.resume")


@pytest.fixture
def scanned_files(monkeypatch):
    """Six recordings of two calls in `d`, and the list of those that are read."""
    for index in range(6):
        write_audio(f"d/{index}.wav", generate_audio(30, [5, 20], seed=index))
    files, read_blocks = [], worker._read_blocks

    def record_and_read_blocks(segment, errors):
        files.append(Path(segment.sources[0].file).stem)
        return read_blocks(segment, errors)

    monkeypatch.setattr(worker, "_read_blocks", record_and_read_blocks)
    return files


def create_scan(**options):
    return Scan("d", RIGHT_WHALE_MODEL, **{"threshold": 0.6, "jobs": 1} | options)


def interrupt_scan(scanned_files):
    """Stop a scan once three files are done."""
    events = create_scan().events(CHECKPOINT_PATH)
    assert len(list(islice(events, 6))) == 6
    events.close()
    scanned_files.clear()


@pytest.mark.parametrize("jobs", [1, 2])
def test_scan_resumes_without_repeating_or_losing_a_file(scanned_files, jobs):
    write_scan(create_scan(), "whole.csv", "csv")
    interrupt_scan(scanned_files)
    with CHECKPOINT_PATH.open("ab") as checkpoint:
        checkpoint.write(b'["half a line", [{"sta')
    Path(".out.123.part.csv").touch()
    Path(".out.effort.123.part.csv").touch()
    assert write_scan(create_scan(jobs=jobs), "out.csv", "csv") == 12
    assert sorted(scanned_files) == ["3", "4", "5"]
    assert Path("out.csv").read_text() == Path("whole.csv").read_text()
    assert Path("out.effort.csv").read_text() == Path("whole.effort.csv").read_text()
    expected = ["d", "out.csv", "out.effort.csv", "whole.csv", "whole.effort.csv"]
    assert sorted(path.name for path in Path().iterdir()) == expected


def test_new_and_changed_files_are_scanned_on_resume(scanned_files):
    interrupt_scan(scanned_files)
    os.utime(write_audio("d/1.wav", generate_audio(30, [12])), (0, 0))
    write_audio("d/00.wav", generate_audio(30, [7]))
    events = list(create_scan().events(CHECKPOINT_PATH))
    assert scanned_files == ["00", "1", "3", "4", "5"]
    assert events == upcall.detect("d", RIGHT_WHALE_MODEL, threshold=0.6)


def test_changed_options_restart_scan(scanned_files, caplog):
    interrupt_scan(scanned_files)
    caplog.set_level(logging.INFO)
    assert list(create_scan(threshold=0).events(CHECKPOINT_PATH)) == upcall.detect(
        "d", RIGHT_WHALE_MODEL, threshold=0
    )
    assert "Restarting" in caplog.text


def test_file_missing_during_scan_is_scanned_on_resume(scanned_files):
    first = create_scan()
    Path("d/4.wav").rename("away")
    assert write_scan(first, "out.csv", "csv") == 10
    assert list(first.problems) == ["d/4.wav"]
    Path("away").rename("d/4.wav")
    scanned_files.clear()
    assert write_scan(create_scan(), "out.csv", "csv") == 12
    assert scanned_files == ["4"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"upcall_resume": 3}\n', "version 3, newer"), ("my notes\n", "not a scan's")],
)
def test_invalid_checkpoint_is_rejected_and_kept(scanned_files, text, cause):
    CHECKPOINT_PATH.write_text(text)
    with pytest.raises(UpcallError, match=cause):
        write_scan(create_scan(), "out.csv", "csv")
    assert CHECKPOINT_PATH.read_text() == text
    assert not Path("out.csv").exists()


def test_two_scans_do_not_share_an_output(scanned_files):
    running = create_scan().events(CHECKPOINT_PATH)
    next(running)
    with pytest.raises(UpcallError, match="another scan"):
        write_scan(create_scan(), "out.csv", "csv")
    running.close()
