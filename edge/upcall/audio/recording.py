"""Read one recording. A truncated file is read up to its last complete frame."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import soundfile
from numpy.typing import NDArray

from upcall.audio.harp import HarpChunk, read_flac_harp_chunk
from upcall.audio.header import DataChunkInfo, read_data_chunk_info
from upcall.errors import AudioError
from upcall_ext import kernels

MIN_RATE_HZ = 20
MAX_RATE_HZ = 1_000_000
MAX_CHANNELS = 256
_BLOCK_SAMPLES = 1 << 17
_UNKNOWN_FRAMES = 1 << 36  # More than a FLAC header can state.
# A seek into a FLAC file's last block may decode the whole file, so a long file's end is read from
# two blocks earlier.
_TAIL_FRAMES = 10_000
_UNCOMPRESSED_SUBTYPES = ("PCM_", "FLOAT", "DOUBLE", "ULAW", "ALAW")


class _SoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # Otherwise soundfile seeks around every read: slow in FLAC, and an error if truncated.
        return False


class _SampleStream(io.FileIO):
    """A view of a file in which offset 0 is the first sample."""

    def __init__(self, path: str, start: int) -> None:
        super().__init__(path)
        self._start = start
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return super().seek(offset + self._start * (whence == os.SEEK_SET), whence) - self._start

    def tell(self) -> int:
        return super().tell() - self._start


class Recording:
    """An open audio file. Error messages use `name`, by default the path.

    `unfinished` is true if its header and its contents differ in length. `verified_ns` is the
    `modified_ns` at which it was found complete: if that is unchanged, the check is not repeated.
    """

    def __init__(
        self, path: str | os.PathLike[str], name: str | None = None, verified_ns: int | None = None
    ) -> None:
        self._file = os.fspath(path)
        self.name = name or self._file
        self.unfinished = False
        self._samples: _SampleStream | None = None
        self._raw_file: io.FileIO | None = None
        self._int24_start: int | None = None  # The offset of packed little-endian samples.
        self._sound: Any = None
        self._position = 0
        try:
            self._open(verified_ns)
        except (OSError, soundfile.LibsndfileError, AudioError) as error:
            self.close()
            raise AudioError(f"{self.name}: {_describe_error(error)}") from error

    def _open(self, verified_ns: int | None) -> None:
        chunk_info, self.harp_chunk, self.modified_ns = _inspect_header(self._file)
        self._sound = _SoundFile(os.fsencode(self._file))
        self.rate_hz: int = (
            (self.harp_chunk and self.harp_chunk.parse_rate_hz())
            or (chunk_info and chunk_info.rate_hz)
            or self._sound.samplerate
        )
        self.channels: int = self._sound.channels
        if not MIN_RATE_HZ <= self.rate_hz <= MAX_RATE_HZ or self.channels > MAX_CHANNELS:
            raise AudioError(
                f"expected at most {MAX_CHANNELS} channels at {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz, "
                f"got {self.channels} at {self.rate_hz} Hz: repair the header"
            )
        self.subtype: str = self._sound.subtype
        if chunk_info and chunk_info.length != chunk_info.stated_length:
            self.unfinished = True
            if self.subtype.startswith(_UNCOMPRESSED_SUBTYPES):
                self._reopen_headerless(chunk_info)
        self.frames: int = self._sound.frames
        needs_check = chunk_info is None and self.modified_ns != verified_ns
        tail_frames = _TAIL_FRAMES if self.frames > 10 * _TAIL_FRAMES else 1
        if (
            needs_check
            and self.frames
            and not self._can_decode(self.frames - tail_frames, tail_frames)
        ):
            stated_frames, self.frames = self.frames, self._count_frames()
            self.unfinished = self.frames < stated_frames
        if not self.frames:
            raise AudioError("the file has no samples: remove it")
        if chunk_info and (self.subtype, chunk_info.order) == ("PCM_24", "little"):
            is_packed = chunk_info.length // (3 * self.channels) == self.frames
            self._int24_start = chunk_info.start if is_packed else None

    def _reopen_headerless(self, chunk_info: DataChunkInfo) -> None:
        endian = chunk_info.order.upper() if self._sound.endian == "FILE" else self._sound.endian
        self._sound.close()
        self._samples = _SampleStream(self._file, chunk_info.start)
        self._sound = _SoundFile(
            self._samples, "r", self.rate_hz, self.channels, self.subtype, endian, "RAW"
        )

    def _can_decode(self, frame: int, frame_count: int = 1) -> bool:
        if frame >= _UNKNOWN_FRAMES:
            return False
        try:
            self._read_into(frame, self._allocate_buffer(frame_count, np.int16))
        except AudioError:
            return False
        return True

    def _count_frames(self) -> int:
        """Find the length of a truncated compressed file by bisection."""
        low, high = 0, min(self.frames, _UNKNOWN_FRAMES)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if self._can_decode(middle) else (low, middle)
        return low

    @property
    def file(self) -> str:
        """`path` as text, which is faster to obtain."""
        return self._file

    @property
    def comment(self) -> str:
        return str(self._sound.comment)

    @property
    def path(self) -> Path:
        return Path(self._file)

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate_hz

    def read(self, start: int = 0, stop: int | None = None) -> NDArray[np.float32]:
        """Return frames `start` to `stop`, clamped to the file, as (frames, channels) in ±1."""
        start, stop = self._clamp_range(start, stop)
        samples = self._allocate_buffer(stop - start, np.float32)
        self._read_into(start, samples)
        return samples

    def read_blocks(self, start: int = 0, stop: int | None = None) -> Iterator[NDArray[Any]]:
        """Like `read`, in blocks that share one buffer. 16-bit audio stays int16, for speed."""
        start, stop = self._clamp_range(start, stop)
        block_frames = _BLOCK_SAMPLES // self.channels
        dtype = np.int16 if self.subtype == "PCM_16" else np.float32
        buffer = self._allocate_buffer(min(block_frames, stop - start), dtype)
        for block_start in range(start, stop, block_frames):
            block = buffer[: stop - block_start]
            self._read_into(block_start, block)
            yield block

    def _clamp_range(self, start: int, stop: int | None) -> tuple[int, int]:
        start = min(max(start, 0), self.frames)
        return start, self.frames if stop is None else min(max(stop, start), self.frames)

    def _allocate_buffer(self, frames: int, dtype: type) -> NDArray[Any]:
        return np.empty((frames, self.channels), dtype)

    def _read_into(self, start: int, samples: NDArray[Any]) -> None:
        if not len(samples):
            return
        if self._int24_start is not None:
            self._read_int24_into(self._int24_start + 3 * self.channels * start, samples)
            return
        try:
            if start != self._position:
                self._sound.seek(start)
            dtype = "int16" if samples.itemsize == 2 else "float32"
            self._position = start + self._sound.buffer_read_into(samples, dtype)
        except soundfile.LibsndfileError:
            self._position = -1
        if self._position != start + len(samples):
            if self._samples is None:  # A FLAC decoder is unusable after an error.
                with suppress(soundfile.LibsndfileError):
                    self._sound, self._position = _SoundFile(os.fsencode(self._file)), 0
            raise AudioError(f"{self.name}: some frames are corrupt: copy the file again")

    def _read_int24_into(self, offset: int, samples: NDArray[np.float32]) -> None:
        try:
            self._raw_file = self._raw_file or io.FileIO(self._file)
            for first in range(0, samples.size, _BLOCK_SAMPLES):
                block = samples.reshape(-1)[first : first + _BLOCK_SAMPLES]
                data = os.pread(self._raw_file.fileno(), 3 * len(block), offset + 3 * first)
                kernels.pcm.convert_int24(data, block)
        except (OSError, ValueError) as error:
            raise AudioError(
                f"{self.name}: some frames are missing: copy the file again"
            ) from error

    def close(self) -> None:
        for stream in (self._sound, self._samples, self._raw_file):
            if stream is not None:
                stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _inspect_header(path: str) -> tuple[DataChunkInfo | None, HarpChunk | None, int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # Opening a pipe must not hang.
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise AudioError("not a regular file: name a WAV, FLAC or AIFF file")
        if not status.st_size:
            raise AudioError("the file is empty: remove it")
        chunk_info = read_data_chunk_info(descriptor, status.st_size)
        harp_chunk = chunk_info.harp_chunk if chunk_info else read_flac_harp_chunk(descriptor)
        return chunk_info, harp_chunk, status.st_mtime_ns
    finally:
        os.close(descriptor)


def _describe_error(error: Exception) -> str:
    if isinstance(error, soundfile.LibsndfileError):
        return f"not readable as audio ({error.error_string.rstrip('. ')}): use WAV, FLAC or AIFF"
    return (isinstance(error, OSError) and error.strerror) or str(error)
