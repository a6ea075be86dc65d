"""Read tables that have one column of ones and zeros per class."""

from collections.abc import Sequence
from dataclasses import replace

from upcall.errors import LabelError
from upcall_train.labels.column_names import match_column_name
from upcall_train.labels.columns import get_column
from upcall_train.labels.label import NOISE
from upcall_train.labels.rows import LabelledRow
from upcall_train.labels.table import LabelTable

_PRESENT = {"1", "1.0", "true", "x", "yes", "y"}
_ABSENT = {"0", "0.0", "false", "", "no", "n"}
_DURATION_TOLERANCE_S = 0.01


def expand_class_columns(table: LabelTable, labelled_rows: list[LabelledRow]) -> list[LabelledRow]:
    """Return one entry per marked class of each row. A row with no mark is noise."""
    marks_by_class = _find_class_columns(table, labelled_rows)
    if not marks_by_class:
        return labelled_rows
    table.log_info(
        f"the columns {', '.join(marks_by_class)} are read as classes, and rows with none as "
        f"{NOISE!r}; --column label=none ignores them"
    )
    return [
        entry._replace(label=replace(entry.label, label=name))
        for index, entry in enumerate(labelled_rows)
        for name in [name for name, marks in marks_by_class.items() if marks[index]] or [NOISE]
    ]


def _find_class_columns(
    table: LabelTable, labelled_rows: Sequence[LabelledRow]
) -> dict[str, list[bool]]:
    if not table.header or table.columns.layout or "label" in table.columns.overrides:
        return {}
    rows, marks_by_class = [entry.row for entry in labelled_rows], {}
    label_index = table.columns.indices.get("label")
    for index, name in enumerate(table.header):
        is_mapped = index in table.columns.indices.values() or match_column_name(name)
        if name and (index == label_index or not is_mapped):
            cells = [cell.lower() for cell in get_column(rows, index)]
            if any(cells) and set(cells) <= _PRESENT | _ABSENT:
                marks_by_class[name] = [cell in _PRESENT for cell in cells]
            elif index == label_index:
                return {}
    # Among class columns, "call" is a class. Alone or as "label", it is a binary label column.
    if label_index is not None and table.header[label_index].lower() != "call":
        return {}
    if len(marks_by_class) < 1 + (label_index is not None):
        return {}
    durations_s = sorted(entry.label.end_s - entry.label.start_s for entry in labelled_rows)
    # The last window of each recording may be shorter.
    median_s = durations_s[len(durations_s) // 2]
    is_fixed_window = durations_s[-1] - median_s < _DURATION_TOLERANCE_S and median_s > 0
    is_row_marked = [any(marks) for marks in zip(*marks_by_class.values(), strict=True)]
    if all(is_row_marked):
        is_constant = any(all(marks) for marks in marks_by_class.values())
        return marks_by_class if is_fixed_window or not is_constant else {}
    if is_fixed_window and (len(durations_s) > 2 or len(marks_by_class) > 1):
        return marks_by_class
    raise LabelError(
        f"the ones and zeros in {', '.join(marks_by_class)} may be classes or attributes of calls: "
        "pass --column label=NAME to read one as calls and noise, or --column label=none"
    )
