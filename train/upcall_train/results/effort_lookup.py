"""Take a detection's UTC time and site from the effort of its recording."""

import polars as pl


def find_times_and_sites(detections: pl.DataFrame, effort: pl.DataFrame) -> pl.DataFrame:
    """Return `time_s` and `site` for each detection. Both are null if its file has no effort."""
    spans = (
        effort.filter(pl.col("file") != "")
        .select("file", "start_s", "site", origin_s=pl.col("start_time_s") - pl.col("start_s"))
        .drop_nulls("start_s")
        .sort("start_s")
    )
    # Each span has its own origin, because offsets exclude the gaps of a duty-cycled file.
    rows = detections.select("file", "start_s").with_row_index().sort("start_s")
    previous, following = (
        rows.join_asof(spans, on="start_s", by="file", strategy=strategy, check_sortedness=False)
        for strategy in ("backward", "forward")
    )
    return previous.select(
        "index",
        time_s=(pl.col("start_s") + pl.col("origin_s").fill_null(following["origin_s"])).round(3),
        site=pl.col("site").fill_null(following["site"]),
    ).sort("index")
