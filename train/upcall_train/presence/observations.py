"""Read the sources, and combine their detections and effort by deployment."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import polars as pl

from upcall.deployments import Deployment, Deployments
from upcall.errors import UpcallError
from upcall.events.effort_file import EFFORT_SUFFIX, get_effort_path
from upcall.events.levels import DB_RE_1_UPA
from upcall_bridge.shore.database.store import is_store
from upcall_train.presence.calls import CALL_VERDICT
from upcall_train.presence.sites import DeploymentIds, assign_sites, split_by_deployment
from upcall_train.presence.tallies import read_tallies
from upcall_train.results import read_results
from upcall_train.results.tables import NUMBER, TEXT
from upcall_train.results.verdict_store import STORE_FILENAME

_COMPANION_SUFFIXES = (EFFORT_SUFFIX, ".heartbeats.csv", ".tallies.csv")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Observations:
    """Each table has `site`, and `deployment`, an index into `deployments`."""

    detections: pl.DataFrame
    effort: pl.DataFrame
    tallies: pl.DataFrame
    deployments: list[Deployment]


def read_observations(
    paths: Sequence[Path], deployments: Deployments, review_directories: Sequence[Path] = ()
) -> Observations:
    """`review_directories` is empty, or has one entry for each source."""
    # A shell pattern such as *.csv also matches the files that accompany each source.
    sources = {p.resolve(): p for p in paths if not p.name.endswith(_COMPANION_SUFFIXES)}
    if not sources:
        raise UpcallError("sources must include a detections file or a buoy's state directory")
    ids: DeploymentIds = {}
    _check_review_directories(review_directories, len(sources))
    parts = [
        _read_source(path, directory, number, deployments, ids)
        for number, (path, directory) in enumerate(
            zip_longest(sources.values(), review_directories)
        )
    ]
    detections, effort, tallies = (pl.concat(tables) for tables in zip(*parts, strict=True))
    if detections.is_empty() and effort.is_empty() and tallies.is_empty():
        raise UpcallError("the sources have no effort or detection with a UTC time and a site")
    if deployments.rows and (unlisted := {d.site for d in ids if d.is_deployed and not d.line}):
        _log.warning("%s has no row for %s", deployments.path, ", ".join(sorted(unlisted)))
    _warn_about_shared_names(ids)
    effort, tallies = _prefer_logs(effort, tallies)
    return Observations(detections, _calibrate_noise(effort, list(ids)), tallies, list(ids))


def _check_review_directories(directories: Sequence[Path], source_count: int) -> None:
    if directories and len(directories) != source_count:
        raise UpcallError(
            f"--review must be given once for each source ({source_count}), got {len(directories)}"
        )
    for directory in directories:
        if not (directory / STORE_FILENAME).is_file():
            raise UpcallError(
                f"{directory} has no {STORE_FILENAME}: give the -o of `upcall review`"
            )


def _warn_about_shared_names(ids: DeploymentIds) -> None:
    """Report directories such as north/wav and south/wav, which become one site by default."""
    directories_by_site = defaultdict(set)
    for row in ids:
        if row.is_deployed and not row.line and row.site == Path(row.directory).name:
            directories_by_site[row.site].add(row.directory)
    for site, directories in directories_by_site.items():
        if len(directories) > 1:
            _log.warning(
                "%s and %s count as one site, %s: if they differ, name them in --deployments",
                *sorted(directories)[:2], site,
            )  # fmt: skip
            return


def _select_usable_effort(
    path: Path, detections: pl.DataFrame, effort: pl.DataFrame
) -> pl.DataFrame:
    """Drop the effort whose detections cannot be counted, since it would imply absence."""
    if effort.is_empty() and not path.is_dir() and not get_effort_path(path).exists():
        _log.warning(
            "%s has no %s, so it cannot show absence: write both again with -o, or give a "
            "buoy's state directory", path, get_effort_path(path).name,
        )  # fmt: skip
    files = detections.filter(~pl.col("is_drawn"))["file"].unique()
    effort_files = effort["file"].unique()
    if len(files) and (effort_files != "").any() and not files.is_in(effort_files.implode()).any():
        _log.warning(
            "%s lists none of the recordings in %s, so it is not used: write both again with -o",
            get_effort_path(path).name, path,
        )  # fmt: skip
        return effort.clear()
    undated = detections.filter(pl.col("time_s").is_null()).select("file", "buoy").unique()
    if len(undated) or effort["start_time_s"].null_count():
        _log.warning(
            "%s: audio with no UTC time is omitted: run `upcall detect` with --timezone", path
        )
        effort = effort.join(undated, on=("file", "buoy"), how="anti")
    return effort.drop_nulls(["start_time_s", "end_time_s"]).filter(pl.col("effort_s") > 0)


def _read_source(
    path: Path,
    review_directory: Path | None,
    number: int,
    deployments: Deployments,
    ids: DeploymentIds,
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    results = read_results(path, review_directory)
    detections = results.detections.select(
        "file", "buoy", "site", "run", "channel", "label", "detected_as", "time_s", "start_s",
        "end_s", is_drawn=pl.col("score").is_null() & (pl.col("verdict") != "unreviewed"),
        verdict=CALL_VERDICT,
        source=pl.lit(number, pl.UInt16),
    )  # fmt: skip
    effort = results.effort.drop("start_s", "end_s", "threshold", "channel")
    del results
    effort = _select_usable_effort(path, detections, effort)
    is_log = path.is_dir() and not is_store(path)
    effort = _label_heartbeats(effort, detections).with_columns(is_log=is_log)
    tallies = read_tallies(path, detections, effort)
    tables = (
        assign_sites(detections.drop_nulls("time_s"), deployments, "time_s", ids),
        split_by_deployment(effort, deployments, ids),
        split_by_deployment(tallies, deployments, ids),
    )
    if tables[0]["site"].null_count() or tables[1]["site"].null_count():
        _log.warning(
            "%s: detections outside the dates in %s are omitted (%d), with that time's effort",
            path, deployments.path, tables[0]["site"].null_count(),
        )  # fmt: skip
    return tables[0].drop_nulls("site"), tables[1].drop_nulls("site"), tables[2].drop_nulls("site")


def _label_heartbeats(effort: pl.DataFrame, detections: pl.DataFrame) -> pl.DataFrame:
    """Give effort that names no class every label that its buoy has sent, or else `upcall`."""
    unlabelled = effort.filter(pl.col("label") == "")
    if unlabelled.is_empty():
        return effort
    labels = detections.select("buoy", label="detected_as")
    labelled = unlabelled.drop("label").join(labels.unique(), on="buoy", how="left")
    labelled = labelled.with_columns(pl.col("label").fill_null("upcall"))
    return pl.concat([effort.filter(pl.col("label") != ""), labelled.select(effort.columns)])


def _prefer_logs(effort: pl.DataFrame, tallies: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Drop what a buoy reported about time that its own log covers, since the log is exact."""
    coverage = (
        effort.filter("is_log")
        .group_by("buoy")
        .agg(log_start_s=pl.col("start_time_s").min(), log_end_s=pl.col("end_time_s").max())
    )
    if coverage.is_empty():
        return effort, tallies

    effort, tallies = (spans.join(coverage, on="buoy", how="left") for spans in (effort, tallies))
    # Effort is dropped whole, because all of a heartbeat's analysed time may lie in the log.
    is_outside = (pl.col("end_time_s") <= pl.col("log_start_s")) | (
        pl.col("start_time_s") >= pl.col("log_end_s")
    )
    is_inside = (pl.col("start_time_s") >= pl.col("log_start_s").floor()) & (
        pl.col("end_time_s") <= pl.col("log_end_s").ceil() + 1
    )
    return (
        effort.filter(pl.col("is_log") | is_outside.fill_null(True)),
        tallies.filter(~is_inside.fill_null(False)),
    )


def _calibrate_noise(effort: pl.DataFrame, deployments: list[Deployment]) -> pl.DataFrame:
    offsets_db = pl.Series([row.calibration_db for row in deployments], dtype=NUMBER)
    offset_db = pl.when(pl.col("level_unit") != DB_RE_1_UPA).then(
        offsets_db.gather(effort["deployment"])
    )
    return effort.with_columns(
        noise_db=pl.col("noise_db") + offset_db.fill_null(0),
        level_unit=pl.when(offset_db.is_null())
        .then("level_unit")
        .otherwise(pl.lit(DB_RE_1_UPA, TEXT)),
    )
