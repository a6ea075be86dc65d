"""Collect the segments' effort, and convert it to rows one recording at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta

from upcall.events.effort_file import EffortRow
from upcall.events.levels import calibrate_level, get_level_unit
from upcall.model.model import Model
from upcall.scan.annotation import Annotator
from upcall.scan.effort import EffortSpan, join_spans
from upcall.scan.planning import RecordingInfo, ScanSegment

_BIT_DEPTHS = {
    "PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32, "FLOAT": 32, "DOUBLE": 64,
}  # fmt: skip


class EffortCollector:
    """Takes the segments in order, and holds the spans of one recording."""

    def __init__(
        self,
        annotator: Annotator,
        model: Model,
        thresholds: Mapping[str, float],
        on_effort: Callable[[Iterable[EffortRow]], object],
    ) -> None:
        self._annotator, self._model, self._thresholds = annotator, model, thresholds
        self._on_effort = on_effort
        self._source: RecordingInfo | None = None
        self._spans: list[EffortSpan] = []

    def add_segment(self, segment: ScanSegment, spans: Iterable[EffortSpan]) -> None:
        spans_by_file = defaultdict(list)
        for span in spans:
            spans_by_file[span.file].append(span)
        for source in segment.sources:
            if source.file in spans_by_file:
                if source is not self._source:
                    self.flush()
                self._source = source
                self._spans += spans_by_file[source.file]

    def flush(self) -> None:
        if self._source:
            self._on_effort(list(self._build_rows(self._source)))
        self._source, self._spans = None, []

    def _build_rows(self, source: RecordingInfo) -> Iterator[EffortRow]:
        for span in join_spans(self._spans):
            start_s, end_s = round(span.start_s, 4), round(span.end_s, 4)
            start_utc, site, calibration_db = self._annotator.find_metadata(span.file, span.start_s)
            for class_model in self._model.classes:
                if start_s == end_s or class_model.label not in span.noise:
                    continue
                noise_dbfs = span.noise[class_model.label].level_dbfs
                yield EffortRow(
                    file=span.file,
                    site=site,
                    channel=span.channel,
                    label=class_model.label,
                    start_s=start_s,
                    end_s=end_s,
                    start_utc=start_utc,
                    end_utc=start_utc and start_utc + timedelta(seconds=span.end_s - span.start_s),
                    effort_s=round(end_s - start_s, 4),
                    noise_db=None
                    if noise_dbfs is None
                    else calibrate_level(noise_dbfs, calibration_db),
                    level_unit=get_level_unit(calibration_db),
                    model=self._model.id,
                    species=class_model.species,
                    threshold=float(self._thresholds[class_model.label]),
                    rate_hz=source.rate_hz,
                    bit_depth=_BIT_DEPTHS.get(source.subtype),
                    channel_count=source.channels,
                    low_hz=float(class_model.profile.low_hz),
                    high_hz=float(class_model.profile.high_hz),
                )
