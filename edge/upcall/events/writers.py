"""Write events as CSV, Raven, Audacity or JSON Lines."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TextIO

from upcall.errors import UpcallError
from upcall.events.event import Event
from upcall.events.serialization import COLUMNS, VERSION_1_COLUMNS, convert_to_rounded_record
from upcall.util.output_guard import OutputKind, check_replaceable
from upcall.util.table_output import (
    Output,
    escape_csv_cell,
    escape_csv_path,
    open_output,
    remove_line_breaks,
)

FORMATS = {"csv": ".csv", "raven": ".selections.txt", "audacity": ".txt", "jsonl": ".jsonl"}
DETECTIONS_INFIX = ".upcall"  # Marks per-recording detection files, as opposed to manual labels.

_RAVEN_COLUMNS = (
    "Selection", "View", "Channel", "Begin Time (s)", "End Time (s)", "Low Freq (Hz)",
    "High Freq (Hz)", "Begin File", "Begin Path", "File Offset (s)", "Annotation", "Score",
    "SNR (dB)", "Start UTC", "Buoy", "Track",
)  # fmt: skip
_SUFFIXES = {
    "": "csv", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".tsv": "raven",
    ".raven": "raven", ".txt": "audacity",
}  # fmt: skip
# An Audacity file has no header. Only its rounding distinguishes it from manual labels.
_AUDACITY_PATTERN = r"(?:\d+\.\d{4}00\t){2}[^\n]*\n\\(?:\t-?\d+\.\d00000){2}\n"
DETECTIONS_OUTPUT = OutputKind(
    "a file of detections",
    "|".join(
        (
            rf"(?:{','.join(COLUMNS)}|{','.join(VERSION_1_COLUMNS)})\r?\n",
            re.escape("\t".join(_RAVEN_COLUMNS)) + r"\r?\n",
            r'\{"file": "[^\n]*"snr_db": [^\n]*"track": ',
            _AUDACITY_PATTERN,
        )
    ).encode(),
)


def infer_format(output: Output, format: str | None = None) -> str:
    """Return `format`, or the one that the name implies."""
    if format is None:
        path = Path(os.fspath(output or "").lower())
        format = _SUFFIXES.get(path.suffix)
        if format == "audacity" and ("selections" in path.name or "raven" in path.name):
            format = "raven"
    if format not in FORMATS:
        choices = ", ".join(f"{name} ({suffix})" for name, suffix in FORMATS.items())
        raise UpcallError(f"{output}: unknown format: use an extension or --format for {choices}")
    return format


def choose_format(output: Output, format: str | None = None) -> str:
    """Return the format to write. Raises if `output` exists and is not a detections file."""
    check_replaceable(output, DETECTIONS_OUTPUT)
    return infer_format(output, format)


def write_events(
    events: Iterable[Event],
    output: Output = None,
    format: str | None = None,
    offsets_s: Mapping[str, float] | None = None,
) -> int:
    """Write events incrementally, and return their count.

    Raven times are cumulative across files: `offsets_s` gives the duration before each file.
    """
    format = choose_format(output, format)
    count = 0
    with open_output(output, DETECTIONS_OUTPUT) as stream:
        if format == "raven":
            write_event = _start_raven(stream, {} if offsets_s is None else offsets_s)
        else:
            starters = {"csv": _start_csv, "audacity": _start_audacity, "jsonl": _start_json_lines}
            write_event = starters[format](stream)
        for count, event in enumerate(events, 1):
            write_event(count, event)
    return count


def _convert_to_flat_record(event: Event) -> dict[str, Any]:
    record = convert_to_rounded_record(event)
    record["track"] = " ".join(map(str, record["track"]))
    return record


type _EventWriter = Callable[[int, Event], None]


def _start_csv(stream: TextIO) -> _EventWriter:
    table = csv.writer(stream, lineterminator="\n")
    table.writerow(COLUMNS)

    def write_event(_: int, event: Event) -> None:
        record = _convert_to_flat_record(event)
        record.update(
            file=escape_csv_path(event.file),
            label=escape_csv_cell(event.label),
            buoy=escape_csv_cell(event.buoy),
            site=escape_csv_cell(event.site),
        )
        table.writerow(record.values())

    return write_event


def _start_json_lines(stream: TextIO) -> _EventWriter:
    return lambda _, event: print(json.dumps(convert_to_rounded_record(event)), file=stream)


def _write_tabbed(stream: TextIO, *cells: object) -> None:
    """Write one line. Raven and Audacity have no quoting."""
    texts = ("" if cell is None else remove_line_breaks(str(cell)) for cell in cells)
    stream.write("\t".join(texts) + "\n")


def _start_raven(stream: TextIO, offsets_s: Mapping[str, float]) -> _EventWriter:
    _write_tabbed(stream, *_RAVEN_COLUMNS)

    def write_event(number: int, event: Event) -> None:
        record, path = _convert_to_flat_record(event), Path(event.file)
        offset_s = offsets_s.get(event.file, 0.0)
        _write_tabbed(
            stream,
            number,
            "Spectrogram 1",
            event.channel,
            f"{offset_s + record['start_s']:.4f}",
            f"{offset_s + record['end_s']:.4f}",
            record["low_hz"] or 0.0,
            record["high_hz"] or 0.0,
            escape_csv_path(path.name),
            event.file and path.absolute(),
            f"{record['start_s']:.4f}",
            escape_csv_cell(event.label),
            *(record[key] for key in ("score", "snr_db", "start_utc")),
            escape_csv_cell(event.buoy),
            record["track"],
        )

    return write_event


def _start_audacity(stream: TextIO) -> _EventWriter:
    files: set[str] = set()

    def write_event(_: int, event: Event) -> None:
        files.add(event.file)
        if len(files) > 1:
            raise UpcallError("Audacity labels describe a single recording: use another --format")
        record = convert_to_rounded_record(event)
        band_hz = (-1 if record[key] is None else record[key] for key in ("low_hz", "high_hz"))
        times = (f"{record[key]:.6f}" for key in ("start_s", "end_s"))
        _write_tabbed(stream, *times, escape_csv_cell(event.label))
        _write_tabbed(stream, "\\", *(f"{hz:.6f}" for hz in band_hz))

    return write_event
