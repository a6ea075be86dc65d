"""Match detections to labelled calls."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from upcall.events.event import Event

TOLERANCE_S = 0.5
EXTRA_DURATION_S = 3.0


class TimeInterval(Protocol):
    @property
    def file(self) -> str: ...
    @property
    def start_s(self) -> float: ...
    @property
    def end_s(self) -> float: ...


def match_events(events: Sequence[Event], calls: Sequence[TimeInterval]) -> list[int | None]:
    """Return the index of the call matched to each event, or None for a false alarm.

    Matching is greedy, by descending score. An event matches a call in its file if its midpoint is
    within TOLERANCE_S of the call, and it lasts at most twice as long plus EXTRA_DURATION_S.
    """
    by_file: dict[str, list[tuple[float, float, int]]] = defaultdict(list)
    for index, call in sorted(enumerate(calls), key=lambda pair: pair[1].start_s):
        by_file[call.file].append((call.start_s, call.end_s, index))
    radius_s = max((call.end_s - call.start_s for call in calls), default=0) + 2 * TOLERANCE_S
    matches: list[int | None] = [None] * len(events)
    matched_indices = set()
    for event_index, event in sorted(
        enumerate(events), key=lambda p: (-p[1].score, p[1].start_s, p[1].end_s)
    ):
        middle_s, spans = (event.start_s + event.end_s) / 2, by_file[event.file]
        nearby = spans[
            bisect_left(spans, (middle_s - radius_s,)) : bisect_right(spans, (middle_s + 1,))
        ]
        eligible_calls = [
            (abs((start_s + end_s) / 2 - middle_s), index)
            for start_s, end_s, index in nearby
            if index not in matched_indices
            and start_s - TOLERANCE_S <= middle_s <= end_s + TOLERANCE_S
            and event.end_s - event.start_s <= 2 * (end_s - start_s) + EXTRA_DURATION_S
        ]
        if eligible_calls:
            matches[event_index] = min(eligible_calls)[1]
            matched_indices.add(matches[event_index])
    return matches


def label_events(
    events: Sequence[Event],
    calls: Sequence[TimeInterval],
    reviewed: Sequence[tuple[float, float]],
    is_clip: bool,
) -> list[tuple[Event, int | None]]:
    """Return one recording's events, each with the index of its matched call or None.

    Events outside the sorted `reviewed` spans are dropped. A clip keeps only its top-scoring event.
    """
    if is_clip:
        best = sorted(events, key=lambda event: event.score)[-1:]
        return [(event, 0 if calls else None) for event in best]

    def is_reviewed(event: Event) -> bool:
        middle_s = (event.start_s + event.end_s) / 2
        span_index = bisect_right(reviewed, (middle_s, np.inf))
        return span_index > 0 and middle_s <= reviewed[span_index - 1][1]

    pairs = zip(events, match_events(events, calls), strict=True)
    return [(event, call) for event, call in pairs if call is not None or is_reviewed(event)]
