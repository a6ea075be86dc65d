"""Hold the messages of any number of buoys, and give each detection once."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import pairwise

from upcall.events.event import Event
from upcall.util.utc import DAY_S
from upcall_bridge.errors import MessageError
from upcall_bridge.shore.identity import (
    format_sender,
    get_detection_key,
    get_origin,
    number_occurrences,
    reports_renumbering,
)
from upcall_bridge.shore.payload_readers import find_payloads
from upcall_bridge.wire.messages import decode_message
from upcall_bridge.wire.records import Address, Heartbeat, Message


@dataclass
class MessageStore:
    """Distinct messages by payload, and an error message for each input that was invalid."""

    messages: dict[bytes, Message] = field(default_factory=dict)
    duplicate_count: int = 0
    errors: list[str] = field(default_factory=list)

    def add_payload(self, payload: bytes) -> None:
        """Raises MessageError if `payload` is not a message."""
        if payload in self.messages:
            self.duplicate_count += 1
        else:
            self.messages[payload] = decode_message(payload)

    def group_by_buoy(self) -> dict[Address, list[Message]]:
        """Return each buoy's messages in sequence, whatever the order of arrival."""
        buoys = defaultdict(list)
        for _, message in sorted(
            self.messages.items(), key=lambda m: (m[1].address, m[1].sequence, m[0])
        ):
            buoys[message.address].append(message)
        return dict(buoys)

    def name_messages(self) -> Iterator[tuple[str, Message]]:
        """Yield each message with the name of its sender, which tells apart all that share one."""
        buoys = self.group_by_buoy()
        name_counts = Counter(address.name for address in buoys)
        for address, messages in buoys.items():
            has_copies = bool(find_sequence_conflicts(messages))
            has_namesake = name_counts[address.name] > 1
            for message in messages:
                name = format_sender(message, has_namesake=has_namesake, has_copies=has_copies)
                yield name, message

    def list_events(self) -> list[Event]:
        """Return the detections in time order. `start_s` counts from the preceding midnight."""
        renumbered = {m.address.name for m in self.messages.values() if reports_renumbering(m)}
        events: dict[object, Event] = {}
        for name, message in self.name_messages():
            origin = get_origin(message.address, message.address.name in renumbered)
            for event, occurrence in number_occurrences(message):
                key = origin, get_detection_key(event), occurrence
                events.setdefault(key, replace(event, buoy=name))
        ordered = sorted(events.values(), key=lambda e: (e.start_s, e.buoy, e.channel))
        midnight_s = ordered[0].start_s // DAY_S * DAY_S if ordered else 0
        return [
            replace(
                event,
                start_s=event.start_s - midnight_s,
                end_s=event.end_s - midnight_s,
                start_utc=datetime.fromtimestamp(event.start_s, UTC),
            )
            for event in ordered
        ]

    def find_sequence_gaps(self) -> dict[int, list[range]]:
        """Return the missing sequence numbers by buoy number, which renaming does not change."""
        sequences: defaultdict[int, set[int]] = defaultdict(lambda: {0})
        for message in self.messages.values():
            sequences[message.address.number].add(message.sequence)
        return {
            number: [range(low + 1, high) for low, high in pairwise(sorted(seen)) if high > low + 1]
            for number, seen in sequences.items()
        }


def find_sequence_conflicts(messages: Iterable[Message]) -> list[int]:
    """Return the sequence numbers that one buoy used twice, as only a copy of its state can."""
    counts = Counter(message.sequence for message in messages)
    return [sequence for sequence, count in counts.items() if count > 1]


def find_last_heartbeat(messages: list[Message]) -> Heartbeat | None:
    """Use sequence order, unless a copy has disturbed it: the clock may have been wrong."""
    heartbeats = [message.heartbeat for message in messages if message.heartbeat]
    if find_sequence_conflicts(messages):
        instances = [message.instance for message in messages if message.heartbeat]
        order = sorted(
            range(len(heartbeats)), key=lambda i: (heartbeats[i].time_s, bool(instances[i]))
        )
        heartbeats = [heartbeats[index] for index in order]
    return heartbeats[-1] if heartbeats else None


def decode_messages(sources: Iterable[str | os.PathLike[str]]) -> MessageStore:
    """Decode files, directories or hexadecimal payloads. An invalid one does not stop the rest."""
    store = MessageStore()
    for location, payload, error_message in find_payloads(sources):
        try:
            if error_message:
                raise MessageError(error_message)
            store.add_payload(payload)
        except MessageError as error:
            store.errors.append(f"{location}: {error}")
    return store
