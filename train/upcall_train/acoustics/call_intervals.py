"""Read the labelled call intervals and band of one recording, for `upcall denoise`."""

from contextlib import suppress
from dataclasses import replace
from math import inf
from pathlib import Path

from upcall.audio import Recording
from upcall.denoising.files import KnownCalls
from upcall.errors import LabelError
from upcall.util.intervals import merge_spans, subtract_spans
from upcall_train.acoustics.band_estimation import estimate_call_band
from upcall_train.acoustics.channels import select_channels
from upcall_train.dataset.loader import Dataset, LabelledRecording
from upcall_train.labels import NOISE, UNNAMED, Label, read_labels
from upcall_train.labels.discovery import DEFAULT_CALL_DURATION_S
from upcall_train.labels.recording_index import TABLE_SUFFIXES, RecordingIndex


def read_known_calls(source: Path, table: Path | None = None) -> KnownCalls | None:
    """Read from `table`, or else from label files next to `source`. None if none covers it."""
    index = RecordingIndex([source])
    sibling_tables = [
        path for path in sorted(source.parent.iterdir()) if path.suffix.lower() in TABLE_SUFFIXES
    ]
    # A CSV with the recording's name may be a recorder log or detections, so it is ignored.
    tables = [path for path in sibling_tables if path.stem.lower() == "labels"] or [
        path
        for path in sibling_tables
        if path.suffix.lower() == ".txt" and index.find_for_table(path)
    ]
    labels = [
        label
        for path in ([table] if table else tables)
        for label in _read_recording_labels(path, index, source)
    ]
    if not labels:
        if table:
            raise LabelError(f"{table} has no labels for {source.name}: omit --labels")
        return None

    calls = [label for label in labels if label.label != NOISE]
    spans = [(call.start_s, call.end_s) for call in calls]
    if span_tables := [path for path in sibling_tables if path.stem.lower() == "reviewed"]:
        rows = [*labels, *_read_recording_labels(span_tables[0], index, source)]
        reviewed = merge_spans((row.start_s, row.end_s) for row in rows)
        spans += subtract_spans([(0.0, inf)], reviewed)
    return KnownCalls(spans, _estimate_band_hz(source, calls))


def _estimate_band_hz(source: Path, calls: list[Label]) -> tuple[float, float] | None:
    with Recording(source) as audio:
        end_s = audio.duration_s
    calls = [replace(call, label=UNNAMED) for call in calls if call.end_s <= end_s]
    recording = LabelledRecording(
        source, audio.rate_hz, audio.channels, end_s, calls, [], [(0, end_s)]
    )
    return estimate_call_band(select_channels(Dataset([recording])), UNNAMED) if calls else None


def _read_recording_labels(table: Path, index: RecordingIndex, source: Path) -> list[Label]:
    rows, names = read_labels(table, usual_call_s=DEFAULT_CALL_DURATION_S), {""}
    for name in {row.file for row in rows} - names:
        with suppress(LabelError):  # The table's other recordings may be missing.
            if index.resolve_name(name, table).samefile(source):
                names.add(name)
    return [row for row in rows if row.file in names]
