"""The bounded queue of records that wait to be written. The caller provides the locking."""

from collections.abc import Iterable
from dataclasses import replace

from upcall.buoy.log.records import ClockStep, Detection, Effort, GapReason, Record, Run

MAX_QUEUED_RECORDS = 10_000
MAX_QUEUED_CLIP_BYTES = 2_000_000
_BUSY_RECORDS = 150


def count_detections(records: Iterable[Record]) -> int:
    return sum(type(record) is Detection for record in records)


class RecordQueue:
    """Drops clips above MAX_QUEUED_CLIP_BYTES, if allowed, and records above MAX_QUEUED_RECORDS.

    Dropped detections are counted, and dropped effort becomes a gap of GapReason.LOST.
    """

    def __init__(self, *, may_drop_clips: bool) -> None:
        self.records: list[Record] = []
        self._may_drop_clips = may_drop_clips
        self._clip_bytes = self._dropped_count = 0

    @property
    def is_busy(self) -> bool:
        return len(self.records) > _BUSY_RECORDS or self._clip_bytes > MAX_QUEUED_CLIP_BYTES / 4

    def extend(self, records: list[Record]) -> None:
        if len(self.records) >= MAX_QUEUED_RECORDS:
            self._drop_records(records)
            return
        for record in records:
            if type(record) is Detection and (clip := record.clip):
                if self._may_drop_clips and self._clip_bytes > MAX_QUEUED_CLIP_BYTES:
                    record = replace(record, clip=None)
                else:
                    self._clip_bytes += len(clip.flac)
            self.records.append(record)

    def pop_all(self) -> tuple[list[Record], int]:
        """Return the queued records, and the count of detections dropped since the last call."""
        result = self.records, self._dropped_count
        self.records, self._clip_bytes, self._dropped_count = [], 0, 0
        return result

    def requeue(self, records: list[Record]) -> None:
        """Put back, at the front, records that could not be written."""
        self.records[:0] = records

    def _drop_records(self, records: list[Record]) -> None:
        self._dropped_count += count_detections(records)
        for record in records:
            if isinstance(record, Run | ClockStep):
                self.records.append(record)
            elif isinstance(record, Effort):
                last = self.records[-1]
                if isinstance(last, Effort) and last.gap is GapReason.LOST:
                    self.records.pop()
                else:
                    last = Effort(record.at, 0, GapReason.LOST)
                duration_s, samples = (
                    last.duration_s + record.duration_s,
                    last.samples + record.samples,
                )
                self.records.append(Effort(last.at, duration_s, GapReason.LOST, samples))
