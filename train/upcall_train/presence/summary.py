"""`compute_presence`, and the table that it returns."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import polars as pl

from upcall.deployments import Deployment, Deployments, read_deployments
from upcall.errors import UpcallError
from upcall.presence import Rules, get_min_confirmed
from upcall.util.table_output import Output, describe_csv_kind, write_csv
from upcall.util.utc import DAY_S, HOUR_S
from upcall_bridge.shore.database.store import is_store
from upcall_train.presence.calls import merge_calls
from upcall_train.presence.effort import summarize_hours
from upcall_train.presence.observations import Observations, read_observations
from upcall_train.presence.periods import build_rows, convert_to_datetime
from upcall_train.results.shore_store import read_store_deployments

type PathLike = str | os.PathLike[str]

PERIODS_S = {"day": DAY_S, "hour": HOUR_S}
COLUMNS = (
    "site", "start_utc", "label", "effort_s", "detection_count", "confirmed_count", "result",
    "noise_db", "noise_unit",
)  # fmt: skip
PRESENCE_OUTPUT = describe_csv_kind("a table from `upcall presence`", COLUMNS[:4])

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Presence:
    """Presence in UTC periods. The tables are Polars frames.

    `rows` has COLUMNS, `unsure_count` and `unjudged_count`. `detections` has one row for each
    distinct call, and `hours` the effort and noise of each hour that has effort. `sites` gives
    each site's first deployment, preferring one with a position.
    """

    rows: pl.DataFrame
    detections: pl.DataFrame
    hours: pl.DataFrame
    sites: dict[str, Deployment]
    deployments: Deployments
    period: str
    rules: dict[str, int]
    observations: Observations

    def write_csv(self, output: Output = None) -> None:
        """Write COLUMNS. A count of zero is left empty where the class was not analysed."""
        has_counts = (pl.col("effort_s") > 0) | (pl.col("detection_count") > 0)
        table = self.rows.with_columns(
            pl.col("start_utc").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"),
            pl.col("effort_s").round(3),
            pl.col("noise_db").round(1),
            pl.when(has_counts).then(pl.col("detection_count", "confirmed_count")),
        )
        write_csv(chain([COLUMNS], table.select(COLUMNS).iter_rows()), output, PRESENCE_OUTPUT)

    def write_pars(self, directory: PathLike, accepted_codes: Iterable[str] = ()) -> None:
        """Write NOAA's metadata.csv and detectiondata.csv, or raise UpcallError."""
        from upcall_train.presence.pars import write_pars

        write_pars(self.observations, self.deployments, self.rules, Path(directory), accepted_codes)


def compute_presence(
    sources: PathLike | Iterable[PathLike],
    deployments: Deployments | PathLike | None = None,
    period: str = "day",
    rules: Rules | None = None,
    review_directories: Iterable[PathLike] = (),
) -> Presence:
    """Compute presence from detections files, state directories and stores, with their verdicts.

    `rules` maps a label to the confirmed calls that make a period `detected`. `deployments`
    defaults to a shore store's own table. `review_directories` gives each source's verdicts, in
    order, if they are not in the default directories.
    """
    if period not in PERIODS_S:
        raise UpcallError(f"period must be one of {', '.join(PERIODS_S)}, got {period!r}")
    paths = list(map(Path, [sources] if isinstance(sources, str | os.PathLike) else sources))
    if deployments is None:
        stores = list(filter(is_store, paths))
        deployments = read_store_deployments(stores[0]) if len(stores) == 1 else Deployments()
    elif not isinstance(deployments, Deployments):
        deployments = read_deployments(deployments)
    observations = read_observations(paths, deployments, list(map(Path, review_directories)))
    calls = merge_calls(observations.detections, "site")
    hours = summarize_hours(observations.effort, "site")
    rows = build_rows(calls, hours, observations.tallies, "site", PERIODS_S[period], rules)
    labels = sorted(rows["label"].unique())
    if unknown := sorted(set(rules or ()) - {"", *labels}):
        _log.warning(
            "The rule for %s is not used: the classes are %s", unknown[0], ", ".join(labels)
        )
    names = set(rows["site"].unique())
    ordered = sorted(observations.deployments, key=lambda row: (row.latitude is None, row.start_s))
    sites = {row.site: row for row in reversed(ordered) if row.is_deployed and row.site in names}
    hour_start = convert_to_datetime(pl.col("period") * HOUR_S)
    return Presence(
        rows.select(*COLUMNS, "unsure_count", "unjudged_count"),
        calls.with_columns(start_utc=convert_to_datetime(pl.col("time_s"))).drop("time_s"),
        hours.with_columns(start_utc=hour_start).sort("site", "label", "period").drop("period"),
        dict(sorted(sites.items())),
        deployments,
        period,
        {label: get_min_confirmed(label, rules) for label in labels},
        observations,
    )
