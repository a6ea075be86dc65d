"""Export the log's presence, effort and health as CSV, and its clips as files."""

import heapq
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Detection, GapReason
from upcall.events.event import Event
from upcall.presence import CallInterval, EffortInterval, PeriodSummary, compute_presence
from upcall.util.atomic_write import write_atomically
from upcall.util.output_guard import OutputKind
from upcall.util.table_output import Output, write_csv
from upcall.util.utc import DAY_S, format_unix_time

LOG_TABLE_OUTPUT = OutputKind("a table from `upcall log`", rb"start_utc,(analysed|duration)_s,")
_MAX_GAP_S = 400 * DAY_S  # Beyond this, the clock of one run or the other was wrong.
_SORT_WINDOW = 10_000  # Detections. Classes are never further apart than this in the log.

type Rows = Iterator[list[object]]


def write_table(rows: Rows, output: Output) -> None:
    rounded = ([round(c, 3) if isinstance(c, float) else c for c in row] for row in rows)
    write_csv(rounded, output, LOG_TABLE_OUTPUT)


def summarize_periods(
    log: Log, period_s: float, since_utc_s: float, until_utc_s: float
) -> list[PeriodSummary]:
    effort = (
        EffortInterval(
            max(row.span[0], since_utc_s),
            min(row.span[1], until_utc_s),
            (*row.thresholds,),
            row.gap,
        )
        for row in log.read_effort(since_utc_s, until_utc_s)
        if not (row.gap and row.duration_s > _MAX_GAP_S)
    )
    calls = (
        CallInterval(
            row.at.utc_s,
            row.at.utc_s + row.event.end_s - row.event.start_s,
            row.event.label,
            (row.run_id, row.event.channel),
        )
        for row in log.detections(0, since_utc_s, until_utc_s)
    )
    return compute_presence(effort, calls, period_s)


def build_presence_rows(log: Log, period_s: float, since_utc_s: float, until_utc_s: float) -> Rows:
    """A class's count is empty, not zero, where it was not analysed."""
    periods = summarize_periods(log, period_s, since_utc_s, until_utc_s)
    labels = sorted({label for p in periods for label in (*p.counts, *p.analysed_s_by_label)})
    reasons = [reason for reason in GapReason if any(reason in p.gaps_s for p in periods)]
    yield [
        "start_utc", "analysed_s", "detections", *(f"{label}_detections" for label in labels),
        *(f"{reason.replace(' ', '_')}_s" for reason in reasons),
        *(f"{label}_analysed_s" for label in labels),
    ]  # fmt: skip
    for period in periods:
        counts, analysed_s = period.counts, period.analysed_s_by_label
        yield [
            format_unix_time(period.start_utc_s),
            period.analysed_s,
            counts.total() if period.analysed_s or counts else None,
            *(counts[x] if x in analysed_s or x in counts else None for x in labels),
            *(period.gaps_s.get(reason, 0.0) for reason in reasons),
            *(analysed_s.get(label, 0.0) for label in labels),
        ]


def build_effort_rows(log: Log, since_utc_s: float, until_utc_s: float) -> Rows:
    yield [
        "start_utc", "duration_s", "gap", "model", "threshold", "time_trusted", "boot", "sample",
        "noise_db", "level_unit",
    ]  # fmt: skip
    for row in log.read_effort(since_utc_s, until_utc_s):
        yield [
            format_unix_time(row.at.utc_s), row.duration_s, row.gap, row.model,
            " ".join(f"{label}={value}" for label, value in row.thresholds.items()),
            int(row.at.trusted), row.at.boot_id, row.at.sample,
            " ".join(f"{label}={level:.1f}" for label, level in row.noise_db.items()),
            row.level_unit,
        ]  # fmt: skip


def build_health_rows(log: Log, since_utc_s: float, until_utc_s: float) -> Rows:
    yield [
        "start_utc", "duration_s", "channel", "level_db", "peak_db", "clipped_percent", "flat_s",
        "dropped_s", "disk_free_mb", "memory_mb", "temperature_c", "faults",
    ]  # fmt: skip
    for row in log.read_health(since_utc_s, until_utc_s):
        yield [
            format_unix_time(row.at.utc_s), row.duration_s, row.channel, row.level_db, row.peak_db,
            100 * row.clipped_fraction, row.flat_s, row.dropped_s, row.disk_free_mb,
            row.memory_mb, row.temperature_c, "; ".join(row.faults.list_names()),
        ]  # fmt: skip


def merge_classes_by_time(detections: Iterable[Detection]) -> Iterator[Detection]:
    """Interleave each run's classes by start. The log holds a class with more latency later."""
    for _, run in groupby(detections, lambda detection: detection.at.run_key):
        heap: list[tuple[float, int, Detection]] = []
        latest_s: defaultdict[str, float] = defaultdict(float)
        for index, detection in enumerate(run):
            label = detection.event.label
            latest_s[label] = max(latest_s[label], detection.event.start_s)
            # A key that never falls keeps one class in the order in which it was found.
            key_s = latest_s[label] if detection.at.run_key else index
            heapq.heappush(heap, (key_s, index, detection))
            if len(heap) > _SORT_WINDOW:
                yield heapq.heappop(heap)[2]
        yield from (detection for _, _, detection in sorted(heap))


def export_clips(log: Log, detections: Iterable[Detection], directory: Path) -> Iterator[Event]:
    """Save each clip that is still stored, and point its event's file and times into it."""
    directory.mkdir(parents=True, exist_ok=True)
    for detection in detections:
        event = detection.event
        if clip := log.clip(detection.id):
            # Ids repeat among buoys, so the name includes a checksum of the audio.
            path = directory / f"detection-{detection.id}-{zlib.crc32(clip.flac):08x}.flac"
            if not path.exists():
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(clip.flac)
            start_s, end_s = max(event.start_s - clip.start_s, 0), event.end_s - clip.start_s
            event = replace(event, file=str(path), start_s=start_s, end_s=end_s, channel=1)
        yield event
