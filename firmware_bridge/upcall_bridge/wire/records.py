"""The content of a message. Times are Unix seconds."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Self

from upcall.events.event import Event
from upcall_bridge.errors import MessageError
from upcall_bridge.wire.level_coding import decode_levels

NAME_BYTES = 32
LABEL_BYTES = 63
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def truncate_utf8(text: str, max_bytes: int) -> str:
    """Truncate `text` at a character boundary, and replace control characters."""
    return _CONTROLS.sub("?", text).encode(errors="replace")[:max_bytes].decode(errors="ignore")


class Address(NamedTuple):
    """A buoy's name and the random number of its outbox, which tells namesakes apart."""

    name: str
    number: int

    def __str__(self) -> str:
        return f"{self.name}@{self.number:06x}"

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(.+)@([0-9a-fA-F]{6})", text.strip())
        if not match:
            raise MessageError(
                f"{text!r} is not a buoy's address, such as north-1@3fa9c2: "
                "`upcall shore` and `upcall bridge` print it"
            )
        return cls(truncate_utf8(match[1], NAME_BYTES), int(match[2], 16))


class Outcome(IntEnum):
    """What became of the last command that was accepted."""

    NONE = 0
    DONE = 1
    FAILED = 2
    INTERRUPTED = 3


@dataclass(frozen=True)
class Tally:
    """Detections of one class that the budget could not carry. They remain in the buoy's log."""

    label: str
    count: int
    first_s: float
    last_s: float
    best_score: float


@dataclass(frozen=True)
class ClassStatus:
    """One class in a heartbeat. `threshold` is None if the class is no longer running.

    `noise_db` is the mean power in its band: in dB re 1 uPa if `is_calibrated`, or else in dBFS.
    """

    label: str
    threshold: float | None
    effort_s: float
    noise_db: float | None = None
    is_calibrated: bool = False


@dataclass(frozen=True)
class Heartbeat:
    """The buoy's state at `time_s`, and what it did in the `period_s` since its last heartbeat."""

    time_s: float
    period_s: float = 0
    effort_s: float = 0
    detections: int = 0
    waiting: int = 0
    noise_dbfs: float | None = None
    faults: int = 0
    model: int = 0
    threshold: float | None = None
    duty_percent: float = 100
    budget_units: int = 0
    spent_units: int = 0
    command_number: int = 0
    command_outcome: int = Outcome.NONE
    battery_v: float | None = None
    latitude_deg: float | None = None
    longitude_deg: float | None = None
    lost: int = 0  # Detections missing from the log or unreadable, in total.
    classes: tuple[ClassStatus, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """A coarse spectrogram around the detection with this `label`, `channel` and `start_s`.

    The grid starts `lead_s` before the detection. It spans `duration_s` and `low_hz` to `high_hz`
    in equal cells. A cell of level k > 0 is `floor_db + (k - 1) * step_db` or more above the
    background at its frequency.
    """

    label: str
    channel: int
    start_s: float
    lead_s: float
    duration_s: float
    low_hz: float
    high_hz: float
    floor_db: float
    step_db: float
    column_count: int
    row_count: int
    coded_levels: bytes

    def decode_grid(self) -> list[list[int]]:
        """Return `levels[row][column]`, from 0 to 3. Row 0 is the lowest frequency."""
        columns = decode_levels(self.coded_levels, self.column_count, self.row_count)
        return [list(row) for row in zip(*columns, strict=True)]


@dataclass(frozen=True)
class Message:
    """One transmission. The `start_s` and `end_s` of its detections are Unix seconds."""

    address: Address
    sequence: int
    detections: tuple[Event, ...] = ()
    tallies: tuple[Tally, ...] = ()
    heartbeat: Heartbeat | None = None
    clock_unset: bool = False
    instance: int = 0  # Random once the buoy has noticed that its state is a copy.
    evidence: Evidence | None = None
    is_version_1: bool = field(default=False, compare=False)
