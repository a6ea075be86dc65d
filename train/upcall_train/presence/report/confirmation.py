"""The share of reviewed detections that the analyst confirmed."""

import polars as pl
from matplotlib.figure import Figure

from upcall_train.plotting.figures import create_figure
from upcall_train.presence import Presence
from upcall_train.presence.report import style
from upcall_train.presence.report.site_data import list_labels, select_rows

_VERDICT_COLOURS = {"confirmed": "#08306b", "unsure": "#f5a623", "rejected": "#dcdcdc"}


def count_verdicts(presence: Presence, *keys: str) -> pl.DataFrame:
    """Return the count of each verdict, and their sum `reviewed`, for each value of `keys`.

    Calls that the analyst drew are not the detector's, and are excluded.
    """
    return (
        presence.detections.filter(~pl.col("is_drawn"))
        .group_by(keys)
        .agg((pl.col("verdict") == verdict).sum().alias(verdict) for verdict in _VERDICT_COLOURS)
        .with_columns(reviewed=pl.sum_horizontal(*_VERDICT_COLOURS))
    )


def plot_confirmation(presence: Presence, site: str | None = None) -> Figure:
    """Draw each class's verdicts as shares of its reviewed detections, at `site` or all sites."""
    labels = list_labels(presence.rows if site is None else select_rows(presence, site))
    by_site = count_verdicts(presence, "site", "label")
    by_site = by_site if site is None else by_site.filter(site=site)
    figure, (axes,) = create_figure(1, 1, style.WIDTH_IN, 1.5 + 0.35 * len(labels))
    annotations = []
    for index, label in enumerate(labels):
        counts = by_site.filter(label=label).drop("site", "label").sum().row(0, named=True)
        left = 0.0
        for verdict, colour in _VERDICT_COLOURS.items():
            percent = 100 * counts[verdict] / max(counts["reviewed"], 1)
            name = None if index else verdict.capitalize()
            axes.barh(index, percent, left=left, height=0.7, color=colour, label=name)
            left += percent
        annotations.append(
            f"{counts['confirmed']:,} of {counts['reviewed']:,} confirmed"
            if counts["reviewed"]
            else "none reviewed"
        )
    axes.set(xlim=(0, 100), ylim=(len(labels) - 0.5, -0.5), xlabel="Reviewed detections (%)")
    axes.set_yticks(range(len(labels)), map(style.format_name, labels))
    axes.yaxis.grid(False)
    count_axis = axes.secondary_yaxis("right")
    count_axis.set_yticks(range(len(labels)), annotations)
    count_axis.tick_params(length=0)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    style.set_title(figure, "All sites" if site is None else site, "verdicts")
    return figure
