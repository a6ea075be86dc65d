"""Time intervals."""

from collections.abc import Iterable, Sequence

Span = tuple[float, float]


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the union of `spans`, as sorted, disjoint and non-adjacent spans."""
    merged: list[Span] = []
    for start_s, end_s in sorted(spans):
        if merged and start_s <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end_s)
        elif end_s > start_s:
            merged.append((start_s, end_s))
    return merged


def subtract_spans(spans: Iterable[Span], removed: Sequence[Span]) -> list[Span]:
    """Return the time in `spans` that is not in `removed`, which must be sorted and disjoint."""
    remainder, index = [], 0
    for start_s, end_s in merge_spans(spans):
        while index < len(removed) and removed[index][0] < end_s:
            if removed[index][0] > start_s:
                remainder.append((start_s, removed[index][0]))
            start_s = max(start_s, removed[index][1])
            if start_s >= end_s:
                break
            index += 1
        if start_s < end_s:
            remainder.append((start_s, end_s))
    return remainder


def measure_spans(spans: Iterable[Span]) -> float:
    """Return the time that the spans cover, counting overlaps once."""
    return sum((end_s - start_s for start_s, end_s in merge_spans(spans)), 0.0)
