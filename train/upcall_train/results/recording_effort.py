"""Infer effort from the recordings, for a detections file that has no effort file."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from typing import Any

import polars as pl

from upcall.audio import Recording, read_timeline
from upcall.errors import AudioError
from upcall_train.results.tables import EFFORT_SCHEMA, build_table


def infer_effort(
    detections: pl.DataFrame, scanned: Sequence[Path] = (), zone: tzinfo | None = None
) -> pl.DataFrame:
    """Return rows with no label for the recordings of `detections` and for `scanned`."""
    first_rows = (
        detections.select("file", "site", "start_s", "time_s")
        .filter(pl.col("file") != "")
        .unique("file", keep="first", maintain_order=True)
    )
    files = {file: row for file, *row in first_rows.rows()}
    if scanned:
        known_paths = {Path(file).resolve() for file in files}
        files |= {str(p): ["", 0.0, None] for p in scanned if p.resolve() not in known_paths}
    rows = (row for file, first in files.items() for row in _read_runs(file, zone, *first))
    return build_table(rows, EFFORT_SCHEMA)


def _read_runs(
    file: str, zone: tzinfo | None, site: str, offset_s: float, time_s: float | None
) -> Iterator[dict[str, Any]]:
    """`time_s`, the Unix time at `offset_s`, overrides the recording's own start time."""
    with suppress(AudioError), Recording(file) as recording:
        timeline = read_timeline(recording)
        if time_s is not None:
            origin_s: float | None = time_s - timeline.compute_elapsed_s(offset_s)
        else:
            start_utc = timeline.compute_utc(zone=zone)
            origin_s = start_utc.timestamp() - timeline.runs[0].elapsed_s if start_utc else None
        for start_s, end_s, elapsed_s in timeline.runs:
            row = {"file": file, "site": site, "start_s": start_s, "end_s": end_s}
            if origin_s is not None:
                row["start_time_s"] = origin_s + elapsed_s
                row["end_time_s"] = origin_s + elapsed_s + end_s - start_s
            yield row | {"effort_s": end_s - start_s}
