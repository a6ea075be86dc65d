"""The schemas of the detection and effort tables, and their conversion from and to records."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import batched
from math import nan
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from upcall.events.event import Event
from upcall.events.serialization import convert_to_event, convert_to_record

type Schema = Mapping[str, pl.DataType]

TEXT, NUMBER, INTEGER = pl.Categorical(), pl.Float64(), pl.Int32()
# `time_s` is Unix time. `run` distinguishes a buoy's runs, which may analyse the same audio.
DETECTION_SCHEMA: Schema = {
    "file": TEXT, "start_s": NUMBER, "end_s": NUMBER, "low_hz": NUMBER, "high_hz": NUMBER,
    "label": TEXT, "score": NUMBER, "snr_db": NUMBER, "channel": INTEGER, "time_s": NUMBER,
    "buoy": TEXT, "track": pl.String(), "level_db": NUMBER, "level_unit": TEXT, "site": TEXT,
    "run": INTEGER, "stream": TEXT, "stream_s": NUMBER,
}  # fmt: skip
EFFORT_SCHEMA: Schema = {
    "file": TEXT, "buoy": TEXT, "site": TEXT, "channel": INTEGER, "label": TEXT,
    "start_s": NUMBER, "end_s": NUMBER, "start_time_s": NUMBER, "end_time_s": NUMBER,
    "effort_s": NUMBER, "noise_db": NUMBER, "level_unit": TEXT, "model": TEXT, "species": TEXT,
    "threshold": NUMBER, "rate_hz": NUMBER, "bit_depth": INTEGER, "channel_count": INTEGER,
    "low_hz": NUMBER, "high_hz": NUMBER,
}  # fmt: skip
BUOY_STREAM_PREFIX = "buoy "  # Followed by the name, in the `stream` of a detection with no file.
_BATCH_ROWS = 20_000


class StreamPosition(NamedTuple):
    """A detection's position, which is stable when the source is regenerated.

    `start_s` is the offset in the stream. For a recording, `stream` is its path relative to the
    review's output directory.
    """

    stream: str
    start_s: float


class Detection(NamedTuple):
    event: Event
    position: StreamPosition


def conform_table(table: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Select the columns of `schema`. Missing text is empty, and a missing number is null."""
    table = table.with_columns(
        pl.repeat(None, pl.len(), dtype=dtype).alias(name)
        for name, dtype in schema.items()
        if name not in table.columns
    )
    return table.select(
        pl.col(name).cast(dtype) if dtype.is_numeric() else pl.col(name).cast(dtype).fill_null("")
        for name, dtype in schema.items()
    )


def build_table(records: Iterable[Mapping[str, Any]], schema: Schema) -> pl.DataFrame:
    """Build a table in batches, so that only a few records are Python objects at once."""
    batches = [
        conform_table(pl.from_dicts(batch, dict(schema)), schema)
        for batch in batched(records, _BATCH_ROWS, strict=False)
    ]
    return pl.concat([pl.DataFrame(schema=dict(schema)), *batches])


def concat_contiguous(blocks: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Merge and empty `blocks`, one column at a time, which bounds the extra memory.

    Row access is slow in a table with many chunks.
    """
    return pl.DataFrame(
        [
            pl.concat([block.drop_in_place(name) for block in blocks], rechunk=True)
            for name in blocks[0].columns
        ]
    )


def convert_to_row(event: Event, position: StreamPosition | None = None) -> dict[str, Any]:
    """Return the row of DETECTION_SCHEMA for `event`."""
    return convert_to_record(event) | {
        "time_s": event.start_utc.timestamp() if event.start_utc else None,
        "track": " ".join(map(str, event.track)),
        "stream": position and position.stream,
        "stream_s": position and position.start_s,
    }


def convert_to_detection(row: Mapping[str, Any]) -> Detection:
    start_utc = None if row["time_s"] is None else datetime.fromtimestamp(row["time_s"], UTC)
    score = nan if row["score"] is None else row["score"]
    event = convert_to_event({**row, "start_utc": start_utc, "score": score})
    return Detection(event, StreamPosition(row["stream"], row["stream_s"]))


def parse_unix_time(texts: pl.Series) -> pl.Series:
    """Convert times, as `format_utc` writes them, to Unix seconds."""
    # Polars parses the fixed-width `.%3f` five times faster than `%.3f`.
    times = texts.str.to_datetime("%Y-%m-%dT%H:%M:%S.%3fZ", time_unit="ms", cache=False)
    # Polars divides by multiplying with the reciprocal, which could move a time across midnight.
    return pl.Series(times.to_physical().to_numpy() / 1000, nan_to_null=True)


def map_text(texts: pl.Series, convert: Callable[[str], str]) -> pl.Series:
    """Map a column of TEXT, calling `convert` once for each distinct value."""
    values = texts.unique()
    codes = values.to_physical().to_numpy()
    indices = np.zeros(codes.max(initial=0) + 1, np.uint32)
    indices[codes] = np.arange(len(codes))
    converted = pl.Series(texts.name, list(map(convert, values)), TEXT)
    return converted.gather(indices[texts.to_physical().to_numpy()])
