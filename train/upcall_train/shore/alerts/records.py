"""An alert, and the notification that carries alerts to one destination."""

from dataclasses import dataclass
from enum import StrEnum


class AlertKind(StrEnum):
    DETECTION = "detection"
    TALLY = "tally"
    BACKLOG = "backlog"
    DAY_DETECTED = "day_detected"
    SILENT = "silent"
    DEAF = "deaf"
    ADRIFT = "adrift"
    TEST = "test"


@dataclass(frozen=True)
class Alert:
    """`buoy` and `label` are untrusted text, and `detail` never contains any."""

    kind: AlertKind
    buoy: str
    time_s: float
    label: str = ""
    detail: str = ""
    is_urgent: bool = False


@dataclass(frozen=True)
class Notification:
    """One e-mail or post, whose `uid` and `alerts` are the same at every attempt."""

    uid: str
    created_s: float
    alerts: dict[str, Alert]  # By the alert's uid.


class DeliveryError(Exception):
    """A failed attempt. The message contains no password and no webhook URL."""

    def __init__(self, message: str, retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s
