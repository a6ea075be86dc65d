"""Convert clock times to recordings and offsets within them."""

import logging
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from upcall.errors import LabelError
from upcall_train.labels.clock_alignment import ClockAligner
from upcall_train.labels.clock_columns import ClockColumns, ClockSpan
from upcall_train.labels.label import LabelOptions
from upcall_train.labels.recording_scope import RecordingScope
from upcall_train.labels.segments import Segment, SegmentIndex, read_segments
from upcall_train.labels.table import LabelTable, format_line_numbers

_MAX_FILE_OVERLAP_S = 2.0  # Consecutive files overlap because their names have whole seconds.
_DECIMAL_COUNT = 5  # Unix time in float64 resolves 0.2 microseconds.

_log = logging.getLogger(__name__)


class _NoStartTimeError(LabelError):
    """Clock times cannot be located, because the recordings' start times are unknown."""


class FileSpan(NamedTuple):
    file: str
    start_s: float
    end_s: float


def locate_spans(
    table: LabelTable,
    spans: Sequence[ClockSpan],
    columns: ClockColumns,
    scope: RecordingScope,
    options: LabelOptions,
) -> list[list[FileSpan]] | None:
    """Return each span's parts in the recordings, longest first. Empty means outside all of them.

    Returns None if the times are not clock times after all.
    """
    try:
        segment_indexes, undated_paths = _build_segment_indexes(
            table, spans, columns, scope, options
        )
        aligner = ClockAligner(spans, segment_indexes, options, table.columns.layout)
    except _NoStartTimeError:
        if columns.may_be_elapsed:
            return None
        raise
    if columns.may_be_elapsed and not aligner.fits_any_span():
        return None
    alignment = aligner.choose_alignment()
    if alignment.shift_s:
        table.log_info(f"{alignment.shift_s / 3600:+g} h is added to fit the recordings' clock")
    format_name = cache(scope.format_name)
    placements, outside_lines = [], []
    for index, (span, segment_index) in enumerate(zip(spans, segment_indexes, strict=True)):
        start_s, end_s = aligner.get_interval(index, alignment)
        segments = segment_index.find_overlapping(start_s, end_s)
        if len(segments) > 1:
            _check_single_recorder(span, segments)
            segments.sort(key=lambda s: max(start_s, s.start_s) - min(end_s, s.end_s))
        elif not segments and (span.file or undated_paths):
            reason = f"and {undated_paths[0]} has no start time" if undated_paths else ""
            raise LabelError(
                f"line {span.line}: the time lies outside {span.file or 'every recording, '}"
                f"{reason}: correct the row, or the recording's name"
            )
        elif not segments:
            outside_lines.append(span.line)
        placements.append(
            [
                FileSpan(
                    span.file or format_name(segment.path),
                    _compute_offset_s(segment, start_s),
                    _compute_offset_s(segment, end_s),
                )
                for segment in segments
            ]
        )
    if outside_lines:
        _log.warning(
            "%s: %d of %d rows lie outside every recording and are skipped: %s",
            table.path, len(outside_lines), len(spans), format_line_numbers(outside_lines),
        )  # fmt: skip
    return placements


def _compute_offset_s(segment: Segment, time_s: float) -> float:
    clamped_s = min(max(time_s, segment.start_s), segment.end_s)
    return round(clamped_s - segment.start_s + segment.offset_s, _DECIMAL_COUNT)


def _check_single_recorder(span: ClockSpan, segments: list[Segment]) -> None:
    for later, earlier in pairwise(segments):
        shorter_s = min(later.end_s - later.start_s, earlier.end_s - earlier.start_s)
        if earlier.end_s - later.start_s > min(_MAX_FILE_OVERLAP_S, shorter_s / 2):
            raise LabelError(
                f"line {span.line}: the time lies in both {earlier.path} and {later.path}: "
                "add a file column, or put each recorder's audio and table in its own directory"
            )


def _build_segment_indexes(
    table: LabelTable,
    spans: Sequence[ClockSpan],
    columns: ClockColumns,
    scope: RecordingScope,
    options: LabelOptions,
) -> tuple[list[SegmentIndex], list[Path]]:
    """Return the segments in which each span may lie, and the recordings with no start time."""
    remedy = "name recordings by their start, as in 20240301_143000.wav"
    if table.has_field("date"):
        remedy += "; if the times count from each recording's start, pass --column date=none"
    segment_indexes_by_file = {}
    for file in dict.fromkeys(span.file for span in spans if span.file):
        path = scope.find_recording(file)
        listed_path = Path(file.replace("\\", "/"))
        segments = read_segments(path or listed_path, options.timezone, exists=bool(path))
        if not segments:
            raise _NoStartTimeError(
                f"the times are clock times, but {file} has no start time: {remedy}"
            )
        segment_indexes_by_file[file] = SegmentIndex(segments)
    unnamed_spans = [span for span in spans if not span.file]
    if not unnamed_spans:
        return [segment_indexes_by_file[span.file] for span in spans], []
    segments_by_path = {path: read_segments(path, options.timezone) for path in scope.paths}
    if not segments_by_path:
        raise _NoStartTimeError(
            "the times are clock times, and no recording is in the table's directory: "
            "pass the recordings' directory, and the table with --labels"
        )
    if not any(segments_by_path.values()):
        raise _NoStartTimeError(
            f"the times are clock times, but no recording has a start time: {remedy}"
        )
    if len(segments_by_path) > 1 and not all(span.start.date_text for span in unnamed_spans):
        raise LabelError(
            f"{table.get_name(columns.start) or columns.start} has times of day, but the table "
            "has no date or file: add such a column, or choose it with --column date=NAME"
        )
    segment_indexes_by_site = _split_by_site(
        {span.site for span in unnamed_spans}, segments_by_path
    )
    return (
        [
            segment_indexes_by_file[s.file] if s.file else segment_indexes_by_site[s.site]
            for s in spans
        ],
        [path for path, segments in segments_by_path.items() if not segments],
    )


def _split_by_site(
    sites: set[str], segments_by_path: dict[Path, list[Segment]]
) -> dict[str, SegmentIndex]:
    """Return, for each site, an index of the recordings whose paths contain its name."""
    all_paths = list(segments_by_path)
    words_by_path = {path: _split_words(str(path)) for path in all_paths if any(sites)}
    segment_indexes = {}
    for site in sites:
        site_words = _split_words(site)
        paths = [path for path, words in words_by_path.items() if site_words <= words]
        if len(sites) == 1:
            paths = paths or all_paths
        segment_indexes[site] = SegmentIndex(
            segment for path in paths for segment in segments_by_path[path]
        )
    return segment_indexes


def _split_words(text: str) -> set[str]:
    return set(re.findall(r"\d+|[^\W\d_]+", text.casefold()))
