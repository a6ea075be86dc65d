"""Map fields to the columns of a table that has no header, by cell content."""

from collections.abc import Mapping
from itertools import pairwise
from math import inf

from upcall.audio import AUDIO_SUFFIXES
from upcall.errors import LabelError
from upcall.tables.cells import Row
from upcall.tables.dates import is_date, is_date_time, is_time_of_day
from upcall.tables.numbers import is_number, parse_number
from upcall_train.labels.columns import (
    START_FIELDS,
    ColumnMapping,
    get_column,
    is_mostly,
    map_overrides,
)
from upcall_train.labels.layouts import DCLDE, SONIC_VISUALISER, Layout

_DURATION_TOLERANCE_S = 0.02


def map_positional_columns(rows: list[Row], overrides: Mapping[str, str]) -> ColumnMapping:
    """Map the columns of a table with no header: [file] start [end [low high]] [label]."""
    rows = [row for row in rows if row.cells[0] != "\\"]
    width = max(len(row.cells) for row in rows)
    columns = map_overrides([""] * width, overrides)
    indices = columns.indices
    unmapped = [index for index in range(width) if index not in indices.values()]
    unmapped = [index for index in unmapped if any(get_column(rows, index))]

    def is_numeric(index: int) -> bool:
        return is_mostly(is_number, get_column(rows, index))

    def assign_columns(*keys: str) -> None:
        for key in keys:
            if key not in overrides:
                indices[key] = unmapped.pop(0)

    if indices.keys() & START_FIELDS:  # The start column is explicit: infer only the label.
        unmapped = [
            index for index in unmapped if index > max(indices.values()) and not is_numeric(index)
        ]
    elif _map_dated_columns(rows, unmapped, columns):
        return columns
    else:
        if unmapped and not is_numeric(unmapped[0]):
            assign_columns("file")
        if (
            len(unmapped) > 2
            and is_numeric(unmapped[2])
            and _is_row_numbering(get_column(rows, unmapped[0]))
        ):
            raise LabelError(
                f"column {unmapped[0] + 1} may contain row numbers or start times: "
                "specify the time columns with --column start=NUMBER --column end=NUMBER"
            )
        is_numeric_by_column = [is_numeric(index) for index in unmapped[:4]]
        if indices.keys() & {"end", "duration"}:
            assign_columns(*["start"][: len(unmapped)])
        elif is_numeric_by_column in ([True] * 3, [True] * 3 + [False]):
            if unmapped[:3] == [0, 1, 2] and _is_region_export(rows, len(unmapped) > 3):
                _apply_layout(SONIC_VISUALISER, width, columns)
                return columns
            assign_columns("start", "end")
            unmapped = unmapped[1:] or unmapped  # A text label outranks a score or a duration.
        elif len(unmapped) > 1 and is_numeric(unmapped[1]):
            assign_columns("start", "end")
        elif unmapped:
            assign_columns("time")
        if len(unmapped) > 1 and is_numeric(unmapped[0]) and is_numeric(unmapped[1]):
            assign_columns("low", "high")
            unmapped = [index for index in unmapped if not is_numeric(index)]
    if unmapped:
        assign_columns("label")
    return columns


def _is_row_numbering(cells: list[str]) -> bool:
    return len(cells) > 2 and any(
        cells == [str(first + row) for row in range(len(cells))] for first in (0, 1)
    )


def _apply_layout(layout: Layout, width: int, columns: ColumnMapping) -> None:
    columns.layout = layout
    for key, number in layout.columns.items():
        if key not in columns.overrides and int(number) <= width:
            columns.indices[key] = int(number) - 1


def _is_region_export(rows: list[Row], has_label: bool) -> bool:
    """Return whether three numeric columns are time, value and duration, not start, end and other.

    A value is recognised by not being a plausible end: it precedes its start, or the span contains
    most of the next one. Raises LabelError if both readings are plausible.
    """
    parsed = ([parse_number(cell, ".") for cell in row.cells[:3]] for row in rows)
    triples = sorted(
        (numbers[0], numbers[1], numbers[2])
        for numbers in ([number for number in row if number is not None] for row in parsed)
        if len(numbers) == 3
    )
    if all(abs(end - start - third) <= _DURATION_TOLERANCE_S for start, end, third in triples):
        return False
    if not has_label and all(third.is_integer() for _, _, third in triples):
        return False  # Class numbers.
    reversed_count = sum(end < start for start, end, _ in triples)
    overlap_count = sum(
        end > (next_start + next_end) / 2 > start
        for (start, end, _), (next_start, next_end, _) in pairwise([*triples, (inf, inf, 0.0)])
    )
    if len(triples) > 1 and 2 * (reversed_count + overlap_count) < len(triples):
        return False
    may_be_scores = all(third <= 1 for _, _, third in triples)
    if reversed_count or (overlap_count and not may_be_scores):
        return True
    raise LabelError(
        "column 2 may contain end times or, as in Sonic Visualiser's regions, values: "
        "pass --column start=1 with either --column end=2 or --column duration=3"
    )


def _map_dated_columns(rows: list[Row], unmapped: list[int], columns: ColumnMapping) -> bool:
    """Map a table whose times are dates and clock times. Return False if it has none."""
    cells = {index: get_column(rows, index) for index in unmapped}
    clock_indices = [index for index in unmapped if is_mostly(is_date_time, cells[index])]
    date_indices = []
    if not clock_indices:
        date_indices = [index for index in unmapped if is_mostly(is_date, cells[index])]
        clock_indices = [
            index
            for index in unmapped
            if date_indices and index > date_indices[0] and is_mostly(is_time_of_day, cells[index])
        ]
    if not clock_indices:
        return False
    other_indices = [index for index in unmapped if index not in clock_indices + date_indices]
    file_indices = [
        index
        for index in other_indices
        if is_mostly(lambda cell: cell.lower().endswith(AUDIO_SUFFIXES), cells[index])
    ]
    numeric_indices = [index for index in other_indices if is_mostly(is_number, cells[index])]
    if len(clock_indices) == 1 and sum(index < clock_indices[0] for index in numeric_indices) > 1:
        return False  # The date annotates a start and an end in seconds.
    if clock_indices == [3, 4] and not (file_indices or date_indices):
        _apply_layout(DCLDE, max(unmapped) + 1, columns)
        return True
    trailing_indices = [index for index in numeric_indices if index > clock_indices[-1]]
    if len(clock_indices) == 1 and trailing_indices and "duration" not in columns.overrides:
        raise LabelError(
            f"column {trailing_indices[0] + 1} may contain durations or offsets: "
            "add a header row, or specify the time columns with --column start=NUMBER "
            "and --column duration=NUMBER or --column end=NUMBER"
        )
    text_indices = [index for index in other_indices if index not in file_indices + numeric_indices]
    label_indices = [index for index in text_indices if index > clock_indices[-1]] or text_indices
    for keys, indices in (
        (("clock", "end_clock"), clock_indices),
        (("date", "end_date"), date_indices),
        (("file",), file_indices),
        (("low", "high"), trailing_indices if len(trailing_indices) > 1 else []),
        (("label",), label_indices),
    ):
        for key, index in zip(keys, indices, strict=False):
            if key not in columns.overrides:
                columns.indices[key] = index
    return True
