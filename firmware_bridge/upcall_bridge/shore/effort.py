"""Convert heartbeats to the rows of an effort file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from upcall.events.effort_file import EffortRow
from upcall.events.levels import DB_RE_1_UPA, DBFS
from upcall.util.utc import HOUR_S
from upcall_bridge.shore.message_store import MessageStore
from upcall_bridge.wire.records import ClassStatus, Heartbeat, Message

UNKNOWN_LABEL = "unknown"
# The two right whale models that were built into 0.1.0.
VERSION_1_LABELS = {0xC05DC11553C41C06: {"upcall"}, 0x108E2C9DAFC38EC4: {"upcall"}}


def list_effort(store: MessageStore) -> Iterator[EffortRow]:
    """Yield each class's effort by buoy. A heartbeat's is spread evenly over its period."""
    messages_by_name = defaultdict(list)
    for name, message in store.name_messages():
        messages_by_name[name].append(message)
    for name, messages in messages_by_name.items():
        labels_by_model = _infer_labels(messages)
        for message in messages:
            if not (heartbeat := message.heartbeat):
                continue
            classes: Sequence[ClassStatus] = heartbeat.classes
            if message.is_version_1:
                labels = sorted(labels_by_model.get(heartbeat.model) or [UNKNOWN_LABEL])
                threshold = heartbeat.threshold if len(labels) == 1 else None
                classes = [ClassStatus(label, threshold, heartbeat.effort_s) for label in labels]
            yield from _split_by_hour(name, heartbeat, classes)


def _infer_labels(messages: Sequence[Message]) -> dict[int, set[str]]:
    """Return the labels sent under each model, since a version 1 heartbeat names no class."""
    labels_by_model: defaultdict[int, set[str]] = defaultdict(set)
    labels: set[str] = set()
    model = None
    for message in messages:
        labels |= {event.label for event in message.detections}
        labels |= {tally.label for tally in message.tallies}
        if message.heartbeat:
            if model in (None, message.heartbeat.model):  # Otherwise either model could be theirs.
                labels_by_model[message.heartbeat.model] |= labels
            labels, model = set(), message.heartbeat.model
    if model is not None:
        labels_by_model[model] |= labels
    return dict(labels_by_model) | VERSION_1_LABELS


def _split_by_hour(
    buoy: str, heartbeat: Heartbeat, classes: Sequence[ClassStatus]
) -> Iterator[EffortRow]:
    period_s = round(max([heartbeat.period_s, *(status.effort_s for status in classes)]))
    last_s = round(heartbeat.time_s)
    first_s = last_s - period_s
    for hour_s in range(first_s - first_s % HOUR_S, last_s, HOUR_S):
        start_s, end_s = max(first_s, hour_s), min(last_s, hour_s + HOUR_S)
        for status in (status for status in classes if status.effort_s):
            unit = DB_RE_1_UPA if status.is_calibrated else DBFS
            yield EffortRow(
                buoy=buoy,
                label=status.label,
                start_utc=datetime.fromtimestamp(start_s, UTC),
                end_utc=datetime.fromtimestamp(end_s, UTC),
                effort_s=round(status.effort_s * (end_s - start_s) / period_s, 4),
                noise_db=status.noise_db,
                level_unit="" if status.noise_db is None else unit,
                model=f"{heartbeat.model:016x}" if heartbeat.model else "",
                threshold=status.threshold,
            )
