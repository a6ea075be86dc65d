"""Axes and line styles that the report's figures share."""

# matplotlib.dates has no type annotations.
# mypy: disable-error-code="no-untyped-call"

from datetime import UTC
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DayLocator, num2date
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from upcall.util.utc import DAY_S
from upcall_train.plotting.figures import COLOURS, escape_mathtext
from upcall_train.presence import Presence
from upcall_train.presence.report.site_data import list_labels

WIDTH_IN = 10.0
RATE_AXIS_LABEL = "Detections per hour of effort"
START_DAY = pl.col("start_utc").dt.epoch("s") / DAY_S  # Matplotlib's date number.

_MARKERS = "os^Dvx+*"


def format_name(name: str, max_length: int = 24) -> str:
    """Return a site's or class's name as plain text of at most `max_length` characters."""
    return escape_mathtext(name if len(name) <= max_length else f"{name[: max_length - 1]}…")


def set_title(figure: Figure, site: str, subject: str) -> None:
    figure.suptitle(f"{format_name(site, 50)}: {subject}", x=0.01, ha="left")


def get_line_style(presence: Presence, label: str) -> dict[str, Any]:
    """Return the colour and marker of a class, which are the same in every figure."""
    index = list_labels(presence.rows).index(label)
    colour, marker = COLOURS[index % len(COLOURS)], _MARKERS[index % len(_MARKERS)]
    return {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1}


def add_class_legend(figure: Figure, presence: Presence, labels: list[str]) -> None:
    handles = [Line2D([], [], **get_line_style(presence, label)) for label in labels]
    figure.legend(handles, map(format_name, labels), loc="outside right center", frameon=False)


def scale_rate_axis(axes: Axes, rates: pl.Series) -> None:
    """Use a logarithmic y axis that includes 0 if the rates span more than a factor of 50."""
    positive_rates = rates.filter(rates > 0).to_numpy()
    if len(positive_rates) and positive_rates.max() > 50 * positive_rates.min():
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(positive_rates.min())))
        axes.yaxis.set_major_formatter("{x:g}")
    axes.set_ylim(0, 1.3 * positive_rates.max() if len(positive_rates) else 1)


def set_date_axis(axes: Axes, first_day: float, end_day: float, max_tick_count: int) -> None:
    """Show the date numbers from `first_day` to `end_day`, with ticks at midnight UTC."""
    locator = (
        DayLocator(tz=UTC)
        if end_day - first_day < max_tick_count
        else AutoDateLocator(UTC, minticks=2, maxticks=max_tick_count)
    )
    zero_formats = ["%Y", "%Y", "%d %b", "", "", ""]
    formats = ["%Y", "%b", "%d %b", "", "", ""]
    axes.set_xlim(first_day, end_day)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(
        ConciseDateFormatter(locator, UTC, formats, zero_formats=zero_formats, show_offset=False)
    )


def describe_dates(first_day: float, end_day: float) -> str:
    first, last = (f"{num2date(day, UTC):%Y-%m-%d}" for day in (first_day, end_day - 0.5))
    return first if first == last else f"{first} to {last}"
