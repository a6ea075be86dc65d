import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from upcall.errors import AudioError, LabelError
from upcall_train.dataset.loader import load_dataset

HEADER = "file,start_s,end_s,label\n"
RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)"


@pytest.fixture(autouse=True)
def _change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(*recordings, channels=1, texts=None):
    """Write 60 s recordings with distinct samples, and the text files in `texts`."""
    for name in (*recordings, *(texts or {})):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
    for name in recordings:
        noise = np.random.default_rng(list(name.encode())).normal(0, 0.1, (6000, channels))
        soundfile.write(name, noise, 100)
    for name, text in (texts or {}).items():
        Path(name).write_text(text)


def get_call_starts(dataset):
    return {
        str(recording.path): [call.start_s for call in recording.calls]
        for recording in dataset.recordings
    }


def test_labels_csv_makes_all_other_audio_background():
    rows = "A.WAV,9,10,Upcall\na,1,2,upcall\na.wav,20,30,noise\nC:\\old\\x\\b.wav,5,6,upcall"
    write_files("d/a.wav", "d/x/b.flac", "d/y/b.flac", texts={"d/Labels.CSV": HEADER + rows})
    dataset = load_dataset("d")
    assert get_call_starts(dataset) == {"d/a.wav": [1, 9], "d/x/b.flac": [5], "d/y/b.flac": []}
    assert (dataset.classes, dataset.is_clips) == (["upcall"], False)
    assert [span.end_s for span in dataset.recordings[0].noise] == [30]
    assert [recording.reviewed for recording in dataset.recordings] == [[(0, 60)]] * 3


def test_reviewed_csv_limits_the_background():
    spans = "file,start_s,end_s,channel\na.wav,0,10,1\na.wav,5,20,\na.wav,50,99,2"
    texts = {"d/labels.csv": HEADER + "a.wav,30,31,up", "d/reviewed.csv": spans}
    write_files("d/a.wav", "d/b.wav", channels=2, texts=texts)
    (recording,) = load_dataset("d").recordings
    assert recording.reviewed == [(0, 20), (30, 31), (50, 60)]
    assert recording.get_reviewed_spans(1) == [(0, 20), (30, 31)]
    assert recording.get_reviewed_spans(2) == [(5, 20), (30, 31), (50, 60)]


def test_recording_without_label_file_is_logged_and_excluded(caplog):
    texts = {
        "d/a.Table.1.selections.txt": f"{RAVEN}\n1\tSpectrogram 1\t1\t2",
        "d/notes/a.1_labels.txt": "3\t3\tup",
        "d/b.txt": "",
        "d/c.temp.csv": "time,temp\n5,20",
        "d/c.upcall.selections.txt": f"{RAVEN}\n1\tSpectrogram 1\t1\t2",
        "d/README.txt": "Made in 2021.",
    }
    write_files("d/a.wav", "d/a.1.wav", "d/b.wav", "d/c.wav", texts=texts)
    assert get_call_starts(load_dataset("d")) == {"d/a.wav": [1], "d/a.1.wav": [2.5], "d/b.wav": []}
    assert "not been reviewed" in caplog.text
    assert "d/c.wav" in caplog.text


def test_label_file_matches_recording_in_same_directory():
    write_files("d/x/a.wav", "d/y/a.wav", texts={"d/x/a.txt": "1\t2", "d/y/a.txt": "3\t4"})
    assert get_call_starts(load_dataset("d")) == {"d/x/a.wav": [1], "d/y/a.wav": [3]}


def test_label_file_does_not_match_same_name_at_another_site():
    texts = {"d/x/notes/a.txt": "1\t2", "d/y/notes/a.txt": "3\t4", "d/x/b.txt": "5\t6"}
    write_files("d/x/a.wav", "d/y/a.wav", "d/y/b.wav", texts=texts)
    assert get_call_starts(load_dataset("d")) == {"d/x/a.wav": [1], "d/y/a.wav": [3]}


def test_explicit_table_covers_directory_unless_named_after_recording():
    write_files("d/a.wav", "d/b.wav", texts={"log.csv": HEADER + "a.wav,1,2,up", "b.txt": "3\t4"})
    assert get_call_starts(load_dataset("d", "log.csv")) == {"d/a.wav": [1], "d/b.wav": []}
    assert get_call_starts(load_dataset("d", "b.txt")) == {"d/b.wav": [3]}


def test_clip_directories():
    write_files("d/up/a.wav", "d/gunshot/deep/a.wav", "d/Noise/a.wav")
    dataset = load_dataset("d")
    assert (dataset.is_clips, dataset.classes) == (True, ["gunshot", "up"])
    assert [(call.start_s, call.end_s) for call in dataset.calls] == [(0, 60)] * 2
    assert sum(len(recording.noise) for recording in dataset.recordings) == 1


def test_review_labels_merge_with_referenced_recordings(tmp_path):
    texts = {
        "d/labels.csv": HEADER + "a.wav,1,2,up",
        "d/x.review/labels.csv": f"{HEADER}../a.wav,5,6,up\n{tmp_path}/far/a.wav,7,8,noise",
        "d/x.review/reviewed.csv": "file,start_s,end_s\n../a.wav,5,6\n../../far/a.wav,7,9",
    }
    write_files("d/a.wav", "far/a.wav", texts=texts)
    assert get_call_starts(load_dataset("d")) == {"d/a.wav": [1]}
    near, far = load_dataset(["d", "d/x.review"]).recordings
    assert ([call.start_s for call in near.calls], near.reviewed) == ([1, 5], [(0, 60)])
    assert (len(far.noise), far.reviewed) == (1, [(7, 9)])


def test_original_path_resolves_to_copied_recording(tmp_path):
    write_files("old/a.wav", texts={"d/labels.csv": f"{HEADER}{tmp_path}/old/a.wav,1,2,up"})
    shutil.copy("old/a.wav", "d")
    assert get_call_starts(load_dataset("d")) == {"d/a.wav": [1]}


def test_unlabelled_audio_loads_only_without_need_calls():
    write_files("d/a.wav")
    with pytest.raises(LabelError, match="d has no labels"):
        load_dataset("d")
    assert load_dataset("d", need_calls=False).recordings[0].reviewed == [(0, 60)]


def test_call_past_end_of_file_is_clipped():
    write_files("d/a.wav", texts={"d/labels.csv": HEADER + "a.wav,59.5,60.5,up"})
    assert load_dataset("d").calls[0].end_s == 60


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"d/labels.csv": HEADER}, "no labelled calls"),
        ({"d/labels.csv": HEADER + "a.wav,1,2,noise"}, r"every label \(1\) is a rejected.*--base"),
        ({"d/labels.csv": HEADER + "a.wav,70,71,up"}, r"labels\.csv: .* outside d/a\.wav"),
        ({"d/labels.csv": HEADER + "a.wav,50,5000,up"}, "outside"),
        ({"d/labels.csv": HEADER + "gone.wav,1,2,up"}, r"no recording gone\.wav"),
        ({"d/labels.csv": HEADER + "b.wav,1,2,up"}, "could be d/x/b.wav or d/y/b.wav"),
        ({"d/labels.csv": HEADER + "x/a.wav,1,2,up"}, r"no recording x/a\.wav"),
        ({"d/labels.csv": "start,end\n1,2"}, "which recording"),
        ({"d/labels.csv": "file,time,channel\na.wav,1,2"}, "channel 2"),
        ({"d/calls.csv": HEADER + "a.wav,1,2,up"}, r"calls\.csv .* --labels"),
    ],
)
def test_errors_name_their_cause(texts, cause):
    write_files("d/a.wav", "d/x/b.wav", "d/y/b.wav", texts=texts)
    with pytest.raises(LabelError, match=cause):
        load_dataset("d")


def test_unreadable_audio_error_names_file():
    write_files(
        "d/a.wav", texts={"d/labels.csv": HEADER + "a.wav,1,2,up", "d/b.wav": "not audio at all"}
    )
    with pytest.raises(AudioError, match=r"b\.wav"):
        load_dataset("d")
