import time

import numpy as np
import pytest
from flask import Flask
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from tests.support import review as support
from tests.support.review import (
    press_keys,
    press_verdict_keys,
    run_review_server,
    wait_until,
    wait_until_rendered,
)
from upcall.events.writers import write_events
from upcall_train.dataset.loader import load_dataset
from upcall_train.presence import compute_presence
from upcall_train.results import read_results
from upcall_train.results.source import DetectionSource, Thumbnail
from upcall_train.results.tables import (
    DETECTION_SCHEMA,
    EFFORT_SCHEMA,
    StreamPosition,
    build_table,
    convert_to_row,
)
from upcall_train.review.blueprint import create_blueprint
from upcall_train.review.opening import open_session
from upcall_train.review.server import create_server, serve_in_background
from upcall_train.review.view_model import DetectionViewModel

DESKTOP_SIZE = 1100, 700
TILES = """[...document.querySelectorAll('.tile')]
    .map((tile) => tile.classList[1][0] + ':' + tile.querySelector('.name').textContent).join()"""


@pytest.fixture(scope="module")
def browser(require_dependency):
    with support.start_chromium(
        require_dependency("chromium"), require_dependency("chromedriver"), *DESKTOP_SIZE
    ) as browser:
        yield browser


def wait_for_position(browser, position):
    wait_until(browser, f"$('#position').textContent === '{position}'")


def test_keyboard_verdicts_persist_after_sigkill(browser, table):
    source = table.read_bytes()
    verdicts = "a:upcall,r:upcall,u:upcall,a:moan,a:moan,u:upcall"
    with run_review_server(table) as (server, url):
        browser.get(url)
        wait_until_rendered(browser)
        press_verdict_keys(browser, "arul")
        press_keys(browser, "moan", Keys.ENTER)
        wait_until(browser, "$('#status').textContent.includes('accepted as moan')")
        press_verdict_keys(browser, "2r")
        wait_until(browser, "$('#tally .rejected').textContent === '2 rejected'")
        press_verdict_keys(browser, "z")
        wait_until(browser, f"{TILES} === '{verdicts}'")
        server.kill()
        server.wait()
        press_verdict_keys(browser, "a")
        wait_until(browser, "$('#error').textContent.startsWith('Not saved')")
        assert wait_until(browser, TILES) == verdicts

    with run_review_server(table) as (server, url):
        browser.get(url)
        wait_until_rendered(browser)
        assert wait_until(browser, TILES) == verdicts
        wait_for_position(browser, "6 of 6")
        assert wait_until(browser, "$('#tally .unsure').textContent") == "1 unsure"
        press_verdict_keys(browser, "z")
        wait_for_position(browser, "5 of 6")
        labels = table.with_suffix(".review") / "labels.csv"
        for _ in range(600):  # Labels are exported while the server runs.
            if labels.exists() and labels.read_text().count("moan") == 1:
                break
            time.sleep(0.1)
        assert [call.label for call in load_dataset(labels.parent).calls] == ["upcall", "moan"]
    assert server.returncode == 0
    assert table.read_bytes() == source


def test_order_playback_pages_and_timeline(browser, table, events):
    write_events(
        [*events, *(support.make_event(2 + n / 2, 0.1, file=events[0].file) for n in range(94))],
        table,
    )
    with run_review_server(table) as (_, url):
        browser.get_log("browser")
        browser.get(url)
        wait_until_rendered(browser)
        assert wait_until(browser, "$('#large img').naturalWidth >= $('#stage').clientWidth")
        press_keys(browser, "o")
        wait_for_position(browser, "7 of 100")  # The selection stays.
        press_keys(browser, Keys.HOME)
        wait_until(browser, "$('.tile .score').textContent === '0.99'")

        # Playback could end between two polls, so record it with a MutationObserver.
        browser.execute_script(
            "new MutationObserver(() => { window.played = true; })"
            ".observe(document.querySelector('#playhead'), {attributeFilter: ['style']})"
        )
        press_keys(browser, "f")
        wait_until(browser, "window.played && $('#speed').value === '4'")

        size = wait_until(browser, "document.querySelectorAll('.tile').length")
        press_verdict_keys(browser, "a")
        wait_until(browser, "$('#tally .accepted').textContent === '1 accepted'")
        wait_until_rendered(browser)
        support.wait_until_shown(browser)
        ActionChains(browser).key_down(Keys.SHIFT).send_keys("r").key_up(Keys.SHIFT).perform()
        wait_until(browser, f"$('#tally .rejected').textContent === '{size - 1} rejected'")
        wait_for_position(browser, f"{size + 1} of 100")
        press_verdict_keys(browser, "z")
        wait_until(browser, "$('#tally .unreviewed').textContent === '99 unreviewed'")
        wait_for_position(browser, "2 of 100")

        browser.find_element("css selector", "#timeline canvas").click()
        wait_until(browser, "$('#position').textContent !== '2 of 100'")
        Select(browser.find_element("id", "show")).select_by_value("accepted")
        wait_until(browser, "$('#position').textContent.endsWith(' of 2')")
        selected_id = support.wait_until_shown(browser)
        wait_until(browser, f"location.hash === '#order=best&show=accepted&id={selected_id}'")
        browser.refresh()
        assert support.wait_until_shown(browser) == selected_id
        assert wait_until(browser, "$('#order').value + $('#show').value") == "bestaccepted"
        assert browser.get_log("browser") == []


def test_shore_detections_show_tracks_and_markup_is_escaped(browser, tmp_path):
    markup = "<img src=x id=injected>"
    table = tmp_path / f"{markup}.csv"
    write_events(
        [
            support.add_start_utc(support.make_event(s, label=markup, buoy=markup))
            for s in (0, 3, 900)
        ],
        table,
    )
    with run_review_server(table) as (_, url):
        browser.get(url)
        wait_until(browser, "$('#large .no-audio p')?.textContent.includes('has no audio')")
        assert wait_until(browser, "$('.tile polyline').points.length") == 8
        assert wait_until(browser, "document.querySelectorAll('#large .neighbour').length") == 1
        wait_until_rendered(browser)
        press_verdict_keys(browser, "l")
        for selector in ("#name", "#label", "#details", ".tile .name", "#known-labels"):
            assert markup in wait_until(browser, f"$('{selector}').textContent")
        assert browser.find_elements("id", "injected") == []


def test_review_by_day_moves_on_when_the_rule_is_met(browser, table):
    def make_events(site, day, count):
        for number in range(count):
            event = support.make_event(10 * number, (number + 1) / 500, buoy=site)
            yield support.add_start_utc(event, 86400 * day)

    write_events([*make_events("east", 0, 500), *make_events("west", 1, 2)], table)
    with run_review_server(table, "--by-day", "--analyst", "reviewer 1") as (_, url):
        browser.get(url)
        assert support.wait_until_shown(browser) == 499
        ActionChains(browser).double_click(find_action(browser, "accept")).perform()
        wait_until(browser, "document.body.dataset.shown === '498'")
        browser.execute_script(  # R arrives before the response to Z, so it must be ignored.
            "for (const key of 'zr') "
            "document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
        )
        assert support.wait_until_shown(browser) == 499
        assert wait_until(browser, "$('#tally .unreviewed').textContent") == "502 unreviewed"
        press_verdict_keys(browser, "aaa")
        wait_until(browser, "$('#progress').textContent.startsWith('west · 2024-03-02')")
        assert wait_until(browser, "$('#tally .accepted').textContent") == "3 accepted"
        press_verdict_keys(browser, "u")  # One more call could not meet the rule.
        wait_until(browser, "$('#remaining').textContent.startsWith('0 left')")
    rows = compute_presence(table).rows
    assert rows["result"].to_list() == ["detected", "possibly_detected"]
    assert set(read_results(table).detections["analyst"]) == {"", "reviewer 1"}


def find_action(browser, action):
    return browser.find_element("css selector", f"[data-action={action}]")


def drag_finger(browser, start, end):
    """Drag between two points, given as fractions of the large view."""
    browser.execute_script("document.querySelector('#stage').scrollIntoView()")
    box = wait_until(browser, "$('#stage').getBoundingClientRect()")
    for name, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        touches = [
            {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]} for x, y in points
        ]
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": name, "touchPoints": touches})


def test_boxes_and_comment_on_a_phone_reach_the_labels(browser, table):
    with run_review_server(table) as (_, url):
        support.set_viewport(browser, 390, 800, is_mobile=True)
        try:
            browser.get(url)
            support.wait_until_shown(browser)
            assert wait_until(browser, "document.documentElement.scrollWidth") == 390
            find_action(browser, "relabel").click()
            find_action(browser, "closeDialog").click()
            browser.find_element("id", "comment").send_keys("=faint, reverberant")
            find_action(browser, "adjustBox").click()
            drag_finger(browser, (0.5, 0.5), (7 / 12, 0.75))  # The view is 12 s by 400 Hz.
            wait_until(browser, "$('#verdict').textContent === 'accepted'")
            support.wait_until_shown(browser)
            find_action(browser, "drawCall").click()
            drag_finger(browser, (0.75, 0.25), (5 / 6, 0.5))
            wait_until(browser, "$('#relabel').open")
            browser.find_element("css selector", "#known-labels button").click()
            wait_until(browser, "$('#large .neighbour.accepted')")
        finally:
            support.set_viewport(browser, *DESKTOP_SIZE)
    directory = table.with_suffix(".review")
    boxes = [(c.start_s, c.end_s, c.low_hz, c.high_hz) for c in load_dataset(directory).calls]
    np.testing.assert_allclose(boxes, [(5.5, 6.5, 100, 200), (8.5, 9.5, 200, 300)], rtol=0.03)
    assert "'=faint, reverberant" in (directory / "verdicts.csv").read_text()


class LiveSource(DetectionSource):
    name, is_live = "shore", True

    def __init__(self):
        self.rows = []

    def add_detection(self, start_s):
        event = support.add_start_utc(support.make_event(start_s, buoy="b1"))
        self.rows.append(convert_to_row(event, StreamPosition("buoy b1", start_s)))

    def read_detections(self, offset=0):
        return build_table(self.rows[offset:], DETECTION_SCHEMA)

    def read_effort(self):
        return build_table([], EFFORT_SCHEMA)

    def read_thumbnail(self, detection):
        return Thumbnail(np.eye(8, dtype="f4"), 0, 1, 100, 200)


def test_blueprint_serves_live_source_under_prefix_with_login(browser, tmp_path):
    source, app = LiveSource(), Flask(__name__)
    with open_session(source, tmp_path) as review:
        blueprint = create_blueprint(DetectionViewModel(review), lambda: "login name")
        app.register_blueprint(blueprint, url_prefix="/shore/review")
        with serve_in_background(create_server(app, 0)) as url:
            browser.get(f"{url}shore/review#order=day")
            wait_until(browser, "$('#grid').textContent === 'There are no detections.'")
            source.add_detection(5)
            wait_until(browser, "$('#large img')?.naturalWidth && $('#analyst').disabled")
            press_verdict_keys(browser, "a")
            wait_until(browser, "$('#details').textContent.includes('judged by login name')")
            browser.get("about:blank")
