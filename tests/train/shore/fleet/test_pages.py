import html
import re
import shlex
import time
from dataclasses import replace

import pytest
from click.testing import CliRunner

from tests.support import review as page
from tests.support.evidence import make_evidence
from tests.support.fleet import make_heartbeat, store_clip
from tests.support.messages import ADDRESS, make_event
from tests.support.shore import log_in, query_store, start_server, store_messages
from upcall.buoy.log.records import Fault
from upcall_bridge.cli.command import command
from upcall_bridge.wire.commands import parse_command
from upcall_bridge.wire.records import Address, Message, Outcome
from upcall_train.results import read_results
from upcall_train.results.shore_store import StoreSource
from upcall_train.shore.application import open_service

MARKUP_ADDRESS = Address("-<img src=x> '$(id)\"", 5)
MARKUP_LABEL = "--<script>x()</script>; $HOME"
FITS_WIDTH = "document.documentElement.scrollWidth <= 360"


@pytest.fixture
def service(tmp_path):
    with open_service(tmp_path / "store") as service:
        yield service


def run_command_line(line):
    result = CliRunner().invoke(command, shlex.split(line)[2:])
    assert result.exit_code == 0, result.output
    return result.stdout


def find_in_page(response, pattern):
    assert response.status_code == 200
    return html.unescape(re.search(pattern, response.text)[1])


def test_pages_need_login_and_reject_unknown_ids(service):
    for path in ("/", "/buoys/1", "/review/review", "/buoys/1/review/", "/evidence.svg"):
        assert service.app.test_client().get(path).status_code == 401
    client = log_in(service)
    assert "No message has arrived" in client.get("/").text
    api = client.get("/review/review").json["api"]
    assert client.get(f"/review/{api}/days").json["rows"] == []
    store_messages(service.store, Message(ADDRESS, 1, (make_event(),)))
    for path in (
        "/buoys/2", f"/buoys/{2**70}", f"/buoys/2/review/{api}/days",
        "/detection?buoy=north-1&label=upcall&channel=x&start_s=nan",
    ):  # fmt: skip
        assert client.get(path).status_code == 404
    assert "none yet" in client.get("/buoys/1").text


def test_evidence_command_from_detection_is_queued_and_shows_outcome(service):
    event = make_event(label=MARKUP_LABEL)
    store_messages(service.store, Message(MARKUP_ADDRESS, 1, (event,)))
    client = log_in(service)
    detection_url = find_in_page(client.get("/buoys/1"), 'href="(/detection[^"]+)"')
    text = run_command_line(find_in_page(client.get(detection_url), "<pre>(.*)</pre>"))
    buoy_number, parsed = parse_command(bytes.fromhex(text)[:-64])
    assert (buoy_number, parsed.label, parsed.channel) == (5, MARKUP_LABEL, 1)
    assert parsed.start_s == pytest.approx(event.start_s, abs=0.5)

    response = client.post("/commands", data={"command": text}, follow_redirects=True)
    assert find_in_page(response, r'<td><span class="badge[^>]*>(\w+)') == "queued"
    reply = make_heartbeat(
        2, time.time(), MARKUP_ADDRESS, command_number=parsed.number, command_outcome=Outcome.FAILED
    )
    store_messages(service.store, reply)
    assert find_in_page(client.get("/buoys/1"), r'<td><span class="badge[^>]*>(\w+)') == "failed"
    assert client.post("/commands/1/cancel").status_code == 409


def test_invalid_command_is_refused_and_queued_command_is_cancelled(service):
    store_messages(service.store, make_heartbeat(1, time.time()))
    client = log_in(service)
    response = client.post("/commands", data={"command": "<b>status"})
    assert response.status_code == 400
    assert "hexadecimal line that `upcall command` prints" in response.text
    assert "&lt;b&gt;status" in response.text
    client.post("/commands", data={"command": run_command_line(f"upcall command {ADDRESS} status")})
    assert client.post("/commands/1/cancel").status_code == 303
    rows = query_store(service.store, "SELECT status, queued_by FROM commands")
    assert rows == [("cancelled", "analyst")]


def test_review_on_a_phone(store, require_dependency):
    now_s = time.time()
    yesterday_s = (now_s // 86_400 - 1) * 86_400
    events = [make_event(yesterday_s + 600 * n, score=1 - n / 10) for n in (1, 2, 3, 4)]
    store_messages(
        store,
        Message(ADDRESS, 1, tuple(events[:3])),
        Message(ADDRESS, 2, evidence=make_evidence(events[0])),
        make_heartbeat(3, now_s),
        Message(MARKUP_ADDRESS, 1, (make_event(yesterday_s - 5, label=MARKUP_LABEL),)),
        make_heartbeat(2, now_s, MARKUP_ADDRESS, faults=Fault.NOT_HEARING),
    )
    store_clip(store, ADDRESS, events[1])
    paths = require_dependency("chromium"), require_dependency("chromedriver")
    with start_server(store.directory) as (_, url), page.start_chromium(*paths) as browser:

        def click_element(selector):
            page.wait_until(browser, f"$({selector!r})").click()

        page.set_viewport(browser, 360, 740, is_mobile=True)
        browser.get(url)
        password = (store.directory / "admin.password").read_text().strip()
        browser.find_element("name", "name").send_keys(f"admin\t{password}\n")
        assert page.wait_until(browser, "$('.buoy h2')?.textContent") == MARKUP_ADDRESS.name
        for selector in (".buoy h2 a", "#detections td a"):
            assert page.wait_until(browser, f"{FITS_WIDTH} && !$('main img, main script')")
            assert MARKUP_LABEL in browser.find_element("tag name", "main").text
            click_element(selector)
        browser.get(url)

        click_element(".buoy:last-child a.unreviewed")
        assert page.wait_until_shown(browser) == 0
        assert page.wait_until(browser, "$('#large img').naturalWidth")
        click_element("[data-action=accept]")
        page.wait_until(browser, "document.body.dataset.shown === '1'")
        click_element("[data-action=play]")
        page.wait_until(browser, "!$('#playhead').hidden")
        store_messages(store, Message(ADDRESS, 4, (events[3],)))
        page.wait_until(browser, "$('#position').textContent === '2 of 4'")
        page.press_verdict_keys(browser, "aa")
        page.wait_until(browser, "$('#days .detected')")

        browser.get(f"{url}/buoys/1")
        assert page.wait_until(browser, "$('.months .detected').title").endswith("3 of 4 confirmed")
        click_element("#detections tr:last-child a")
        assert page.wait_until(browser, f"{FITS_WIDTH} && $('main img')?.naturalWidth")
        origins = "performance.getEntriesByType('resource').map((r) => new URL(r.name).origin)"
        assert set(page.wait_until(browser, origins)) == {url}
        judged = read_results(store.directory).detections.filter(verdict="accepted")
        assert judged["analyst"].to_list() == ["admin"] * 3
        assert len(list(store.directory.glob("review/clips/*.flac"))) == 1


def test_drawn_call_uses_clip_of_its_neighbour_and_is_exported(store, cli):
    store_messages(store, Message(ADDRESS, 1, (make_event(),)))
    store_clip(store, ADDRESS, make_event())
    with open_service(store.directory) as service:
        client = log_in(service)
        api = f"/review/{client.get('/review/review').json['api']}"
        box = [2, 3, 100, 300]
        body = {"ids": [0], "label": "humpback", "box": box}
        update = client.post(f"{api}/calls?since=0", json=body).json
        assert ["north-1", "2026-06-01", "humpback", "detected"] in [
            row[:4] for row in update["days"]["rows"]
        ]
        response = client.get(f"{api}/audio/1?speed=1&zoom=1")
        assert response.mimetype == "audio/wav", response.json
        assert client.get(f"{api}/order?by=informative").status_code == 409
    assert "Exported 1 accepted" in cli("review", store.directory, "--export").stderr


def test_verdict_outside_deployment_changes_no_day(store):
    store_messages(store, Message(ADDRESS, 1, (make_event(),)))
    (store.directory / "deployments.csv").write_text("site,buoy,end\nbay,north-1,2026-01-01")
    with open_service(store.directory) as service:
        client = log_in(service)
        api = f"/review/{client.get('/review/review').json['api']}"
        response = client.post(f"{api}/verdicts?since=0", json={"ids": [0], "verdict": "accepted"})
        assert response.json["days"]["rows"] == []
        assert "not deployed" in client.get("/buoys/1").text


def test_review_reads_pitch_track_on_demand(service):
    event = replace(make_event(), track=tuple(range(100, 180, 10)))
    store_messages(service.store, Message(ADDRESS, 1, (event,)))
    source = StoreSource(service.directory, service.directory / "review", with_tracks=False)
    [row] = source.read_detections().iter_rows(named=True)
    assert row["track"] == ""
    assert source.convert_row(row).event.track == pytest.approx(event.track, abs=2)
