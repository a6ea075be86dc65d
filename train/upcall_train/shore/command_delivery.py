"""Deliver each buoy's queued commands in order, by the route of its last contact."""

import logging
import sqlite3
import time
from collections.abc import Callable, Mapping
from functools import partial

from upcall_bridge.errors import LinkError
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.shore.payload import Source
from upcall_train.shore.provider_apis import load_api
from upcall_train.shore.service import SETTINGS_NAME, ShoreService

logger = logging.getLogger(__name__)

type CommandSender = Callable[[sqlite3.Row], None]

FIRST_RETRY_S = 2
MAX_RETRY_S = 600
# A buoy refuses a number below one that it has accepted, so only its lowest may be sent.
_DUE_COMMANDS = """
    SELECT c.id, c.data, c.attempt_count, b.name, b.number, p.source, p.device, p.thing
    FROM commands AS c
    JOIN buoys AS b ON b.id = c.buoy_id
    JOIN payloads AS p ON p.id = b.last_payload_id
    WHERE c.status = 'queued' AND c.next_attempt_s <= ? AND c.number = (
        SELECT min(number) FROM commands WHERE buoy_id = c.buoy_id AND status = 'queued'
    )
"""


def register_command_delivery(service: ShoreService) -> None:
    """Deliver through the Iridium providers. The MQTT subscriber delivers on its own connection."""
    senders: dict[Source, CommandSender] = {}
    for source in (Source.ROCK7, Source.CLOUDLOOP):
        if source in service.settings:
            senders[source] = load_api(source, service.settings[source]).send_command
        else:
            senders[source] = partial(_refuse_command, f"add [{source}] to {SETTINGS_NAME}")
    if not service.broker:
        refuse = partial(_refuse_command, "start `upcall serve` with --mqtt")
        senders |= dict.fromkeys((Source.MQTT, Source.MQTT_CLIP), refuse)
    with service.store.write() as connection:  # A restart may have corrected the settings.
        connection.execute("UPDATE commands SET next_attempt_s = 0 WHERE status = 'queued'")
    service.add_worker("commands", partial(deliver_commands, service.store, senders), interval_s=1)


def deliver_commands(store: ShoreStore, senders: Mapping[Source, CommandSender]) -> None:
    """Attempt the next command of each buoy whose route is in `senders`.

    A kill between sending and recording sends a command twice, and the buoy ignores the second.
    """
    with store.read() as connection:
        commands = connection.execute(_DUE_COMMANDS, [time.time()]).fetchall()
    for command in (command for command in commands if command["source"] in senders):
        try:
            senders[command["source"]](command)
        except LinkError as error:
            logger.warning("Command id %d will be retried: %s", command["id"], error)
            _record_failure(store, command, str(error))
        else:
            _record_success(store, command)


def _refuse_command(remedy: str, _command: sqlite3.Row) -> None:
    raise LinkError(f"the buoy's route is not configured: {remedy}")


def _record_success(store: ShoreStore, command: sqlite3.Row) -> None:
    with store.write() as connection:  # Meanwhile its outcome may have arrived, which is kept.
        connection.execute(
            "UPDATE commands SET attempt_count = attempt_count + 1, error_message = NULL, "
            "sent_s = ?, status = iif(status IN ('queued', 'cancelled'), 'sent', status) "
            "WHERE id = ?",
            [time.time(), command["id"]],
        )


def _record_failure(store: ShoreStore, command: sqlite3.Row, error_message: str) -> None:
    delay_s = min(FIRST_RETRY_S * 2 ** command["attempt_count"], MAX_RETRY_S)
    with store.write() as connection:
        connection.execute(
            "UPDATE commands SET attempt_count = attempt_count + 1, error_message = ?, "
            "next_attempt_s = ? WHERE id = ? AND status = 'queued'",
            [error_message, time.time() + delay_s, command["id"]],
        )
