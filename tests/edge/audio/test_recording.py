import os
import struct

import numpy as np
import pytest
import soundfile

from upcall.audio import Recording
from upcall.errors import AudioError

SAMPLES = np.random.default_rng(0).integers(-9000, 9000, (70_000, 2)).astype(np.int16)
CONTAINERS = ["WAV", "WAVEX", "RF64", "AIFF", "FLAC"]


def assert_recording_matches(path, frames, unfinished):
    with Recording(path) as audio:
        assert (audio.frames, audio.unfinished) == (frames, unfinished)
        np.testing.assert_array_equal(audio.read() * 32768, SAMPLES[:frames])
        np.testing.assert_array_equal(audio.read(900, 950) * 32768, SAMPLES[900:950])


@pytest.mark.parametrize(
    ("container", "subtype", "rate_hz"),
    [
        ("WAV", "PCM_16", 100),
        ("WAV", "PCM_32", 512_000),
        ("WAV", "FLOAT", 2000),
        ("WAVEX", "PCM_24", 48_000),
        ("RF64", "PCM_16", 96_000),
        ("AIFF", "PCM_24", 44_100),
        ("FLAC", "PCM_16", 8000),
    ],
)
def test_every_format_gives_the_same_samples(tmp_path, container, subtype, rate_hz):
    soundfile.write(path := tmp_path / "a", SAMPLES / 32768, rate_hz, subtype, format=container)
    assert_recording_matches(path, len(SAMPLES), unfinished=False)
    with Recording(path) as audio:
        assert (audio.rate_hz, audio.channels) == (rate_hz, 2)
        blocks = [block.copy() for block in audio.read_blocks(7)]
    assert len(blocks) > 1
    assert blocks[0].dtype == (np.int16 if subtype == "PCM_16" else np.float32)
    scale = 1 if subtype == "PCM_16" else 32768
    np.testing.assert_array_equal(np.concatenate(blocks) * scale, SAMPLES[7:])


def test_read_range_is_clamped_to_file_length(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES[:100], 2000)
    with Recording(path) as audio:
        assert [len(audio.read(*span)) for span in [(-5, 5), (90, 200), (200, 300)]] == [5, 10, 0]


@pytest.mark.parametrize("container", CONTAINERS)
def test_truncated_file_is_read_to_last_complete_frame(tmp_path, container):
    soundfile.write(path := tmp_path / "a", SAMPLES, 2000, "PCM_24", format=container)
    os.truncate(path, path.stat().st_size // 2 + 1)
    with Recording(path) as audio:
        frames = audio.frames
    assert 35_000 - (4096 if container == "FLAC" else 20) <= frames <= 35_000
    assert_recording_matches(path, frames, unfinished=True)


@pytest.mark.parametrize("container", CONTAINERS)
def test_unclosed_file_is_read(tmp_path, container):
    with soundfile.SoundFile(
        tmp_path / "open", "w", 2000, 2, "PCM_16", format=container
    ) as sound_file:
        sound_file.write(SAMPLES)
        (path := tmp_path / "copy").write_bytes((tmp_path / "open").read_bytes())
    assert_recording_matches(
        path, 17 * 4096 if container == "FLAC" else len(SAMPLES), unfinished=True
    )


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (36, 0), (2**32 - 1, 2**32 - 1), (4036, 4000)])
def test_wrong_header_lengths_are_corrected(tmp_path, riff, data):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES, 2000)
    wav = bytearray(path.read_bytes())
    wav[4:8], wav[40:44] = struct.pack("<I", riff), struct.pack("<I", data)
    path.write_bytes(wav)
    assert_recording_matches(path, len(SAMPLES), unfinished=True)


@pytest.mark.parametrize(
    "tail", [b"LIST\x40\0\0\0" + b"x" * 64, b"TAG" + b"x" * 125, b"guan\xff\0\0\0cut", bytes(500)]
)
def test_metadata_and_padding_after_the_samples_are_not_audio(tmp_path, tail):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES, 2000)
    path.write_bytes(path.read_bytes() + tail)
    assert_recording_matches(path, len(SAMPLES), unfinished=False)


def test_unnormalised_aiff_rate_is_parsed(tmp_path):
    soundfile.write(path := tmp_path / "a.aif", SAMPLES, 4000, format="AIFF")
    normalised, unnormalised = (
        bytes.fromhex("400afa00000000000000"),
        bytes.fromhex("401e00000fa000000000"),
    )
    assert normalised in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(normalised, unnormalised))
    with Recording(path) as audio:
        assert audio.rate_hz == 4000


@pytest.mark.parametrize(
    ("create_file", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("not audio, whatever its name"), "not readable as audio"),
        (os.mkfifo, "not a regular file"),
        (lambda path: soundfile.write(path, SAMPLES[:0], 2000), "no samples"),
        (lambda path: soundfile.write(path, SAMPLES, 800_000_000), "800000000 Hz"),
    ],
)
def test_unreadable_file_error_names_path_and_cause(tmp_path, create_file, cause):
    create_file(tmp_path / "bad.wav")
    with pytest.raises(AudioError, match=rf"bad\.wav: .*{cause}"):
        Recording(tmp_path / "bad.wav")


@pytest.mark.parametrize("channel_count", [1, 3])
def test_24_bit_samples_equal_libsndfile(tmp_path, channel_count):
    values = np.random.default_rng(1).integers(-(2**23), 2**23, (140_001, channel_count), np.int32)
    values[:2] = [[-(2**23)], [2**23 - 1]]
    soundfile.write(path := tmp_path / "a.wav", values << 8, 48_000, "PCM_24")
    expected = soundfile.read(path, dtype="float32", always_2d=True)[0]
    with Recording(path) as audio:
        np.testing.assert_array_equal(audio.read(), expected)
        for frame_count in range(1, 9):
            np.testing.assert_array_equal(
                audio.read(5, 5 + frame_count), expected[5:][:frame_count]
            )
        os.truncate(path, 1000)
        with pytest.raises(AudioError, match="frames are missing"):
            audio.read()


@pytest.mark.parametrize("removed_bytes", [0, 1, 30_000])
def test_long_flac_is_read_to_its_last_complete_block(tmp_path, removed_bytes):
    soundfile.write(path := tmp_path / "a.flac", np.tile(SAMPLES, (2, 1)), 8000)
    os.truncate(path, path.stat().st_size - removed_bytes)
    with Recording(path) as audio:
        assert audio.unfinished == bool(removed_bytes) == (audio.frames < 2 * len(SAMPLES))
        assert len(audio.read()) == audio.frames > 120_000
