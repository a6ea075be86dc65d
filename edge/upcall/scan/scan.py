"""Run a scan: find the files, plan and execute the segments, and collect the results."""

import logging
import os
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from datetime import tzinfo
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Self

from upcall.audio import Paths, find_audio
from upcall.audio.filename_time import parse_zone
from upcall.detection.detector import warn_of_skipped_classes
from upcall.errors import AudioError, UpcallError
from upcall.events.effort_file import EffortRow
from upcall.events.event import Event
from upcall.model.archive import ModelSources, list_model_sources, load_model
from upcall.model.catalog import DEFAULT_MODEL, resolve_model_path
from upcall.model.model import Model
from upcall.scan.annotation import Annotator, DeploymentsSource
from upcall.scan.clips import MARGIN_S
from upcall.scan.duplicates import find_duplicates, trim_overlaps
from upcall.scan.effort import MIN_PADDING_S
from upcall.scan.effort_rows import EffortCollector
from upcall.scan.local_executor import LocalExecutor
from upcall.scan.planning import (
    RecordingInfo,
    ScanSegment,
    batch_segments,
    join_contiguous_recordings,
    split_streams,
)
from upcall.scan.worker import ScanOptions, ScanWorker, SegmentResult
from upcall.util.extras import require_extra
from upcall.util.progress import Progress

if TYPE_CHECKING:
    from upcall.scan.checkpoint import ScanCheckpoint
    from upcall.scan.dask_executor import DaskExecutor

_HEADER_BATCH_SIZE = 200
# A segment's length, in multiples of the padding that is analysed twice at each boundary.
_MIN_SEGMENT_RATIO, _MAX_SEGMENT_RATIO = 20, 200
_MAX_SEGMENT_FRAMES = 1 << 28  # Bounds the interval between checkpoints at high sample rates.

_logger = logging.getLogger(__name__)


class Scan:
    """Detection over a set of recordings; see `detect`. The constructor reads only headers.

    `sources` lists the files to scan, in order. `problems` holds an error message for each file
    that could not be read completely. Unless `dated`, events get no `start_utc`. With
    `deduplicate`, audio that is present twice is scanned once.
    """

    def __init__(
        self,
        paths: Paths,
        model: ModelSources = DEFAULT_MODEL,
        threshold: float | Mapping[str, float] | None = None,
        jobs: int | None = None,
        channel: int | Iterable[int] | None = None,
        timezone: str | tzinfo | None = None,
        scheduler: str | None = None,
        clips: str | os.PathLike[str] | None = None,
        progress: bool = False,
        dated: bool = True,
        deduplicate: bool = True,
        deployments: DeploymentsSource = None,
    ) -> None:
        channels = tuple(sorted({channel} if isinstance(channel, int) else set(channel or ())))
        if min((1 if jobs is None else jobs, *channels)) < 1:
            raise UpcallError(f"jobs and channel must be at least 1, got {jobs} and {channel}")
        zone = parse_zone(timezone) if isinstance(timezone, str) else timezone
        self._annotator = Annotator(zone, deployments, dated)
        models = list_model_sources(model)
        self._model, self._progress = load_model(models), progress
        # The model's id would also identify a file, but it loads OpenSSL, which adds 10 % memory.
        keys = [
            source.id
            if isinstance(source, Model)
            else zlib.crc32(resolve_model_path(source).read_bytes())
            for source in models
        ]
        self._model_key = keys[0] if len(keys) == 1 else keys
        clips_directory = None if clips is None else Path(clips).absolute()
        files = [
            str(file) for file in find_audio(paths, [clips_directory] if clips_directory else [])
        ]
        working_directory = Path.cwd()
        named_paths = [(file, _make_absolute(working_directory, file)) for file in files]
        self.root = os.path.commonpath(
            {path.rpartition(os.sep)[0] or os.sep for _, path in named_paths}
        )
        thresholds = dict(threshold) if isinstance(threshold, Mapping) else threshold
        self._options = ScanOptions(thresholds, channels, clips_directory, self.root)
        self._worker = ScanWorker(self._model, self._options)
        self.problems: dict[str, str] = {}
        self.has_read_errors = False
        self._executor: LocalExecutor | DaskExecutor = LocalExecutor(self._worker, jobs)
        if scheduler is not None:
            with require_extra("cluster"):
                from upcall.scan import dask_executor

            self._executor = dask_executor.DaskExecutor(scheduler, self._model, self._options)
        try:
            sources = self._read_headers(named_paths)
            if deduplicate:
                duplicates = find_duplicates(sources, zone)
                sources = trim_overlaps([s for s in sources if s.file not in duplicates])
            self._streams = join_contiguous_recordings(self._annotator.add_sources(sources))
        except BaseException:
            self.close()
            raise
        self.sources = [source for stream in self._streams for source in stream]
        self.duration_s = sum(source.duration_s for source in self.sources)

    def _read_headers(self, named_paths: list[tuple[str, str]]) -> list[RecordingInfo]:
        sources = []
        batches = list(batched(named_paths, _HEADER_BATCH_SIZE, strict=False))
        with closing(Progress("Reading headers", len(named_paths), self._progress)) as progress:
            for files, results in zip(batches, self._executor.read_headers(batches), strict=True):
                for (file, _), result in zip(files, results, strict=True):
                    if isinstance(result, str):
                        self.problems[file] = result
                    elif error_message := self._find_incompatibility(result):
                        self.problems[file] = error_message
                    else:
                        sources.append(result)
                progress.advance(len(files))
        messages = list(self.problems.values())
        for message in messages if sources else messages[:-1]:
            _logger.warning("%s", message)
        if not sources:
            raise AudioError(messages[-1])
        for rate_hz in sorted({source.rate_hz for source in sources}):
            warn_of_skipped_classes(self._model, rate_hz)
        for source in (source for source in sources if source.unfinished):
            _logger.warning(
                "%s: header length is wrong; reading the %.1f s present",
                source.file,
                source.duration_s,
            )
        return sources

    def _find_incompatibility(self, source: RecordingInfo) -> str | None:
        if (max_channel := max(self._options.channels, default=1)) > source.channels:
            return f"{source.file}: no channel {max_channel}: give --channel 1 to {source.channels}"
        try:
            self._worker.get_detector(source.rate_hz)
        except AudioError as error:
            return f"{source.file}: {error}"
        return None

    def events(
        self,
        checkpoint_path: Path | None = None,
        on_effort: Callable[[Iterable[EffortRow]], object] | None = None,
    ) -> Generator[Event]:
        """Yield the events by file and then by time, independently of the number of jobs.

        Segments that an interrupted scan recorded in `checkpoint_path` are not scanned again.
        `on_effort` is given each recording's effort once that recording has been scanned.
        """
        with ExitStack() as stack:
            segment_s, checkpoint = self._choose_segment_s(), None
            batches = self._plan_batches(segment_s)
            if checkpoint_path is not None and (len(batches) > 1 or checkpoint_path.exists()):
                from upcall.scan.checkpoint import ScanCheckpoint

                options = self._options
                identity = (
                    self._model_key,
                    options.threshold,
                    options.channels,
                    options.clips,
                    options.root,
                )
                checkpoint = stack.enter_context(
                    closing(ScanCheckpoint(checkpoint_path, identity, segment_s))
                )
                if checkpoint.segment_s != segment_s:
                    batches = self._plan_batches(checkpoint.segment_s)
            results = stack.enter_context(closing(self._scan_batches(batches, checkpoint)))
            thresholds = self._model.resolve_thresholds(self._options.threshold)
            collector = on_effort and EffortCollector(
                self._annotator, self._model, thresholds, on_effort
            )
            for segment, result in results:
                if collector:
                    collector.add_segment(segment, result.effort)
                yield from map(self._annotator.annotate_event, result.events)
            if collector:
                collector.flush()

    def _get_padding_s(self) -> tuple[float, float]:
        margin_s = MARGIN_S if self._options.clips else 0.0
        before_s, after_s = self._model.memory_s + margin_s, self._model.latency_s + margin_s
        return max(before_s, MIN_PADDING_S), max(after_s, MIN_PADDING_S)

    def _choose_segment_s(self) -> float:
        padding_s, jobs = sum(self._get_padding_s()), self._executor.jobs
        rate_hz = max(source.rate_hz * source.channels for source in self.sources)
        per_job_s = self.duration_s / (4 * jobs) if jobs > 1 else self.duration_s
        preferred_s = min(per_job_s, _MAX_SEGMENT_FRAMES / rate_hz, _MAX_SEGMENT_RATIO * padding_s)
        return int(max(preferred_s, _MIN_SEGMENT_RATIO * padding_s)) + 1.0

    def _plan_batches(self, segment_s: float) -> list[list[ScanSegment]]:
        return list(
            batch_segments(
                split_streams(self._streams, segment_s, *self._get_padding_s()), segment_s
            )
        )

    def _scan_batches(
        self, batches: list[list[ScanSegment]], checkpoint: "ScanCheckpoint | None"
    ) -> Generator[tuple[ScanSegment, SegmentResult]]:
        segments = [segment for batch in batches for segment in batch]
        completed = [checkpoint is not None and segment in checkpoint for segment in segments]
        flags = iter(completed)
        remaining_batches = [
            remaining for batch in batches if (remaining := [s for s in batch if not next(flags)])
        ]
        remaining_s = sum(segment.duration_s for batch in remaining_batches for segment in batch)
        if any(completed):
            _logger.info(
                "Resuming: %.0f %% is already done", 100 - 100 * remaining_s / self.duration_s
            )
        elif checkpoint:
            _logger.info(
                "Restarting: the interrupted scan had different options or audio, or no effort"
            )
        with (
            closing(Progress("Searching", remaining_s, self._progress)) as progress,
            closing(self._executor.scan_segments(remaining_batches)) as results,
        ):
            segment_results: Iterator[SegmentResult] = (
                result for batch in results for result in batch
            )
            for segment, is_completed in zip(segments, completed, strict=True):
                stored = checkpoint.read_result(segment) if checkpoint else None
                if stored and is_completed:
                    yield segment, stored
                    continue
                result = next(segment_results)
                if stored:
                    result = result._replace(events=stored.events)
                errors = result.errors
                for file in (file for file in errors if file not in self.problems):
                    progress.clear()
                    _logger.warning("%s", errors[file])
                    self.problems[file], self.has_read_errors = errors[file], True
                if checkpoint is not None and not errors:
                    checkpoint.write_result(segment, result)
                progress.advance(segment.duration_s)
                yield segment, result

    def close(self) -> None:
        self._executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _make_absolute(working_directory: Path, file: str) -> str:
    path = os.path.join(working_directory, file)  # noqa: PTH118 - Faster than Path.
    if os.pardir not in file:
        return path
    directory, name = os.path.split(path)
    return os.path.join(os.path.realpath(directory), name)  # noqa: PTH118
