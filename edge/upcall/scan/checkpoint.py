"""The checkpoint file, from which an interrupted scan resumes."""

import fcntl
import json
import os
import time
from pathlib import Path
from typing import Any

from upcall.detection.noise import PowerSum
from upcall.errors import UpcallError
from upcall.events.serialization import convert_to_event, convert_to_record
from upcall.scan.effort import EffortSpan
from upcall.scan.planning import ScanSegment
from upcall.scan.worker import SegmentResult
from upcall.util.format_version import check_format_version

VERSION = 2
_SYNC_INTERVAL_S = 10.0


class ScanCheckpoint:
    """A header line, then one line per completed segment with its key, events and effort.

    A key covers the options and the audio's metadata, so stale results are never reused.
    `segment_s` comes from the scan that created the file, because keys depend on segment bounds.
    A line of version 1 has no effort, so its segment is scanned again for that alone.
    """

    def __init__(self, path: Path, options: object, segment_s: float) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._options, self.segment_s = path, repr(options), segment_s
        self._offsets: dict[int, int] = {}  # Indexed by the hash of a key, to save memory.
        self._hour_phases_s: dict[int, list[float]] = {}  # By offset, for lines with effort.
        self._synced_s = time.monotonic()
        self._file = path.open("a+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise UpcallError(f"another scan is using {path}: wait, or choose another -o") from None
        except OSError:
            pass  # Some network file systems have no locks.
        try:
            self._read_index()
        except UpcallError:
            self.close()
            raise

    def _read_index(self) -> None:
        self._file.seek(0)
        if not (header_line := self._file.readline()).strip(b"\0"):
            self._file.truncate(0)
            self._append_line({"upcall_resume": VERSION, "piece_s": self.segment_s})
            return
        try:
            header = json.loads(header_line)
            check_format_version(header["upcall_resume"], VERSION, self._path)
            self.segment_s = max(float(header["piece_s"]), 1.0)
        except (ValueError, KeyError, TypeError):
            raise UpcallError(
                f"{self._path} is not a scan's checkpoint: move or delete it"
            ) from None
        position = len(header_line)
        for line in self._file:
            try:
                key, _, *effort = json.loads(line[: line.index(b"\n")])
                self._offsets[hash(key)] = position
                if effort:
                    self._hour_phases_s[position] = effort[0]["hour_phases_s"]
            except (ValueError, TypeError, LookupError):
                break  # The scan was killed while it wrote this line.
            position += len(line)
        self._file.truncate(position)

    def __len__(self) -> int:
        """Return the number of segments that earlier runs completed."""
        return len(self._offsets)

    def _build_key(self, segment: ScanSegment) -> str:
        sources = [
            (
                s.file,
                s.path,
                s.rate_hz,
                s.channels,
                s.frames,
                s.unfinished,
                s.modified_ns,
                s.start_frame,
            )
            for s in segment.sources
        ]
        extent = segment.start, segment.stop, segment.before, segment.after
        return repr((self._options, sources, extent))

    def _find_offset(self, segment: ScanSegment) -> int | None:
        return self._offsets.get(hash(self._build_key(segment))) if self._offsets else None

    def __contains__(self, segment: ScanSegment) -> bool:
        """Return whether the segment's events are stored, with effort split at the same hours."""
        stored_s = self._hour_phases_s.get(self._find_offset(segment) or 0)
        return stored_s == [source.hour_phase_s for source in segment.sources]

    def read_result(self, segment: ScanSegment) -> SegmentResult | None:
        if (offset := self._find_offset(segment)) is None:
            return None
        self._file.seek(offset)
        _, rows, *effort = json.loads(self._file.readline())
        spans = [_convert_to_span(record) for each in effort for record in each["spans"]]
        return SegmentResult(list(map(convert_to_event, rows)), spans, {})

    def write_result(self, segment: ScanSegment, result: SegmentResult) -> None:
        effort = {
            "hour_phases_s": [source.hour_phase_s for source in segment.sources],
            "spans": list(map(_convert_span_to_record, result.effort)),
        }
        rows = list(map(convert_to_record, result.events))
        self._append_line([self._build_key(segment), rows, effort])

    def _append_line(self, value: object) -> None:
        self._file.write(json.dumps(value).encode() + b"\n")
        self._file.flush()
        if time.monotonic() - self._synced_s > _SYNC_INTERVAL_S:
            os.fsync(self._file.fileno())
            self._synced_s = time.monotonic()

    def close(self) -> None:
        self._file.close()


def _convert_span_to_record(span: EffortSpan) -> dict[str, Any]:
    return {
        "file": span.file,
        "channel": span.channel,
        "start_s": span.start_s,
        "end_s": span.end_s,
        "starts_period": span.starts_period,
        "noise": {label: [power.total, power.column_count] for label, power in span.noise.items()},
    }


def _convert_to_span(record: dict[str, Any]) -> EffortSpan:
    return EffortSpan(
        file=record["file"],
        channel=record["channel"],
        start_s=record["start_s"],
        end_s=record["end_s"],
        starts_period=record["starts_period"],
        noise={label: PowerSum(*values) for label, values in record["noise"].items()},
    )
