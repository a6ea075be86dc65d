"""A list of events that prints briefly and converts to a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from upcall.events.effort_file import EffortRow
from upcall.events.event import Event


class EventList(list[Event]):
    effort: Sequence[EffortRow] = ()  # What was analysed, if the events come from `detect`.

    def __repr__(self) -> str:
        counts = Counter(event.label for event in self)
        details = ", ".join(f"{count} {label}" for label, count in counts.most_common())
        return f"<EventList of {len(self)} events{': ' if details else ''}{details}>"

    def to_columns(self) -> dict[str, list[Any]]:
        """Return each field's values, for `pandas.DataFrame`. An empty list has every key too."""
        return {field.name: [getattr(e, field.name) for e in self] for field in fields(Event)}
