"""Capture from a sound card that may appear late, disappear or stall."""

import atexit
import logging
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from typing import Any

from upcall.buoy.capture.alsa import lacks_16_bit_format
from upcall.buoy.capture.base import BATCH_INTERVAL_S, IDLE_INTERVAL_S, AudioFormat, AudioSource
from upcall.buoy.capture.interruptible_wait import InterruptibleWait
from upcall.buoy.log.records import GapReason
from upcall.buoy.settings import Settings
from upcall.errors import AudioError

_BLOCK_S = 0.25
_BUFFER_S = 1.0
_BATCH_S = BATCH_INTERVAL_S - 0.5  # The rest is for the driver's period and the poll interval.
_MAX_BATCH_BYTES = 1 << 19
_QUEUED_BLOCKS = 48
_STALL_TIMEOUT_S = 3.0
_RETRY_DELAYS_S = (0.5, 1, 2, 5, 10)
_logger = logging.getLogger(__name__)


def import_sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise AudioError("sound cards need PortAudio: sudo apt install libportaudio2") from error
    atexit.unregister(sounddevice._exit_handler)  # It would block indefinitely on a hung driver.
    return sounddevice


def list_input_names() -> list[str]:
    return [
        card["name"] for card in import_sounddevice().query_devices() if card["max_input_channels"]
    ]


class SoundCard(AudioSource):
    """A dedicated thread makes all driver calls, so a hung driver causes only a logged gap."""

    can_buffer = False

    def __init__(self, settings: Settings) -> None:
        self.name = settings.source
        self._settings = settings
        self._blocks: queue.Queue[bytes | GapReason] = queue.Queue(_QUEUED_BLOCKS)
        self._is_enabled = threading.Event()
        self._is_enabled.set()
        self._failure_count = 0
        self._batch_wait = InterruptibleWait()

    def flush_batch(self) -> None:
        self._batch_wait.interrupt()

    def load_libraries(self) -> None:
        self._sounddevice = import_sounddevice()

    def __iter__(self) -> Iterator[bytes | GapReason | None]:
        capture = threading.Thread(target=self._run_capture_thread, name="capture", daemon=True)
        capture.start()
        has_items = False
        while not self.is_stopping:
            is_flowing = has_items and self._is_enabled.is_set()
            is_flushed = self._batch_wait.wait(IDLE_INTERVAL_S + is_flowing * BATCH_INTERVAL_S)
            if has_items := not self._blocks.empty():
                yield from self._pop_batches(is_delayed=not is_flushed)
            elif capture.is_alive() or self.is_stopping:
                yield None
            else:
                raise AudioError(f"capture from {self.name!r} has failed")
        capture.join(IDLE_INTERVAL_S)
        yield from self._pop_batches(is_delayed=True)

    def _pop_batches(self, *, is_delayed: bool) -> Iterator[bytes | GapReason]:
        """Yield the queued items, with consecutive blocks of samples joined."""
        items: list[Any] = [self._blocks.get() for _ in range(self._blocks.qsize())]
        self.is_delayed = is_delayed or GapReason in map(type, items)
        for item_type, group in groupby(items, type):
            if item_type is bytes:
                yield b"".join(group)
            else:
                yield from group

    def _queue_item(self, item: bytes | GapReason, *, is_urgent: bool) -> None:
        self._blocks.put(item)
        if is_urgent or self._blocks.qsize() >= _QUEUED_BLOCKS // 2:
            self.flush_batch()

    def set_paused(self, is_paused: bool) -> bool:
        (self._is_enabled.clear if is_paused else self._is_enabled.set)()
        return True

    def _run_capture_thread(self) -> None:
        sounddevice = self._sounddevice
        while self._is_enabled.wait() and not self.is_stopping:
            try:
                if self._failure_count:  # PortAudio lists the devices only when it starts.
                    if sounddevice._initialized:
                        sounddevice._terminate()
                    sounddevice._initialize()
                with closing(self._open_stream()) as stream:
                    stream.start()
                    self._read_stream(stream)
            except (sounddevice.PortAudioError, ValueError) as error:
                self._report_failure(GapReason.NO_DEVICE, " ".join(str(error).split()))
            except TimeoutError:
                self._report_failure(GapReason.STALLED, f"no samples for {_STALL_TIMEOUT_S:g} s")

    def _open_stream(self) -> Any:
        settings = self._settings
        if self.name == "default" and self._sounddevice.default.device[0] < 0:
            raise ValueError("there is no default input")
        device = None if self.name == "default" else self.name
        dtype = self.format.dtype if self.format else settings.sample_format
        if not self.format and dtype == "int16":
            device_name = self._sounddevice.query_devices(device, "input")["name"]
            dtype = "int32" if lacks_16_bit_format(device_name) else dtype
        stream = self._sounddevice.RawInputStream(
            device=device,
            samplerate=self.format.rate_hz if self.format else settings.rate_hz,
            channels=settings.channels,
            dtype=dtype,
            latency=_BUFFER_S,
            dither_off=True,  # Dither would make a dead input look like quiet noise.
        )
        self.format = AudioFormat(round(stream.samplerate), settings.channels, dtype)
        return stream

    def _read_stream(self, stream: Any) -> None:
        """Read only what has arrived: PortAudio's blocking read has no timeout."""
        block_frames = round(stream.samplerate * _BLOCK_S)
        poll_interval_s = min(_BLOCK_S, max(stream.latency / 3, 0.005))
        received_s = time.monotonic()
        remaining_bytes = 0.0  # Until the batch is full. The first block gives the stream its time.
        while self._is_enabled.is_set() and not self.is_stopping:
            if frames := min(stream.read_available, block_frames):
                samples, overflowed = stream.read(frames)
                if overflowed:
                    self._queue_item(GapReason.DROPPED, is_urgent=False)
                block = bytes(samples)
                remaining_bytes -= len(block)
                is_batch_end = overflowed or remaining_bytes <= 0
                self._queue_item(block, is_urgent=is_batch_end)
                if is_batch_end:
                    bytes_per_s = len(block) / frames * stream.samplerate
                    remaining_bytes = min(_BATCH_S * bytes_per_s, _MAX_BATCH_BYTES)
                received_s, self._failure_count, self.error = time.monotonic(), 0, ""
            elif time.monotonic() - received_s > _STALL_TIMEOUT_S:
                raise TimeoutError
            if frames < block_frames:
                time.sleep(poll_interval_s)

    def _report_failure(self, gap: GapReason, error: str) -> None:
        if error != self.error:
            _logger.warning("Sound card %r: %s. Retrying.", self.name, error)
        self.error = error
        self._queue_item(gap, is_urgent=True)
        time.sleep(_RETRY_DELAYS_S[min(self._failure_count, len(_RETRY_DELAYS_S) - 1)])
        self._failure_count += 1
