from dataclasses import replace

import numpy as np
import pytest
import soundfile

from tests.benchmarks.walkthrough import review_by_labels
from tests.support import review as support
from upcall import detect, load_model
from upcall.errors import UpcallError
from upcall.events.writers import write_events
from upcall_train import evaluate, train
from upcall_train.dataset.detections import read_detections
from upcall_train.dataset.loader import load_dataset
from upcall_train.results.verdict_store import Box
from upcall_train.review import Verdict, export_labels, open_review

ACCEPTED, REJECTED, UNSURE = Verdict.ACCEPTED, Verdict.REJECTED, Verdict.UNSURE


def review_and_export(source, *steps):
    with open_review(source) as review:
        for index, *step in steps:
            review.set_verdict([index], *step)
        return export_labels(review)


def test_only_accepted_and_rejected_audio_counts_as_reviewed(table):
    steps = (0, ACCEPTED), (1, REJECTED), (2, UNSURE), (3, ACCEPTED, "=moan")
    output_directory = review_and_export(table, *steps).output_directory
    (recording,) = load_dataset(output_directory).recordings
    assert [
        (label.start_s, label.end_s, label.low_hz, label.label) for label in recording.calls
    ] == [
        (5, 6, 100, "upcall"),
        (35, 36, 100, "=moan"),
    ]
    assert [(label.start_s, label.end_s) for label in recording.noise] == [(15, 16)]
    assert recording.reviewed == [(5, 6), (15, 16), (35, 36)]
    assert ",'=moan" in (output_directory / "labels.csv").read_text()
    assert [e.label for e in read_detections(output_directory / "accepted.csv")] == [
        "upcall",
        "=moan",
    ]
    assert [e.start_s for e in read_detections(output_directory / "unsure.csv")] == [25]


def test_rejections_only_review_merges_with_labelled_directory(table, tmp_path):
    support.write_recording(tmp_path / "labelled" / "a.wav", 10, [2])
    (tmp_path / "labelled" / "labels.csv").write_text(
        "file,start_s,end_s,label\na.wav,2,3,upcall\n"
    )
    dataset = load_dataset(
        [tmp_path / "labelled", review_and_export(table, (1, REJECTED)).output_directory]
    )
    assert [(len(r.calls), len(r.noise), r.reviewed) for r in dataset.recordings] == [
        (1, 0, [(0, 10)]),
        (0, 1, [(15, 16)]),
    ]


def test_nested_review_directory_does_not_change_parent_labels(tmp_path, events):
    audio = tmp_path / "audio"
    (audio / "labels.csv").write_text("file,start_s,end_s,label\nbay.wav,5,6,upcall\n")
    before = load_dataset(audio)
    write_events(events, audio / "calls.csv")
    review_and_export(audio / "calls.csv", (1, ACCEPTED), (2, REJECTED))
    assert load_dataset(audio) == before


@pytest.mark.parametrize(
    ("second", "calls", "negative_count"),
    [((REJECTED,), 1, 0), ((ACCEPTED, "upcall"), 1, 0), ((ACCEPTED,), 2, 0), ((UNSURE,), 1, 0)],
)
def test_overlapping_detections_of_two_classes(table, events, second, calls, negative_count):
    write_events([events[0], replace(events[0], start_s=5.1, label="moan")], table)
    summary = review_and_export(table, (0, ACCEPTED), (1, *second))
    assert (summary.call_count, summary.negative_count) == (calls, negative_count)
    assert review_and_export(table, (0, REJECTED), (1, UNSURE)).negative_count == 0


def test_buoy_clips_are_exported_without_modifying_state_directory(tmp_path):
    state = support.write_buoy_log(tmp_path / "state")

    def read_state_files():
        return {path: path.read_bytes() for path in state.rglob("*") if path.is_file()}

    before = read_state_files()
    summary = review_and_export(state, (0, ACCEPTED), (1, REJECTED), (2, ACCEPTED))
    assert (summary.call_count, summary.negative_count, summary.no_audio_count) == (1, 1, 1)
    assert read_state_files() == before
    first, second = load_dataset(summary.output_directory).recordings
    assert (first.calls[0].start_s, first.calls[0].end_s, first.duration_s) == (1.5, 2.5, 4)
    assert second.reviewed == [(1.5, 2.5)]


def test_shore_verdicts_are_per_buoy_and_export_as_detections(tmp_path):
    calls = [
        support.add_start_utc(support.make_event(0, buoy=buoy), 60) for buoy in ("east", "west")
    ]
    write_events(calls, tmp_path / "shore.csv")
    review_and_export(tmp_path / "shore.csv", (1, ACCEPTED))
    write_events(
        [support.add_start_utc(support.make_event(0, buoy="west")), *calls], tmp_path / "shore.csv"
    )
    with open_review(tmp_path / "shore.csv") as review:
        assert list(review.codes) == [0, 0, 1]
        assert export_labels(review).no_audio_count == 1
    (accepted,) = read_detections(review.output_directory / "accepted.csv")
    assert (accepted.buoy, accepted.start_utc) == ("west", calls[1].start_utc)


def test_boxes_on_a_buoy_clip_are_cropped_to_it(tmp_path):
    with open_review(support.write_buoy_log(tmp_path / "state")) as review:
        review.set_verdict([0], ACCEPTED, box=Box(0.25, 0.75, 120, 180))
        review.add_call(0, Box(-9, -1, 50, 5000), "moan")
        with pytest.raises(UpcallError, match="within the recording"):
            review.add_call(0, Box(20, 21, 50, 100), "moan")
    with open_review(tmp_path / "state") as review:
        calls = load_dataset(export_labels(review).output_directory).calls
    assert [(call.start_s, call.end_s, call.high_hz, call.label) for call in calls] == [
        (0, 0.5, 1000, "moan"),
        (1.75, 2.25, 180, "upcall"),
    ]


def test_export_option_runs_without_server(table, cli):
    with open_review(table) as review:
        review.set_verdict([0, 1], ACCEPTED)
    assert "2 accepted" in cli("review", table, "--export").stderr
    assert len(load_dataset(review.output_directory).calls) == 2


def test_verdict_applies_only_to_its_channel(tmp_path):
    soundfile.write(
        tmp_path / "a.wav",
        np.c_[support.generate_loud_sweeps(9, [2]), support.generate_loud_sweeps(9, [5])],
        support.RATE_HZ,
    )
    write_events([support.make_event(2, file=str(tmp_path / "a.wav"))], tmp_path / "calls.csv")
    (recording,) = load_dataset(
        review_and_export(tmp_path / "calls.csv", (0, ACCEPTED)).output_directory
    ).recordings
    assert (recording.get_reviewed_spans(1), recording.get_reviewed_spans(2)) == ([(2, 3)], [])


def test_model_trained_on_verdicts_detects_calls(simulated, tmp_path):
    write_events(detect(simulated, threshold=0, jobs=1), tmp_path / "calls.csv")
    summary = review_by_labels(tmp_path / "calls.csv", simulated)
    assert min(summary.call_count, summary.negative_count) > 5
    model = train(summary.output_directory, base="none", augment=False)
    assert evaluate(simulated, model).figures["upcall"]["f1"] > 0.7


def test_verdicts_never_lower_the_threshold(simulated, tmp_path):
    write_events(detect(simulated, threshold=0.02, jobs=1), tmp_path / "calls.csv")
    summary = review_by_labels(tmp_path / "calls.csv", simulated)
    assert summary.call_count >= 15  # With fewer, the base threshold is always kept.
    base = load_model("right-whale")
    model = train(summary.output_directory, base=base, augment=False)
    assert model.thresholds["upcall"] >= base.thresholds["upcall"]
