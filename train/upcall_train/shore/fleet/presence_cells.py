"""Arrange daily presence as rows of cells."""

from calendar import monthrange
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl
from markupsafe import Markup, escape

from upcall.presence import Result
from upcall_train.review.day_calendar import format_day

STYLE_NAMES = {
    "detected": "detected", "possibly_detected": "possibly detected",
    "not_detected": "not detected", "unreviewed": "to review", "incomplete": "not all sent",
    "not_available": "no effort",
}  # fmt: skip


class Cell(NamedTuple):
    """`day` is an ISO date."""

    day: str
    result: str = Result.NOT_AVAILABLE
    detection_count: int = 0
    confirmed_count: int = 0
    unjudged_count: int = 0
    reviewable_count: int = 0

    @property
    def needs_review(self) -> bool:
        return self.result == Result.UNREVIEWED and self.reviewable_count > 0

    @property
    def style(self) -> str:
        """A day is `incomplete` if only detections that did not arrive keep it undecided."""
        is_incomplete = self.result == Result.UNREVIEWED and not self.reviewable_count
        return "incomplete" if is_incomplete else self.result


def render_cells(cells: Iterable[Cell], review_url: str) -> Markup:
    """Return HTML. A template is several times slower, and a page has thousands of cells."""
    url, elements = escape(review_url), []
    for cell in cells:
        attributes = f'class="day {cell.style}" title="{cell.day}: {STYLE_NAMES[cell.style]}'
        elements.append(
            f'<a {attributes}, {cell.confirmed_count} of {cell.detection_count} confirmed" '
            f'href="{url}&amp;day={cell.day}"></a>'
            if cell.detection_count
            else f'<i {attributes}" role="img"></i>'
        )
    return Markup("".join(elements))


type CellRows = dict[str, list[Cell]]


def _group_cells(rows: pl.DataFrame) -> dict[tuple[str, str], dict[str, Cell]]:
    """Return the cells by site and label, in order, and then by day."""
    groups: defaultdict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
    rows = rows.with_columns(pl.col("day").cast(pl.Date).cast(pl.String))
    for site, label, *values in rows.select("site", "label", *Cell._fields).iter_rows():
        groups[site, label][values[0]] = Cell(*values)
    return dict(sorted(groups.items()))


def _fill_days(cells: dict[str, Cell], days: Iterable[str]) -> list[Cell]:
    return [cells.get(day) or Cell(day) for day in days]


def arrange_recent_days(rows: pl.DataFrame, days: range) -> dict[str, CellRows]:
    """Return, for each site and label, a cell for each of `days`."""
    dates = [format_day(day) for day in days]
    sites: defaultdict[str, CellRows] = defaultdict(dict)
    for (site, label), cells in _group_cells(rows).items():
        sites[site][label] = _fill_days(cells, dates)
    return dict(sites)


def arrange_months(rows: pl.DataFrame) -> dict[tuple[str, str], CellRows]:
    """Return, for each site and label, the cells of each month, newest first."""
    return {
        key: {
            month: _fill_days(cells, _list_dates(month))
            for month in sorted({day[:7] for day in cells}, reverse=True)
        }
        for key, cells in _group_cells(rows).items()
    }


def _list_dates(month: str) -> list[str]:
    _, day_count = monthrange(*map(int, month.split("-")))
    return [f"{month}-{day:02}" for day in range(1, day_count + 1)]
