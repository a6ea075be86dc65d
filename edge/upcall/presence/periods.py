"""Calls and effort by class and period, so that absence differs from a lack of effort."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from math import floor
from typing import NamedTuple

from upcall.util.intervals import Span, merge_spans, subtract_spans

_MIN_OVERLAP_S = 1e-4  # A span that enters a period by less does so only through rounding.


class EffortInterval(NamedTuple):
    """Unix times that were analysed for `labels`, or not analysed because of `gap`."""

    start_s: float
    end_s: float
    labels: tuple[str, ...]
    gap: str | None = None


class CallInterval(NamedTuple):
    """A detection in Unix time. `stream` identifies the channel and pass that made it."""

    start_s: float
    end_s: float
    label: str
    stream: Hashable


@dataclass
class PeriodSummary:
    start_utc_s: float
    analysed_s: float = 0.0  # For any class.
    analysed_s_by_label: dict[str, float] = field(default_factory=dict)
    gaps_s: dict[str, float] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)


def compute_presence(
    effort: Iterable[EffortInterval], calls: Iterable[CallInterval], period_s: float
) -> list[PeriodSummary]:
    """Return a summary of each UTC period that has effort, a gap or a call, in order.

    Time counts once however often it was analysed, and so does a call that several streams hold.
    """
    periods: dict[int, PeriodSummary] = {}

    def get_period(index: int) -> PeriodSummary:
        return periods.get(index) or periods.setdefault(index, PeriodSummary(index * period_s))

    analysed: list[Span] = []
    by_label: defaultdict[str, list[Span]] = defaultdict(list)
    by_gap: defaultdict[str, list[Span]] = defaultdict(list)
    for start_s, end_s, labels, gap in effort:
        (by_gap[gap] if gap else analysed).append((start_s, end_s))
        for label in labels:
            by_label[label].append((start_s, end_s))
    covered = merge_spans(analysed)
    for index, duration_s in sum_by_period(covered, period_s).items():
        get_period(index).analysed_s = duration_s
    for label, spans in by_label.items():
        for index, duration_s in sum_by_period(merge_spans(spans), period_s).items():
            get_period(index).analysed_s_by_label[label] = duration_s
    for cause, spans in by_gap.items():
        for index, duration_s in sum_by_period(subtract_spans(spans, covered), period_s).items():
            get_period(index).gaps_s[cause] = duration_s
        covered = merge_spans([*covered, *spans])
    ordered = sorted(calls, key=lambda call: call.start_s)
    for index in set(match_calls(ordered)):
        call = ordered[index]
        get_period(floor(call.start_s / period_s)).counts[call.label] += 1
    return [periods[index] for index in sorted(periods)]


def sum_by_period(spans: Iterable[Span], period_s: float) -> dict[int, float]:
    """Return the seconds of disjoint `spans` by period index, counted from the Unix epoch."""
    totals_s: defaultdict[int, float] = defaultdict(float)
    for start_s, end_s in spans:
        for index in range(
            floor(start_s / period_s), floor((end_s - _MIN_OVERLAP_S) / period_s) + 1
        ):
            totals_s[index] += min(end_s, (index + 1) * period_s) - max(start_s, index * period_s)
    return totals_s


def match_calls(calls: Iterable[tuple[float, float, Hashable, Hashable]]) -> Iterator[int]:
    """Yield, for each CallInterval, the index of the first detection of the same call.

    `calls` must be sorted by start within each label. Two detections are of one call if they
    overlap, have one label and come from different streams. The match is one to one.
    """
    open_calls: dict[Hashable, list[tuple[int, float, set[Hashable]]]] = {}
    for index, (start_s, end_s, label, stream) in enumerate(calls):
        entries = [entry for entry in open_calls.get(label, ()) if entry[1] > start_s]
        open_calls[label] = entries
        for first_index, _, streams in entries:
            if stream not in streams:
                streams.add(stream)
                yield first_index
                break
        else:
            entries.append((index, max(end_s, start_s + _MIN_OVERLAP_S), {stream}))
            yield index
