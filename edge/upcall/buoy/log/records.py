"""The records that the log holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntFlag, StrEnum

from upcall.events.event import Event


class GapReason(StrEnum):
    """Why a span of time was not analysed. The values are stored."""

    STARTING = "starting"
    DUTY_CYCLE = "duty cycle"
    NO_DEVICE = "no device"
    STALLED = "stalled"
    DROPPED = "dropped samples"
    FLAT_LINE = "flat line"
    STOPPED = "stopped"
    CRASHED = "crash or power loss"
    LOST = "log lost"
    WRONG_RATE = "wrong sample rate"


class Fault(IntFlag):
    """What went wrong during a health row's span or a heartbeat's period. The bits are stored."""

    NO_AUDIO = 1 << 0
    FLAT_LINE = 1 << 1
    CLIPPING = 1 << 2
    DROPPED_SAMPLES = 1 << 3
    DISK_FULL = 1 << 4
    LOG_CORRUPT = 1 << 5
    MODEL_FAILED = 1 << 6
    BAD_SETTINGS = 1 << 7
    DETECTION_FLOOD = 1 << 8
    LOG_ROLLED_BACK = 1 << 9
    DETECTIONS_LOST = 1 << 10
    WRONG_RATE = 1 << 11
    # Only the bridge sets these.
    STATE_COPIED = 1 << 12
    CONTROLLER_SILENT = 1 << 13
    OUTBOX_REPLACED = 1 << 14
    NOT_HEARING = 1 << 15

    def list_names(self) -> list[str]:
        return [name for fault, name in _FAULT_NAMES.items() if fault in self]


NO_FAULT = Fault(0)
_FAULT_NAMES = {  # Scripts read these in CSV and JSON output.
    Fault.NO_AUDIO: "no audio",
    Fault.FLAT_LINE: "flat line",
    Fault.CLIPPING: "clipping",
    Fault.DROPPED_SAMPLES: "dropped samples",
    Fault.DISK_FULL: "disk full",
    Fault.LOG_CORRUPT: "log damaged",
    Fault.MODEL_FAILED: "model failed",
    Fault.BAD_SETTINGS: "bad settings",
    Fault.DETECTION_FLOOD: "detection flood",
    Fault.LOG_ROLLED_BACK: "log rolled back",
    Fault.DETECTIONS_LOST: "detections lost",
    Fault.WRONG_RATE: "wrong sample rate",
    Fault.STATE_COPIED: "state copied",
    Fault.CONTROLLER_SILENT: "controller silent",
    Fault.OUTBOX_REPLACED: "outbox replaced",
    Fault.NOT_HEARING: "not hearing",
}


@dataclass(frozen=True, slots=True)
class Run:
    """One `upcall run`. A replay takes its times from the audio, and no clock corrects them."""

    source: str
    buoy: str = ""
    boot_id: str = ""
    rate_hz: float | None = None
    replay: bool = False


@dataclass(frozen=True, slots=True)
class Timestamp:
    """A moment by three clocks. Only `utc_s`, Unix time, can jump or be corrected.

    `uptime_s` counts from the boot, and `sample` counts the audio received in the run. The log
    assigns `run_key`, a random number that tells runs apart even if a restored log reuses ids.
    """

    utc_s: float
    uptime_s: float = 0.0
    sample: int = 0
    trusted: bool = False
    boot_id: str = ""
    run_key: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Clip:
    """The audio around a detection. `start_s` is on the same scale as the event's."""

    flac: bytes
    start_s: float


@dataclass(frozen=True, slots=True)
class Detection:
    """An event, whose times are seconds of its run's audio. The log assigns both ids.

    `clip` is for writing: `Log.clip` reads it back.
    """

    at: Timestamp
    event: Event
    model: str = ""
    id: int = 0
    clip: Clip | None = field(default=None, compare=False)
    run_id: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Effort:
    """A span that was analysed for the classes in `thresholds` or, if `gap` is set, was not.

    `noise_db` is each class's mean in-band power over all channels, in `level_unit`.
    """

    at: Timestamp
    duration_s: float
    gap: GapReason | None = None
    samples: int = 0
    model: str = ""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    noise_db: Mapping[str, float] = field(default_factory=dict)
    level_unit: str = ""

    @property
    def span(self) -> tuple[float, float]:
        return self.at.utc_s, self.at.utc_s + self.duration_s


@dataclass(frozen=True, slots=True)
class Health:
    """One channel and the system over a span. Levels are relative to full scale."""

    at: Timestamp
    duration_s: float
    channel: int = 1
    level_db: float | None = None
    peak_db: float | None = None
    clipped_fraction: float = 0.0
    flat_s: float = 0.0
    dropped_s: float = 0.0
    disk_free_mb: float | None = None
    memory_mb: float | None = None
    temperature_c: float | None = None
    faults: Fault = NO_FAULT
    id: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class ClockStep:
    """A new reading of the time, which corrects this boot's earlier rows."""

    at: Timestamp
    step_s: float


type Record = Run | Detection | Effort | Health | ClockStep
