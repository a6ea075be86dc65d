"""Decode and save the FLAC clips of a buoy."""

import io
import zlib
from pathlib import Path

import soundfile

from upcall.errors import AudioError
from upcall.util.atomic_write import write_atomically
from upcall_train.results.source import Excerpt

_MAX_SAMPLE_COUNT = 20_000_000  # Silence compresses so well that a small clip could fill memory.


def decode_excerpt(flac: bytes, start_s: float) -> Excerpt:
    """`start_s` is the time of the first sample, relative to the detection's start."""
    try:
        with soundfile.SoundFile(io.BytesIO(flac)) as clip:
            if clip.channels != 1 or clip.frames > _MAX_SAMPLE_COUNT:
                raise AudioError(
                    f"A clip must have 1 channel and at most {_MAX_SAMPLE_COUNT} samples, "
                    f"got {clip.channels} and {clip.frames}"
                )
            return Excerpt(clip.read(dtype="float32"), clip.samplerate, start_s)
    except soundfile.LibsndfileError as error:
        raise AudioError("The buoy's clip of this detection is corrupt") from error


def save_clip(output_directory: Path, number: int, flac: bytes) -> str:
    """Return the file's relative path. Its checksum separates different buoys' clips."""
    name = f"clips/{number}-{zlib.crc32(flac):08x}.flac"
    with write_atomically(output_directory / name) as temporary_path:
        temporary_path.write_bytes(flac)
    return name
