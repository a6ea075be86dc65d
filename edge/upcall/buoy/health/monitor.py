"""Schedule and build the log's health rows."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from upcall.buoy.health import system_metrics
from upcall.buoy.health.audio_levels import Levels, find_audio_faults
from upcall.buoy.log.clip_store import MIN_FREE_BYTES
from upcall.buoy.log.records import NO_FAULT, Fault, GapReason, Health, Timestamp

REPORT_INTERVAL_S = 300.0
_FIRST_REPORT_S = 5.0


class SystemHealth(NamedTuple):
    """What the supervisor's thread measures, so that the audio loop never touches the disk."""

    faults: Fault = NO_FAULT
    disk_free_mb: float | None = None
    memory_mb: float | None = None
    temperature_c: float | None = None


def measure_system_health(directory: Path, faults: Fault) -> SystemHealth:
    free_mb = system_metrics.read_disk_free_mb(directory)
    return SystemHealth(
        faults | (Fault.DISK_FULL if free_mb * 1e6 < MIN_FREE_BYTES else NO_FAULT),
        free_mb,
        system_metrics.read_memory_mb(),
        system_metrics.read_temperature_c(),
    )


class HealthMonitor:
    """Times are uptimes. `start_s` and `start_sample` are where the next row's span begins."""

    def __init__(self, now_s: float, system: SystemHealth) -> None:
        self.start_s, self.start_sample = now_s, 0
        self.due_s = now_s + _FIRST_REPORT_S
        self.last_rows: tuple[Health, ...] = ()
        self._run_start_s, self._system, self._faults = now_s, system, system.faults

    def update_system_health(self, system: SystemHealth) -> None:
        """A fault that clears before the next row is still reported in it."""
        self._system, self._faults = system, self._faults | system.faults

    def build_rows(
        self,
        at: Timestamp,
        duration_s: float,
        channel_levels: Sequence[Levels],
        gaps_s: Mapping[GapReason, float],
    ) -> tuple[Health, ...]:
        self.last_rows = tuple(
            Health(
                at=at,
                duration_s=duration_s,
                channel=channel,
                level_db=levels.level_db,
                peak_db=levels.peak_db,
                clipped_fraction=levels.clipped_fraction,
                flat_s=levels.flat_s,
                dropped_s=gaps_s.get(GapReason.DROPPED, 0.0),
                disk_free_mb=self._system.disk_free_mb,
                memory_mb=self._system.memory_mb,
                temperature_c=self._system.temperature_c,
                faults=self._faults | find_audio_faults(levels, gaps_s),
            )
            for channel, levels in enumerate(channel_levels or [Levels()], 1)
        )
        self._faults = self._system.faults
        return self.last_rows

    def start_span(self, now_s: float, sample: int) -> None:
        self.start_s, self.start_sample = now_s, sample
        # Early reports come sooner, so that a short run has health rows too.
        elapsed_s = now_s - self._run_start_s
        self.due_s = now_s + min(max(elapsed_s, _FIRST_REPORT_S), REPORT_INTERVAL_S)
