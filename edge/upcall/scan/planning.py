"""Concatenate contiguous recordings into streams, and split the streams into segments."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, date
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from upcall.audio import Recording, Timeline, read_timeline
from upcall.audio.comparison import compute_fingerprint
from upcall.audio.filename_time import FilenameTimestamp
from upcall.errors import AudioError

JOIN_TOLERANCE_S = 1.0  # File names have a resolution of one second.
_MIN_GAP_S = 0.02  # A smaller step in a file's clock is not a gap in its audio.
_FILE_COST_S = 10.0  # Opening a file takes about as long as scanning this much audio.


class RecordingInfo(NamedTuple):
    """A readable recording. `file` is its path as the user gave it; `path` is absolute.

    `frames` excludes the `repeated_frames` at its end, with which the next file begins.
    """

    file: str
    path: str
    rate_hz: int
    channels: int
    frames: int
    unfinished: bool
    modified_ns: int
    subtype: str
    timeline: Timeline
    fingerprint: int | None
    repeated_frames: int = 0
    start_frame: int = 0  # The index of its first frame in its stream.
    hour_phase_s: float = 0.0  # The time from the preceding UTC hour to its start.

    @property
    def duration_s(self) -> float:
        return self.frames / self.rate_hz

    @property
    def elapsed_s(self) -> float:
        """The clock time from its start to its end, including gaps."""
        last_run = self.timeline.runs[-1]
        return last_run.elapsed_s + self.duration_s - last_run.start_s

    @property
    def end_frame(self) -> int:
        return self.start_frame + self.frames

    def open(self) -> Recording:
        """Open the recording. Raises AudioError if it is shorter or its format has changed."""
        audio = Recording(self.path, self.file, None if self.unfinished else self.modified_ns)
        if (audio.rate_hz, audio.channels) != (self.rate_hz, self.channels) or (
            audio.frames < self.frames
        ):
            audio.close()
            raise AudioError(f"{self.file}: the file changed during the scan: scan it again")
        return audio

    def get_relative_name(self, root: str) -> str:
        """Return the path relative to `root`, the common parent directory of all recordings."""
        return os.path.relpath(self.path, root)


class ScanSegment(NamedTuple):
    """Frames `start` to `stop` of a stream, with `before` and `after` frames of padding."""

    sources: Sequence[RecordingInfo]
    start: int
    stop: int
    before: int
    after: int

    @property
    def duration_s(self) -> float:
        return (self.stop - self.start) / self.sources[0].rate_hz


type Stream = list[RecordingInfo]


def read_headers(files: Iterable[tuple[str, str]]) -> list[RecordingInfo | str]:
    """Return a RecordingInfo or an error message for each (name, absolute path)."""
    results: list[RecordingInfo | str] = []
    for file, path in files:
        try:
            with Recording(path, name=file) as audio:
                properties = audio.rate_hz, audio.channels, audio.frames, audio.unfinished
                contents = audio.subtype, read_timeline(audio), compute_fingerprint(audio)
                results.append(RecordingInfo(file, path, *properties, audio.modified_ns, *contents))
        except AudioError as error:
            results.append(str(error))
    return results


def list_successive_pairs(sources: Sequence[RecordingInfo]) -> list[tuple[int, int, float]]:
    """Return the indices of each two successive files of a recorder, and the gap between them.

    The gap is in seconds, and negative if the files overlap.
    """
    series: dict[object, list[tuple[float, int]]] = {}
    for index, source in enumerate(sources):
        if timestamp := source.timeline.name_timestamp:
            time = timestamp.time
            start_s = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
            series.setdefault(_get_recorder_key(source, timestamp), []).append((start_s, index))
    return [
        (index, next_index, next_s - start_s - sources[index].elapsed_s)
        for members in series.values()
        for (start_s, index), (next_s, next_index) in pairwise(sorted(members))
    ]


def join_contiguous_recordings(sources: Sequence[RecordingInfo]) -> list[Stream]:
    """Group the consecutive files of each recorder into streams, with no gaps between files."""
    successor_indices = {
        index: next_index
        for index, next_index, gap_s in list_successive_pairs(sources)
        if abs(gap_s) < min(JOIN_TOLERANCE_S, sources[index].duration_s / 4)
    }
    joined_indices = set(successor_indices.values())
    streams = []
    for index, source in enumerate(sources):
        if index not in joined_indices:
            streams.append(stream := [source])
            while (index := successor_indices.get(index, -1)) >= 0:
                stream.append(sources[index]._replace(start_frame=stream[-1].end_frame))
    return streams


def _get_recorder_key(source: RecordingInfo, timestamp: FilenameTimestamp) -> object:
    """Return a key shared by the files of one recorder."""
    directory = _strip_date_directories(source.path.rpartition(os.sep)[0], timestamp.time.date())
    return directory, timestamp.remainder.lower(), source.rate_hz, source.channels


@lru_cache(maxsize=64)
def _strip_date_directories(directory: str, day: date) -> str:
    """Remove the last components of `directory` that are named for `day`, such as 2024/03/01."""
    digits = f"{day.year}{day.month:02}{day.day:02}"
    names = directory.split(os.sep)  # noqa: PTH206
    while len(names[-1]) > 1 and re.sub("[-_]", "", names[-1]) in digits:
        names.pop()
    return "/".join(names)


def _list_continuous_ranges(stream: Stream) -> list[tuple[int, int]]:
    """Return the (start, stop) frames of the audio between the gaps within a stream's files."""
    ranges, start = [], 0
    for source in stream:
        runs, rate_hz = source.timeline.runs, source.rate_hz
        for run, next_run in pairwise(runs):
            gap_s = next_run.elapsed_s - run.elapsed_s - (run.end_s - run.start_s)
            if abs(gap_s) >= _MIN_GAP_S or next_run.start_s > run.end_s:
                ranges.append((start, source.start_frame + round(run.end_s * rate_hz)))
                start = source.start_frame + round(next_run.start_s * rate_hz)
        if (stop := round(runs[-1].end_s * rate_hz)) < source.frames:
            ranges.append((start, source.start_frame + stop))
            start = source.end_frame
    ranges.append((start, stream[-1].end_frame))
    return [(start, stop) for start, stop in ranges if start < stop]


def split_streams(
    streams: Iterable[Stream], segment_s: float, before_s: float, after_s: float
) -> Iterator[ScanSegment]:
    """Split at every gap, and into segments of at most `segment_s`. Padding spans no gap."""
    for stream in streams:
        rate_hz = stream[0].rate_hz
        length = max(round(segment_s * rate_hz), 1)
        if len(stream) == 1 and len(stream[0].timeline.runs) == 1 and stream[0].frames <= length:
            yield ScanSegment(stream, 0, stream[0].frames, 0, 0)  # A fast path for short files.
            continue
        start_frames = [source.start_frame for source in stream]
        for first, end in _list_continuous_ranges(stream):
            for start in range(first, end, length):
                stop = min(start + length, end)
                before = min(int(before_s * rate_hz) + 1, start - first)
                after = min(int(after_s * rate_hz) + 1, end - stop)
                low = bisect_right(start_frames, start - before)
                high = bisect_right(start_frames, stop + after - 1)
                yield ScanSegment(stream[low - 1 : high], start, stop, before, after)


def batch_segments(segments: Iterable[ScanSegment], batch_s: float) -> Iterator[list[ScanSegment]]:
    """Group short segments into batches of `batch_s`, to amortise the scheduling overhead."""
    batch: list[ScanSegment] = []
    total_s = 0.0
    for segment in segments:
        batch.append(segment)
        total_s += segment.duration_s + _FILE_COST_S * len(segment.sources)
        if total_s >= batch_s:
            yield batch
            batch, total_s = [], 0.0
    if batch:
        yield batch
