"""Identify rows that state that a recording contains calls, without marking one."""

from collections.abc import Sequence

from upcall.errors import LabelError
from upcall_train.labels.label import Label
from upcall_train.labels.rows import LabelledRow
from upcall_train.labels.table import LabelTable

_PRESENCE_VALUES = {"0", "0.0", "false", "no", "weak", "file"}


def remove_presence_rows(
    table: LabelTable, entries: list[LabelledRow]
) -> tuple[list[LabelledRow], list[Label]]:
    """Return the other rows, and the presence spans in which no call of their class is marked."""
    flags = _find_presence_rows(table, entries)
    if not any(flags):
        return entries, []
    boxes = [entry for entry, flag in zip(entries, flags, strict=True) if not flag]
    if not boxes:
        raise LabelError(
            "every row only states that a recording contains calls: mark the times of the calls"
        )
    marked = {(entry.label.file, entry.label.label) for entry in boxes}
    unmarked = [
        part
        for entry, flag in zip(entries, flags, strict=True)
        for part in entry.list_parts()
        if flag and (part.file, part.label) not in marked
    ]
    table.log_info(
        f"{sum(flags)} rows only state that a recording contains calls, and are not calls"
        + f"; {len(unmarked)} of their spans have no marked call and are excluded" * bool(unmarked)
    )
    return boxes, unmarked


def _find_presence_rows(table: LabelTable, labelled_rows: Sequence[LabelledRow]) -> list[bool]:
    if table.has_field("is_box"):
        return [
            table.get_cell(entry.row, "is_box").lower() in _PRESENCE_VALUES
            for entry in labelled_rows
        ]
    labels = [entry.label for entry in labelled_rows]
    if not (labels and table.columns.layout and "is_box" in table.columns.layout.columns):
        return [False] * len(labels)
    # Early APLOSE exports mark presence only by a box that fills the spectrogram.
    max_end_s = max(label.end_s for label in labels)
    max_high_hz = max(label.high_hz or 0.0 for label in labels)
    return [
        (label.start_s, label.end_s, label.low_hz, label.high_hz) == (0, max_end_s, 0, max_high_hz)
        for label in labels
    ]
