"""Resolve the date order and the time zone of labels by their fit to the recordings."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import chain, islice
from typing import NamedTuple

from upcall.errors import LabelError
from upcall.tables.dates import DATE_ORDERS, ClockTime, compute_midnight_s
from upcall.util.utc import DAY_S
from upcall_train.labels.clock_columns import ClockSpan
from upcall_train.labels.label import LabelOptions
from upcall_train.labels.layouts import Layout
from upcall_train.labels.segments import SegmentIndex, get_utc_offset_s

_FRACTIONAL_ZONES_H = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)
_UTC_OFFSETS_S = sorted((round(3600 * h) for h in (*range(-12, 15), *_FRACTIONAL_ZONES_H)), key=abs)


class Alignment(NamedTuple):
    """A date order, and the seconds to add to the labels' times to obtain the recordings'."""

    order: str
    shift_s: int


class ClockAligner:
    """Converts `spans` to the clock of the recordings. `segment_indexes` has one entry per span."""

    def __init__(
        self,
        spans: Sequence[ClockSpan],
        segment_indexes: Sequence[SegmentIndex],
        options: LabelOptions,
        layout: Layout | None,
    ) -> None:
        self._spans, self._segment_indexes, self._layout = spans, segment_indexes, layout
        self._zone = options.label_timezone or options.timezone
        self._segments = [
            segment
            for segment_index in dict.fromkeys(segment_indexes)
            for segment in segment_index.segments
        ]
        self._has_label_zone = bool(self._zone) or _check_zones(
            {span.start.utc_offset_s for span in spans}, "labels' times", "--label-timezone"
        )
        self._has_recording_zone = _check_zones(
            {segment.utc_offset_s for segment in self._segments}, "recordings", "--timezone"
        )
        self._orders = _find_date_orders(spans, options.date_order)
        self._starts_s = {
            order: [self._convert_time(span, span.start, order) for span in spans]
            for order in self._orders
        }

    @property
    def has_known_zones(self) -> bool:
        return self._has_label_zone and self._has_recording_zone

    def get_interval(self, index: int, alignment: Alignment) -> tuple[float, float]:
        """Return the start and end of span `index` on the recordings' clock."""
        span, start_s = self._spans[index], self._get_start_s(index, alignment)
        if span.end is None:
            return start_s, start_s + span.duration_s
        duration_s = span.end.seconds - span.start.seconds
        if span.end.date_text and span.start.date_text:
            duration_s = self._convert_time(span, span.end, alignment.order)
            duration_s -= self._starts_s[alignment.order][index]
        elif duration_s < -DAY_S / 2:  # The span crosses midnight.
            duration_s += DAY_S
        if duration_s < -1e-3:
            raise LabelError(f"line {span.line}: end is {-duration_s:g} s before start: correct it")
        return start_s, start_s + max(duration_s, 0.0)

    def fits_any_span(self) -> bool:
        return any(map(self._fits_any, self._list_alignments(self._get_usual_shifts_s())))

    def choose_alignment(self) -> Alignment:
        """Return the only alignment that fits. Raise LabelError if there are several or none."""
        usual_alignments = self._list_alignments(self._get_usual_shifts_s())
        fitting = list(filter(self._fits_all, usual_alignments))
        if self.has_known_zones:  # The remaining spans lie outside the available recordings.
            fitting = fitting or list(filter(self._fits_any, usual_alignments))
        elif not (fitting and self._shares_recording_clock()):
            sign = -1 if self._has_recording_zone else 1
            alignments = self._list_alignments([sign * offset_s for offset_s in _UTC_OFFSETS_S])
            others = (a for a in alignments if a not in usual_alignments and self._fits_all(a))
            shifted = list(islice(others, 2))
            # A shift can move the labels of a missing recording into another, unless they name it.
            if not fitting and not all(span.file for span in self._spans):
                raise self._build_misfit_error(usual_alignments, shifted)
            fitting += shifted
        if not fitting:
            raise self._build_misfit_error(usual_alignments, [])
        declared_order = self._layout.date_order if self._layout else None
        fitting = [a for a in fitting if a.order == declared_order] or fitting
        if len({alignment.shift_s for alignment in fitting}) > 1:
            raise LabelError(
                f"the times fit the recordings in several time zones: {self._format_zone_remedy()}"
            )
        if len(fitting) > 1:
            raise LabelError(
                f"dates such as {self._spans[0].start.date_text} fit the recordings in several "
                f"orders: pass {' or '.join(f'--date-order {a.order}' for a in fitting)}"
            )
        return fitting[0]

    def _shares_recording_clock(self) -> bool:
        if not (self._has_label_zone or self._has_recording_zone):
            return True
        return bool(self._layout and self._layout.uses_recording_clock) or not all(
            segment.path.exists() for segment in self._segments[:1]
        )

    def _get_usual_shifts_s(self) -> list[int]:
        """Return the shifts for an unstated zone that is UTC, or that equals the stated zone."""
        if self._has_label_zone == self._has_recording_zone or not self._segments:
            return [0]
        if self._has_recording_zone:
            return list({0, -(self._segments[0].utc_offset_s or 0)})
        span, order = self._spans[0], self._orders[0]
        local_s = (compute_midnight_s(span.start.date_text or "1970-01-01", order) or 0) + (
            span.start.seconds
        )
        return list({0, round(local_s - self._starts_s[order][0])})

    def _list_alignments(self, shifts_s: Sequence[int]) -> list[Alignment]:
        return [Alignment(order, shift_s) for shift_s in shifts_s for order in self._orders]

    def _convert_time(self, span: ClockSpan, time: ClockTime, order: str) -> float:
        """Return Unix time. An unknown zone counts as UTC, and a missing date as day 0."""
        local_s = time.seconds
        if time.date_text:
            local_s += compute_midnight_s(time.date_text, order) or 0
        if time.utc_offset_s is not None or self._zone is None:
            return local_s - (time.utc_offset_s or 0)
        try:
            return local_s - _find_offset_s(
                local_s if time.date_text or not self._segments else self._segments[0].start_s,
                self._zone,
            )
        except LabelError as error:
            raise LabelError(f"line {span.line}: {error}") from None

    def _get_start_s(self, index: int, alignment: Alignment) -> float:
        start_s = self._starts_s[alignment.order][index] + alignment.shift_s
        if self._spans[index].start.date_text or not (
            segments := self._segment_indexes[index].segments
        ):
            return start_s
        # A time of day is its first occurrence in the recording.
        return segments[0].start_s + (start_s - segments[0].start_s + 1) % DAY_S - 1

    def _fits(self, index: int, alignment: Alignment) -> bool:
        start_s = self._get_start_s(index, alignment)
        if self._segment_indexes[index].find_overlapping(start_s, start_s):
            return True
        start_s, end_s = self.get_interval(index, alignment)
        return bool(
            self._segment_indexes[index].find_overlapping(start_s, min(end_s, start_s + DAY_S))
        )

    def _fits_all(self, alignment: Alignment) -> bool:
        # Tables are usually sorted, so a wrong shift fails soonest at the first or the last span.
        indices = chain([len(self._spans) - 1], range(len(self._spans) - 1))
        return all(self._fits(index, alignment) for index in indices)

    def _fits_any(self, alignment: Alignment) -> bool:
        return any(self._fits(index, alignment) for index in range(len(self._spans)))

    def _format_zone_remedy(self) -> str:
        if self.has_known_zones:
            return "check the time zones"
        if self._has_label_zone:
            return "give the zone of the recordings' names with --timezone, such as UTC or -05:00"
        if self._has_recording_zone:
            return "give the zone of the labels with --timezone, such as UTC or -05:00"
        return "give the zone with --timezone, and that of the labels with --label-timezone"

    def _build_misfit_error(
        self, alignments: list[Alignment], shifted: list[Alignment]
    ) -> LabelError:
        misfits = {
            alignment: [i for i in range(len(self._spans)) if not self._fits(i, alignment)]
            for alignment in alignments
        }
        alignment = min(misfits, key=lambda key: len(misfits[key]))
        index = misfits[alignment][0]
        span, segments = self._spans[index], self._segment_indexes[index].segments
        target = span.file or "every recording"
        if segments:
            target += (
                f" ({_format_time(segments[0].start_s)} to {_format_time(segments[-1].end_s)})"
            )
        elif span.site:
            target += f" of site {span.site!r} (--column site=none ignores sites)"
        remedy = self._format_zone_remedy()
        if len(shifted) == 1 and self._has_label_zone != self._has_recording_zone:
            offset_s = shifted[0].shift_s * (1 if self._has_label_zone else -1)
            zone = str(timezone(timedelta(seconds=offset_s))).removeprefix("UTC") or "UTC"
            remedy = f"pass --timezone {zone}, in which all rows fit"
        elif not span.file and not self.has_known_zones:
            remedy += "; rows outside the recordings are then skipped"
        return LabelError(
            f"line {span.line}: {_format_time(self._get_start_s(index, alignment))} lies outside "
            f"{target}; {len(misfits[alignment])} of {len(self._spans)} rows do not fit: "
            f"correct the times, or {remedy}"
        )


def _check_zones(utc_offsets_s: set[int | None], subject: str, option: str) -> bool:
    """Return whether all offsets are known. Raise if only some are."""
    if None in utc_offsets_s and len(utc_offsets_s) > 1:
        raise LabelError(f"only some {subject} state a time zone: give the rest's with {option}")
    return None not in utc_offsets_s


def _find_offset_s(local_s: float, zone: tzinfo) -> int:
    return get_utc_offset_s(datetime.fromtimestamp(local_s, UTC), zone)


def _format_time(unix_s: float) -> str:
    return f"{datetime.fromtimestamp(unix_s, UTC):%Y-%m-%d %H:%M:%S}"


def _find_date_orders(spans: Sequence[ClockSpan], requested_order: str | None) -> list[str]:
    """Return the orders in which every date is valid, without those that give the same dates."""
    lines_by_date: dict[str, int] = {}
    for span in spans:
        for time in (span.start, span.end):
            if time and time.date_text:
                lines_by_date.setdefault(time.date_text, span.line)
    orders = [requested_order] if requested_order else list(DATE_ORDERS)
    for date_text, line in lines_by_date.items():
        valid_orders = [o for o in orders if compute_midnight_s(date_text, o) is not None]
        if not valid_orders:
            raise LabelError(
                f"line {line}: {date_text} is not a valid date in the order "
                f"{' or '.join(orders)}: correct it"
            )
        orders = valid_orders
    orders_by_dates = {
        tuple(compute_midnight_s(date_text, order) for date_text in lines_by_date): order
        for order in reversed(orders)
    }
    return sorted(orders_by_dates.values())
