"""Read CSV files that upcall wrote and that no other program has changed."""

from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from upcall.util.table_output import unescape_csv_cell
from upcall_train.results.tables import Schema, concat_contiguous, conform_table, map_text

_BLOCK_BYTES = 1 << 23  # Polars would map the whole file, which counts as resident memory.
_ESCAPED_COLUMNS = ("label", "buoy", "site")


def read_native_csv(
    path: Path,
    first_columns: Sequence[str],
    schema: Schema,
    convert_block: Callable[[pl.DataFrame], pl.DataFrame],
) -> pl.DataFrame | None:
    """Return a table of `schema`, or None if the file needs a tolerant parser.

    The header must start with `first_columns`. `convert_block` adds the derived columns.
    """
    blocks = [pl.DataFrame(schema=dict(schema))]
    with path.open("rb") as stream:
        header = stream.readline(1000).decode(errors="replace").rstrip("\r\n").split(",")
        if header[: len(first_columns)] != list(first_columns):
            return None
        file_schema = {name: schema.get(name, pl.String()) for name in header}
        try:
            while data := stream.read(_BLOCK_BYTES) + stream.readline():
                block = pl.read_csv(data, has_header=False, schema=file_schema)
                blocks.append(conform_table(convert_block(block), schema))
        except pl.exceptions.PolarsError:
            return None
    table = concat_contiguous(blocks)
    return table.with_columns(map_text(table[name], unescape_csv_cell) for name in _ESCAPED_COLUMNS)
