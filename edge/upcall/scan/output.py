"""Write a scan's events, to one file or to one for each recording, and its effort."""

import glob
import logging
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, nullcontext
from itertools import accumulate, groupby
from pathlib import Path

from upcall.audio import AUDIO_SUFFIXES
from upcall.errors import UpcallError
from upcall.events.effort_file import (
    EFFORT_OUTPUT,
    EFFORT_SUFFIX,
    get_effort_path,
    open_effort_file,
)
from upcall.events.event import Event
from upcall.events.writers import DETECTIONS_INFIX, FORMATS, choose_format, write_events
from upcall.scan.scan import Scan
from upcall.util.output_guard import check_replaceable

_logger = logging.getLogger(__name__)


def is_directory_output(output: str | None) -> bool:
    return bool(output and (output.endswith(os.sep) or Path(output).is_dir()))


def choose_scan_format(output: str | None, format: str | None) -> str:
    """Return the format to write. Call it first, to reject an invalid `output` before scanning."""
    if output and output.lower().endswith(AUDIO_SUFFIXES):
        raise UpcallError(f"{output} names a recording: give -o a name such as detections.csv")
    if output and output.lower().endswith(EFFORT_SUFFIX):
        raise UpcallError(f"{output} names an effort file: give -o a name such as detections.csv")
    check_replaceable(_get_effort_path(output), EFFORT_OUTPUT)
    return choose_format(None if is_directory_output(output) else output, format)


def write_scan(scan: Scan, output: str | None, format: str) -> int:
    """Run the scan into its output, and return the number of events."""
    if format == "audacity" and len(scan.sources) > 1 and not is_directory_output(output):
        raise UpcallError(
            "Audacity labels describe one recording: use -o DIR/ --format audacity for one file "
            "per recording, or --format raven"
        )
    checkpoint, effort_path = _get_checkpoint_path(output), _get_effort_path(output)
    try:
        with (
            open_effort_file(effort_path) if effort_path else nullcontext() as append_effort,
            closing(scan.events(checkpoint, append_effort)) as events,
        ):
            if output and is_directory_output(output):
                event_count = _write_per_recording(scan, events, Path(output), format)
            else:
                event_count = write_events(events, output, format, _compute_offsets_s(scan))
    except KeyboardInterrupt:
        if checkpoint is not None and checkpoint.exists():
            _logger.info("Stopped: run the same command to resume")
        raise
    # After a read error the checkpoint is kept, so that a rerun scans only the failed segments.
    if checkpoint is not None and checkpoint.exists() and not scan.has_read_errors:
        checkpoint.unlink()
        _remove_temporary_files(Path(output or ""))
        if effort_path:
            _remove_temporary_files(effort_path)
    return event_count


def _compute_offsets_s(scan: Scan) -> dict[str, float]:
    durations_s = ((s.frames + s.repeated_frames) / s.rate_hz for s in scan.sources)
    starts_s = accumulate(durations_s, initial=0.0)
    return dict(zip((source.file for source in scan.sources), starts_s, strict=False))


def _get_effort_path(output: str | None) -> Path | None:
    """Return None for standard output, a pipe or a device, which have no file beside them."""
    if (
        not output
        or not _get_checkpoint_path(output)
        or output.startswith(("/dev/fd/", "/dev/std"))
    ):
        return None
    return get_effort_path(output)


def _get_checkpoint_path(output: str | None) -> Path | None:
    if not output or output == "-":
        return None
    path = Path(output)
    if is_directory_output(output):
        return path / "scan.resume"
    if path.exists() and not path.is_file():
        return None
    path = path.resolve()
    return path.with_name(f"{path.name}.resume")


def _remove_temporary_files(output: Path) -> None:
    """Remove the partial outputs of runs that were killed."""
    output = output.resolve()
    pattern = f".{glob.escape(output.stem)}.[0-9]*.part{glob.escape(output.suffix)}"
    for temporary_path in output.parent.glob(pattern):
        temporary_path.unlink(missing_ok=True)


def _write_per_recording(scan: Scan, events: Iterator[Event], directory: Path, format: str) -> int:
    """DETECTIONS_INFIX in each file name distinguishes these files from manual labels."""
    names = {source.file: Path(source.get_relative_name(scan.root)) for source in scan.sources}
    stems = Counter(name.with_suffix("") for name in names.values())
    groups = groupby(events, lambda event: event.file)
    next_file, file_events = next(groups, (None, iter(())))
    event_count = 0
    for file, name in names.items():
        stem = name.with_suffix("") if stems[name.with_suffix("")] == 1 else name
        path = directory / f"{stem}{DETECTIONS_INFIX}{FORMATS[format]}"
        event_count += write_events(file_events if file == next_file else (), path, format)
        if file == next_file:
            next_file, file_events = next(groups, (None, iter(())))
    return event_count
