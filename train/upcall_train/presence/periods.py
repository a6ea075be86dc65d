"""Build the row of each class and period, for each site or each deployment."""

import polars as pl

from upcall.errors import UpcallError
from upcall.presence import Rules, decide_result, get_min_confirmed
from upcall.util.utc import HOUR_S
from upcall_train.presence.effort import average_noise, list_periods

MAX_ROWS = 5_000_000
_VERDICTS = ("confirmed", "unsure", "unjudged")
_COUNT_COLUMNS = ("detection_count", *(f"{verdict}_count" for verdict in _VERDICTS))


def convert_to_datetime(unix_s: pl.Expr) -> pl.Expr:
    return (unix_s * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms", "UTC"))


def build_rows(
    calls: pl.DataFrame,
    hours: pl.DataFrame,
    tallies: pl.DataFrame,
    key: str,
    period_s: int,
    rules: Rules | None,
) -> pl.DataFrame:
    """Return a row for each label and each period from the first to the last of each `key`."""
    keys = [key, "label", "period"]
    hours = hours.with_columns(pl.col("period") // (period_s // HOUR_S))
    effort = hours.group_by(keys).agg(pl.col("effort_s").sum())
    counts = _count_calls(calls, tallies, keys, period_s)
    rows = (
        _build_grid(pl.concat([effort.select(keys), counts.select(keys)]), key, period_s)
        .join(effort, on=keys, how="left")
        .join(counts, on=keys, how="left")
        .join(average_noise(hours, keys), on=keys, how="left")
        .with_columns(pl.col("effort_s", *_COUNT_COLUMNS).fill_null(0))
    )
    return (
        _add_results(rows, rules)
        .with_columns(start_utc=convert_to_datetime(pl.col("period") * period_s))
        .sort(key, "period", "label")
    )


def _count_calls(
    calls: pl.DataFrame, tallies: pl.DataFrame, keys: list[str], period_s: int
) -> pl.DataFrame:
    counts = (
        calls.select(*keys[:2], "verdict", period=(pl.col("time_s") // period_s).cast(pl.Int64))
        .group_by(keys)
        .agg(
            *((pl.col("verdict") == v).sum().alias(f"{v}_count") for v in _VERDICTS),
            detection_count=pl.len(),
        )
    )
    # A tally's calls may lie in any period that it spans, and none of them can be judged.
    unsent = tallies.select(
        keys[0],
        label="detected_as",
        period=list_periods(period_s),
        unjudged_count=pl.col("count").cast(pl.UInt32),
    ).explode("period")
    return pl.concat([counts, unsent], how="diagonal").group_by(keys).sum()


def _build_grid(occupied: pl.DataFrame, key: str, period_s: int) -> pl.DataFrame:
    labels = occupied.select("label").unique()
    ranges = occupied.group_by(key).agg(first=pl.min("period"), last=pl.max("period"))
    ranges = ranges.with_columns(length=pl.col("last") - pl.col("first") + 1).sort("length")
    if (row_count := int(ranges["length"].sum()) * len(labels)) > MAX_ROWS:
        name, first, last = ranges.select(
            key, convert_to_datetime(pl.col("first", "last") * period_s).dt.date()
        ).row(-1)
        raise UpcallError(
            f"the table would have {row_count} rows, above the limit of {MAX_ROWS}: {name} runs "
            f"from {first} to {last}. Give a start and end in --deployments, or fewer sources"
        )
    periods = ranges.select(key, period=pl.int_ranges("first", pl.col("last") + 1))
    return periods.explode("period").join(labels, how="cross")


def _add_results(rows: pl.DataFrame, rules: Rules | None) -> pl.DataFrame:
    """Apply the rule once for each distinct combination of label, effort and counts."""
    columns = ["label", "has_effort", *_COUNT_COLUMNS[1:]]
    rows = rows.with_columns(has_effort=pl.col("effort_s") > 0)
    cases = rows.select(columns).unique()
    results = [
        decide_result(
            get_min_confirmed(label, rules),
            effort_s=has_effort,
            confirmed_count=confirmed_count,
            unsure_count=unsure_count,
            unjudged_count=unjudged_count,
        ).value
        for label, has_effort, confirmed_count, unsure_count, unjudged_count in cases.iter_rows()
    ]
    cases = cases.with_columns(result=pl.Series(results, dtype=pl.String))
    return rows.join(cases, on=columns).drop("has_effort")
