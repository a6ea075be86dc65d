"""A review session: the detections of a source and their verdicts."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import batched, count
from math import nan
from pathlib import Path

import numpy as np
import polars as pl

from upcall.events.event import Event
from upcall_train.labels import NOISE
from upcall_train.results.source import DetectionSource
from upcall_train.results.tables import (
    DETECTION_SCHEMA,
    Detection,
    build_table,
    convert_to_row,
)
from upcall_train.results.verdict_matching import match_verdicts
from upcall_train.results.verdict_store import Box, Verdict, VerdictRecord, VerdictStore
from upcall_train.review import verdict_input
from upcall_train.review.change_log import ChangeLog, Editor

VERDICT_CODES: dict[str, int] = {verdict: code for code, verdict in enumerate(Verdict)}
REMOVED_CODE = len(Verdict)  # A row that is not in the source and no longer has a verdict.
_BATCH_SIZE = 500  # Records read under one acquisition of the lock.
_MAX_CHUNK_COUNT = 100
_DEFAULT_EDITOR = Editor()


class ReviewSession:
    """Thread-safe verdict state. A detection's id is its row in `table`, which only grows.

    `codes` holds each row's verdict, `code_counts` their histogram, and `assigned_labels` the
    labels that differ from the detector's. `labels` never changes order. Hold `lock` to read
    several of these consistently.
    """

    def __init__(
        self,
        source: DetectionSource,
        detections: pl.DataFrame,
        output_directory: Path,
        store: VerdictStore,
        stored_verdicts: pl.DataFrame,
    ) -> None:
        self.source, self.output_directory, self._store = source, output_directory, store
        self.lock, self.changes = threading.RLock(), ChangeLog()
        self.labels = store.register_labels(detections["label"].unique(maintain_order=True))
        self.table, verdicts, unmatched = match_verdicts(
            source, detections, store, output_directory, stored_verdicts
        )
        self.source_count = self._loaded_count = len(detections)
        self._added_indices = set(range(len(detections), len(self.table)))
        self.unmatched_count = sum(
            record.verdict != Verdict.UNREVIEWED and not record.is_drawn for record in unmatched
        )
        indices, subjects = verdicts["index"].to_list(), verdicts["subject"].to_list()
        self._subjects = dict(zip(indices, subjects, strict=True))
        self._indices = dict(zip(subjects, indices, strict=True))
        self._new_subjects = count(max(subjects, default=0) + 1)
        relabelled = verdicts.filter(pl.col("label") != pl.col("detected_as"))
        self.assigned_labels: dict[int, str] = dict(relabelled.select("index", "label").rows())
        self.codes = np.zeros(len(self.table), np.uint8)
        self.codes[verdicts["index"].to_numpy()] = verdicts["verdict"].to_physical().to_numpy()
        added_codes = self.codes[len(detections) :]
        added_codes[added_codes == 0] = REMOVED_CODE
        self.code_counts = np.bincount(self.codes, minlength=REMOVED_CODE + 1)

    def get_detection(self, index: int) -> Detection:
        """Return a detection as the source has it, without the analyst's changes."""
        return self.source.convert_row(self.table.row(index, named=True))

    def list_events(self) -> list[Event]:
        return [self.source.convert_row(row).event for row in self.table.iter_rows(named=True)]

    def get_label(self, index: int) -> str:
        """Return the analyst's label if there is one, or else the detector's."""
        return self.assigned_labels.get(index) or str(self.table["label"][index])

    def read_records(self, indices: Sequence[int]) -> dict[int, VerdictRecord]:
        """Return the current record of each of `indices` that has one, with its current event."""
        with self.lock:
            subjects = [self._subjects[index] for index in indices if index in self._subjects]
            stored = self._store.read_latest(subjects)
        records, indices = {}, [self._indices[record.subject] for record in stored]
        rows = self.table[indices].iter_rows(named=True) if indices else ()
        for index, record, row in zip(indices, stored, rows, strict=True):
            event, position = self.source.convert_row(row)
            audio = position if record.audio == record.position else record.audio
            records[index] = replace(record, position=position, audio=audio, event=event)
        return records

    def list_verdicts(self) -> list[VerdictRecord]:
        """Return all current verdicts, including those with no matching detection in the source."""
        return [
            record
            for indices in batched(list(self._subjects), _BATCH_SIZE, strict=False)
            for record in self.read_records(indices).values()
            if record.verdict != Verdict.UNREVIEWED
        ]

    def set_verdict(
        self,
        indices: Sequence[int],
        verdict: Verdict,
        label: str | None = None,
        *,
        comment: str | None = None,
        box: Box | None = None,
        editor: Editor = _DEFAULT_EDITOR,
    ) -> None:
        """Store a verdict for `indices` as one undo step. The label `noise` means rejected.

        `box` is relative to the detection's start. None keeps the current label, comment or box.
        """
        with self.lock:
            self.changes.check_current(indices, editor)
            verdict, label = self._resolve_label(verdict, label)
            previous_records, step = self.read_records(indices), {}
            for index in indices:
                detection = self.get_detection(index)
                record = previous_records.get(index) or self._create_record(detection)
                if verdict == Verdict.UNREVIEWED:
                    record = replace(record, box=None, comment="")
                elif box:
                    stream_box = verdict_input.convert_to_stream_box(box, detection, self.source)
                    record = replace(record, box=stream_box)
                is_accepted = verdict == Verdict.ACCEPTED
                step[index] = replace(
                    self._add_metadata(record, editor, comment),
                    verdict=verdict,
                    label=(label or record.label) if is_accepted else detection.event.label,
                    audio=self.source.persist_audio(detection) or record.audio,
                )
            self._store.add_step(list(step.values()))
            for index, record in step.items():
                self._attach_record(index, record, editor)

    def add_call(
        self, anchor_index: int, box: Box, label: str, editor: Editor = _DEFAULT_EDITOR
    ) -> int:
        """Accept a call that the detector missed, and return its index.

        The times of `box` are relative to the start of detection `anchor_index`.
        """
        with self.lock:
            verdict, resolved = self._resolve_label(Verdict.ACCEPTED, label)
            anchor = self.get_detection(anchor_index)
            box = verdict_input.convert_to_stream_box(box, anchor, self.source)
            event, position = verdict_input.apply_box(anchor, box)
            event = replace(
                event, label=resolved or event.label, score=nan, snr_db=nan, level_db=None
            )
            detection = Detection(event, position)
            record = replace(
                self._add_metadata(self._create_record(detection), editor, None),
                verdict=verdict,
                audio=self.source.persist_audio(detection),
                is_drawn=True,
            )
            self._store.add_step([record])
            index = len(self.table)
            self._append_rows(build_table([convert_to_row(event, position)], DETECTION_SCHEMA))
            self._added_indices.add(index)
            self._attach_record(index, record, editor)
            return index

    def undo(self, editor: Editor = _DEFAULT_EDITOR) -> list[int]:
        """Revert the last step and return its indices. A login limits this to its own steps."""
        with self.lock:
            step, records = self._store.read_last_step(
                editor.analyst if editor.is_authenticated else None
            )
            indices = [self._indices[record.subject] for record in records]
            self.changes.check_current(indices, editor)
            self._store.drop_step(step)
            previous_records = self.read_records(indices)
            for index, record in zip(indices, records, strict=True):
                cleared = replace(record, verdict=Verdict.UNREVIEWED, label=record.event.label)
                self._attach_record(index, previous_records.get(index, cleared), editor)
            return indices

    def refresh_source(self) -> None:
        """Append the detections that a live source has gained."""
        with self.lock:
            if self.source.is_live and len(rows := self.source.read_detections(self.source_count)):
                self.labels = self._store.register_labels(rows["label"].unique(maintain_order=True))
                self.source_count += len(rows)
                self._append_rows(rows)

    def close(self) -> None:
        with self.lock:
            self._store.close()

    def _resolve_label(self, verdict: Verdict, label: str | None) -> tuple[Verdict, str | None]:
        label = None if label is None else verdict_input.resolve_label(label, self.labels)
        return (Verdict.REJECTED, None) if label and label.casefold() == NOISE else (verdict, label)

    def _create_record(self, detection: Detection) -> VerdictRecord:
        event, position = detection
        subject = next(self._new_subjects)
        return VerdictRecord(subject, Verdict.UNREVIEWED, event.label, position, None, event)

    @staticmethod
    def _add_metadata(record: VerdictRecord, editor: Editor, comment: str | None) -> VerdictRecord:
        if comment is not None:
            record = replace(record, comment=verdict_input.normalize_comment(comment))
        return replace(record, analyst=verdict_input.normalize_analyst(editor.analyst))

    def _append_rows(self, rows: pl.DataFrame) -> None:
        self.codes = np.r_[self.codes, np.zeros(len(rows), np.uint8)]
        self.code_counts[0] += len(rows)
        table = pl.concat([self.table, rows])
        if table.n_chunks() > _MAX_CHUNK_COUNT:  # Row access slows with each chunk.
            table = pl.concat([table[: self._loaded_count], table[self._loaded_count :].rechunk()])
        self.table = table

    def _attach_record(self, index: int, record: VerdictRecord, editor: Editor) -> None:
        self._subjects[index], self._indices[record.subject] = record.subject, index
        self.assigned_labels.pop(index, None)
        if record.label != record.event.label:
            self.assigned_labels[index] = record.label
        if record.label not in self.labels:
            self.labels = self._store.register_labels([record.label])
        code = VERDICT_CODES[record.verdict] or REMOVED_CODE * (index in self._added_indices)
        self.code_counts[self.codes[index]] -= 1
        self.code_counts[code] += 1
        self.codes[index] = code
        self.changes.append(index, editor)
