"""Map offsets in a recording to clock times, from its name and its recorder's metadata."""

from bisect import bisect_right
from datetime import datetime, timedelta, tzinfo
from operator import attrgetter
from typing import NamedTuple

from upcall.audio import audiomoth, soundtrap
from upcall.audio.filename_time import FilenameTimestamp, convert_to_utc, parse_filename_timestamp
from upcall.audio.harp import HarpChunk
from upcall.audio.recording import Recording
from upcall.errors import AudioError

_HARP_TOLERANCE_S = 0.002  # The times in a HARP header are rounded to milliseconds.
_ROUNDING_S = 1e-4  # An event at the start of a run may be rounded to just before it.
_NAME_RESOLUTION = timedelta(seconds=1)


class Run(NamedTuple):
    """Continuous audio from `start_s` to `end_s` of a file, `elapsed_s` after the file's start."""

    start_s: float
    end_s: float
    elapsed_s: float


class Timeline(NamedTuple):
    """When a recording's samples were recorded. An offset counts only the samples in the file.

    `start` is naive if nothing states its zone, and None if nothing states a time. A file with
    gaps has several `runs`. `warning` describes metadata that could not be used.
    """

    start: datetime | None
    runs: tuple[Run, ...]
    name_timestamp: FilenameTimestamp | None = None
    warning: str | None = None

    def compute_elapsed_s(self, offset_s: float) -> float:
        """Return the clock time from the start to `offset_s`, including gaps."""
        index = bisect_right(self.runs, offset_s + _ROUNDING_S, key=attrgetter("start_s"))
        run = self.runs[max(index - 1, 0)]
        return run.elapsed_s + (offset_s - run.start_s)

    def find_offset_s(self, elapsed_s: float) -> float | None:
        """Invert `compute_elapsed_s`. Return None for a time at which nothing was recorded."""
        for run in self.runs:
            if 0 <= elapsed_s - run.elapsed_s < run.end_s - run.start_s:
                return run.start_s + (elapsed_s - run.elapsed_s)
        return None

    def compute_utc(self, offset_s: float = 0.0, zone: tzinfo | None = None) -> datetime | None:
        """Return the UTC time at `offset_s`, if it is known. `zone` applies to a naive `start`."""
        start_utc = self.start and convert_to_utc(self.start, zone)
        return start_utc and start_utc + timedelta(seconds=self.compute_elapsed_s(offset_s))


def read_timeline(audio: Recording) -> Timeline:
    """Read the times of an open recording. A zone in its name overrides all metadata."""
    timestamp = parse_filename_timestamp(audio.file)
    name_time = timestamp.time if timestamp else None
    timeline = Timeline(name_time, (Run(0.0, audio.duration_s, 0.0),), timestamp)
    if audio.harp_chunk:
        return _apply_harp_chunk(timeline, audio, audio.harp_chunk)
    if audio.file.lower().endswith(".x.flac"):
        return timeline._replace(
            warning=f"{audio.name}: the HARP header is missing, so times after a gap are wrong: "
            "convert the x.wav file with flac --keep-foreign-metadata"
        )
    if audiomoth.is_triggered(audio):
        timeline = _apply_gap_markers(timeline, audio)
    if timeline.start is None and timeline.warning:
        return timeline
    if name_time and name_time.tzinfo:
        return timeline
    if log_path := soundtrap.find_log(audio.file):
        return _apply_soundtrap_log(timeline, audio, log_path)
    comment_time = audiomoth.parse_comment_time(audio.comment)
    # An editor that splits a file copies the comment, so a different time in the name overrides it.
    if comment_time and (name_time is None or _match_clock_times(name_time, comment_time)):
        microsecond = name_time.microsecond if name_time else 0
        return timeline._replace(start=comment_time.replace(microsecond=microsecond))
    return timeline


def _match_clock_times(first: datetime, second: datetime) -> bool:
    return abs(first.replace(tzinfo=None) - second.replace(tzinfo=None)) < _NAME_RESOLUTION


def _apply_harp_chunk(timeline: Timeline, audio: Recording, chunk: HarpChunk) -> Timeline:
    try:
        starts = chunk.parse_starts(audio.frames)
    except ValueError as error:
        return timeline._replace(
            start=None, warning=f"{audio.name}: no start_utc: the HARP header is invalid: {error}"
        )
    header_time, runs = starts[0][1], list(timeline.runs)
    for frame, time in starts[1:]:
        start_s, elapsed_s = frame / audio.rate_hz, (time - header_time).total_seconds()
        if abs(runs[-1].elapsed_s + start_s - runs[-1].start_s - elapsed_s) > _HARP_TOLERANCE_S:
            runs[-1:] = runs[-1]._replace(end_s=start_s), Run(start_s, audio.duration_s, elapsed_s)
    start, warning = header_time, None
    if name_time := timeline.start:
        if _match_clock_times(name_time, header_time):
            start = header_time.replace(tzinfo=name_time.tzinfo)
        elif name_time.tzinfo:
            start = name_time
        else:
            warning = (
                f"{audio.name}: using the HARP header's start, {header_time}, "
                f"and not the name's, {name_time}"
            )
    return timeline._replace(start=start, runs=tuple(runs), warning=warning)


def _apply_gap_markers(timeline: Timeline, audio: Recording) -> Timeline:
    try:
        markers = audiomoth.find_gap_markers(audio)
    except AudioError:
        return timeline._replace(
            start=None, warning=f"{audio.name}: no start_utc: corrupt frames may hide gaps"
        )
    runs: list[Run] = []
    start, elapsed, rate_hz = 0, 0, audio.rate_hz
    for frame, replaced_frames in [*markers, (audio.frames, 0)]:
        if frame > start or not runs:
            runs.append(Run(start / rate_hz, frame / rate_hz, elapsed / rate_hz))
        elapsed += frame - start + replaced_frames
        start = frame + audiomoth.MARKER_FRAMES
    return timeline._replace(runs=tuple(runs))


def _apply_soundtrap_log(timeline: Timeline, audio: Recording, log_path: str) -> Timeline:
    try:
        return timeline._replace(start=soundtrap.read_log_start(log_path, timeline.start))
    except (OSError, ValueError) as error:
        return timeline._replace(
            warning=f"{audio.name}: its {soundtrap.LOG_SUFFIX} file is ignored: {error}"
        )
