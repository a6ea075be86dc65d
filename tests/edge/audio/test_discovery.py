import numpy as np
import pytest
import soundfile

from upcall.audio import find_audio
from upcall.errors import AudioError


def test_discovery_ignores_case_and_lists_each_file_once(tmp_path):
    expected_names = ["B.WAV", "a/deep/x.Flac", "a/x.aif", "b/x.aif"]
    for name in [*expected_names, "._B.WAV", ".Trashes/c.wav", "notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    actual = find_audio([tmp_path, tmp_path / "a", tmp_path / "B.WAV"])
    assert actual == [tmp_path / name for name in expected_names]


def test_directory_without_audio_is_rejected(tmp_path):
    with pytest.raises(AudioError, match="no WAV, FLAC or AIFF files"):
        find_audio(tmp_path)


def test_links_give_each_recording_once_under_its_real_name(tmp_path):
    recording = tmp_path / "site" / "rec_20240301_120000.wav"
    outside = tmp_path / "rec_20240302_120000.wav"
    recording.parent.mkdir()
    for path in (recording, outside):
        soundfile.write(path, np.zeros(100), 2000)
    links = {
        "latest": recording,
        "latest.wav": recording,
        "self": "self",
        "up": ".",
        "next": outside,
    }
    for name, target in links.items():
        (recording.parent / name).symlink_to(target)
    (recording.parent / "copy.wav").hardlink_to(recording)
    assert find_audio(recording.parent) == [outside, recording]


@pytest.mark.parametrize(
    ("name", "contents", "remedy"),
    [
        ("b.WV", b"", "convert"),
        ("b.mseed", b"", "convert"),
        ("b.bin", b"OggS" + bytes(20), "convert"),
        ("b.wav.part", b"RIFF\n\0\0\0WAVEfmt ", "rename"),
        ("b", b"fLaC" + bytes(20), "rename"),
        ("b.wav.gz", b"", "extract"),
    ],
)
def test_each_file_of_unread_audio_is_named(tmp_path, caplog, name, contents, remedy):
    for other_name in ("a.wav", "notes.txt", "map.png", "z.mp3"):
        (tmp_path / other_name).touch()
    (tmp_path / name).write_bytes(contents)
    assert find_audio(tmp_path) == [tmp_path / "a.wav"]
    first, second = caplog.messages
    assert first.startswith(f"{tmp_path / name} is skipped")
    assert remedy in first
    assert "z.mp3" in second
