"""The rules that tell buoys and detections apart, for files and for the service's database."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from upcall.buoy.log.records import Fault
from upcall.events.event import Event
from upcall_bridge.wire.records import Address, Message


def reports_renumbering(message: Message) -> bool:
    """A buoy that lost both its outbox and the backup sends its log again, under a new number."""
    return bool(message.heartbeat and message.heartbeat.faults & Fault.OUTBOX_REPLACED)


def get_origin(address: Address, is_renumbered: bool) -> Hashable:
    """Return the scope within which equal detection keys mean the same detection."""
    return address.name if is_renumbered else address.number


def get_detection_key(event: Event) -> Hashable:
    return round(event.start_s, 2), replace(event, start_s=0, end_s=0)


def number_occurrences(message: Message) -> Iterator[tuple[Event, int]]:
    """Number equal detections from 1. They are distinct, since a message never repeats one."""
    occurrences: Counter[Hashable] = Counter()
    for event in message.detections:
        key = get_detection_key(event)
        occurrences[key] += 1
        yield event, occurrences[key]


def format_sender(message: Message, *, has_namesake: bool, has_copies: bool) -> str:
    """Return the shortest name that tells the sender from other buoys."""
    if has_copies and message.instance:
        return f"{message.address}/{message.instance:04x}"
    return str(message.address) if has_namesake else message.address.name
