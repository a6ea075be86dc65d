"""Resample blocks of audio, and write them to files that each have no gap."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcall.audio.resampler import Resampler
from upcall.buoy.capture.base import AudioFormat
from upcall.buoy.clock import ClockOffset
from upcall.buoy.log.records import Timestamp
from upcall.buoy.recording.directory import RecordingDirectory
from upcall.buoy.recording.flac_file import FlacFile

MAX_FILE_S = 600
_MIN_FILES_PER_QUOTA = 10
_PASSBAND_FRACTION = 0.4  # Of the recording's rate. The stopband starts at 0.5.
_CUTOFF_FRACTION = 0.45
_MAX_SLEW_S = 0.02  # A larger difference between two blocks' times is a gap.
_MAX_SAMPLE_BYTES = 4  # FLAC's worst case, with its frame headers.
_BUFFERED_FRAMES = 2304  # The encoder's pending block, and an allowance for the file's header.


class AudioBlock(NamedTuple):
    """`frames` is int16 or float32, with one column per channel. Its times are those of the log."""

    frames: NDArray[Any]
    rate_hz: int
    start: Timestamp
    end_uptime_s: float

    def is_followed_by(self, block: "AudioBlock") -> bool:
        is_next = block.start.sample == self.start.sample + len(self.frames)
        return is_next and abs(block.start.uptime_s - self.end_uptime_s) <= _MAX_SLEW_S


class RecordingWriter:
    """Records at `rate_hz`, or at the source's rate if that is lower. Methods may raise OSError."""

    def __init__(self, directory: RecordingDirectory, rate_hz: int) -> None:
        self._directory, self._rate_hz = directory, rate_hz
        self._resamplers: list[Resampler] = []
        self._previous: AudioBlock | None = None
        self._next_frame = 0  # The index of the next output frame, counted from the run's start.
        self._open: tuple[FlacFile, Timestamp] | None = None

    def write_block(self, block: AudioBlock) -> None:
        previous, self._previous = self._previous, block
        self._rate_hz = min(self._rate_hz, block.rate_hz)
        if not previous or not previous.is_followed_by(block):
            self.close_file()
            self._restart_resamplers(block)
        frames = self._resample_frames(block.frames)
        first_frame = self._next_frame - len(frames)
        if len(frames):
            delay_s = first_frame / self._rate_hz - block.start.sample / block.rate_hz
            at = block.start
            start = Timestamp(at.utc_s + delay_s, at.uptime_s + delay_s, trusted=at.trusted)
            self._write_frames(frames, start)

    def apply_clock_step(self, offset: ClockOffset) -> None:
        self.close_file()
        if self._previous:
            self._directory.correct_names(offset, self._previous.end_uptime_s)

    def close_file(self) -> None:
        if self._open:
            (file, start), self._open = self._open, None
            try:
                file.close()
            finally:
                self._directory.add_closed_file(file.path, file.size_bytes, start)

    def _restart_resamplers(self, block: AudioBlock) -> None:
        rate_hz, self._next_frame = self._rate_hz, block.start.sample
        if rate_hz < block.rate_hz and not self._resamplers:
            band_hz = _PASSBAND_FRACTION * rate_hz, _CUTOFF_FRACTION * rate_hz
            channels = range(block.frames.shape[1])
            self._resamplers = [Resampler(block.rate_hz, rate_hz, *band_hz) for _ in channels]
        for resampler in self._resamplers:
            self._next_frame = resampler.reset(block.start.sample)

    def _resample_frames(self, frames: NDArray[Any]) -> NDArray[Any]:
        if frames.dtype != np.int16:
            frames = np.nan_to_num(frames.clip(-1, 1))
        if not self._resamplers:
            self._next_frame += len(frames)
            return frames
        pairs = zip(self._resamplers, frames.T, strict=True)
        frames = np.stack([each.feed(np.ascontiguousarray(samples)) for each, samples in pairs], 1)
        self._next_frame += len(frames)
        return frames[np.isnan(frames[:, 0]).sum() :]  # NaN until the filter has filled.

    def _write_frames(self, frames: NDArray[Any], start: Timestamp) -> None:
        directory, channels = self._directory, frames.shape[1]
        new_bytes = (len(frames) + _BUFFERED_FRAMES) * channels * _MAX_SAMPLE_BYTES
        if self._open:
            file = self._open[0]
            directory.free_space(file.path, file.size_bytes, new_bytes)
        else:
            path = directory.choose_path(start.utc_s)
            directory.free_space(path, 0, new_bytes)
            file = FlacFile(path, AudioFormat(self._rate_hz, channels, frames.dtype.name))
            self._open = file, start
        file.write_frames(frames)
        is_large = file.size_bytes >= directory.quota_bytes / _MIN_FILES_PER_QUOTA
        if is_large or file.frame_count >= MAX_FILE_S * self._rate_hz:
            self.close_file()
