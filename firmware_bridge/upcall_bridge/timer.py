"""The timer behind every wait and timeout, which simulated devices run faster."""

import time
from typing import NamedTuple

_MIN_TIMEOUT_S = 0.2  # Allows for scheduling latency, which `speed` does not reduce.


class Timer(NamedTuple):
    speed: float = 1

    def scale_duration(self, duration_s: float) -> float:
        return duration_s / self.speed

    def compute_deadline(self, timeout_s: float) -> float:
        """Return the `time.monotonic` value at which a device's response times out."""
        return time.monotonic() + max(timeout_s / self.speed, min(timeout_s, _MIN_TIMEOUT_S))
