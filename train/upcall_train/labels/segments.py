"""Find the recordings that cover an interval of clock time."""

import logging
from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from upcall.audio import Recording, read_timeline
from upcall.audio.filename_time import parse_filename_timestamp
from upcall.audio.timeline import Run
from upcall.errors import LabelError
from upcall.util.utc import DAY_S

# Labels are rounded, so one at a recording's first sample may precede it.
_START_TOLERANCE_S = 0.002
_ZONE_STEP_S = 900

_log = logging.getLogger(__name__)


class Segment(NamedTuple):
    """Continuous audio from `start_s` to `end_s` in Unix time, which begins `offset_s` into `path`.

    If `utc_offset_s` is None, the zone is unknown and the times are local times read as UTC.
    """

    start_s: float
    end_s: float
    path: Path
    offset_s: float
    utc_offset_s: int | None


def get_utc_offset_s(local_time: datetime, zone: tzinfo) -> int:
    """Return the offset of `zone` at `local_time`. Raise if daylight saving makes it ambiguous."""
    offset, other_offset = (local_time.replace(tzinfo=zone, fold=n).utcoffset() for n in (0, 1))
    if offset is None or offset != other_offset:
        raise LabelError(
            f"daylight saving repeats or skips {local_time:%Y-%m-%d %H:%M} in {zone}: "
            "give the zone as a fixed offset, such as -05:00"
        )
    return round(offset.total_seconds())


def read_segments(path: Path, zone: tzinfo | None, exists: bool = True) -> list[Segment]:
    """Return the segments of a recording, or none if its start time is unknown.

    `zone` applies if the recording states none. A missing recording is assumed to last a day.
    """
    if exists:
        with Recording(path) as audio:
            timeline = read_timeline(audio)
        if timeline.warning:
            _log.warning("%s", timeline.warning)
        start, runs, timestamp = timeline.start, timeline.runs, timeline.name_timestamp
    else:
        timestamp = parse_filename_timestamp(path)
        start, runs = timestamp.time if timestamp else None, (Run(0.0, DAY_S, 0.0),)
    if start is None:
        return []
    zone = start.tzinfo or zone
    utc_offset_s = get_utc_offset_s(start, zone) if zone else None
    start_s = start.replace(tzinfo=UTC).timestamp() - (utc_offset_s or 0)
    if start.tzinfo and timestamp and not timestamp.time.tzinfo:
        # The recorder's log is in UTC, but labels may follow the local time of the name.
        difference_s = timestamp.time.replace(tzinfo=UTC).timestamp() - start_s
        utc_offset_s = _ZONE_STEP_S * round(difference_s / _ZONE_STEP_S)
    return [
        Segment(
            start_s + run.elapsed_s,
            start_s + run.elapsed_s + (run.end_s - run.start_s),
            path,
            run.start_s,
            utc_offset_s,
        )
        for run in runs
    ]


class SegmentIndex:
    """Segments sorted by start time. A query takes logarithmic time."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        self.segments = sorted(segments, key=lambda segment: segment.start_s)
        self._starts_s = [segment.start_s for segment in self.segments]
        self._max_ends_s = list(accumulate((segment.end_s for segment in self.segments), max))

    def find_overlapping(self, start_s: float, end_s: float) -> list[Segment]:
        """Return the segments that overlap an interval, latest first."""
        index = bisect_right(self._starts_s, max(end_s - 1e-6, start_s + _START_TOLERANCE_S)) - 1
        segments = []
        while index >= 0 and self._max_ends_s[index] > start_s:
            if self.segments[index].end_s > start_s:
                segments.append(self.segments[index])
            index -= 1
        return segments
