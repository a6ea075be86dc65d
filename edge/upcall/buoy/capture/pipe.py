"""Read raw samples from a file descriptor."""

import fcntl
import os
import select
import stat
import time
from collections.abc import Iterator
from contextlib import suppress

from upcall.buoy.capture.base import BATCH_INTERVAL_S, IDLE_INTERVAL_S, AudioFormat, AudioSource
from upcall.buoy.capture.interruptible_wait import InterruptibleWait
from upcall.errors import AudioError

_PIPE_BYTES = 1 << 20
_READ_BYTES = _PIPE_BYTES // 2
# A pipe's capacity is counted in pages, and writes of some sizes fill only half of each.
_MAX_FILL_FRACTION = 1 / 3
_MAX_PACED_SPEED = 1.5  # Times real time. A faster writer is read without sleeping.
_ARRIVAL_INTERVAL_S = 10.0  # How often the arrival time of a write is observed.


class PipeSource(AudioSource):
    """Sleeps while audio that arrives in real time accumulates in the pipe."""

    name = ""

    def __init__(self, descriptor: int, audio_format: AudioFormat) -> None:
        self._descriptor, self._bytes_per_s = descriptor, audio_format.bytes_per_s
        self.format = audio_format
        self.is_replay = stat.S_ISREG(os.fstat(descriptor).st_mode)
        with suppress(OSError):  # The default 64 kB is under a second of audio.
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._interval_s = 0.0
        with suppress(OSError):  # A socket or a terminal has no known capacity.
            capacity_s = fcntl.fcntl(descriptor, fcntl.F_GETPIPE_SZ) / self._bytes_per_s
            self._interval_s = min(BATCH_INTERVAL_S, _MAX_FILL_FRACTION * capacity_s)
        self._batch_wait = InterruptibleWait()
        self._batch_wait.watch_hangup(descriptor)

    def flush_batch(self) -> None:
        self._batch_wait.interrupt()

    def __iter__(self) -> Iterator[bytes | None]:
        is_first, has_slept = True, False
        read_s: float | None = None  # None after a timeout: such a writer needs no batching.
        observed_s = time.monotonic()
        while has_slept or not self.is_stopping:  # Audio that accumulated is not discarded.
            if (data := self._read_available()) is None:
                read_s, has_slept = None, False
                yield None
                continue
            if not data:
                return
            if is_first:
                _check_not_header(data)
            is_first, self.is_delayed = False, has_slept
            # Only a read that waits for a write shows when audio arrives.
            is_observation_due = time.monotonic() - observed_s >= _ARRIVAL_INTERVAL_S
            if has_slept and is_observation_due and (next_write := self._read_available()):
                data, self.is_delayed = data + next_write, False
            previous_s, read_s = read_s or time.monotonic(), time.monotonic()
            if not self.is_delayed:
                observed_s = read_s
            yield data
            max_bytes = _MAX_PACED_SPEED * (read_s - previous_s) * self._bytes_per_s
            is_paced = len(data) < min(max_bytes, _READ_BYTES) and not self.is_replay
            if has_slept := bool(is_paced and self._interval_s and not self.is_stopping):
                self._batch_wait.wait(read_s + self._interval_s - time.monotonic())

    def _read_available(self) -> bytes | None:
        """Return None if nothing arrives within IDLE_INTERVAL_S, and no bytes at the end."""
        if select.select([self._descriptor], [], [], IDLE_INTERVAL_S)[0]:
            return os.read(self._descriptor, _READ_BYTES)
        return None


def _check_not_header(data: bytes) -> None:
    if data[:4] in (b"RIFF", b"RF64", b"fLaC", b"FORM"):
        raise AudioError(
            "standard input starts with an audio file's header: send raw samples "
            "(arecord -t raw), or give the file as --source"
        )
