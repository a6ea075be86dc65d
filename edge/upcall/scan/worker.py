"""Scan the segments of a stream, on a local thread or a cluster's worker."""

import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcall.audio import Recording
from upcall.detection.detector import Detector
from upcall.errors import AudioError
from upcall.events.event import Event
from upcall.model.model import Model
from upcall.scan.clips import save_clips
from upcall.scan.effort import EffortRecorder, EffortSpan
from upcall.scan.planning import RecordingInfo, ScanSegment

_RECOVERY_BLOCK_FRAMES = 4096


@dataclass(frozen=True)
class ScanOptions:
    """Clips are written to `clips`, under their recording's path relative to `root`."""

    threshold: float | dict[str, float] | None
    channels: tuple[int, ...]
    clips: Path | None
    root: str


class SegmentResult(NamedTuple):
    events: list[Event]
    effort: list[EffortSpan]
    errors: dict[str, str]  # By file.


class ScanWorker:
    """Caches each thread's detectors between segments."""

    def __init__(self, model: Model, options: ScanOptions) -> None:
        self._model, self._options = model, options
        self._local = threading.local()
        self.cancelled = False

    def get_detector(self, rate_hz: int, channel: int = 1) -> Detector:
        cache: dict[tuple[int, int], Detector] = vars(self._local).setdefault("detectors", {})
        if (rate_hz, channel) not in cache:
            cache[rate_hz, channel] = Detector(
                self._model, rate_hz, self._options.threshold, quiet=True, measures_noise=True
            )
        return cache[rate_hz, channel]

    def scan_segments(self, segments: Iterable[ScanSegment]) -> list[SegmentResult]:
        return [self._scan_segment(segment) for segment in segments]

    def _scan_segment(self, segment: ScanSegment) -> SegmentResult:
        rate_hz, channels = segment.sources[0].rate_hz, segment.sources[0].channels
        requested_channels = self._options.channels or range(1, channels + 1)
        detectors = {channel: self.get_detector(rate_hz, channel) for channel in requested_channels}
        for detector in detectors.values():
            detector.reset(segment.start - segment.before)
        recorders = {channel: EffortRecorder(segment, channel) for channel in detectors}
        effort: list[EffortSpan] = []
        channel_events: list[tuple[Event, int]] = []
        errors: dict[str, str] = {}
        for block in _read_blocks(segment, errors):
            if self.cancelled:
                raise InterruptedError
            for channel, detector in detectors.items():
                samples = block[:, channel - 1]
                channel_events += [(event, channel) for event in detector.feed(samples)]
                recorders[channel].feed(samples, bool(errors))
        for channel, detector in detectors.items():
            channel_events += [(event, channel) for event in detector.finish()]
            effort += recorders[channel].finish(detector.noise_meters)
        events = _select_segment_events(segment, channel_events)
        if self._options.clips and events:
            save_clips(events, segment.sources, self._options.clips, self._options.root)
        return SegmentResult(events, effort, errors)


def _select_segment_events(
    segment: ScanSegment, channel_events: list[tuple[Event, int]]
) -> list[Event]:
    """Return the events that start outside the padding, timed relative to their own file."""
    rate_hz = segment.sources[0].rate_hz
    starts_s = [source.start_frame / rate_hz for source in segment.sources]
    channel_events.sort(key=lambda pair: (pair[0].start_s, pair[1], pair[0].label, pair[0].end_s))
    events = []
    for event, channel in channel_events:
        is_early = segment.before and event.start_s < segment.start / rate_hz
        is_late = segment.after and event.start_s >= segment.stop / rate_hz
        if not (is_early or is_late):
            index = max(bisect_right(starts_s, event.start_s) - 1, 0)
            events.append(
                replace(
                    event,
                    start_s=round(event.start_s - starts_s[index], 4),
                    end_s=round(event.end_s - starts_s[index], 4),
                    file=segment.sources[index].file,
                    channel=channel,
                )
            )
    return events


def _read_blocks(segment: ScanSegment, errors: dict[str, str]) -> Iterator[NDArray[Any]]:
    """Yield the segment's audio. Unreadable frames become NaN, which preserves later times."""
    for source in segment.sources:
        position = max(segment.start - segment.before - source.start_frame, 0)
        stop = min(segment.stop + segment.after - source.start_frame, source.frames)
        try:
            with source.open() as audio:
                while position < stop:
                    try:
                        for block in audio.read_blocks(position, stop):
                            position += len(block)
                            yield block
                    except AudioError as error:
                        errors.setdefault(source.file, str(error))
                        for block in _recover_blocks(audio, source, position, stop):
                            position += len(block)
                            yield block
        except AudioError as error:
            errors[source.file] = str(error)
            for block_start in range(position, stop, _RECOVERY_BLOCK_FRAMES):
                yield _make_nan_block(source, min(_RECOVERY_BLOCK_FRAMES, stop - block_start))


def _recover_blocks(
    audio: Recording, source: RecordingInfo, start: int, stop: int
) -> Iterator[NDArray[Any]]:
    """Read in aligned blocks, so that the same frames are lost under any segmentation."""
    stop = min(stop, start + 64 * _RECOVERY_BLOCK_FRAMES)
    for block_start in range(start - start % _RECOVERY_BLOCK_FRAMES, stop, _RECOVERY_BLOCK_FRAMES):
        try:
            block = audio.read(block_start, block_start + _RECOVERY_BLOCK_FRAMES)
        except AudioError:
            block = _make_nan_block(source, _RECOVERY_BLOCK_FRAMES)
        yield block[max(start - block_start, 0) : stop - block_start]


def _make_nan_block(source: RecordingInfo, frames: int) -> NDArray[np.float32]:
    return np.full((frames, source.channels), np.nan, np.float32)
