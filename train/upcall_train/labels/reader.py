"""Read a label file: its calls, its known negatives and the spans that are neither."""

import os
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from upcall.errors import LabelError
from upcall_train.labels.annotators import merge_annotators
from upcall_train.labels.class_columns import expand_class_columns
from upcall_train.labels.column_names import match_column_name
from upcall_train.labels.label import DEFAULT_OPTIONS, NOISE, Label, LabelOptions
from upcall_train.labels.presence import remove_presence_rows
from upcall_train.labels.recording_scope import RecordingScope
from upcall_train.labels.rows import LabelledRow, parse_label_rows
from upcall_train.labels.table import LabelTable, format_line_numbers, prefix_errors, read_table
from upcall_train.labels.verdicts import apply_verdicts

_ABSENT, _PRESENT = {"0", "0.0", "false", "no"}, {"1", "1.0", "true", "yes"}


@dataclass(frozen=True)
class LabelFile:
    """`excluded` spans may contain calls, so they are neither calls nor background."""

    labels: list[Label]
    excluded: list[Label]


def read_labels(
    path: str | os.PathLike[str],
    options: LabelOptions = DEFAULT_OPTIONS,
    usual_call_s: float | None = None,
) -> list[Label]:
    """Read the labels in a file. `Label.file` is the table's value, or empty if it has none.

    Clock times are located in the recordings in the file's directory and below it.

    A point label gets the duration `options.call_s`. If that is None and `usual_call_s` is given,
    it gets the median duration of the table's other calls, or `usual_call_s` if there are none.
    Otherwise it remains a point.
    """
    return read_label_file(RecordingScope(Path(path)), options, usual_call_s).labels


def read_label_file(
    scope: RecordingScope, options: LabelOptions, usual_call_s: float | None = None
) -> LabelFile:
    """Read `scope.table`, as `read_labels` does."""
    with prefix_errors(scope.table):
        table = read_table(scope.table, options)
        entries = parse_label_rows(table, scope, options)
        _check_file_values(entries)
        entries, excluded = remove_presence_rows(table, _remove_replaced_rows(table, entries))
        entries, unsure_entries = apply_verdicts(table, expand_class_columns(table, entries))
    if table.has_field("score") and table.has_field("snr") and not table.has_field("verdict"):
        table.log_info("these are detections: use them as labels only if they have been checked")
    labels = _normalize_class_names(table, [entry.label for entry in entries], options.unnamed)
    annotators = [table.get_cell(entry.row, "annotator").casefold() for entry in entries]
    merged = merge_annotators(labels, annotators)
    if repeat_count := len(labels) - len(merged):
        table.log_info(f"{repeat_count} rows repeat another annotator's call and are merged")
    for entry, label in zip(entries, labels, strict=True):
        if entry.continuations:
            parts = entry._replace(label=label).list_parts()[1:]
            (merged if label.label == NOISE else excluded).extend(parts)
    excluded += [part for entry in unsure_entries for part in entry.list_parts()]
    # Extend both lists at once, so that all point labels get the same duration.
    extended = _extend_point_labels(table, merged + excluded, len(merged), options, usual_call_s)
    return LabelFile(extended[: len(merged)], extended[len(merged) :])


def read_reviewed_spans(scope: RecordingScope, options: LabelOptions) -> list[Label]:
    """Read the spans of a `reviewed.csv`. One in clock time may cover several recordings."""
    options = replace(options, columns={"label": "none"}, sheet=None)
    with prefix_errors(scope.table):
        entries = parse_label_rows(read_table(scope.table, options), scope, options)
        _check_file_values(entries)
        if lines := [row.line for row, span, _ in entries if span.start_s == span.end_s]:
            raise LabelError(
                f"{format_line_numbers(lines)}: the reviewed span has no end: "
                "name the columns file, start_s and end_s"
            )
    return [part for entry in entries for part in entry.list_parts()]


def _check_file_values(entries: list[LabelledRow]) -> None:
    lines = [entry.row.line for entry in entries if not entry.label.file]
    if 0 < len(lines) < len(entries):
        raise LabelError(
            f"{format_line_numbers(lines)}: no recording is named: fill in the file on every row"
        )


def _remove_replaced_rows(table: LabelTable, entries: list[LabelledRow]) -> list[LabelledRow]:
    """Remove the rows of which another row is a correction."""
    if not table.has_field("replaced_id"):
        return entries
    replaced_ids = {table.get_number(entry.row, "replaced_id") for entry in entries} - {None}
    if replaced_ids:
        table.log_info(f"{len(replaced_ids)} rows are replaced by their corrections")
    return [entry for entry in entries if table.get_number(entry.row, "id") not in replaced_ids]


def _normalize_class_name(name: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", name).split())
    # A spreadsheet may write the class number 5 as 5.0.
    return name.removesuffix(".0") if name.removesuffix(".0").isdecimal() else name


def _normalize_class_names(table: LabelTable, labels: list[Label], unnamed: str) -> list[Label]:
    counts = Counter(label.label for label in labels)
    names = {name: _normalize_class_name(name) for name in counts}
    names = {
        name: NOISE if text.lower().rstrip(".") == NOISE else text or unnamed
        for name, text in names.items()
    }
    words = {name.lower() for name in counts} - {NOISE}
    layout = table.columns.layout
    has_class_codes = layout is not None and "label" in layout.columns  # LFDCS has a call type 1.
    if table.header and not has_class_codes and words and words <= _ABSENT | _PRESENT:
        names = {name: unnamed if name.lower() in _PRESENT else NOISE for name in counts}
        table.log_info(f"label 1 is read as {unnamed!r} and 0 as {NOISE!r}")
    if counts[""] and unnamed:
        unused = [
            name
            for index, name in enumerate(table.header)
            if name and not match_column_name(name) and index not in table.columns.indices.values()
        ]
        hint = "--unnamed NAME renames them"
        if unused and not table.has_field("label"):
            hint = f"--column label=NAME takes one of {', '.join(unused)}"
        table.log_info(f"{counts['']} calls have no label and are kept as {unnamed!r}; {hint}")
    return [
        label if names[label.label] == label.label else replace(label, label=names[label.label])
        for label in labels
    ]


def _extend_point_labels(
    table: LabelTable,
    labels: list[Label],
    included_count: int,
    options: LabelOptions,
    usual_call_s: float | None,
) -> list[Label]:
    """Give points a duration. Only the first `included_count` labels inform its median."""
    call_s = options.call_s
    point_count = sum(label.start_s == label.end_s for label in labels)
    if point_count and call_s is None and usual_call_s is not None:
        durations_s = sorted(
            label.end_s - label.start_s for label in labels[:included_count] if label.label != NOISE
        )
        durations_s = [duration_s for duration_s in durations_s if duration_s] or [usual_call_s]
        call_s = durations_s[len(durations_s) // 2]
        table.log_info(
            f"{point_count} point labels are extended to {call_s:.3g} s; see --call-length"
        )
    if not point_count or call_s is None:
        return labels
    only_starts = bool(table.header) and not any(
        map(table.has_field, ("end", "end_clock", "duration", "time"))
    )
    before_s = 0.0 if only_starts else call_s / 2
    return [
        replace(
            label,
            start_s=max(label.start_s - before_s, 0.0),
            end_s=label.start_s - before_s + call_s,
        )
        if label.start_s == label.end_s
        else label
        for label in labels
    ]
