"""A site's calendar: each class's result in each period, above the effort."""

from datetime import date
from itertools import pairwise

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from upcall.presence import Result
from upcall_train.presence import Presence
from upcall_train.presence.report import style
from upcall_train.presence.report.site_data import list_labels, select_rows

# From the strongest result to the weakest. They differ in lightness, as well as in hue.
_RESULT_STYLES = {
    Result.DETECTED: Patch(fc="#08306b", lw=0, label="Detected"),
    Result.POSSIBLY_DETECTED: Patch(fc="#3a8fd0", lw=0, label="Possibly detected"),
    Result.UNREVIEWED: Patch(fc="#f5a623", lw=0, label="Unreviewed"),
    Result.NOT_DETECTED: Patch(fc="#dcdcdc", lw=0, label="Not detected"),
    Result.NOT_AVAILABLE: Patch(fc="white", ec="#777777", hatch="////", lw=0, label="No effort"),
}
_MAX_HOURLY_DAYS = 14  # Beyond this an hour is narrower than three pixels.
_MAX_OUTLINED_PERIODS = 100
_EPOCH = date(1970, 1, 1)

type _Floats = NDArray[np.float64]


def plot_calendar(presence: Presence, site: str) -> Figure:
    """Draw the results of `site`, with a panel for each year if they span more than one.

    Hourly results that span more than 14 days are shown as each day's strongest result.
    """
    rows = select_rows(presence, site).with_columns(
        day=style.START_DAY,
        rank=pl.col("result")
        .cast(pl.String)
        .replace_strict(list(map(str, _RESULT_STYLES)), range(5)),
    )
    first_day, end_day = int(rows["day"].to_numpy().min()), int(rows["day"].to_numpy().max()) + 1
    subject, period_days = "hourly presence", 1 / 24
    if presence.period == "day" or end_day - first_day > _MAX_HOURLY_DAYS:
        subject = "daily presence" if presence.period == "day" else "strongest hourly result"
        period_days = 1
        rows = rows.group_by("label", pl.col("day").floor()).agg(
            pl.col("rank").min(), pl.col("effort_s").sum()
        )
    rows, labels = rows.sort("label", "day"), list_labels(rows)
    spans = _split_years(first_day, end_day)
    effort = rows.group_by("day").agg(pl.col("effort_s").max()).sort("day")
    max_effort_s = effort["effort_s"].to_numpy().max()
    heights_in = [0.24 * len(labels), 0.45] * len(spans)
    figure = Figure(
        figsize=(style.WIDTH_IN, sum(heights_in) + 0.45 * len(spans) + 0.7), layout="constrained"
    )
    panels = figure.subplots(len(heights_in), height_ratios=heights_in).reshape(-1, 2)
    for (result_axes, effort_axes), span in zip(panels, spans, strict=True):
        is_in_span = pl.col("day").is_between(*span, closed="left")
        _draw_results(result_axes, rows.filter(is_in_span), labels, period_days)
        result_axes.set_xlim(span)
        if (span[1] - span[0]) / period_days <= _MAX_OUTLINED_PERIODS:
            edges = np.arange(span[0], span[1], period_days)
            result_axes.vlines(edges, -0.5, len(labels), color="white", lw=1)
        _draw_effort(effort_axes, effort.filter(is_in_span), period_days, max_effort_s)
        style.set_date_axis(effort_axes, *span, max_tick_count=14)
        if span[1] - span[0] == 1 and period_days < 1:
            hours = np.arange(0, 25, 3)
            effort_axes.set_xticks(first_day + hours / 24, [f"{hour:02}:00" for hour in hours])
    style.set_title(figure, site, f"{subject}, {style.describe_dates(first_day, end_day)} UTC")
    figure.legend(
        handles=list(_RESULT_STYLES.values()), loc="outside lower center", ncols=5, frameon=False
    )
    return figure


def _split_years(first_day: int, end_day: int) -> list[tuple[int, int]]:
    if end_day - first_day <= 366:
        return [(first_day, end_day)]
    first_year, last_year = (
        date.fromordinal(_EPOCH.toordinal() + day).year for day in (first_day, end_day - 1)
    )
    years = range(first_year, last_year + 2)
    return list(pairwise((date(year, 1, 1) - _EPOCH).days for year in years))


def _build_rectangles(left: _Floats, right: _Floats, bottom: _Floats, top: _Floats) -> Path:
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return Path.make_compound_path_from_polys(corners.transpose(2, 0, 1))


def _draw_results(axes: Axes, rows: pl.DataFrame, labels: list[str], period_days: float) -> None:
    """Draw one path for each result, with a rectangle for each run of equal periods."""
    runs = rows.group_by(run=pl.struct("label", "rank").rle_id(), maintain_order=True).agg(
        pl.col("rank").first(),
        row=pl.col("label").first().cast(pl.String).replace_strict(labels, range(len(labels))),
        left=pl.col("day").min(),
        right=pl.col("day").max() + period_days,
    )
    for rank, template in enumerate(_RESULT_STYLES.values()):
        left, right, row = runs.filter(rank=rank).select("left", "right", "row").to_numpy().T
        patch = PathPatch(_build_rectangles(left, right, row - 0.44, row + 0.44))
        patch.update_from(template)
        patch.set(transform=axes.transData, in_layout=False)
        axes.add_artist(patch)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(labels)), map(style.format_name, labels))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _draw_effort(axes: Axes, effort: pl.DataFrame, period_days: float, max_effort_s: float) -> None:
    days, effort_s = effort["day"].to_numpy(), effort["effort_s"].to_numpy()
    unit, unit_s = ("h", 3600) if max_effort_s > 7200 else ("min", 60)
    rectangles = _build_rectangles(days, days + period_days, 0 * effort_s, effort_s / unit_s)
    axes.add_artist(PathPatch(rectangles, fc="#8a8a8a", lw=0, in_layout=False))
    top = max(np.ceil(round(max_effort_s) / unit_s), 1)
    axes.set(ylim=(0, top), yticks=[0, top])
    axes.set_ylabel(f"Effort\n({unit})", rotation=0, ha="right", va="center")
    axes.spines[["top", "right"]].set_visible(False)
