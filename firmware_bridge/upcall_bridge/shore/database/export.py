"""Read a store's messages for `upcall shore`."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from upcall.errors import UpcallError
from upcall_bridge.shore.database.decoder import check_topic
from upcall_bridge.shore.database.store import read_store
from upcall_bridge.shore.payload import PayloadResult, Source
from upcall_bridge.wire.messages import decode_message


def read_stored_payloads(directory: Path) -> Iterator[PayloadResult]:
    """Yield raw payloads, so that those which the service has not decoded yet are included."""
    try:
        with read_store(directory) as connection:
            for row in connection.execute(
                "SELECT id, source, device, data FROM payloads "
                "WHERE source != ? AND length(data) ORDER BY id",
                [Source.MQTT_CLIP],
            ):
                yield _check_row(f"{directory}, payload {row['id']}", row)
    except sqlite3.Error as error:
        yield PayloadResult(str(directory), error_message=f"cannot read the store: {error}")


def _check_row(location: str, row: sqlite3.Row) -> PayloadResult:
    if row["source"] == Source.UNKNOWN:
        return PayloadResult(location, error_message="the post is not in a provider's format")
    try:
        if row["source"] == Source.MQTT:
            check_topic(row["device"], decode_message(row["data"]).address)
    except UpcallError as error:
        return PayloadResult(location, error_message=str(error))
    return PayloadResult(location, row["data"])
