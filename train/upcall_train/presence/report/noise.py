"""A site's detection rates against the noise level."""

import polars as pl
from matplotlib.figure import Figure

from upcall_train.plotting.figures import create_figure
from upcall_train.presence import Presence
from upcall_train.presence.report import style
from upcall_train.presence.report.site_data import (
    compute_rates,
    count_hourly_detections,
    list_labels,
)

BIN_WIDTH_DB = 3


def plot_noise(presence: Presence, site: str) -> Figure:
    """Draw each class's rate and effort by the hourly noise level in its band.

    Calibrated and uncalibrated levels get separate columns.
    """
    hours = count_hourly_detections(presence, site).drop_nulls("noise_db")
    units = sorted(hours["noise_unit"].unique())
    column_count = max(len(units), 1)
    figure, panels = create_figure(2, column_count, style.WIDTH_IN, 4.2 if units else 1)
    style.set_title(figure, site, "detections against noise")
    if not units:
        panels[0].text(0.5, 0, "No noise levels were recorded.", ha="center")
        for axes in panels:
            axes.set_axis_off()
        return figure
    level_db = (pl.col("noise_db") / BIN_WIDTH_DB).round() * BIN_WIDTH_DB
    for unit, rate_axes, effort_axes in zip(units, panels, panels[column_count:], strict=False):
        bins = compute_rates(hours.filter(noise_unit=unit), level_db=level_db)
        for label in list_labels(bins):
            class_bins = bins.filter(label=label)
            for axes, values in (
                (rate_axes, class_bins["rate"]),
                (effort_axes, class_bins["effort_s"] / 3600),
            ):
                line_style = style.get_line_style(presence, label)
                axes.plot(class_bins["level_db"], values, clip_on=False, **line_style)
        style.scale_rate_axis(rate_axes, bins["rate"])
        rate_axes.set_ylabel("Detections per\nhour of effort")
        rate_axes.tick_params(labelbottom=False)
        effort_axes.set(ylim=(0, None), ylabel="Effort (h)")
        effort_axes.set_xlabel(
            f"Noise in the class's band ({style.format_name(unit)})".replace("uPa", "µPa")
        )
    style.add_class_legend(figure, presence, list_labels(hours))
    return figure
