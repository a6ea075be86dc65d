"""Sources that were scanned again, moved, or saved in another format."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.presence import make_effort, make_event, write_source
from upcall.errors import UpcallError
from upcall.events.writers import write_events
from upcall_train import compute_presence
from upcall_train.results import Verdict
from upcall_train.results.verdict_store import Box
from upcall_train.review import open_review


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_results(sources, *columns):
    return compute_presence(sources).rows.select("result", *columns).rows()


@pytest.mark.parametrize(("name", "file_format"), [("a.tsv", "raven"), ("a.txt", "audacity")])
def test_other_formats_take_site_and_time_from_effort(tmp_path, name, file_format):
    path = write_source(tmp_path / name, [make_effort(0)._replace(site="Bank")])
    path.unlink()
    write_events([make_event(0, 5)], path, file_format)
    assert get_results(path, "site", "detection_count") == [("unreviewed", "Bank", 1)]


def test_effort_of_another_scan_does_not_show_absence(tmp_path, caplog):
    path = write_source(tmp_path / "a.csv", [make_effort(0)], [make_event(1, 5)])
    assert get_results(path) == [("unreviewed",)]
    assert "a.effort.csv lists none of the recordings" in caplog.text


def test_recording_with_undated_detection_does_not_show_absence(tmp_path):
    events = [make_event(0, 5, start_utc=None)]
    path = write_source(tmp_path / "a.csv", [make_effort(0), make_effort(1)], events)
    assert compute_presence(path).rows["start_utc"].dt.day().to_list() == [2]


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [("r-", "unreviewed"), ("u-", "unreviewed"), ("rr", "not_detected"),
     ("-a", "possibly_detected")],
)  # fmt: skip
def test_rejection_applies_only_to_its_channel(tmp_path, verdicts, expected):
    events = [make_event(0, 5), make_event(0, 5.2, channel=2)]
    first = write_source(tmp_path / "a.csv", [make_effort(0)], events, verdicts)
    second = write_source(tmp_path / "b.csv", [make_effort(0)], events)
    assert get_results([first, second], "detection_count") == [(expected, 1)]


def test_call_with_another_box_in_a_new_scan_counts_once(tmp_path):
    path = write_source(tmp_path / "a.csv", [make_effort(0)], [make_event(0, 5)], "a")
    write_source(path, [make_effort(0)], [make_event(0, 5.6)])
    with open_review(path) as review:
        review.set_verdict([0], Verdict.ACCEPTED)
    assert get_results(path, "confirmed_count") == [("possibly_detected", 1)]


def test_drawn_call_counts_and_follows_a_corrected_time_zone(tmp_path):
    effort, event = make_effort(0), make_event(0, 5)
    path = write_source(tmp_path / "a.csv", [effort], [event], "r")
    with open_review(path) as review:
        review.add_call(0, Box(20, 21, 100, 200), "upcall")
    assert get_results(path) == [("possibly_detected",)]
    offset = timedelta(hours=-5)
    effort = effort._replace(start_utc=effort.start_utc + offset, end_utc=effort.end_utc + offset)
    write_source(path, [effort], [replace(event, start_utc=event.start_utc + offset)])
    assert get_results(path, "effort_s") == [("possibly_detected", 600)]


@pytest.mark.parametrize(("start_s", "expected_count"), [(5, 1), (300, 0)])
def test_verdicts_follow_a_renamed_directory_but_not_another_site(
    tmp_path, start_s, expected_count
):
    path = write_source(tmp_path / "a.csv", [make_effort(0)], [make_event(0, 5)], "a")
    write_source(path, [make_effort(0, site="south")], [make_event(0, start_s, site="south")])
    assert compute_presence(path).rows["confirmed_count"].to_list() == [expected_count]


def test_directories_of_one_name_get_a_warning(tmp_path, caplog):
    effort = [make_effort(0, site="north/wav"), make_effort(0, site="south/wav")]
    compute_presence(write_source(tmp_path / "a.csv", effort))
    assert "count as one site, wav" in caplog.text


def test_review_option_reads_verdicts_from_another_directory(cli, tmp_path):
    path = write_source(tmp_path / "a.csv", [make_effort(0)], [make_event(0, 5)])
    with open_review(path, "reviews/first") as review:
        review.set_verdict([0], Verdict.REJECTED)
    assert ",not_detected," in cli("presence", path, "--review", "reviews/first").stdout
    with pytest.raises(UpcallError, match=r"reviews has no verdicts\.sqlite"):
        compute_presence(path, review_directories=["reviews"])
    with pytest.raises(UpcallError, match=r"each source \(1\), got 2"):
        compute_presence(path, review_directories=["reviews/first"] * 2)


def test_effort_saved_by_a_spreadsheet_gives_the_same_rows(tmp_path):
    path = write_source(tmp_path / "a.csv", [make_effort(19, 0, 600.125, noise_db=-60.5)])
    expected = compute_presence(path).rows
    (tmp_path / "a.effort.csv").write_text(
        "Effort\r\n\r\nFile;Label;Start UTC;End UTC;effort_s;noise_db;level_unit\r\n"
        "north/19.wav;upcall;20.03.2026 00:00;20.03.2026 00:10:00,125;600,125;-60,5;dBFS\r\n;;\r\n",
        encoding="utf-16",
    )
    assert compute_presence(path).rows.equals(expected)
