"""Write the presence report as one self-contained HTML page."""

import os
from pathlib import Path

import polars as pl

from upcall.deployments import Deployment
from upcall.presence import Result
from upcall_train.plotting.html_page import HtmlPage
from upcall_train.presence import Presence
from upcall_train.presence.report.calendar import plot_calendar
from upcall_train.presence.report.confirmation import count_verdicts, plot_confirmation
from upcall_train.presence.report.diel import plot_diel
from upcall_train.presence.report.noise import BIN_WIDTH_DB, plot_noise
from upcall_train.presence.report.site_data import list_sites, select_rows


def write_report(presence: Presence, path: str | os.PathLike[str]) -> None:
    page = HtmlPage("Acoustic presence")
    if presence.rows.is_empty():
        page.add_text("The sources hold no dated effort or detections.")
    else:
        _add_overview(page, presence)
    verdicts = count_verdicts(presence, "site", "label")
    for site in list_sites(presence):
        page.add_heading(site)
        _add_site_table(page, select_rows(presence, site), verdicts.filter(site=site))
        _add_site_figures(page, presence, site)
    page.write(Path(path))


def _add_overview(page: HtmlPage, presence: Presence) -> None:
    rules = ", ".join(f"{label} {count}" for label, count in sorted(presence.rules.items()))
    page.add_text(
        f"Results are for each UTC {presence.period}. The confirmed calls needed for “detected” "
        f"are: {rules}. Fewer, or an unsure call, make “possibly detected”. "
        "Rates count every detection that was not rejected, including those not reviewed."
    )
    if unreviewed_count := presence.rows.filter(result=str(Result.UNREVIEWED)).height:
        page.add_text(
            f"Unreviewed results: {unreviewed_count:,}. They are neither presence nor absence."
        )
    page.add_vector_figure(
        plot_confirmation(presence),
        "The share of reviewed detections that were confirmed. "
        "Review by day takes the best scores first, so this is not the detector's precision.",
        "verdicts",
    )


def _add_site_table(page: HtmlPage, rows: pl.DataFrame, verdicts: pl.DataFrame) -> None:
    totals = rows.group_by("label").agg(
        pl.col("effort_s").sum(),
        *((pl.col("result") == str(result)).sum().alias(result) for result in Result),
    )
    totals = totals.join(verdicts, on="label", how="left").sort("label")
    result_names = [result.replace("_", " ").capitalize() for result in Result]
    page.add_table(
        ["Class", "Effort (h)", *result_names, "Confirmed of reviewed"],
        (
            [
                row["label"],
                f"{row['effort_s'] / 3600:,.1f}",
                *(row[result] for result in Result),
                f"{row['confirmed']:,} of {row['reviewed']:,}" if row["reviewed"] else None,
            ]
            for row in totals.iter_rows(named=True)
        ),
    )


def _add_site_figures(page: HtmlPage, presence: Presence, site: str) -> None:
    page.add_vector_figure(
        plot_calendar(presence, site),
        "Each class's results, above the effort of the class with the most.",
        f"{site}-calendar",
    )
    deployment = presence.sites.get(site, Deployment())
    night = (
        "Night is not shaded, because the deployments table gives no position."
        if deployment.latitude is None or deployment.longitude is None
        else "Night is from sunset to sunrise."
    )
    page.add_vector_figure(
        plot_diel(presence, site),
        f"Detections by date and hour. Hours without effort have no colour. {night}",
        f"{site}-diel",
    )
    page.add_vector_figure(
        plot_noise(presence, site),
        f"Hours grouped by noise level, in bins of {BIN_WIDTH_DB} dB. "
        "A rate that falls as noise rises suggests masking. The level includes the calls "
        "themselves, so loud or frequent calls raise it.",
        f"{site}-noise",
    )
