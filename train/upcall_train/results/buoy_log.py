"""A snapshot of the detections in a buoy's state directory."""

import logging
from itertools import islice
from pathlib import Path

import polars as pl

from upcall.buoy.log.reader import Log
from upcall.buoy.log.records import Clip
from upcall.buoy.state import State
from upcall.errors import AudioError
from upcall_train.results.clips import decode_excerpt, save_clip
from upcall_train.results.source import DetectionSource, Excerpt
from upcall_train.results.tables import (
    DETECTION_SCHEMA,
    EFFORT_SCHEMA,
    Detection,
    StreamPosition,
    build_table,
    convert_to_row,
)

# A stream is a row id, not a time: the buoy corrects earlier times after a time fix.
_STREAM_PREFIX = "detection "
_BUOYS_QUERY = "SELECT t.utc_s, t.uptime_s, buoy FROM effort AS t JOIN runs ON runs.id = t.run"

_log = logging.getLogger(__name__)


class BuoySource(DetectionSource):
    def __init__(self, path: Path, output_directory: Path) -> None:
        self.name = path.name
        self._output_directory = output_directory
        self._state = State(path)
        self._log = Log(self._state)
        if self._state.log.exists() and (lost_count := self._log.count_lost_detections()):
            _log.warning(
                "%s has lost detections (%d), whose times are unknown: not_detected may be wrong",
                path, lost_count,
            )  # fmt: skip

    def read_detections(self, offset: int = 0) -> pl.DataFrame:
        rows = (
            convert_to_row(
                row.event, StreamPosition(f"{_STREAM_PREFIX}{row.id}", row.event.start_s)
            )
            | {"run": row.run_id}
            for row in islice(self._log.detections(), offset, None)
        )
        return build_table(rows, DETECTION_SCHEMA)

    def read_effort(self) -> pl.DataFrame:
        buoys = {}  # By timestamp, because a buoy can be renamed between runs.
        if self._state.log.exists():
            with self._log.connect() as connection:
                buoys = {(row[0], row[1]): row[2] for row in connection.execute(_BUOYS_QUERY)}
        rows = (
            {
                "buoy": buoys.get((effort.at.utc_s, effort.at.uptime_s)),
                "label": label,
                "start_time_s": effort.span[0],
                "end_time_s": effort.span[1],
                "effort_s": effort.duration_s,
                "noise_db": effort.noise_db.get(label),
                "level_unit": effort.level_unit,
                "model": effort.model,
                "threshold": threshold,
            }
            for effort in self._log.read_analysed_effort()
            for label, threshold in effort.thresholds.items() or [("", None)]
        )
        return build_table(rows, EFFORT_SCHEMA)

    def _read_clip(self, detection: Detection) -> Clip | None:
        return self._log.clip(_get_row_id(detection))

    def read_excerpt(self, detection: Detection, start_s: float, end_s: float) -> Excerpt:
        if (clip := self._read_clip(detection)) is None:
            raise AudioError("The buoy has no clip of this detection")
        excerpt = decode_excerpt(clip.flac, clip.start_s - detection.event.start_s)
        return excerpt.crop(start_s, end_s)

    def persist_audio(self, detection: Detection) -> StreamPosition | None:
        """Copy the clip to the output directory, because the buoy's quota may delete it."""
        if (clip := self._read_clip(detection)) is None:
            return None
        name = save_clip(self._output_directory, _get_row_id(detection), clip.flac)
        return StreamPosition(name, detection.event.start_s - clip.start_s)


def _get_row_id(detection: Detection) -> int:
    """Return 0, which no row has, for a verdict that was made on another kind of source."""
    text = detection.position.stream.removeprefix(_STREAM_PREFIX)
    return int(text) if text.isdecimal() else 0
