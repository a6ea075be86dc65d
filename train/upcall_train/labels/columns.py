"""Map fields to the columns of a table that has a header."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from upcall.errors import LabelError
from upcall.tables.cells import Row
from upcall.tables.numbers import is_missing, is_number
from upcall_train.labels.column_names import (
    BAND_FIELDS,
    ColumnMatch,
    get_unit_scale,
    match_column_name,
    normalize_column_name,
)
from upcall_train.labels.layouts import Layout, find_layout

FIELDS = (
    "file", "start", "end", "duration", "time", "date", "low", "high", "label", "channel",
    "verdict", "annotator", "site",
)  # fmt: skip
START_FIELDS = ("offset", "start", "time", "start_sample", "clock")
_END_FIELDS = ("end", "duration", "end_sample", "end_clock")
_NUMERIC_FIELDS = ("offset", "start", "time", "end", "duration", "channel", *BAND_FIELDS)
_OPTIONAL_FIELDS = ("offset", "file", "date", "end_date", "clock", "is_box", *_END_FIELDS)
_NON_LABEL_PATTERN = re.compile(
    "note|comment|remark|analyst|annotator|observer|date|time|file|path"
)


@dataclass
class ColumnMapping:
    """Each field's column index and factor to seconds or hertz, and messages to log."""

    indices: dict[str, int] = field(default_factory=dict)
    scales: dict[str, float] = field(default_factory=dict)
    overrides: frozenset[str] = frozenset()  # The fields set with --column.
    notes: list[str] = field(default_factory=list)
    layout: Layout | None = None


def count_header_fields(cells: Sequence[str], overrides: Mapping[str, str]) -> int:
    """Return the number of fields that `cells` names, or 0 if none is a time field."""
    fields = {match.field for cell in cells if (match := match_column_name(cell))}
    names = {normalize_column_name(cell) for cell in cells}
    fields |= {
        key
        for key, name in overrides.items()
        if normalize_column_name(name) in names and not name.isdigit()
    }
    if "offset" in names or "offsets" in names:
        fields.add("offset")
    if layout := find_layout(cells):
        fields.update(layout.columns)
    return len(fields) if fields.intersection((*START_FIELDS, "utc")) else 0


def map_named_columns(
    header: list[str], rows: list[Row], overrides: Mapping[str, str]
) -> ColumnMapping:
    """Map the columns of a table that has a header."""
    columns = map_overrides(header, overrides)
    columns.layout = find_layout(header)
    used_indices, resolved_fields = set(columns.indices.values()), set(overrides)
    for group in (START_FIELDS, _END_FIELDS):
        if columns.indices.keys() & group:
            resolved_fields.update(group)
    if "channel" in overrides:
        resolved_fields.add("channel_bitmap")
    candidates_by_field: dict[str, list[tuple[bool, int, int, float]]] = {}
    for index, match in _match_header(header, columns.layout).items():
        if index not in used_indices and match.field not in resolved_fields:
            cells = get_column(rows, index)
            if match.field in _OPTIONAL_FIELDS and rows and all(map(is_missing, cells)):
                continue
            is_invalid = not _is_valid_column(match.field, cells)
            candidates_by_field.setdefault(match.field, []).append(
                (is_invalid, match.rank, index, match.scale)
            )
    for key, candidates in candidates_by_field.items():
        (_, rank, index, scale), *alternatives = sorted(candidates)
        conflicts = [
            (other_rank, other_index)
            for is_invalid, other_rank, other_index, other_scale in alternatives
            if not is_invalid and other_scale == scale
        ]
        conflicts = [
            (other_rank, other_index)
            for other_rank, other_index in conflicts
            if get_column(rows, other_index) != get_column(rows, index)
        ]
        if conflicts and conflicts[0][0] == rank and key in FIELDS:
            raise LabelError(
                f"columns {index + 1} and {conflicts[0][1] + 1} are both {header[index]!r}: "
                f"choose one with --column {key}=NUMBER"
            )
        if conflicts and key in FIELDS and key not in ("file", "annotator", "site"):
            columns.notes.append(
                f"{key} is read from {header[index]!r}, not {header[conflicts[0][1]]!r}; "
                f"--column {key}=NAME changes that"
            )
        columns.indices[key], columns.scales[key] = index, scale
    if columns.layout is None:
        _map_offset_column(header, columns, resolved_fields)
    if "label" not in columns.indices and "label" not in overrides and "view" in columns.indices:
        _map_raven_label(header, rows, columns)
    frequency_names = [name for name in header if re.search("freq|hz", name.lower())]
    if len(frequency_names) > 1 and not {*BAND_FIELDS} & {*columns.indices, *overrides}:
        columns.notes.append(
            "no band is read; --column low=NAME --column high=NAME take two of "
            + ", ".join(frequency_names)
        )
    return columns


def _match_header(header: list[str], layout: Layout | None) -> dict[int, ColumnMatch]:
    """Match columns to fields by `layout`, and by common names for the fields that it lacks."""
    matches = {}
    if layout:
        declared = {
            normalize_column_name(name): ColumnMatch(
                key, rank, layout.band_scale if key in BAND_FIELDS else 1.0
            )
            for key in layout.columns
            for rank, name in enumerate(layout.get_column_names(key))
        }
        names = map(normalize_column_name, header)
        matches = {index: declared[name] for index, name in enumerate(names) if name in declared}
    declared_fields = {match.field for match in matches.values()}
    for group in (START_FIELDS, _END_FIELDS):
        if declared_fields.intersection(group):
            declared_fields.update(group)
    for index, name in enumerate(header):
        match = match_column_name(name)
        if match and index not in matches and match.field not in declared_fields:
            matches[index] = match
    return matches


def map_overrides(header: list[str], overrides: Mapping[str, str]) -> ColumnMapping:
    columns = ColumnMapping(overrides=frozenset(overrides))
    names = [normalize_column_name(name) for name in header]
    for key, name in overrides.items():
        if key not in FIELDS:
            raise LabelError(f"--column {key}= is unknown: use one of {', '.join(FIELDS)}")
        if normalize_column_name(name) in names and not name.isdigit():
            index = names.index(normalize_column_name(name))
        elif name.isdecimal() and 1 <= int(name) <= len(header):
            index = int(name) - 1
        elif name.lower() == "none":
            continue
        else:
            known = ", ".join(header) if any(header) else f"1 to {len(header)}"
            raise LabelError(f"--column {key}: no column {name!r}; the columns are {known}")
        match = match_column_name(header[index])
        columns.indices[key] = index
        columns.scales[key] = match.scale if match else get_unit_scale(header[index], key)
    return columns


def get_column(rows: list[Row], index: int) -> list[str]:
    return [row.cells[index] if index < len(row.cells) else "" for row in rows]


def is_mostly(predicate: Callable[[str], bool], cells: list[str]) -> bool:
    """Return whether `predicate` holds for at least half of a sample of the non-blank cells."""
    sample = list(islice((cell for cell in cells if not is_missing(cell)), 25))
    return bool(sample) and 2 * sum(map(predicate, sample)) >= len(sample)


def _is_valid_column(key: str, cells: list[str]) -> bool:
    return is_mostly(is_number if key in _NUMERIC_FIELDS else bool, cells)


def _map_offset_column(
    header: list[str], columns: ColumnMapping, resolved_fields: set[str]
) -> None:
    """Map a column named "offset" to `end` if there is a start column, and else to `start`."""
    for index, name in enumerate(header):
        match = match_column_name(f"file {name}")
        if match and match.field == "offset" and index not in columns.indices.values():
            key = "end" if columns.indices.keys() & {"start", "offset"} else "start"
            if key not in columns.indices and key not in resolved_fields:
                columns.indices[key], columns.scales[key] = index, match.scale


def _map_raven_label(header: list[str], rows: list[Row], columns: ColumnMapping) -> None:
    """Map `label` to the only unrecognised text column. Raven's measurements are numeric."""
    text_indices = [
        index
        for index, name in enumerate(header)
        if not match_column_name(name)
        and index not in columns.indices.values()
        and not _NON_LABEL_PATTERN.search(name.lower())
        and any(not is_missing(cell) and not is_number(cell) for cell in get_column(rows, index))
    ]
    if len(text_indices) > 1:
        raise LabelError(
            f"the label could be in {' or '.join(repr(header[index]) for index in text_indices)}: "
            "choose with --column label=NAME, or label=none"
        )
    if text_indices:
        columns.indices["label"] = text_indices[0]
        columns.notes.append(f"label is read from {header[text_indices[0]]!r}")
