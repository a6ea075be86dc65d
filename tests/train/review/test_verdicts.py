import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import review as support
from upcall.buoy.log.rows import compute_number_checksum
from upcall.errors import UpcallError
from upcall.events.effort_file import EffortRow, get_effort_path, write_effort
from upcall.events.writers import write_events
from upcall_train.results import read_results
from upcall_train.results.verdict_store import Box
from upcall_train.review import Verdict, export_labels, open_review

ACCEPTED, REJECTED, UNSURE = Verdict.ACCEPTED, Verdict.REJECTED, Verdict.UNSURE
_INDICES = st.lists(st.integers(0, 5), min_size=1, max_size=3, unique=True)
_STEPS = st.tuples(_INDICES, st.sampled_from(Verdict)) | st.just("undo")


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(_STEPS, max_size=5), max_size=3))
def test_verdicts_and_undo_act_as_a_stack_across_restarts(table, sessions):
    shutil.rmtree(table.with_suffix(".review"), ignore_errors=True)
    stack = [[0] * 6]
    for steps in [*sessions, []]:
        with open_review(table) as review:
            assert list(review.codes) == stack[-1]
            for step in steps:
                if step == "undo":
                    assert bool(review.undo()) == (len(stack) > 1)
                    stack = stack[:-1] or stack
                else:
                    review.set_verdict(*step)
                    code = list(Verdict).index(step[1])
                    stack.append([code if i in step[0] else c for i, c in enumerate(stack[-1])])
                assert list(review.codes) == stack[-1]


def test_version_1_store_opens_with_all_verdicts(tmp_path):
    fixture_directory = Path(__file__).parents[2] / "data" / "format_v1"
    for name in ("calls.csv", "audio.flac"):
        shutil.copy(fixture_directory / name, tmp_path)
    shutil.copytree(fixture_directory / "calls.review", tmp_path / "calls.review")
    store = tmp_path / "calls.review" / "verdicts.sqlite"
    original = store.read_bytes()
    assert read_results(tmp_path / "calls.csv").detections["label"][3] == "moan"
    assert store.read_bytes() == original
    with open_review(tmp_path / "calls.csv") as review:
        assert list(review.codes) == [1, 2, 2, 1, 3, 0, 0, 0, 0]
        labels = [review.get_label(index) for index in range(9)]
        assert labels == ["upcall"] * 3 + ["moan"] + ["upcall"] * 5
        summary = export_labels(review)
        review.set_verdict([0], ACCEPTED, comment="clear")
        assert review.read_records([0])[0].comment == "clear"
    assert (summary.call_count, summary.negative_count, summary.no_audio_count) == (2, 2, 0)


def test_relabelling(table):
    with open_review(table) as review:
        review.set_verdict([0], ACCEPTED, "  humpback   moan ")
        review.set_verdict([0], ACCEPTED)
        assert review.get_label(0) == "humpback moan"
        review.set_verdict([0], ACCEPTED, "Noise")
        assert (review.codes[0], review.get_label(0)) == (2, "upcall")
        review.undo()
        assert (review.codes[0], review.get_label(0)) == (1, "humpback moan")
        for label in (" ", "x" * 65, "a\0b"):
            with pytest.raises(UpcallError, match="printable"):
                review.set_verdict([1], ACCEPTED, label)
        assert review.codes[1] == 0


def test_verdicts_match_detections_of_a_new_scan(table, events):
    with open_review(table) as review:
        review.set_verdict([0, 1, 2], ACCEPTED)
        review.set_verdict([3], REJECTED)
    shifted = replace(events[0], start_s=5.2, end_s=6.1, score=0.5)
    low_overlap = replace(events[2], start_s=25.8, end_s=26.8)
    other_class = replace(events[1], label="moan")
    write_events([low_overlap, other_class, shifted, replace(shifted, channel=2)], table)
    with open_review(table) as review:
        assert list(review.codes) == [0, 0, 1, 0, 1, 1, 2]
        assert review.unmatched_count == 3
        assert (export_labels(review).call_count, export_labels(review).negative_count) == (3, 1)
        assert review.undo() == [6]
        assert export_labels(review).negative_count == 0


@pytest.mark.parametrize("has_effort_file", [False, True])
def test_unmatched_verdicts_follow_renamed_audio_directory(tmp_path, has_effort_file):
    table = tmp_path / "calls.csv"
    files = [support.write_recording(tmp_path / "old" / f"{n}.wav", 9, [1, 5]) for n in "ab"]
    write_events([support.make_event(s, file=file) for file in files for s in (1, 5)], table)
    with open_review(table) as review:
        review.set_verdict(range(4), ACCEPTED)
    (tmp_path / "old").rename(tmp_path / "new")
    files = [str(tmp_path / "new" / f"{name}.wav") for name in "ab"]
    write_events([support.make_event(1, file=files[0])], table)
    if has_effort_file:
        write_effort([EffortRow("upcall", 9, file) for file in files], get_effort_path(table))
    with open_review(table) as review:
        summary = export_labels(review)
    assert (summary.call_count, summary.no_audio_count) == (4, 0)


def test_label_numbers_are_stable_and_existing_labels_are_reused(table):
    with open_review(table) as review:
        for index, label in enumerate(["moan", "gunshot", "1", "Up-Call", "3"]):
            review.set_verdict([index], ACCEPTED, label)
        assert list(map(review.get_label, (2, 3, 4))) == ["upcall", "upcall", "gunshot"]
        with pytest.raises(UpcallError, match=r"number in \[1, 3\], got 4"):
            review.set_verdict([5], ACCEPTED, "4")
        review.set_verdict([0], REJECTED)
    with open_review(table) as review:
        assert review.labels == ["upcall", "moan", "gunshot"]


def test_drawn_call_counts_once_after_a_scan_detects_it(table, events):
    with open_review(table) as review:
        review.add_call(0, Box(3, 4, 90, 210), "upcall")
    assert read_results(table).detections["start_s"].to_list()[6:] == [8]
    write_events([*events, replace(events[0], start_s=8.1, end_s=9)], table)
    assert read_results(table).detections["verdict"].to_list()[6:] == ["accepted"]


def test_verdicts_match_moved_recordings_with_duplicate_names(tmp_path):
    def open_scan(root):
        files = [str(tmp_path / root / site / "a.wav") for site in ("east", "west")]
        write_events([support.make_event(1, file=file) for file in files], tmp_path / "calls.csv")
        return open_review(tmp_path / "calls.csv")

    for site in ("east", "west"):
        support.write_recording(tmp_path / "old" / site / "a.wav", 3, [1])
    with open_scan("old") as review:
        review.set_verdict([1], ACCEPTED)
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    with open_scan("new") as review:
        assert list(review.codes) == [0, 0, 1]  # These may be other recordings.
    shutil.rmtree(tmp_path / "old")
    with open_scan("new") as review:
        assert list(review.codes) == [0, 1]
        export_labels(review)
    assert "../new/west/a.wav" in (tmp_path / "calls.review" / "labels.csv").read_text()


def test_buoy_verdicts_persist_after_clock_correction(tmp_path):
    state = support.write_buoy_log(tmp_path / "state")
    with open_review(state) as review:
        review.set_verdict([0], ACCEPTED)
    with closing(sqlite3.connect(state / "log.sqlite")) as db, db:
        db.create_function("number_checksum", 1, compute_number_checksum)
        db.execute(
            "UPDATE detections SET utc_s = utc_s + 86400, "
            "checksum = checksum - number_checksum(utc_s) + number_checksum(utc_s + 86400) "
            "WHERE start_s = 100"
        )
    with open_review(state) as review:
        assert list(review.codes) == [1, 0, 0]
        export_labels(review)
    assert "2024-03-02T00:01:40" in (tmp_path / "state.review" / "accepted.csv").read_text()


def test_open_errors_do_not_modify_files(table, tmp_path):
    def assert_open_fails(message, *arguments):
        with pytest.raises(UpcallError, match=message), open_review(*arguments):
            pass

    assert_open_fails("could overwrite", table, tmp_path / "audio")
    assert_open_fails("not a buoy's state directory", tmp_path / "audio")
    with open_review(table) as review:
        assert_open_fails("open in another", table)
        export_labels(review)
    assert_open_fails(
        "is inside", review.output_directory / "accepted.csv", review.output_directory
    )
    store = review.output_directory / "verdicts.sqlite"
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 3")
    assert_open_fails("format version 3, newer than version 2", table)
    store.write_text("not a database" * 100)
    assert_open_fails(r"verdicts\.sqlite: invalid header", table)
    assert store.read_text() == "not a database" * 100


def test_verdicts_match_recording_replaced_by_symlink(table, tmp_path):
    with open_review(table) as review:
        review.set_verdict([2], REJECTED)
    (tmp_path / "audio").rename(tmp_path / "archive")
    (tmp_path / "audio").symlink_to("archive")
    with open_review(table) as review:
        assert list(review.codes) == [0, 0, 2, 0, 0, 0]
