"""Select one site's data from a `Presence`, and compute its detection rates."""

import polars as pl

from upcall.errors import UpcallError
from upcall_train.presence import Presence

RATE = 3600 * pl.col("detection_count") / pl.col("effort_s")  # Per hour of effort.


def list_sites(presence: Presence) -> list[str]:
    return sorted(presence.rows["site"].unique())


def list_labels(table: pl.DataFrame) -> list[str]:
    return sorted(table["label"].unique())


def select_rows(presence: Presence, site: str) -> pl.DataFrame:
    if site not in (sites := list_sites(presence)):
        raise UpcallError(f"site must be one of {', '.join(sites)}, got {site!r}")
    return presence.rows.filter(pl.col("site") == site)


def count_hourly_detections(presence: Presence, site: str) -> pl.DataFrame:
    """Return the hours with effort, with the `detection_count` of all but rejected detections.

    Review stops when a day's rule is met, so a count of confirmed calls would be truncated.
    """
    select_rows(presence, site)  # Validates `site`.
    counts = (
        presence.detections.filter(pl.col("site") == site, pl.col("verdict") != "rejected")
        .group_by("label", pl.col("start_utc").dt.truncate("1h"))
        .len("detection_count")
    )
    return (
        presence.hours.filter(pl.col("site") == site, pl.col("effort_s") > 0)
        .join(counts, on=["label", "start_utc"], how="left")
        .with_columns(pl.col("detection_count").fill_null(0))
    )


def compute_rates(hours: pl.DataFrame, **keys: pl.Expr) -> pl.DataFrame:
    """Return `effort_s` and `rate` for each label and value of `keys`, sorted."""
    return (
        hours.with_columns(**keys)
        .group_by("label", *keys)
        .agg(pl.col("effort_s", "detection_count").sum())
        .with_columns(rate=RATE)
        .sort("label", *keys)
    )
