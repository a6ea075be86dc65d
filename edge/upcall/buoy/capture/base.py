"""The interface of an audio source."""

from collections.abc import Iterator
from typing import NamedTuple

from upcall.buoy.log.records import GapReason

IDLE_INTERVAL_S = 0.5
# Live audio is analysed in batches, because each wake-up starts with cold caches. The interval
# adds to every detection's latency, and must be well below the audio loop's STALL_TIMEOUT_S.
BATCH_INTERVAL_S = 3.0


class AudioFormat(NamedTuple):
    rate_hz: int
    channels: int
    dtype: str

    @property
    def frame_bytes(self) -> int:
        return self.channels * (2 if self.dtype == "int16" else 4)

    @property
    def bytes_per_s(self) -> int:
        return self.rate_hz * self.frame_bytes


class AudioSource:
    """Yields interleaved samples, the reasons for interruptions, and None while it waits.

    `format` is known before the first samples arrive. A replay is not paced by a clock.
    """

    name: str
    format: AudioFormat | None = None
    is_replay = False
    can_buffer = True  # Whether samples may be delayed for many seconds without being lost.
    is_delayed = False  # Whether the last item ends at an unknown time before it was yielded.
    is_stopping = False
    error = ""

    def __iter__(self) -> Iterator[bytes | GapReason | None]:
        raise NotImplementedError

    def load_libraries(self) -> None:
        """Load what capture needs. Called after the model loads, so their memory peaks differ."""

    def stop(self) -> None:
        """End the stream soon. Safe in a signal handler."""
        self.is_stopping = True
        self.flush_batch()

    def flush_batch(self) -> None:
        """Yield the current batch without waiting for the rest. Safe in a signal handler."""

    def set_paused(self, is_paused: bool) -> bool:
        """Stop or restart capture, for the duty cycle. Return False if capture cannot pause."""
        return False

    def close(self) -> None:
        """Release what the constructor opened."""
