"""Distinguish tables of annotations from recorder logs and detector output."""

from pathlib import Path

from upcall.errors import LabelError, TableError
from upcall.tables.numbers import parse_number
from upcall_train.labels.columns import is_mostly
from upcall_train.labels.label import LabelOptions
from upcall_train.labels.table import read_table


def contains_labels(path: Path, options: LabelOptions) -> bool:
    try:
        table = read_table(path, options, log_notes=False)
    except (LabelError, TableError, OSError):
        return False
    # An analyst's confidence is a word or a whole number, unlike a detector's score.
    scores = [table.get_cell(row, "score") for row in table.rows]
    has_scores = is_mostly(lambda cell: bool((parse_number(cell, ".") or 0) % 1), scores)
    if (has_scores or table.has_field("track")) and not table.has_field("verdict"):
        return False
    has_end = any(map(table.has_field, ("end", "end_clock", "duration")))
    if table.header:
        has_label = any(map(table.has_field, ("label", "low", "file")))
    else:
        has_label = table.separator == "\t" and path.suffix.lower() == ".txt"  # Audacity.
    return bool(table.columns.layout) or (has_end and has_label)
