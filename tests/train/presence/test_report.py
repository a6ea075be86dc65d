import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from matplotlib.dates import date2num
from PIL import Image

from tests.support.polling import wait_until
from tests.support.review import make_event, start_chromium
from upcall.deployments import Deployment, Deployments
from upcall.errors import UpcallError
from upcall.events.effort_file import EffortRow, get_effort_path, write_effort
from upcall.events.writers import write_events
from upcall_train.plotting.figures import render_svg
from upcall_train.presence import compute_presence
from upcall_train.presence.report import (
    plot_calendar,
    plot_confirmation,
    plot_diel,
    plot_noise,
    write_report,
)
from upcall_train.presence.report.diel import SUNSET_ELEVATION_DEG, compute_sun_elevations

SITE = r"<b>$\x{$ & 鯨"
START = datetime(2026, 6, 20, tzinfo=UTC)
# Hours after START, effort in s, noise in dBFS, and detection count. The second day is a gap.
HOURS = ((2, 1800, -60, 4), (14, 3600, -45, 1), (50, 1800, -60, 0), (74, 900, -45, 0))


def create_presence(directory, hours=HOURS, position=(42.0, -70.0), period="day"):
    events, effort = [], []
    for hour, effort_s, noise_db, detection_count in hours:
        start_utc = START + timedelta(hours=hour)
        common = {"file": f"a/{hour}.wav", "site": SITE, "channel": 1, "label": "upcall"}
        events += [
            make_event(start_s, start_utc=start_utc + timedelta(seconds=start_s), **common)
            for start_s in range(0, 10 * detection_count, 10)
        ]
        values = common | {
            "buoy": "", "start_s": 0, "end_s": effort_s, "start_utc": start_utc,
            "end_utc": start_utc + timedelta(seconds=effort_s), "effort_s": effort_s,
            "noise_db": noise_db, "level_unit": "dBFS", "model": "", "species": "",
        }  # fmt: skip
        effort.append(EffortRow(**dict.fromkeys(EffortRow._fields) | values))
    write_events(events, directory / "calls.csv")
    write_effort(effort, get_effort_path(directory / "calls.csv"))
    deployment = Deployment(SITE, "a", latitude=position[0], longitude=position[1], line=2)
    return compute_presence(directory / "calls.csv", Deployments([deployment]), period)


def set_verdicts(presence, *verdicts):
    detections = presence.detections.sort("start_utc")
    return replace(presence, detections=detections.with_columns(verdict=pl.Series(verdicts)))


def get_calendar_result(figure, day):
    """Return the legend's name for the patch that covers the first class on `day`."""
    point = date2num(START) + day + 0.5, 0
    [patch] = [patch for patch in figure.axes[0].patches if patch.get_path().contains_point(point)]
    legend = figure.legends[0]
    colours = [handle.get_facecolor() for handle in legend.legend_handles]
    return legend.texts[colours.index(patch.get_facecolor())].get_text()


def test_calendar_distinguishes_effort_gaps_from_absence(tmp_path):
    figure = plot_calendar(create_presence(tmp_path), SITE)
    results = [get_calendar_result(figure, day) for day in range(4)]
    assert results == ["Unreviewed", "No effort", "Not detected", "Not detected"]


def test_long_hourly_calendar_shows_strongest_result_in_panel_per_year(tmp_path):
    presence = create_presence(tmp_path, (*HOURS, (24 * 700, 60, -60, 0)), period="hour")
    figure = plot_calendar(presence, SITE)
    assert [get_calendar_result(figure, day) for day in (0, 1)] == ["Unreviewed", "No effort"]
    assert [np.ptp(axes.get_xlim()) for axes in figure.axes[::2]] == [365, 365, 366]


def test_rates_are_per_hour_of_effort_and_exclude_rejected_detections(tmp_path):
    verdicts = "confirmed", "unsure", "unjudged", "rejected", "confirmed"
    presence = set_verdicts(create_presence(tmp_path), *verdicts)
    [line] = plot_diel(presence, SITE).axes[-1].lines
    rates = {int(hour): rate for hour, rate in line.get_xydata() if np.isfinite(rate)}
    assert rates == pytest.approx({2: 3 / 1.25, 14: 1})

    rate_axes, effort_axes = plot_noise(presence, SITE).axes
    assert rate_axes.lines[0].get_xydata().tolist() == [[-60, 3], [-45, 0.8]]
    assert effort_axes.lines[0].get_xydata().tolist() == [[-60, 1], [-45, 1.25]]
    assert "dBFS" in effort_axes.get_xlabel()

    [axes] = plot_confirmation(presence).axes
    assert [bar.get_width() for bar in axes.patches] == [50, 25, 25]


def test_sunrise_and_sunset_match_almanac():
    # On 21 June at Greenwich the sun rises at 03:43 and sets at 20:21 UTC.
    hours = np.arange(24 * 60) / 60
    elevations = compute_sun_elevations(51.48, 0, np.array([date2num(START) + 1]), hours)
    daylight_hours = hours[elevations[:, 0] > SUNSET_ELEVATION_DEG]
    assert daylight_hours[[0, -1]] == pytest.approx([3 + 43 / 60, 20 + 21 / 60], abs=2 / 60)


@pytest.mark.parametrize(
    ("position", "expected_night"),
    [
        ((42, -70), [True, False]),
        ((0, 150), [False, True]),
        ((80, 10), [False, False]),
        ((-90, 0), [True, True]),
        ((None, None), [False, False]),
    ],
)
def test_night_is_shaded_at_any_latitude(tmp_path, position, expected_night):
    axes = plot_diel(create_presence(tmp_path, position=position), SITE).axes[0]
    paths = [path for each in axes.collections if each.filled for path in each.get_paths()]
    points = [(date2num(START) + 1, hour) for hour in (4, 16)]
    assert [any(p.contains_point(point) for p in paths) for point in points] == expected_night


@pytest.mark.parametrize("plot", [plot_calendar, plot_diel, plot_noise, plot_confirmation])
def test_one_hour_without_detections_or_noise_is_drawn_with_site_as_text(tmp_path, plot):
    presence = create_presence(tmp_path, [(5, 600, None, 0)])
    svg = ElementTree.fromstring(render_svg(plot(presence, SITE)))
    assert any(text.startswith(f"{SITE}: ") for text in svg.itertext())
    with pytest.raises(UpcallError, match="site must be one of"):
        plot(presence, "other")


def test_page_saves_figures_as_svg_and_png(tmp_path, require_dependency):
    write_report(create_presence(tmp_path), tmp_path / "report.html")
    programs = require_dependency("chromium"), require_dependency("chromedriver")
    with start_chromium(*programs) as browser:
        behaviour = {"behavior": "allow", "downloadPath": str(tmp_path)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        browser.get((tmp_path / "report.html").as_uri())
        assert browser.find_element("tag name", "h2").text == SITE
        widths = browser.execute_script("return [...document.images].map((i) => i.naturalWidth)")
        assert widths == [960] * 4
        for button in browser.find_elements("css selector", "[data-file-stem$=diel] button"):
            button.click()
            path = tmp_path / f"_b_x_鯨-diel.{button.get_attribute('value')}"
            wait_until(lambda path=path: path.exists() and path.stat().st_size)
    assert "Night" in ElementTree.parse(path.with_suffix(".svg")).getroot().itertext()
    with Image.open(path) as image:
        assert image.width == 3000
        assert image.convert("L").getextrema() == (0, 255)
