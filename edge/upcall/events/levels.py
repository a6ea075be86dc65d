"""Sound levels: their units, their calibration and their mean."""

from collections.abc import Iterable
from dataclasses import replace
from math import log10

from upcall.events.event import Event

DBFS = "dBFS"  # Relative to a sample of 1.0, so a full-scale sine is at -3.01.
DB_RE_1_UPA = "dB re 1 uPa"
CALIBRATION_RANGE_DB = (100, 260)  # The valid levels of a sample of 1.0, in dB re 1 uPa.


def calibrate_level(level_dbfs: float, calibration_db: float | None) -> float:
    """Return the level to 0.1 dB. `calibration_db` is that of a sample of 1.0, in dB re 1 uPa."""
    # Adding 0.0 turns -0.0, which the log cannot store, into 0.0.
    return round(level_dbfs + (calibration_db or 0.0), 1) + 0.0


def get_level_unit(calibration_db: float | None) -> str:
    return DBFS if calibration_db is None else DB_RE_1_UPA


def calibrate_event(event: Event, calibration_db: float | None) -> Event:
    """Convert an event's level from dBFS, if it has one and there is a calibration."""
    if event.level_db is None or calibration_db is None:
        return event
    level_db = calibrate_level(event.level_db, calibration_db)
    return replace(event, level_db=level_db, level_unit=DB_RE_1_UPA)


def average_levels(levels: Iterable[tuple[float, float | None]]) -> float | None:
    """Return the mean power in dB of (weight, level in dB) pairs. A level of None is left out."""
    total_weight = energy = 0.0
    for weight, level_db in levels:
        if level_db is not None:
            total_weight += weight
            energy += weight * 10 ** (level_db / 10)
    return 10 * log10(energy / total_weight) if energy > 0 else None
