"""Write `labels.csv` and `reviewed.csv`."""

import csv
from collections.abc import Iterable, Sequence

from upcall.events.serialization import LABEL_COLUMNS
from upcall.util.output_guard import OutputKind
from upcall.util.table_output import Output, escape_csv_cell, escape_csv_path, open_output
from upcall_train.labels.label import Label

_LABELS_OUTPUT = OutputKind(
    "a label table in upcall's format",
    rb"file,start_s,end_s(,low_hz,high_hz,label)?(,channel)?\r?\n",
)


def write_labels(
    labels: Iterable[Label], output: Output = None, with_channel: bool = False
) -> None:
    """Write labels.csv, with a `channel` column if requested or if any channel is above 1."""
    _write_table(list(labels), LABEL_COLUMNS, output, with_channel)


def write_reviewed(
    spans: Iterable[Label], output: Output = None, with_channel: bool = False
) -> None:
    """Write the reviewed spans as reviewed.csv."""
    _write_table(list(spans), LABEL_COLUMNS[:3], output, with_channel)


def _write_table(
    labels: list[Label], columns: Sequence[str], output: Output, with_channel: bool
) -> None:
    with_channel = with_channel or any((label.channel or 1) > 1 for label in labels)
    with open_output(output, _LABELS_OUTPUT) as stream:
        table = csv.writer(stream, lineterminator="\n")
        table.writerow([*columns, *["channel"] * with_channel])
        for label in labels:
            numbers = (label.start_s, label.end_s, label.low_hz, label.high_hz)
            rounded = (None if number is None else round(number, 6) for number in numbers)
            cells = (escape_csv_path(label.file), *rounded, escape_csv_cell(label.label))
            table.writerow([*cells[: len(columns)], *[label.channel] * with_channel])
