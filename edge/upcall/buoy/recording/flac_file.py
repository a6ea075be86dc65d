"""A FLAC file that is valid after each write, so that a killed process leaves it readable."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from upcall.buoy.capture.base import AudioFormat

# libFLAC's level 2 of 8, the highest with blocks of 1152 frames and not 4096. The encoder holds
# one block in memory, which at a low rate is seconds of audio.
_COMPRESSION_LEVEL = 0.25
_SYNC_INTERVAL_S = 10
_BLOCK_SIZE_OFFSET = 8  # Of STREAMINFO's fields in the file: RFC 9639, section 8.2.
_FRAME_COUNT_OFFSET = 18  # The count is the low 36 bits of the 8 bytes here.
_FRAME_COUNT_BITS = 36


class FlacFile:
    """The file has a hidden name until it holds audio. Any method may raise OSError."""

    def __init__(self, path: Path, audio_format: AudioFormat) -> None:
        self.path, self.frame_count, self.size_bytes = path, 0, 0
        self._temporary_path: Path | None = path.with_name(".partial")
        self._sync_due_s = time.monotonic() + _SYNC_INTERVAL_S
        self._descriptor = os.open(self._temporary_path, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o666)
        try:
            self._sound = soundfile.SoundFile(
                self._descriptor,
                "w",
                audio_format.rate_hz,
                audio_format.channels,
                "PCM_16" if audio_format.dtype == "int16" else "PCM_24",
                format="FLAC",
                closefd=False,
                compression_level=_COMPRESSION_LEVEL,
            )
        except soundfile.LibsndfileError as error:
            os.close(self._descriptor)
            raise OSError(f"{path.name}: {error.error_string}") from error

    def write_frames(self, frames: NDArray[Any]) -> None:
        try:
            self._sound.write(np.ascontiguousarray(frames))
        except (soundfile.LibsndfileError, AssertionError) as error:  # The latter is a short write.
            raise OSError(f"{self.path.name} cannot be written: {error}") from error
        self.frame_count += len(frames)
        self.size_bytes = os.fstat(self._descriptor).st_size
        self._update_header()
        if time.monotonic() >= self._sync_due_s:
            os.fdatasync(self._descriptor)
            self._sync_due_s = time.monotonic() + _SYNC_INTERVAL_S

    def close(self) -> None:
        try:
            self._sound.close()
            self.size_bytes = os.fstat(self._descriptor).st_size
            if self.frame_count:
                self._rename_temporary_file()
            os.fdatasync(self._descriptor)
        except soundfile.LibsndfileError as error:
            raise OSError(f"{self.path.name}: {error.error_string}") from error
        finally:
            os.close(self._descriptor)

    def _update_header(self) -> None:
        """State the frames that are on disk. libFLAC states them only when it closes the file."""
        block_frames = int.from_bytes(os.pread(self._descriptor, 2, _BLOCK_SIZE_OFFSET))
        # libFLAC writes a block once it has the first frame of the next.
        if block_frames and (stored_count := (self.frame_count - 1) // block_frames * block_frames):
            fields = int.from_bytes(os.pread(self._descriptor, 8, _FRAME_COUNT_OFFSET))
            fields = fields >> _FRAME_COUNT_BITS << _FRAME_COUNT_BITS | stored_count
            os.pwrite(self._descriptor, fields.to_bytes(8), _FRAME_COUNT_OFFSET)
            self._rename_temporary_file()

    def _rename_temporary_file(self) -> None:
        if self._temporary_path:
            self._temporary_path.rename(self.path)
            self._temporary_path = None
