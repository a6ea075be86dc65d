"""Count a call once, however many channels, recordings or sources hold it."""

import numpy as np
import polars as pl

from upcall.presence import match_calls

# In rising precedence, where the detections of one call have different verdicts.
CALL_VERDICT_TYPE = pl.Enum(["unjudged", "rejected", "unsure", "confirmed"])
CALL_VERDICT = pl.col("verdict").replace_strict(
    {"unreviewed": "unjudged", "accepted": "confirmed", "rejected": "rejected", "unsure": "unsure"},
    return_dtype=CALL_VERDICT_TYPE,
)
_IS_DECIDED = (pl.col("lowest") > 0) | (pl.col("highest") == len(CALL_VERDICT_TYPE.categories) - 1)
_STREAM_COLUMNS = ("source", "file", "buoy", "run", "channel")


def number_calls(detections: pl.DataFrame, key: str = "site") -> pl.Series:
    """Return, for each row, the index of the first row of the same call within one `key`."""
    streams = [name for name in _STREAM_COLUMNS if name in detections.columns]
    ordered = (
        detections.lazy()
        .select(
            "time_s",
            index=pl.int_range(pl.len(), dtype=pl.UInt32),
            end_time_s=pl.col("time_s") + pl.col("end_s") - pl.col("start_s"),
            group=pl.struct(pl.col(key, "label").to_physical()).hash(),
            stream=pl.struct(pl.col(streams).to_physical()).hash(),
        )
        .drop_nulls("time_s")
        .sort("group", "time_s", maintain_order=True)
        .collect()
    )
    # Only detections that touch another need the sequential match.
    touches_earlier = pl.col("end_time_s").cum_max().shift().over("group") >= pl.col("time_s")
    candidates = ordered.filter(
        touches_earlier | (pl.col("time_s").shift(-1) <= pl.col("end_time_s"))
    )
    rows = candidates.select("time_s", "end_time_s", "group", "stream").iter_rows()
    matches = np.fromiter(match_calls(rows), np.uint32, len(candidates))
    indices = candidates["index"].to_numpy()
    numbers = np.arange(len(detections), dtype=np.uint32)
    numbers[indices] = indices[matches]
    return pl.Series("call", numbers)


def merge_calls(detections: pl.DataFrame, key: str) -> pl.DataFrame:
    """Return one row for each call, with the verdict of highest precedence.

    Unless it is confirmed, a call stays unjudged until each recording and channel that detected
    it has a verdict, since the call may be clear on only one of them.
    """
    numbers = number_calls(detections, key).to_numpy()
    is_first = numbers == np.arange(len(numbers), dtype=numbers.dtype)
    is_shared = ~is_first
    is_shared[numbers[~is_first]] = True
    rank = pl.col("rank")
    shared = (
        detections.select("file", "buoy", "channel", rank=pl.col("verdict").to_physical())
        .with_columns(call=pl.Series(numbers))
        .filter(pl.Series(is_shared))
        # Only a buoy's log names the file of a replay.
        .group_by("call", "buoy", "channel", pl.when(pl.col("buoy") == "").then("file"))
        .agg(rank.max())
        .group_by("call")
        .agg(lowest=rank.min(), highest=rank.max())
        .select("call", rank=pl.when(_IS_DECIDED).then("highest").otherwise("lowest"))
    )
    ranks = detections["verdict"].to_physical().to_numpy(writable=True)
    ranks[shared["call"].to_numpy()] = shared["rank"].to_numpy()
    verdicts = pl.Series(CALL_VERDICT_TYPE.categories, dtype=CALL_VERDICT_TYPE).gather(ranks)
    return (
        detections.select(key, "label", "time_s", "is_drawn", "detected_as")
        .with_columns(verdict=verdicts)
        .filter(pl.Series(is_first))
    )
