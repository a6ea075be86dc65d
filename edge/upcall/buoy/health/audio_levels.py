"""Audio levels, and the faults that they show."""

from collections.abc import Mapping
from math import log10
from typing import TYPE_CHECKING, NamedTuple

from upcall.buoy.log.records import NO_FAULT, Fault, GapReason
from upcall_ext import kernels

if TYPE_CHECKING:
    from upcall_ext._level_meter import LevelMeter

_SILENCE_DB = -200.0
_CLIPPING_FRACTION = 0.001


class Levels(NamedTuple):
    level_db: float | None = None
    peak_db: float | None = None
    clipped_fraction: float = 0.0
    flat_s: float = 0.0


def create_level_meter(rate_hz: int) -> "LevelMeter":
    """Return a meter whose frames, and so whose shortest flat line, are one second."""
    return kernels.level_meter.LevelMeter(rate_hz)


def read_levels(meter: "LevelMeter", rate_hz: int) -> Levels:
    """Return what a meter has measured since it was last read."""
    power, peak, clipped_fraction, flat_samples = meter.pop_statistics()
    if power is None:
        return Levels(clipped_fraction=clipped_fraction)
    level_db, peak_db = (10 * log10(p) if p else _SILENCE_DB for p in (power, peak * peak))
    return Levels(level_db, peak_db, clipped_fraction, flat_samples / rate_hz)


def find_audio_faults(levels: Levels, gaps_s: Mapping[GapReason, float]) -> Fault:
    faults = NO_FAULT
    if GapReason.NO_DEVICE in gaps_s or GapReason.STALLED in gaps_s:
        faults |= Fault.NO_AUDIO
    if GapReason.DROPPED in gaps_s:
        faults |= Fault.DROPPED_SAMPLES
    if GapReason.WRONG_RATE in gaps_s:
        faults |= Fault.WRONG_RATE
    if levels.flat_s:
        faults |= Fault.FLAT_LINE
    if levels.clipped_fraction > _CLIPPING_FRACTION:
        faults |= Fault.CLIPPING
    return faults
