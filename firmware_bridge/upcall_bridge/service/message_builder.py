"""Fill the next message with as many of the best detections as its cost allows."""

from collections.abc import Sequence
from dataclasses import replace

from upcall_bridge.service.budget import UNIT_BYTES, count_billing_units
from upcall_bridge.service.outbox import Outbox, PendingDetection, QueuedMessage
from upcall_bridge.wire.messages import MAX_MESSAGE_BYTES, encode_message
from upcall_bridge.wire.record_codecs import DETECTION_BYTES
from upcall_bridge.wire.records import Message

SMALL_MESSAGE_UNITS = 2  # Enough for a detection and a tally.
_BYTES_PER_TALLY = 40  # Tallies take about half of a message at most.


def compute_capacity(units: int) -> int:
    """Return an upper bound on the detections that any number of messages carry for `units`."""
    return units * UNIT_BYTES // DETECTION_BYTES if units >= SMALL_MESSAGE_UNITS else 0


def compute_max_count(units: int) -> int:
    """Return an upper bound on the detections in one message that costs `units`."""
    return _get_max_bytes(units) // DETECTION_BYTES


def count_message_units(message: Message) -> int:
    return count_billing_units(len(encode_message(message)))


def enqueue_detections(
    outbox: Outbox,
    empty: Message,
    candidates: Sequence[PendingDetection],
    units: int,
    keep_count: int | None,
) -> QueuedMessage | None:
    """Queue the first candidates. Unless `keep_count` is None, tally all but so many others."""
    for count in range(len(candidates), -1, -1):
        selected, total_kept = candidates[:count], count + (keep_count or 0)
        message = replace(
            empty,
            detections=tuple(pending.event for pending in selected),
            clock_unset=not all(pending.is_trusted for pending in selected),
        )
        if keep_count is not None and _fits_units(message, units):
            tallies = outbox.compute_tallies(total_kept)[
                : _get_max_bytes(units) // _BYTES_PER_TALLY
            ]
            message = replace(message, tallies=tuple(tallies))
        if (message.detections or message.tallies) and _fits_units(message, units):
            return outbox.enqueue_message(message, [pending.id for pending in selected], total_kept)
    return None


def enqueue_heartbeat(
    outbox: Outbox, message: Message, max_units: int, keep_count: int | None
) -> QueuedMessage:
    """Queue a heartbeat with the classes that fit, and tally in its spare bytes as above.

    If `keep_count` is 0, no other message is affordable, so one tally precedes the classes.
    """
    tallies = [] if keep_count is None else outbox.compute_tallies(keep_count)
    if keep_count == 0 and tallies and (heartbeat := message.heartbeat):
        extended = replace(message, tallies=(tallies[0],))
        if _fits_units(replace(extended, heartbeat=replace(heartbeat, classes=())), max_units):
            message, tallies = extended, tallies[1:]
    while (
        (heartbeat := message.heartbeat)
        and heartbeat.classes
        and not _fits_units(message, max_units)
    ):
        message = replace(message, heartbeat=replace(heartbeat, classes=heartbeat.classes[:-1]))
    units = count_message_units(message)
    for tally in tallies:
        extended = replace(message, tallies=(*message.tallies, tally))
        if _fits_units(extended, units):
            message = extended
    if heartbeat:
        pending_count = outbox.count_pending() - sum(tally.count for tally in message.tallies)
        message = replace(message, heartbeat=replace(heartbeat, waiting=pending_count))
    return outbox.enqueue_message(message, keep_count=keep_count or 0)


def _get_max_bytes(units: int) -> int:
    return min(units * UNIT_BYTES, MAX_MESSAGE_BYTES)


def _fits_units(message: Message, units: int) -> bool:
    return len(encode_message(message)) <= _get_max_bytes(units)
