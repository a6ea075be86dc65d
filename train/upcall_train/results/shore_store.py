"""The detections in the store of `upcall serve`, with their clips and evidence."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from upcall.deployments import Deployments, read_deployments
from upcall.errors import AudioError
from upcall_bridge.mqtt.clip_payload import AudioClip
from upcall_bridge.shore.database.media import find_clip, find_evidence
from upcall_bridge.shore.database.store import read_store
from upcall_train.results.clips import decode_excerpt, save_clip
from upcall_train.results.shore_queries import Selection, StoreReader
from upcall_train.results.source import DetectionSource, Excerpt, Thumbnail
from upcall_train.results.tables import DETECTION_SCHEMA, Detection, StreamPosition

REVIEW_DIRECTORY_NAME = "review"
_EVERYTHING = Selection()
_MAX_EVIDENCE_LEVEL = 3
_OWN_KEY_QUERY = "SELECT id, :label, :channel, :start_s FROM buoys WHERE display_name = :buoy"
_TRACK_QUERY = """
    SELECT track FROM detections WHERE buoy_id IN (SELECT id FROM buoys WHERE display_name = :buoy)
    AND label = :label AND channel = :channel AND start_s = :time_s
"""
_NEARBY_KEYS_QUERY = """
    SELECT buoy_id, label, channel, start_s FROM {}
    WHERE buoy_id IN (SELECT id FROM buoys WHERE display_name = :buoy) AND channel = :channel
    AND start_s BETWEEN :start_s - 120 AND :start_s + 120 ORDER BY abs(start_s - :start_s) LIMIT 8
"""


def read_store_deployments(directory: Path) -> Deployments:
    path = directory / "deployments.csv"
    return read_deployments(path) if path.exists() else Deployments()


@contextmanager
def open_reader(directory: Path, selection: Selection = _EVERYTHING) -> Iterator[StoreReader]:
    with read_store(directory) as connection:
        yield StoreReader(connection, selection)


class StoreSource(DetectionSource):
    """Unless `with_tracks`, a pitch track is read only when its detection is converted."""

    is_live = True

    def __init__(self, directory: Path, output_directory: Path, with_tracks: bool = True) -> None:
        self.name = directory.resolve().name
        self._directory, self._output_directory = directory, output_directory
        self._with_tracks = with_tracks
        self._cursor = 0, 0  # The number of rows that have been read, and the highest id.

    def read_detections(self, offset: int = 0) -> pl.DataFrame:
        row_count, last_id = self._cursor if offset == self._cursor[0] else (0, 0)
        with read_store(self._directory) as connection:
            (max_id,) = connection.execute("SELECT coalesce(max(id), 0) FROM detections").fetchone()
            if max_id == last_id:
                return pl.DataFrame(schema=dict(DETECTION_SCHEMA))
            reader = StoreReader(connection, _EVERYTHING)
            rows = reader.read_new_detections(last_id, self._with_tracks)
        self._cursor = row_count + len(rows), max_id
        return rows[offset - row_count :]

    def convert_row(self, row: Mapping[str, Any]) -> Detection:
        if not self._with_tracks and row["score"] is not None:
            with read_store(self._directory) as connection:
                key = {name: row[name] for name in ("buoy", "label", "channel", "time_s")}
                if found := connection.execute(_TRACK_QUERY, key).fetchone():
                    row = {
                        **row,
                        "track": [round(pitch_hz, 1) for pitch_hz in json.loads(found[0])],
                    }
        return super().convert_row(row)

    def read_effort(self) -> pl.DataFrame:
        with open_reader(self._directory) as reader:
            return reader.read_effort()

    def read_excerpt(self, detection: Detection, start_s: float, end_s: float) -> Excerpt:
        if not (found := self._read_clip(detection)):
            raise AudioError("Neither a clip nor evidence of this detection has arrived")
        return found[1].crop(start_s, end_s)

    def persist_audio(self, detection: Detection) -> StreamPosition | None:
        try:
            found = self._read_clip(detection)
        except AudioError:  # A corrupt clip must not prevent a verdict.
            return None
        if not found:
            return None
        clip, excerpt = found
        name = save_clip(self._output_directory, round(clip.start_s), clip.flac)
        return StreamPosition(name, -excerpt.start_s)

    def read_thumbnail(self, detection: Detection) -> Thumbnail | None:
        for evidence in self._list_media(detection, "evidence", find_evidence):
            start_s = evidence.start_s - evidence.lead_s - detection.position.start_s
            end_s = start_s + evidence.duration_s
            if not isnan(detection.event.score) or start_s <= 0 < end_s:
                levels = np.array(evidence.decode_grid(), np.float32)
                levels /= _MAX_EVIDENCE_LEVEL
                return Thumbnail(levels, start_s, end_s, evidence.low_hz, evidence.high_hz)
        return None

    def _read_clip(self, detection: Detection) -> tuple[AudioClip, Excerpt] | None:
        for clip in self._list_media(detection, "clips", find_clip):
            excerpt = decode_excerpt(clip.flac, clip.start_s - detection.position.start_s)
            is_covered = 0 <= -excerpt.start_s < len(excerpt.samples) / excerpt.rate_hz
            if not isnan(detection.event.score) or is_covered:
                return clip, excerpt
        return None

    def _list_media[T](
        self,
        detection: Detection,
        table: str,
        find: Callable[[sqlite3.Connection, int, str, int, float], T | None],
    ) -> list[T]:
        """A drawn call has no score and no message, so it gets the media of its neighbours."""
        event, position = detection
        query = _NEARBY_KEYS_QUERY.format(table) if isnan(event.score) else _OWN_KEY_QUERY
        parameters = {
            "buoy": event.buoy, "label": event.label, "channel": event.channel,
            "start_s": position.start_s,
        }  # fmt: skip
        with read_store(self._directory) as connection:
            keys = connection.execute(query, parameters).fetchall()
            return [media for key in keys if (media := find(connection, *key))]
