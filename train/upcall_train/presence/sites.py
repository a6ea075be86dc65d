"""Give each row of detections or effort its deployment and site."""

from functools import cache
from itertools import pairwise
from math import inf

import numpy as np
import polars as pl

from upcall.deployments import Deployment, Deployments
from upcall_train.results.tables import TEXT

type DeploymentIds = dict[Deployment, int]

_ORIGIN_COLUMNS = ("file", "buoy", "site")


def assign_sites(
    table: pl.DataFrame,
    deployments: Deployments,
    time_column: str = "time_s",
    deployment_ids: DeploymentIds | None = None,
) -> pl.DataFrame:
    """Set `site`, and add `deployment`, keeping the row order. `deployment_ids` gains new ones.

    `site` is null where the time is outside every deployment of its directory or buoy.
    """
    ids = {} if deployment_ids is None else deployment_ids
    timeline_ids, segments = _find_timelines(table, deployments, ids)
    times_s = table[time_column].fill_null(-inf)
    indices = segments["timeline"].search_sorted(timeline_ids).to_numpy(writable=True)
    for (timeline,), rows in segments.filter(pl.len().over("timeline") > 1).group_by("timeline"):
        is_selected = timeline_ids == timeline
        offsets = np.searchsorted(rows["from_s"], times_s.filter(is_selected), side="right") - 1
        indices[is_selected.to_numpy()] += offsets.astype(indices.dtype)
    return table.with_columns(segments.select("site", "deployment")[indices])


def split_by_deployment(
    spans: pl.DataFrame, deployments: Deployments, deployment_ids: DeploymentIds
) -> pl.DataFrame:
    """Like `assign_sites`, for rows of effort, which are split where the deployment changes."""
    timeline_ids, segments = _find_timelines(spans, deployments, deployment_ids)
    return clip_spans(
        spans.drop("site").with_columns(timeline_ids).join(segments, on="timeline"),
        pl.col("from_s"),
        pl.col("to_s"),
    ).drop("timeline", "from_s", "to_s")


def clip_spans(spans: pl.DataFrame, from_s: pl.Expr, to_s: pl.Expr) -> pl.DataFrame:
    """Keep the part of each row from `from_s` to `to_s`, with its share of `effort_s`."""
    start_s = pl.max_horizontal("start_time_s", from_s)
    end_s = pl.min_horizontal("end_time_s", to_s)
    share = (end_s - start_s) / (pl.col("end_time_s") - pl.col("start_time_s"))
    return spans.filter(end_s > start_s).with_columns(
        start_time_s=start_s, end_time_s=end_s, effort_s=pl.col("effort_s") * share
    )


def _find_timelines(
    table: pl.DataFrame, deployments: Deployments, deployment_ids: DeploymentIds
) -> tuple[pl.Series, pl.DataFrame]:
    """Return each row's timeline number, and the timelines' segments in order."""
    segments: list[tuple[int, float, float, str | None, int]] = []

    @cache
    def add_timeline(directory: str, buoy: str, site: str) -> int:
        timeline = deployments.find_timeline(file=f"{directory}_", buoy=buoy, site=site)
        number = len(segments)
        for (from_s, row), (to_s, _) in pairwise([*timeline, (inf, Deployment())]):
            deployment_id = deployment_ids.setdefault(row, len(deployment_ids))
            name = row.site if row.is_deployed else None
            segments.append((number, from_s, to_s, name, deployment_id))
        return number

    keys = table.select(_ORIGIN_COLUMNS)
    origins = keys.unique(maintain_order=True)
    numbers = [
        add_timeline(file[: file.rfind("/") + 1], buoy, site)
        for file, buoy, site in origins.iter_rows()
    ]
    origins = origins.with_columns(timeline=pl.Series(numbers, dtype=pl.UInt32))
    schema = {
        "timeline": pl.UInt32(), "from_s": pl.Float64(), "to_s": pl.Float64(), "site": TEXT,
        "deployment": pl.UInt32(),
    }  # fmt: skip
    return (
        keys.join(origins, on=_ORIGIN_COLUMNS, how="left", maintain_order="left")["timeline"],
        pl.DataFrame(segments, schema, orient="row"),
    )
