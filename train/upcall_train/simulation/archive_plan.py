"""The sites of the simulated archive, and the recordings and calls of each day."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

START_UTC = datetime(2026, 3, 1, tzinfo=UTC)
DAY_COUNT = 30
RATE_HZ = 2000
RECORDING_S = 30
INTERVAL_S = 4 * 3600
LABELS = ("upcall", "sei", "fin")
PEAK_CALL_COUNT = 500
MIMIC = "mimic"  # A humpback's upsweep that resembles an up-call. It is not labelled.

_RECORDING_COUNT = 86_400 // INTERVAL_S
_CALL_STARTS_S = (6.0, 14.0, 22.0)
_PEAK_CALL_INTERVAL_S = 5
_SHIP_NOISE_DB = 15
# The calls of one class on each day that has any. 5 or more meets every default rule.
_DAILY_CALL_COUNTS = (1, 2, 5, 6)
_MIMIC_DAY_COUNT = 8
_NIGHT_WEIGHTS = (4, 4, 2, 1, 1, 1)  # For each recording of a UTC day, near 70 degrees west.


class Site(NamedTuple):
    """Days are indices from START_UTC. The first and the last always have effort."""

    name: str
    latitude: float
    longitude: float
    water_depth_m: int
    utc_offset_h: int = 0  # Of the times in the file names.
    missing_days: tuple[int, ...] = ()
    flat_days: tuple[int, ...] = ()
    noisy_days: tuple[int, ...] = ()
    peak_day: int | None = None  # Has one long recording, with PEAK_CALL_COUNT up-calls.


SITES = (
    Site("bank", 42.4, -70.3, 60, missing_days=(11, 12, 13), noisy_days=(4, 22), peak_day=17),
    Site("canyon", 40.3, -68.1, 300, flat_days=(20, 21), noisy_days=(8, 9, 26)),
    Site("shoals", 40.9, -69.9, 35, -5, missing_days=(6,), flat_days=(24,), noisy_days=(14, 15)),
)


class PlannedRecording(NamedTuple):
    start_utc: datetime
    duration_s: float
    noise_db: float  # Relative to an average day; -inf for flat audio.
    calls: list[tuple[str, float]]  # Label and start in s.


def plan_recordings(rng: Generator, site: Site) -> Iterator[PlannedRecording]:
    """Yield the recordings of `site` in order. Noisy days have no audible calls."""
    special_days = {*site.missing_days, *site.flat_days, *site.noisy_days, site.peak_day}
    ordinary_days = [day for day in range(DAY_COUNT) if day not in special_days]
    labels_by_day: list[list[str]] = [[] for _ in range(DAY_COUNT)]
    for label in LABELS:
        days = rng.choice(ordinary_days, len(_DAILY_CALL_COUNTS), replace=False).tolist()
        for day, call_count in zip(days, _DAILY_CALL_COUNTS, strict=True):
            labels_by_day[day] += [label] * call_count
    for day in rng.choice(ordinary_days, _MIMIC_DAY_COUNT, replace=False).tolist():
        labels_by_day[day] += [MIMIC] * 2 * (len(labels_by_day[day]) <= max(_DAILY_CALL_COUNTS))
    for day, labels in enumerate(labels_by_day):
        if day in site.missing_days:
            continue
        noise_db = rng.normal(0, 2) + _SHIP_NOISE_DB * (day in site.noisy_days)
        noise_db = -np.inf if day in site.flat_days else noise_db
        for index, calls in enumerate(_distribute_calls(rng, labels)):
            start_utc = START_UTC + timedelta(days=day, seconds=index * INTERVAL_S)
            duration_s = RECORDING_S
            if day == site.peak_day and index == 1:
                duration_s = _PEAK_CALL_INTERVAL_S * (PEAK_CALL_COUNT + 2)
                positions = np.arange(1, PEAK_CALL_COUNT + 1) + rng.uniform(0, 0.4, PEAK_CALL_COUNT)
                calls = [("upcall", _PEAK_CALL_INTERVAL_S * float(p)) for p in positions]
            yield PlannedRecording(start_utc, duration_s, noise_db, calls)


def _distribute_calls(rng: Generator, labels: list[str]) -> list[list[tuple[str, float]]]:
    """Return the calls of each recording of one day. None overlap, and most are at night."""
    weights = np.repeat(_NIGHT_WEIGHTS, len(_CALL_STARTS_S))
    slots = rng.choice(len(weights), len(labels), replace=False, p=weights / weights.sum())
    calls: list[list[tuple[str, float]]] = [[] for _ in range(_RECORDING_COUNT)]
    for slot, label in sorted(zip(slots, labels, strict=True)):
        index, position = divmod(slot, len(_CALL_STARTS_S))
        calls[index].append((label, _CALL_STARTS_S[position] + rng.uniform(0, 2)))
    return calls
