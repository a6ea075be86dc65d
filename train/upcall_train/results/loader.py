"""Open a source, and combine its detections with their verdicts."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall_bridge.shore.database.store import is_store
from upcall_train.results.detections_file import FileSource
from upcall_train.results.shore_store import REVIEW_DIRECTORY_NAME, StoreSource
from upcall_train.results.source import DetectionSource
from upcall_train.results.tables import TEXT
from upcall_train.results.verdict_matching import MatchedVerdicts, match_verdicts
from upcall_train.results.verdict_store import (
    BOX_COLUMNS,
    STORE_FILENAME,
    VERDICT_TYPE,
    StreamRange,
    Verdict,
    VerdictStore,
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    """`effort` has EFFORT_SCHEMA. `detections` has DETECTION_SCHEMA without the track, and also
    `verdict`, `analyst` and `detected_as`. Its labels and boxes include the analyst's changes.
    """

    path: Path
    detections: pl.DataFrame
    effort: pl.DataFrame


def get_review_directory(path: Path) -> Path:
    """Return the default directory of the verdicts: calls.review for calls.csv."""
    if is_store(path):
        return path / REVIEW_DIRECTORY_NAME
    if path.name in ("", ".."):
        path = path.resolve()
    return path.with_name(f"{path.name if path.is_dir() else path.stem}.review")


def open_source(path: Path, output_directory: Path, with_tracks: bool = True) -> DetectionSource:
    """Open a detections file, a buoy's state directory or a shore store."""
    if not path.exists():
        raise UpcallError(f"{path} does not exist")
    if not path.is_dir():
        return FileSource(path, output_directory, with_tracks)
    if is_store(path):
        return StoreSource(path, output_directory, with_tracks)
    if not State(path).exists():
        raise UpcallError(
            f"{path} is not a buoy's state directory: "
            "pass one, or a file from `upcall detect -o FILE`"
        )
    from upcall_train.results.buoy_log import BuoySource  # Slow to import.

    return BuoySource(path.resolve(), output_directory)


def read_results(
    path: str | os.PathLike[str], review_directory: str | os.PathLike[str] | None = None
) -> Results:
    """Read a source and its verdicts without modifying either. A review may be in progress."""
    path = Path(path)
    directory = Path(review_directory or get_review_directory(path))
    source = open_source(path, directory, with_tracks=False)
    return Results(path, read_judged_detections(source, directory), source.read_effort())


def read_judged_detections(
    source: DetectionSource, review_directory: Path, scope: StreamRange | None = None
) -> pl.DataFrame:
    """Return the table that `Results.detections` describes. `scope` limits the verdicts."""
    if not (review_directory / STORE_FILENAME).exists():
        return (
            source.read_detections()
            .drop("track")
            .with_columns(
                verdict=pl.lit(Verdict.UNREVIEWED.value, VERDICT_TYPE),
                analyst=pl.lit("", TEXT),
                detected_as="label",
            )
        )
    # A scope is for a review that this process has open, so there is nothing to migrate or copy.
    with VerdictStore(review_directory / STORE_FILENAME, is_snapshot=scope is None) as store:
        verdicts = store.read_current_table(scope)
        matched = match_verdicts(
            source, source.read_detections(), store, review_directory, verdicts
        )
    judged = _apply_verdicts(matched)
    source_count = len(judged) - len(matched.unmatched)
    is_drawn = pl.Series([record.is_drawn for record in matched.unmatched], dtype=pl.Boolean)
    detected, unmatched = judged[:source_count], judged[source_count:]
    if unmatched.is_empty():
        return detected
    is_judged = pl.col("verdict") != Verdict.UNREVIEWED.value
    is_in_scope = _is_in_scope(detected, source.read_effort(), is_drawn)
    if scope is None and (count := len(unmatched.filter(is_judged, ~is_in_scope))):
        _log.warning(
            "%s: verdicts on audio that %s does not cover are omitted (%d)",
            review_directory, source.name, count,
        )  # fmt: skip
    return pl.concat([detected, unmatched.filter(is_judged, is_in_scope)])


def _is_in_scope(detections: pl.DataFrame, effort: pl.DataFrame, is_drawn: pl.Series) -> pl.Expr:
    """Exclude verdicts on an earlier source of the same name, which covered other audio."""
    files, buoys = (
        pl.concat([detections[name].unique(), effort[name].unique()]).implode()
        for name in ("file", "buoy")
    )
    times_s = pl.concat([detections["time_s"], effort["start_time_s"], effort["end_time_s"]])
    is_in_period = pl.col("time_s").is_between(pl.lit(times_s.min()), pl.lit(times_s.max()))
    return (
        pl.col("file").is_in(files)
        & pl.col("buoy").is_in(buoys)
        & (is_drawn | (pl.col("file") != "") | is_in_period)
    )


def _apply_verdicts(matched: MatchedVerdicts) -> pl.DataFrame:
    detections = matched.detections.drop("track")
    verdicts = matched.verdicts.select(
        "index", "verdict", "analyst", *BOX_COLUMNS, assigned_label="label"
    )
    aligned = (
        detections.select(index=pl.int_range(pl.len(), dtype=pl.UInt32))
        .join(verdicts, on="index", how="left", maintain_order="left")
        .drop("index")
    )
    start_shift_s = pl.col("box_start_s") - pl.col("stream_s")
    end_s = pl.col("start_s") + pl.col("box_end_s") - pl.col("stream_s")
    return (
        detections.hstack(aligned)
        .with_columns(
            pl.col("verdict").fill_null(Verdict.UNREVIEWED.value),
            pl.col("analyst").fill_null(""),
            pl.col("start_s", "time_s") + start_shift_s.fill_null(0),
            end_s=pl.coalesce(end_s, "end_s"),
            low_hz=pl.coalesce("box_low_hz", "low_hz"),
            high_hz=pl.coalesce("box_high_hz", "high_hz"),
            label=pl.coalesce("assigned_label", "label"),
            detected_as="label",
        )
        .drop("assigned_label", *BOX_COLUMNS)
    )
