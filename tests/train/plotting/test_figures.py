from base64 import b64decode
from html.parser import HTMLParser
from math import nan

import numpy as np
import pytest
from PIL import Image

from upcall.events.event import Event
from upcall_train.labels import Label
from upcall_train.plotting.figures import (
    create_figure,
    draw_precision_recall,
    draw_spectrogram,
    save_png,
)
from upcall_train.plotting.html_page import HtmlPage
from upcall_train.plotting.spectrogram import compute_spectrogram


def generate_tone_burst(rate_hz, duration_s, at_s, gain=1.0):
    times_s = np.arange(rate_hz * duration_s) / rate_hz
    tone = np.sin(2 * np.pi * 150 * times_s) * (np.abs(times_s - at_s) < 0.25)
    return gain * (tone + np.random.default_rng(0).normal(50, 0.3, len(times_s)))


@pytest.mark.parametrize(("rate_hz", "duration_s"), [(1000, 4), (48000, 4), (1000, 400)])
def test_spectrogram_locates_short_call_at_any_gain(rate_hz, duration_s):
    at_s = 0.7525 * duration_s
    image = compute_spectrogram(
        generate_tone_burst(rate_hz, duration_s, at_s), rate_hz, (0, 400), columns=200
    )
    rows, columns = np.nonzero(image.brightness > 0.9)
    assert np.median(rows) / len(image.brightness) * 400 == pytest.approx(150, abs=5)
    assert np.median(columns) == pytest.approx(150, abs=3)
    attenuated = compute_spectrogram(
        generate_tone_burst(rate_hz, duration_s, at_s, 1e-6), rate_hz, (0, 400), columns=200
    )
    assert np.abs(attenuated.brightness - image.brightness).max() < 0.02


@pytest.mark.parametrize("samples", [[], [0.5], [nan, 1, np.inf], [0.25] * 5000])
def test_spectrogram_of_degenerate_audio_is_finite(samples):
    assert np.isfinite(compute_spectrogram(np.array(samples), 48000, (0, 400)).brightness).all()


def test_only_calls_and_events_in_time_range_are_drawn(tmp_path):
    figure, (axes,) = create_figure(width_in=4, height_in=2)
    calls = [Label("a", 11, 12), Label("a", 50, 51)]
    events = [Event(s, s + 1, 100, 200, "x", 0.9, 5, (100, 150, 200)) for s in (1, 11)]
    title = r"$\broken{$"
    draw_spectrogram(
        axes,
        generate_tone_burst(2000, 4, 1.5),
        2000,
        start_s=10,
        calls=calls,
        events=events,
        title=title,
    )
    assert [box.get_x() for box in axes.patches] == [11]
    assert [line.get_xydata().tolist() for line in axes.lines] == [
        [[11, 100], [11.5, 150], [12, 200]]
    ]
    assert (axes.get_xlim(), axes.get_ylim()) == ((10, 14), (0, 400))
    save_png(figure, tmp_path / "a.png", dpi=50)
    with Image.open(tmp_path / "a.png") as image:
        assert image.size == (200, 100)


def test_area_under_plotted_curve_equals_average_precision():
    _, (axes,) = create_figure()
    draw_precision_recall(axes, {"model": ([0.5, 0.5, 1], [1, 0.5, 2 / 3]), "empty": ([], [])})
    recall, precision = axes.lines[0].get_path().vertices.T
    assert np.trapezoid(precision, recall) == pytest.approx(5 / 6)


def test_page_is_self_contained_and_escapes_html(tmp_path):
    markup = '"><script>alert(1)</script>'
    page = HtmlPage(markup)
    page.add_heading(markup)
    page.add_text(markup)
    page.add_summary({markup: markup})
    page.add_table([markup], [[markup, 0.12345, nan, None]])
    page.add_figure(create_figure(width_in=1, height_in=1)[0], markup)
    page.write(tmp_path / "page.html")

    tags, texts, parser = {}, [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update({tag: dict(attributes)})
    parser.handle_data = texts.append
    parser.feed((tmp_path / "page.html").read_text())
    assert not {"script", "link"} & set(tags)
    assert (texts.count(markup), texts.count("-"), texts.count("0.123")) == (9, 2, 1)
    assert tags["img"]["alt"] == markup
    assert b64decode(tags["img"]["src"].removeprefix("data:image/png;base64,"))[1:4] == b"PNG"
