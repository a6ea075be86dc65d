"""The detection event, shared by every package."""

from dataclasses import dataclass
from datetime import datetime

TRACK_POINTS = 8  # Fixed by the message format. A test checks that the kernel agrees.


@dataclass(frozen=True, slots=True)
class Event:
    """One detected call. Times are seconds from the start of its stream or file.

    `snr_db` compares the call's power with the noise's, both within the event's band and span.
    `track` is the pitch in Hz at eight evenly spaced times from start to end, or empty.
    `channel` counts from 1. `level_db` is the mean power in the band and span, in `level_unit`.
    """

    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    label: str
    score: float
    snr_db: float
    track: tuple[float, ...] = ()
    file: str = ""
    channel: int = 1
    start_utc: datetime | None = None
    buoy: str = ""
    level_db: float | None = None
    level_unit: str = ""
    site: str = ""

    def __repr__(self) -> str:
        location = f" in {self.file}" if self.file else ""
        channel = f", channel {self.channel}" if self.channel != 1 else ""
        return (
            f"<Event {self.label} {self.start_s:.2f}-{self.end_s:.2f} s, "
            f"{self.low_hz:.0f}-{self.high_hz:.0f} Hz, score {self.score:.3f}{location}{channel}>"
        )
