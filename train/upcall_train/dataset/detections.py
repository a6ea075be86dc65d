"""Read a detections file back into events."""

import csv
import io
import json
import math
import os
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from upcall.errors import LabelError
from upcall.events.event import Event
from upcall.events.serialization import COLUMNS, convert_to_event
from upcall.tables.cells import Row, decode_text
from upcall.util.table_output import unescape_csv_cell
from upcall.util.utc import parse_utc
from upcall_train.labels import UNNAMED, Label, LabelOptions
from upcall_train.labels.formats import read_label_bytes
from upcall_train.labels.label import DEFAULT_OPTIONS
from upcall_train.labels.recording_index import find_sibling_recording
from upcall_train.labels.recording_scope import RecordingScope
from upcall_train.labels.rows import parse_label_rows
from upcall_train.labels.table import LabelTable, prefix_errors, read_table

_HEADER = f"{','.join(COLUMNS)}\n".encode()


def read_detections(
    path: str | os.PathLike[str], options: LabelOptions = DEFAULT_OPTIONS
) -> list[Event]:
    """Read events from any format that upcall writes, or from a label table.

    A missing score is 1, and a missing band or SNR is NaN. A `file` that does not exist relative to
    the working directory is resolved relative to the table.
    """
    path = Path(path)
    with prefix_errors(path):
        with path.open("rb") as stream:
            first_line = stream.readline(1000)
        if first_line.lstrip(b"\xef\xbb\xbf ").startswith(b"{"):
            lines = enumerate(decode_text(read_label_bytes(path)).splitlines(), 1)
            events = [
                _parse_json_event(line_number, line) for line_number, line in lines if line.strip()
            ]
        elif (
            first_line == _HEADER
            and options == DEFAULT_OPTIONS
            and (native_events := _read_native_csv(path))
        ):
            events = native_events
        else:
            table = read_table(path, options)
            labelled_rows = parse_label_rows(table, RecordingScope(path), options)
            events = [_parse_row_event(table, row, label) for row, label, _ in labelled_rows]
    files = {name: _resolve_recording_path(name, path) for name in {event.file for event in events}}
    return [
        event if files[event.file] == event.file else replace(event, file=files[event.file])
        for event in events
    ]


def _read_native_csv(path: Path) -> list[Event] | None:
    """Fast path for an unmodified upcall CSV. Return None if the general parser is needed."""
    rows = islice(csv.reader(io.StringIO(decode_text(read_label_bytes(path)))), 1, None)
    try:
        events = [_convert_text_record(dict(zip(COLUMNS, row, strict=True))) for row in rows]
    except (ValueError, csv.Error):
        return None
    # A row with no label, such as a spreadsheet's total, was not written by upcall.
    is_native = all(
        event.label and 0 <= event.start_s <= event.end_s < math.inf for event in events
    )
    return events if is_native else None


def _resolve_recording_path(name: str, table: Path) -> str:
    if not name:
        return str(find_sibling_recording(table) or "")
    candidates = (name, str(table.parent / name))
    return next(filter(os.path.isfile, candidates), name)


def _convert_text_record(record: dict[str, Any]) -> Event:
    record["label"] = unescape_csv_cell(record["label"])
    record["buoy"] = unescape_csv_cell(record["buoy"])
    record["site"] = unescape_csv_cell(record["site"])
    return convert_to_event(record)


def _parse_row_event(table: LabelTable, row: Row, label: Label) -> Event:
    start_utc = table.get_text(row, "utc")
    try:
        start_time = parse_utc(start_utc) if start_utc else None
    except ValueError:
        raise LabelError(
            f"line {row.line}: start_utc is {start_utc!r}: write it as 2024-03-01T12:00:00Z"
        ) from None
    try:
        return convert_to_event(
            {
                "file": label.file,
                "start_s": label.start_s,
                "end_s": label.end_s,
                "low_hz": label.low_hz,
                "high_hz": label.high_hz,
                "label": label.label or UNNAMED,
                "score": table.get_number(row, "score"),
                "snr_db": table.get_number(row, "snr"),
                "channel": label.channel,
                "start_utc": start_time,
                "buoy": table.get_text(row, "buoy"),
                "track": table.get_text(row, "track").replace(",", "."),
                "level_db": table.get_number(row, "level"),
                "level_unit": table.get_text(row, "level_unit"),
                "site": table.get_text(row, "site"),
            }
        )
    except (LabelError, ValueError) as error:
        raise LabelError(f"line {row.line}: {error}") from None


def _parse_json_event(line_number: int, line: str) -> Event:
    try:
        record = json.loads(line)
        return convert_to_event(record | {"label": record.get("label") or UNNAMED})
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise LabelError(f"line {line_number} is not a detection in JSON: remove it") from error
