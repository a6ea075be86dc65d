"""Denoise one audio file into another, in constant memory."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from upcall.audio import Recording
from upcall.denoising.config import Denoiser
from upcall.denoising.offline import Spans, iterate_denoised_blocks
from upcall.errors import AudioError
from upcall.util.atomic_write import write_atomically
from upcall.util.output_guard import OutputKind, check_replaceable

# Float samples, because the output can be far below the input level or exceed full scale.
_FORMATS = {".wav": ("WAV", "FLOAT"), ".flac": ("FLAC", "PCM_24")}
_MAX_WAV_BYTES = 2**32 - 2**16
_SOFTWARE = "upcall denoise"
_DENOISED_OUTPUT = OutputKind(f"the output of `{_SOFTWARE}`", b".*?" + _SOFTWARE.encode())

_logger = logging.getLogger(__name__)


class KnownCalls(NamedTuple):
    spans: list[tuple[float, float]]  # Calls and unreviewed intervals.
    band_hz: tuple[float, float] | None


def denoise_file(
    source: Path,
    output: Path,
    denoiser: Denoiser,
    calls: Spans | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> None:
    """Write every channel of `source`, denoised, at its own rate and length."""
    if output.suffix.lower() not in _FORMATS:
        raise AudioError(f"{output}: name a .wav or .flac file to write")
    container, subtype = _FORMATS[output.suffix.lower()]
    with Recording(source) as recording:
        if output.exists() and output.samefile(source):
            raise AudioError(f"{output} is the recording itself: name another file to write")
        check_replaceable(output, _DENOISED_OUTPUT)
        shape, rate_hz = (recording.frames, recording.channels), recording.rate_hz
        if container == "WAV" and 4 * shape[0] * shape[1] > _MAX_WAV_BYTES:
            container = "RF64"
        clipped_count = 0
        try:
            with (
                write_atomically(output) as temporary_path,
                soundfile.SoundFile(
                    temporary_path, "w", round(rate_hz), shape[1], subtype, format=container
                ) as sink,
            ):
                sink.software = _SOFTWARE
                for block in iterate_denoised_blocks(
                    recording.read, shape, rate_hz, denoiser, calls, jobs, progress
                ):
                    if container == "FLAC":
                        clipped_count += int(np.count_nonzero(np.abs(block) > 1))
                    sink.write(np.nan_to_num(block))
        except soundfile.LibsndfileError as error:
            raise AudioError(f"{output} cannot be written: {error.error_string}") from error
    if clipped_count:
        _logger.warning(
            "%d samples exceed FLAC's full scale and are clipped: write a .wav to keep them.",
            clipped_count,
        )
