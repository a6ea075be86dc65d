from pathlib import Path

import pytest

from upcall.errors import LabelError
from upcall_train.dataset import load_dataset

APLOSE = "dataset,filename,start_time,end_time,min_frequency,max_frequency,annotation,annotator"


def list_calls(labels):
    return [(label.start_s, label.end_s, label.label) for label in labels]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("Correct?", ["Yes", "No", "?", ""], ["up", "noise"]),
        ("valid", ["1", "0"], ["up", "noise"]),
        ("verdict", ["TP", "False positive"], ["up", "noise"]),
        ("validation", ["", "n"], ["up", "noise"]),
        ("validation", ["r", "n", ""], ["up", "noise"]),
        ("validation", ["r", "n", "f"], ["r", "noise", "f"]),
        ("decision", ["a", "r"], ["up", "noise"]),
        ("verified", ["T", "F"], ["up", "noise"]),
        ("rejected", ["", "x"], ["up", "noise"]),
        ("false_positive", ["False", "True"], ["up", "noise"]),
        ("status", ["final", "draft"], ["up", "up"]),
        ("validation", ["", ""], ["up", "up"]),
    ],
)
def test_verdict_columns(read_text, name, values, expected):
    rows = [f"{index},{index}.5,up,{value}" for index, value in enumerate(values)]
    text = "\n".join([f"start,end,label,{name}", *rows])
    assert [label.label for label in read_text(text)] == expected
    assert len(read_text(text, columns={"verdict": "none"})) == len(values)


def test_undecided_rows_are_not_background(write_recordings):
    write_recordings("a.wav")
    Path("labels.csv").write_text("start,end,valid\n1,2,y\n3,4,n\n5,6,maybe")
    (recording,) = load_dataset(".").recordings
    assert (len(recording.calls), len(recording.noise)) == (1, 1)
    assert recording.reviewed == [(0, 5), (6, 600)]


@pytest.mark.parametrize(
    ("name", "presence", "box"), [("is_box", "0", "1"), ("type", "WEAK", "BOX"), ("note", "", "")]
)
def test_presence_rows_are_not_calls_or_background(write_recordings, name, presence, box):
    write_recordings("a.wav", "b.wav", "c.wav")
    rows = [f"d,{file},0,600,0,10,up,kim,{presence}" for file in ("a.wav", "b.wav")]
    Path("labels.csv").write_text(
        "\n".join([f"{APLOSE},{name}", *rows, f"d,a.wav,5,6,6,9,up,kim,{box}"])
    )
    dataset = load_dataset(".")
    assert list_calls(dataset.calls) == [(5, 6, "up")]
    assert [recording.path.name for recording in dataset.recordings] == ["a.wav", "c.wav"]


def test_table_of_only_presence_rows_is_rejected(read_text):
    with pytest.raises(LabelError, match="only states that a recording contains calls"):
        read_text(f"{APLOSE},is_box\nd,a.wav,0,600,0,10,up,kim,0")


def test_whole_file_label_beside_calls_is_removed(write_recordings):
    write_recordings("a.wav")
    Path("labels.csv").write_text("start,end,label\n0,600,up\n5,6,up")
    assert list_calls(load_dataset(".").calls) == [(5, 6, "up")]


def test_correction_replaces_its_original(read_text):
    rows = "d,a.wav,1,2,6,9,up,kim,7,\nd,a.wav,1,2,6,9,gunshot,lee,8,7"
    labels = read_text(f"{APLOSE},annotation_id,is_update_of_id\n{rows}")
    assert list_calls(labels) == [(1, 2, "gunshot")]


def test_annotators_merge_only_matching_calls(read_text):
    rows = ["1,2,up,kim", "1.5,2.5,up,kim", "1.1,2.2,up,lee", "1.2,2.1,up,ali", "1,2,moan,lee"]
    text = "\n".join(["start,end,label,analyst", *rows])
    assert list_calls(read_text(text)) == [(1.1, 2.1, "up"), (1.5, 2.5, "up"), (1, 2, "moan")]
    assert len(read_text("start,end,low,high,analyst\n1,2,10,20,kim\n1,2,30,40,lee")) == 2
    assert len(read_text("time,analyst\n5,kim\n5.2,lee\n9,lee")) == 2


def test_label_files_of_two_annotators_merge(write_recordings):
    write_recordings("bay.wav")
    Path("bay_kim.txt").write_text("1\t2\tup\n8\t9\tup")
    Path("bay_lee_2023-01-05.txt").write_text("1.2\t2.2\tup")
    assert list_calls(load_dataset(".").calls) == [(1.1, 2.1, "up"), (8, 9, "up")]


def test_class_columns(read_text):
    labels = read_text("start,end,call,moan\n0,2,0,0\n2,4,1,1\n4,5,0,1")
    assert list_calls(labels) == [(0, 2, "noise"), (2, 4, "call"), (2, 4, "moan"), (4, 5, "moan")]
    assert list_calls(read_text("start,end,up,moan\n0,2,x,\n3,9,,x")) == [
        (0, 2, "up"),
        (3, 9, "moan"),
    ]
    with pytest.raises(LabelError, match="classes or attributes"):
        read_text("start,end,faint\n0,2,0\n3,9,1\n10,11,0")


def test_column_of_only_no_may_mean_unchecked(read_text):
    text = "start,end,verified\n1,2,no"
    with pytest.raises(LabelError, match="rejected or unchecked"):
        read_text(text)
    assert read_text(text, columns={"verdict": "verified"})[0].label == "noise"


def test_lfdcs_manual_codes_are_verdicts(read_text):
    header = "Call type,start time,Duration,Mahalanobis distance,Manual species code"
    labels = read_text(f"{header}\n5.0,1,1,2,9999.0\n5,3,1,2,-9999.0\n5,5,1,2,-32767")
    assert list_calls(labels) == [(1, 2, "5"), (3, 4, "noise")]
