"""Find the spans of a segment that were analysed, and join them into the effort file's rows."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from math import floor
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcall.audio import soundtrap
from upcall.detection.noise import NoiseMeter, PowerSum
from upcall.scan.planning import RecordingInfo, ScanSegment
from upcall.util.intervals import Span, merge_spans, subtract_spans
from upcall.util.utc import HOUR_S
from upcall_ext import kernels

# A segment with this padding sees every flat line and noise block that affects its effort.
MIN_PADDING_S = 3.0
_MIN_FLAT_S = 1.0


class EffortSpan(NamedTuple):
    """Analysed audio within one run of a file and one hour. Times are offsets in the file."""

    file: str
    channel: int
    start_s: float
    end_s: float
    starts_period: bool  # Whether it is the start of a run or an hour.
    noise: dict[str, PowerSum]  # For each class that was analysed.


class EffortRecorder:
    """Follows the samples of one channel of a segment, padding included."""

    def __init__(self, segment: ScanSegment, channel: int) -> None:
        self._segment, self._channel = segment, channel
        self._rate_hz = segment.sources[0].rate_hz
        self._position = segment.start - segment.before
        length = segment.stop + segment.after - self._position
        min_length = min(round(_MIN_FLAT_S * self._rate_hz), length)
        self._flat_runs = kernels.flat_runs.FlatRunFinder(min_length, self._position)
        self._unreadable_runs: list[tuple[int, int]] = []

    def feed(self, samples: NDArray[Any], has_read_errors: bool) -> None:
        self._flat_runs.feed(samples)
        if has_read_errors and np.isnan(samples).all():
            self._unreadable_runs.append((self._position, self._position + len(samples)))
        self._position += len(samples)

    def finish(self, meters: Mapping[str, NoiseMeter]) -> list[EffortSpan]:
        segment, rate_hz = self._segment, self._rate_hz
        invalid_runs = merge_spans([*self._flat_runs.finish(), *self._unreadable_runs])
        tone_runs = [
            (source.start_frame, source.start_frame + soundtrap.CALIBRATION_TONES_S * rate_hz)
            for source in segment.sources
            if soundtrap.is_soundtrap_recording(source.path)
        ]
        for start, stop in (*invalid_runs, *tone_runs):
            for meter in meters.values():
                meter.exclude_span(start / rate_hz, stop / rate_hz)
        spans, valid_runs = [], subtract_spans([(segment.start, segment.stop)], invalid_runs)
        for source in segment.sources:
            offset_s = source.start_frame / rate_hz
            for start_s, end_s, starts_period in _split_runs(source, valid_runs):
                noise = {
                    label: meter.sum_power(offset_s + start_s, offset_s + end_s)
                    for label, meter in meters.items()
                }
                spans.append(
                    EffortSpan(source.file, self._channel, start_s, end_s, starts_period, noise)
                )
        return spans


def _split_runs(
    source: RecordingInfo, valid_runs: Iterable[Span]
) -> Iterator[tuple[float, float, bool]]:
    """Yield the parts within `source` of ranges of its stream's frames, split at gaps and hours."""
    runs = source.timeline.runs
    for start, stop in valid_runs:
        first_s = max(start - source.start_frame, 0) / source.rate_hz
        last_s = min(stop - source.start_frame, source.frames) / source.rate_hz
        index = bisect_right(runs, first_s, key=attrgetter("end_s"))
        while first_s < last_s and index < len(runs) and (run := runs[index]).start_s < last_s:
            index += 1
            start_s, end_s = max(first_s, run.start_s), min(last_s, run.end_s)
            phase_s = source.hour_phase_s + run.elapsed_s - run.start_s
            hours = range(
                floor((start_s + phase_s) / HOUR_S) - 1, floor((end_s + phase_s) / HOUR_S) + 2
            )
            for hour in hours:
                hour_s, next_hour_s = (h * HOUR_S - phase_s for h in (hour, hour + 1))
                if (part_s := max(start_s, hour_s)) < (part_end_s := min(end_s, next_hour_s)):
                    yield part_s, part_end_s, part_s in (run.start_s, hour_s)


def join_spans(spans: Iterable[EffortSpan]) -> list[EffortSpan]:
    """Join the spans of one file that only a segment's end separates. Return them in time order."""
    joined: list[EffortSpan] = []
    for span in sorted(spans, key=attrgetter("channel", "start_s")):
        last = joined[-1] if joined and not span.starts_period else None
        if last and (last.channel, last.end_s) == (span.channel, span.start_s):
            noise = {label: power.add(span.noise[label]) for label, power in last.noise.items()}
            joined[-1] = last._replace(end_s=span.end_s, noise=noise)
        else:
            joined.append(span)
    return sorted(joined, key=attrgetter("start_s", "channel"))
