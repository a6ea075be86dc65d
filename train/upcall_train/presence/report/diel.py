"""A site's detection rates by date and hour of the day, with night shaded."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from astral import Observer
from astral.sun import elevation
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullLocator
from numpy.typing import NDArray

from upcall.deployments import Deployment
from upcall.util.utc import DAY_S
from upcall_train.presence import Presence
from upcall_train.presence.report import style
from upcall_train.presence.report.site_data import (
    compute_rates,
    count_hourly_detections,
    list_labels,
    select_rows,
)

SUNSET_ELEVATION_DEG = -0.833  # Of the sun's centre, when its refracted upper limb sets.

_HOURS = np.linspace(0, 24, 49)
_MAX_DATE_BINS = 122
_NIGHT_COLOUR = "#aab6d3"
_ZERO_COLOUR = (1.0, 0.93, 0.45, 0.3)  # Translucent, so that night shows through.
_COLOUR_MAP = ListedColormap(colormaps["inferno_r"](np.linspace(0.22, 0.95, 256)))


def compute_sun_elevations(
    latitude: float, longitude: float, days: NDArray[np.float64], hours: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return degrees, with a row for each UTC hour and a column for each date number."""
    observer = Observer(latitude, longitude)
    times_s = np.floor(days) * DAY_S + 3600 * hours[:, None]
    return np.reshape(
        [elevation(observer, datetime.fromtimestamp(t, UTC), False) for t in times_s.flat],
        times_s.shape,
    )


def plot_diel(presence: Presence, site: str) -> Figure:
    """Draw each class's rate by date and UTC hour, above its rate by hour over all dates."""
    rows, hours = select_rows(presence, site), count_hourly_detections(presence, site)
    labels, days = list_labels(rows), rows.select(style.START_DAY).to_numpy()
    first_day, end_day = int(days.min()), int(days.max()) + 1
    bin_days = -(-(end_day - first_day) // _MAX_DATE_BINS)
    hour = pl.col("start_utc").dt.hour()
    cells = compute_rates(
        hours, hour=hour, column=((style.START_DAY - first_day) // bin_days).cast(pl.Int64)
    )
    rates = cells.filter(pl.col("rate") > 0)["rate"].to_numpy()
    min_rate = rates.min() if len(rates) else 1
    colours = ScalarMappable(LogNorm(min_rate, rates.max(initial=10 * min_rate)), _COLOUR_MAP)

    column_count = 2 if len(labels) == 4 else min(len(labels), 3)
    figure, panels, colour_bar_axes, totals_axes = _create_layout(len(labels), column_count)
    for index, (axes, label) in enumerate(zip(panels, labels, strict=True)):
        image = np.zeros((24, -(-(end_day - first_day) // bin_days), 4))
        _fill_image(image, cells.filter(label=label), colours)
        extent = first_day, first_day + bin_days * image.shape[1], 0, 24
        axes.imshow(
            image, extent=extent, origin="lower", aspect="auto", interpolation="none", zorder=2
        )
        axes.set_title(style.format_name(label), fontsize="medium", loc="left")
        axes.set_yticks(range(0, 25, 6))
        axes.set_ylabel("" if index % column_count else "Hour (UTC)")
        style.set_date_axis(axes, first_day, end_day, max_tick_count=14 // column_count + 1)
    colour_bar = figure.colorbar(colours, colour_bar_axes, label=style.RATE_AXIS_LABEL, format="%g")
    is_narrow = rates.max(initial=0) < 300 * min_rate
    colour_bar.set_ticks(LogLocator(subs=(1, 2, 5) if is_narrow else (1,)))
    colour_bar.ax.yaxis.set_minor_locator(NullLocator())

    _draw_totals(totals_axes, presence, compute_rates(hours, hour=hour))
    handles = [Patch(fc=_ZERO_COLOUR, label="Effort, no detections")]
    deployment = presence.sites.get(site, Deployment())
    if deployment.latitude is not None and deployment.longitude is not None:
        position = deployment.latitude, deployment.longitude
        _shade_night(panels, totals_axes, position, first_day, end_day)
        blend = np.average(
            [to_rgb(_ZERO_COLOUR), to_rgb(_NIGHT_COLOUR)],
            axis=0,
            weights=[_ZERO_COLOUR[3], 1 - _ZERO_COLOUR[3]],
        )
        handles.append(Patch(fc=tuple(blend), label="The same at night"))
        handles.append(Patch(fc=_NIGHT_COLOUR, label="Night"))
    figure.legend(handles=handles, loc="lower center", ncols=3, frameon=False)
    style.set_title(figure, site, f"diel pattern, {style.describe_dates(first_day, end_day)}")
    return figure


def _create_layout(panel_count: int, column_count: int) -> tuple[Figure, list[Axes], Axes, Axes]:
    """Return the figure, class panels, colour bar axes and totals axes.

    The margins are fixed, because automatic layout would take most of the rendering time.
    """
    row_count = -(-panel_count // column_count)
    height_in = 2.3 * row_count + 3.3
    figure = Figure(figsize=(style.WIDTH_IN, height_in))
    grid = figure.add_gridspec(
        row_count + 1, column_count, left=0.1, right=0.85, bottom=0.9 / height_in,
        top=1 - 0.7 / height_in, wspace=0.2, hspace=0.38,
    )  # fmt: skip
    panels = [figure.add_subplot(grid[index]) for index in range(panel_count)]
    box = grid[:-1, :].get_position(figure)
    colour_bar_axes = figure.add_axes((0.88, box.y0, 0.015, box.height))
    return figure, panels, colour_bar_axes, figure.add_subplot(grid[-1, :])


def _fill_image(image: NDArray[np.float64], cells: pl.DataFrame, colours: ScalarMappable) -> None:
    rates = cells["rate"].to_numpy()
    pixels = np.where(rates[:, None] > 0, colours.to_rgba(rates), _ZERO_COLOUR)
    image[cells["hour"].to_numpy(), cells["column"].to_numpy()] = pixels


def _draw_totals(axes: Axes, presence: Presence, totals: pl.DataFrame) -> None:
    for label in list_labels(totals):
        class_totals = totals.filter(label=label)
        rates = np.full(24, np.nan)  # An hour without effort breaks the line.
        rates[class_totals["hour"].to_numpy()] = class_totals["rate"].to_numpy()
        line_style = style.get_line_style(presence, label)
        axes.plot(np.arange(24) + 0.5, rates, clip_on=False, **line_style)
    names = [style.format_name(label, 12) for label in list_labels(totals)]
    axes.legend(axes.lines, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    style.scale_rate_axis(axes, totals["rate"])
    axes.set(xlim=(0, 24), xticks=range(0, 25, 3), xlabel="Hour (UTC)")
    axes.set_ylabel("Detections per\nhour of effort")
    axes.set_title("All dates", fontsize="medium", loc="left")


def _shade_night(
    panels: list[Axes],
    totals_axes: Axes,
    position: tuple[float, float],
    first_day: int,
    end_day: int,
) -> None:
    """Shade by the sun's elevation, which unlike sunrise is defined in polar day and night."""
    days = np.linspace(first_day, end_day, min((end_day - first_day) // 7 + 2, 400))
    elevations = compute_sun_elevations(*position, days, _HOURS)
    is_night = elevations < SUNSET_ELEVATION_DEG
    for axes in panels:
        axes.contourf(days, _HOURS, elevations, [-91, SUNSET_ELEVATION_DEG], colors=[_NIGHT_COLOUR])
        # The line remains visible where detections cover the shading.
        axes.contour(
            days, _HOURS, elevations, [SUNSET_ELEVATION_DEG], colors="#3b6fb6", linewidths=0.8,
            linestyles="solid", zorder=3,
        )  # fmt: skip
    # The opacity is the fraction of the dates on which that time is at night.
    fractions = is_night.mean(axis=1)
    runs = np.split(np.arange(len(_HOURS)), np.flatnonzero(np.diff(fractions)) + 1)
    totals_axes.broken_barh(
        [(_HOURS[run[0]] - 0.25, 0.5 * len(run)) for run in runs],
        totals_axes.get_ylim(),
        facecolors=[(_NIGHT_COLOUR, fractions[run[0]]) for run in runs],
        antialiased=False,
    )
