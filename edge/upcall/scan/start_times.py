"""Explain which recordings of a scan get no UTC time, or not the one that the options imply."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta, tzinfo

from upcall.audio import Timeline
from upcall.audio.filename_time import convert_to_utc, find_ambiguous_offset
from upcall.scan.planning import RecordingInfo

_MAX_NAME_ERROR = timedelta(minutes=1)

_logger = logging.getLogger(__name__)


def log_start_time_notes(sources: Sequence[RecordingInfo], zone: tzinfo | None) -> None:
    """Log one line for each cause, and each warning about a recorder's metadata."""
    files_by_template = defaultdict(list)
    for source in sources:
        if source.timeline.warning:
            _logger.warning("%s", source.timeline.warning)
        if template := _choose_template(source.file, source.timeline, zone):
            files_by_template[template].append(source.file)
    for template, files in files_by_template.items():
        _logger.info(template, files[0] + (f" and {len(files) - 1} more" if files[1:] else ""))


def _choose_template(file: str, timeline: Timeline, zone: tzinfo | None) -> str | None:
    start, timestamp = timeline.start, timeline.name_timestamp
    if start is None:
        if zone is None or timeline.warning:
            return None
        return "No start_utc for %s: the name has no timestamp"
    if start.tzinfo:
        name_utc = timestamp and convert_to_utc(timestamp.time, zone)
        if name_utc and abs(name_utc - start) > _MAX_NAME_ERROR:
            return "--timezone is not applied to %s: the recorder's metadata states another zone"
        return None
    if zone is None:
        return "No start_utc for %s: the time in the name has no zone: give one with --timezone"
    if convert_to_utc(start, zone) is None:
        return (
            "No start_utc for %s: daylight saving makes the time ambiguous: "
            "give --timezone as an offset"
        )
    if find_ambiguous_offset(file):
        return (
            "The digits after the time in %s are read as an index: "
            "if they are a UTC offset, give it as --timezone"
        )
    return None
