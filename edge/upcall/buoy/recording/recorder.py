"""Queue audio for a thread that records it, so that the audio loop never waits for the disk."""

import logging
import threading
from collections import deque
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from upcall.buoy.clock import ClockOffset
from upcall.buoy.log.records import Timestamp
from upcall.buoy.recording.writer import AudioBlock, RecordingWriter

MAX_QUEUED_BYTES = 8_000_000
_MAX_QUEUED_BLOCKS = 600
_RETRY_INTERVAL_S = 10  # Of audio, after a failed write.
_CLOSE_TIMEOUT_S = 5
_SLOW_DISK = "the disk is too slow"

_logger = logging.getLogger(__name__)


class Recorder:
    """Runs from construction until `close`.

    In a replay, `submit_audio` blocks while the queue is full. With live audio it never blocks:
    it drops audio until the queue has emptied.
    """

    def __init__(self, writer: RecordingWriter, *, is_replay: bool) -> None:
        self._writer, self._is_replay = writer, is_replay
        self._queue: deque[AudioBlock | ClockOffset | None] = deque()
        self._condition = threading.Condition()
        self._queued_bytes, self._is_overflowing = 0, False
        self._write_error = self._last_error = ""
        self._dropped_s = self._retry_s = 0.0
        self._thread = threading.Thread(target=self._run_thread, name="recorder", daemon=True)
        self._thread.start()

    @property
    def error(self) -> str:
        """Why audio is being dropped, or "" if it is not."""
        return _SLOW_DISK if self._is_overflowing else self._write_error

    def submit_audio(
        self, frames: NDArray[Any], rate_hz: int, start: Timestamp, end_uptime_s: float
    ) -> None:
        """The array is kept, so the caller must not reuse it."""
        block = AudioBlock(frames, rate_hz, start, end_uptime_s)
        with self._condition:
            if self._is_replay:
                self._condition.wait_for(lambda: not self._is_queue_full())
            self._is_overflowing = self._is_queue_full() or (
                self._is_overflowing and bool(self._queue)
            )
            if self._is_overflowing:
                self._count_dropped_block(block, _SLOW_DISK)
            else:
                self._queued_bytes += frames.nbytes
                self._append_item(block)

    def submit_clock_step(self, offset: ClockOffset) -> None:
        self._append_item(offset)

    def close(self) -> None:
        """Write what is queued. A live run does not wait for a disk that hangs."""
        self._append_item(None)
        self._thread.join(None if self._is_replay else _CLOSE_TIMEOUT_S)
        with self._condition:
            for item in self._queue:
                if isinstance(item, AudioBlock):
                    self._count_dropped_block(item, _SLOW_DISK)
        if self._dropped_s:
            _logger.warning("%.0f s were not recorded: %s", self._dropped_s, self._last_error)

    def _is_queue_full(self) -> bool:
        return self._queued_bytes >= MAX_QUEUED_BYTES or len(self._queue) >= _MAX_QUEUED_BLOCKS

    def _append_item(self, item: AudioBlock | ClockOffset | None) -> None:
        with self._condition:
            self._queue.append(item)
            self._condition.notify_all()

    def _count_dropped_block(self, block: AudioBlock, cause: str) -> None:
        with self._condition:
            self._dropped_s += len(block.frames) / block.rate_hz
            self._last_error = cause

    def _run_thread(self) -> None:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._queue)
                if isinstance(item := self._queue.popleft(), AudioBlock):
                    self._queued_bytes -= item.frames.nbytes
                self._condition.notify_all()
            if isinstance(item, AudioBlock):
                self._write_block(item)
                continue
            try:
                if item is None:
                    self._writer.close_file()
                else:
                    self._writer.apply_clock_step(item)
            except OSError as error:
                _logger.warning("A recording could not be closed or renamed: %s", error)
            if item is None:
                return

    def _write_block(self, block: AudioBlock) -> None:
        if not self._write_error or block.start.uptime_s >= self._retry_s:
            try:
                self._writer.write_block(block)
                self._write_error = ""
                return
            except OSError as error:
                self._write_error = error.strerror or str(error)
                self._retry_s = block.end_uptime_s + _RETRY_INTERVAL_S
                with suppress(OSError):
                    self._writer.close_file()
        self._count_dropped_block(block, self._write_error)
