"""A detections file: from `detect`, with audio, or from `shore` or `log`, without."""

from pathlib import Path

import polars as pl

from upcall.audio import Recording
from upcall.errors import AudioError
from upcall.events.serialization import VERSION_1_COLUMNS
from upcall_train.results.effort import read_effort_beside
from upcall_train.results.effort_lookup import find_times_and_sites
from upcall_train.results.native_csv import read_native_csv
from upcall_train.results.recording_paths import RecordingPaths
from upcall_train.results.source import DetectionSource, Excerpt
from upcall_train.results.tables import (
    BUOY_STREAM_PREFIX,
    DETECTION_SCHEMA,
    Detection,
    StreamPosition,
    build_table,
    convert_to_row,
    map_text,
    parse_unix_time,
)

_MAX_EXCERPT_SAMPLES = 1 << 24  # A longer excerpt is cropped around its centre.


class FileSource(DetectionSource):
    """Without `with_tracks`, the `track` column may be empty, which saves a third of the memory."""

    def __init__(self, path: Path, output_directory: Path, with_tracks: bool = True) -> None:
        self.path, self.name = path, path.name
        self._paths = RecordingPaths(path, output_directory)
        self._with_tracks = with_tracks
        self._files: list[str] = []
        self._effort: pl.DataFrame | None = None

    def read_detections(self, offset: int = 0) -> pl.DataFrame:
        table = self._locate_files(self._read_table())
        self._files = table["file"].unique().to_list()
        has_file = pl.col("file") != ""
        return table.with_columns(
            stream=pl.when(has_file)
            .then(map_text(table["file"], self._paths.get_stream))
            .otherwise(map_text(table["buoy"], lambda buoy: BUOY_STREAM_PREFIX + buoy)),
            stream_s=pl.coalesce(pl.when(~has_file).then("time_s"), "start_s"),
        ).slice(offset)

    def _locate_files(self, table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(map_text(table["file"], self._paths.locate_file))

    def _read_table(self) -> pl.DataFrame:
        table = read_native_csv(self.path, VERSION_1_COLUMNS, DETECTION_SCHEMA, self._convert_block)
        # A row with no label, such as a spreadsheet's total, was not written by upcall. With
        # neither a file nor a buoy, the recording may be the one that the table is named after.
        is_native = (
            (pl.col("label") != "")
            & ((pl.col("file") != "") | (pl.col("buoy") != ""))
            & pl.col("start_s").is_between(0, pl.col("end_s"))
            & pl.col("end_s").is_finite()
        )
        if table is not None and table.select(is_native.fill_null(False).all()).item():
            return table
        from upcall_train.dataset.detections import read_detections  # Slow to import.

        table = build_table(map(convert_to_row, read_detections(self.path)), DETECTION_SCHEMA)
        return self._complete_from_effort(table)

    def _complete_from_effort(self, table: pl.DataFrame) -> pl.DataFrame:
        """Add what another format omits: Raven has no site, and Audacity no file or UTC time."""
        effort = self.read_effort()
        files = [file for file in effort["file"].unique() if file]
        files_by_stream = {self._paths.get_stream(file): file for file in files}
        default_file = files[0] if len(files) == 1 else ""

        def find_effort_file(file: str) -> str:
            return files_by_stream.get(self._paths.get_stream(file), file) if file else default_file

        table = table.with_columns(map_text(table["file"], find_effort_file))
        found = find_times_and_sites(table, effort)
        return table.with_columns(
            pl.col("time_s").fill_null(found["time_s"]),
            pl.when(pl.col("site") != "").then("site").otherwise(found["site"].fill_null("")),
        )

    def _convert_block(self, block: pl.DataFrame) -> pl.DataFrame:
        return block.drop([] if self._with_tracks else ["track"]).with_columns(
            pl.col("channel").fill_null(1), time_s=parse_unix_time(block["start_utc"])
        )

    def read_effort(self) -> pl.DataFrame:
        if self._effort is None:
            self._effort = self._locate_files(read_effort_beside(self.path))
        return self._effort

    def list_missing_files(self) -> list[str]:
        return sorted(file for file in self._files if file and not self._paths.is_file(file))

    def list_recordings(self) -> dict[str, str]:
        files = [*self.read_effort()["file"].unique(), *self._files]
        return {self._paths.get_stream(file): file for file in files if file}

    def read_excerpt(self, detection: Detection, start_s: float, end_s: float) -> Excerpt:
        event = detection.event
        if not event.file:
            return super().read_excerpt(detection, start_s, end_s)
        with Recording(event.file) as recording:
            rate_hz = recording.rate_hz
            if event.start_s >= recording.duration_s or not 0 < event.channel <= recording.channels:
                raise AudioError(
                    f"{event.file} has no channel {event.channel} at {event.start_s:g} s: "
                    "check whether the file was replaced"
                )
            start, stop = (round((event.start_s + s) * rate_hz) for s in (start_s, end_s))
            excess = max(stop - start - _MAX_EXCERPT_SAMPLES // recording.channels, 0) // 2
            start = max(start + excess, 0)
            samples = recording.read(start, stop - excess)[:, event.channel - 1]
        return Excerpt(samples, rate_hz, start / rate_hz - event.start_s)

    def persist_audio(self, detection: Detection) -> StreamPosition | None:
        return detection.position if detection.event.file else None
