"""Export verdicts as a labelled directory for `upcall train`, and as detections."""

import logging
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from upcall.audio import Recording
from upcall.errors import AudioError, UpcallError
from upcall.events.writers import write_events
from upcall.util.table_output import describe_csv_kind, write_csv
from upcall.util.utc import format_utc
from upcall_train.labels import NOISE, Label, write_labels, write_reviewed
from upcall_train.results.tables import Detection
from upcall_train.results.verdict_matching import MIN_MATCH_OVERLAP, TOLERANCE_S
from upcall_train.results.verdict_store import STORE_FILENAME, Verdict, VerdictRecord
from upcall_train.review.session import ReviewSession
from upcall_train.review.verdict_input import apply_box

_VERDICT_COLUMNS = (
    "verdict", "analyst", "comment", "label", "detected_as", "site", "buoy", "start_utc", "file",
    "channel", "start_s", "end_s",
)  # fmt: skip
_VERDICTS_OUTPUT = describe_csv_kind("a table of verdicts", _VERDICT_COLUMNS[:3])
_MIN_EXPORT_INTERVAL_S = 2.0
_INTERVAL_PER_VERDICT_S = 0.005  # Limits exporting to about 2 % of the elapsed time.
_log = logging.getLogger(__name__)

_LabelVerdict = tuple[Label, Verdict]


@dataclass(frozen=True)
class ExportSummary:
    output_directory: Path
    call_count: int
    negative_count: int
    no_audio_count: int

    def __str__(self) -> str:
        text = (
            f"Exported {self.call_count} accepted and {self.negative_count} rejected "
            f"to {self.output_directory}."
        )
        if self.no_audio_count:
            text += f" Exported only as detections, for lack of audio: {self.no_audio_count}."
        return text


def export_labels(review: ReviewSession) -> ExportSummary:
    """Write labels.csv and reviewed.csv, verdicts.csv, and the detections of each verdict."""
    output_directory = review.output_directory
    records = sorted(map(_apply_correction, review.list_verdicts()), key=_get_sort_key)
    rows = [_VERDICT_COLUMNS, *map(_build_verdict_row, records)]
    write_csv(rows, output_directory / "verdicts.csv", _VERDICTS_OUTPUT)
    for verdict in (Verdict.ACCEPTED, Verdict.REJECTED, Verdict.UNSURE):
        events = (
            replace(record.event, label=record.label)
            for record in records
            if record.verdict == verdict
        )
        write_events(events, output_directory / f"{verdict}.csv")

    entries: dict[str, list[_LabelVerdict]] = defaultdict(list)
    for record in records:
        label = _convert_to_label(record)
        entries[label.file].append((label, record.verdict))
    labels: list[Label] = []
    no_audio_count, with_channel = 0, False
    for file in sorted(entries):
        try:
            with Recording(output_directory / file) as recording:
                with_channel |= recording.channels > 1
            labels += _resolve_overlaps(entries[file])
        except AudioError:
            no_audio_count += sum(verdict != Verdict.UNSURE for _, verdict in entries[file])
    # Write reviewed.csv first: without it, all unlabelled audio would count as background.
    write_reviewed(labels, output_directory / "reviewed.csv", with_channel)
    write_labels(labels, output_directory / "labels.csv", with_channel)
    negative_count = sum(label.label == NOISE for label in labels)
    return ExportSummary(
        output_directory, len(labels) - negative_count, negative_count, no_audio_count
    )


def _apply_correction(record: VerdictRecord) -> VerdictRecord:
    if not record.box:
        return record
    event, position = apply_box(Detection(record.event, record.position), record.box)
    audio = record.audio
    if audio == record.position:
        audio = position
    elif audio:
        audio = audio._replace(start_s=audio.start_s + position.start_s - record.position.start_s)
    return replace(record, event=event, position=position, audio=audio)


def _build_verdict_row(record: VerdictRecord) -> tuple[object, ...]:
    event = record.event
    return (
        record.verdict, record.analyst, record.comment, record.label,
        "" if record.is_drawn else event.label, event.site, event.buoy, format_utc(event.start_utc),
        event.file, event.channel, round(event.start_s, 4), round(event.end_s, 4),
    )  # fmt: skip


def _compute_overlap(label: Label, other: Label) -> float:
    """Return the intersection over union of two time spans."""
    intersection_s = min(label.end_s, other.end_s) - max(label.start_s, other.start_s)
    union_s = max(label.end_s, other.end_s) - min(label.start_s, other.start_s)
    return (intersection_s + TOLERANCE_S) / (union_s + TOLERANCE_S)


def _get_sort_key(record: VerdictRecord) -> tuple[float, str, float]:
    event = record.event
    return event.start_utc.timestamp() if event.start_utc else 0, event.file, event.start_s


def _convert_to_label(record: VerdictRecord) -> Label:
    event = record.event
    file, start_s = record.audio or ("", 0.0)
    low_hz, high_hz = (
        (event.low_hz, event.high_hz) if event.low_hz < event.high_hz else (None, None)
    )
    name = NOISE if record.verdict == Verdict.REJECTED else record.label
    # A buoy's clip contains only the detection's channel.
    channel = event.channel if record.audio == record.position else 1
    end_s = start_s + event.end_s - event.start_s
    return Label(file, max(start_s, 0.0), end_s, low_hz, high_hz, name, channel)


def _resolve_overlaps(entries: list[_LabelVerdict]) -> list[Label]:
    """Return one file's labels. Drop duplicates, and rejections that overlap a possible call."""
    entries.sort(key=lambda entry: entry[0].start_s)
    dropped = {index for index, (_, verdict) in enumerate(entries) if verdict == Verdict.UNSURE}
    for index, (label, verdict) in enumerate(entries):
        for other_index in range(index + 1, len(entries)):
            other, other_verdict = entries[other_index]
            if other.start_s >= label.end_s:
                break
            if other.channel != label.channel:
                continue
            if (verdict == Verdict.REJECTED) != (other_verdict == Verdict.REJECTED):
                dropped.add(index if verdict == Verdict.REJECTED else other_index)
            elif (verdict, label.label) == (other_verdict, other.label) and (
                _compute_overlap(label, other) >= MIN_MATCH_OVERLAP
            ):
                dropped.add(other_index)
    return [label for index, (label, _) in enumerate(entries) if index not in dropped]


def _is_export_current(output_directory: Path) -> bool:
    """Return False if the previous run crashed between a verdict and its export."""
    labels, store = output_directory / "labels.csv", output_directory / STORE_FILENAME
    return labels.exists() and labels.stat().st_mtime_ns > store.stat().st_mtime_ns


@contextmanager
def export_in_background(review: ReviewSession) -> Iterator[None]:
    """Export on a background thread after changes, so that training can run during a review."""
    stop_event = threading.Event()

    def run_export_loop() -> None:
        exported_revision = 0 if _is_export_current(review.output_directory) else None
        while not stop_event.wait(
            _MIN_EXPORT_INTERVAL_S + _INTERVAL_PER_VERDICT_S * int(review.code_counts[1:].sum())
        ):
            if exported_revision != review.changes.revision:
                exported_revision = review.changes.revision
                try:
                    export_labels(review)
                except (OSError, UpcallError) as error:
                    _log.warning("The verdicts are saved, but the label export failed: %s", error)

    thread = threading.Thread(target=run_export_loop)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
