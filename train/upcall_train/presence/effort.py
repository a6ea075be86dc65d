"""Effort and noise by period, counting time once however often it was analysed."""

import polars as pl

from upcall.events.levels import DB_RE_1_UPA, DBFS
from upcall.presence import sum_by_period
from upcall.util.intervals import merge_spans
from upcall.util.utc import HOUR_S
from upcall_train.presence.sites import clip_spans

_ROUNDING_S = 0.01  # Stored times are rounded to the millisecond.


def list_periods(period_s: int) -> pl.Expr:
    """Return the list of the indices of the periods that a span enters."""
    first = (pl.col("start_time_s") // period_s).cast(pl.Int64)
    last = ((pl.col("end_time_s") - _ROUNDING_S) // period_s).cast(pl.Int64)
    return pl.int_ranges(first, pl.max_horizontal(first, last) + 1)


def summarize_hours(effort: pl.DataFrame, key: str) -> pl.DataFrame:
    """Return `effort_s` and the noise for each `key`, `label` and `period`, an hour's index."""
    keys = [key, "label", "period"]
    spans = effort.select(
        key, "label", "start_time_s", "end_time_s", "effort_s", "noise_db",
        noise_unit="level_unit", period=list_periods(HOUR_S),
    ).unique(pl.exclude("period"))  # fmt: skip
    hour_s = pl.col("period") * HOUR_S
    spans = clip_spans(spans.explode("period"), hour_s, hour_s + HOUR_S)
    # A heartbeat does not say which part of its period was analysed, so it has no union with
    # other spans. The larger of the two totals is a lower bound.
    duration_s = pl.col("end_time_s") - pl.col("start_time_s")
    is_partial = pl.col("effort_s") < duration_s - _ROUNDING_S
    exact = _measure_union(spans.filter(~is_partial), key)
    partial = _sum_partial_spans(spans.filter(is_partial), keys)
    totals = pl.concat([exact, partial]).group_by(keys).agg(pl.col("effort_s").max())
    return totals.join(average_noise(spans, keys), on=keys, how="left")


def _measure_union(spans: pl.DataFrame, key: str) -> pl.DataFrame:
    tables = [spans.select(key, "label", "period", "effort_s").clear()]
    for _, group in spans.select(key, "label", "start_time_s", "end_time_s").group_by(key, "label"):
        merged = merge_spans(group.select("start_time_s", "end_time_s").iter_rows())
        totals_s = sum_by_period(merged, HOUR_S)
        hours = pl.DataFrame(
            {"period": list(totals_s), "effort_s": list(totals_s.values())},
            {"period": pl.Int64, "effort_s": pl.Float64},
        )
        tables.append(group.select(key, "label").head(1).join(hours, how="cross"))
    return pl.concat(tables)


def _sum_partial_spans(spans: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    covered_s = pl.col("end_time_s").cum_max().shift().over(keys)
    ordered = spans.sort("start_time_s", -pl.col("effort_s")).with_columns(covered_s=covered_s)
    remainder = clip_spans(ordered, pl.col("covered_s"), pl.col("end_time_s"))
    return remainder.group_by(keys).agg(pl.col("effort_s").sum())


def average_noise(table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Average `noise_db` in power, weighted by effort. Calibrated levels exclude those in dBFS."""
    is_calibrated = pl.col("noise_unit") == DB_RE_1_UPA
    energy = pl.col("effort_s") * 10 ** (pl.col("noise_db") / 10)
    return (
        table.filter(pl.col("noise_db").is_finite())
        .select(*keys, "effort_s", energy=energy, is_calibrated=is_calibrated)
        .group_by(*keys, "is_calibrated")
        .agg(pl.col("energy", "effort_s").sum())
        .sort("is_calibrated")
        .unique(keys, keep="last")
        .select(
            *keys,
            noise_db=10 * (pl.col("energy") / pl.col("effort_s")).log10(),
            noise_unit=pl.when("is_calibrated").then(pl.lit(DB_RE_1_UPA)).otherwise(pl.lit(DBFS)),
        )
    )
