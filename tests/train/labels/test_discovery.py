from pathlib import Path

import pytest

from upcall.errors import LabelError
from upcall_train.dataset import load_dataset

LABELS = "start,end,label\n1,2,up"


def test_label_file_name_may_extend_recording_name(write_recordings):
    write_recordings("a.wav", "a_b.wav", "c.wav", "d.wav")
    for name, text in {
        "a_b_final.csv": LABELS,
        "a_2.csv": LABELS,
        "c.wav annotations.log": LABELS,
        "d.log": "battery low",
        "d_detector.csv": "start,end,label,score\n1,2,up,0.5",
    }.items():
        Path(name).write_text(text)
    assert [call.file for call in load_dataset(".").calls] == ["a_b.wav", "c.wav"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.svl", "<sv/>", "Sonic Visualiser XML format"),
        ("export.json", '{"annotations": []}', "JSON format"),
        ("survey.csv", LABELS, "--labels"),
    ],
)
def test_unread_labels_do_not_make_audio_call_free(write_recordings, name, text, cause):
    write_recordings("a.wav")
    Path("a.json").write_text('{"gain": 3}')
    assert load_dataset(".", need_calls=False).recordings[0].reviewed == [(0, 600)]
    Path(name).write_text(text)
    with pytest.raises(LabelError, match=cause):
        load_dataset(".", need_calls=False)


def test_reviewed_span_needs_end(write_recordings):
    write_recordings("a.wav")
    Path("labels.csv").write_text(LABELS)
    Path("reviewed.csv").write_text("file,from,until\na.wav,0,30")
    assert load_dataset(".").recordings[0].reviewed == [(0, 30)]
    Path("reviewed.csv").write_text("file,from,bis\na.wav,0,30")
    with pytest.raises(LabelError, match="line 2: the reviewed span has no end"):
        load_dataset(".")


def test_unlabelled_copy_of_labelled_recording_is_excluded(write_recordings, caplog):
    write_recordings("a.wav", "b.wav")
    Path("copy.wav").write_bytes(Path("a.wav").read_bytes())
    Path("labels.csv").write_text("file,start,end,label\na.wav,1,2,up.\na.wav,3,4,up")
    dataset = load_dataset(".")
    assert [recording.path.name for recording in dataset.recordings] == ["a.wav", "b.wav"]
    assert dataset.classes == ["up"]
    assert "copy.wav is excluded" in caplog.text
