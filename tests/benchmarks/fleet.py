"""Load `upcall serve` with a year of messages: python -m tests.benchmarks.fleet [DIRECTORY]

The stores are built in DIRECTORY, and reused if they exist. Posts arrive at 20 a second: first
alone, then while a user opens one page after another. The exit status is 1 above a limit.
"""

import http.client
import json
import os
import shutil
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode, urlsplit

import numpy as np

from tests.support import fleet
from tests.support.messages import make_event
from tests.support.processes import read_process_memory_mb
from tests.support.review import start_chromium, wait_until
from tests.support.shore import make_rock7_post, query_store, read_token, start_server
from upcall_bridge.shore.database.store import ShoreStore
from upcall_bridge.wire.messages import encode_message
from upcall_bridge.wire.records import Message

MAX_POST_MS, MAX_PAGE_MS, MAX_MEMORY_MB = 100, 1000, 300
DAY_COUNT, POSTS_PER_S, PHASE_S = 365, 20, 25
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def build_store(directory, buoy_count):
    """Judge one detection in ten."""
    with ShoreStore(directory) as store:
        fleet.fill_store(store, buoy_count, DAY_COUNT, time.time())
    with fleet.open_store_review(directory) as review:
        fleet.judge_detections(review, ("aaaru" + "-" * 45) * (review.source_count // 50))


def send_request(url, body=None, headers=None):
    """Return the response and its body, on a new connection."""
    _, host, path, query, _ = urlsplit(url)
    with closing(http.client.HTTPConnection(host, timeout=60)) as connection:
        connection.request("POST" if body else "GET", f"{path}?{query}", body, headers or {})
        response = connection.getresponse()
        assert response.status in (200, 303), (path, response.status)
        return response, response.read()


def measure_posts_ms(ingest_url, buoy_count, sequences):
    """Time each post from when it was due, so that a slow answer cannot lower the load."""

    def post_detection(sequence, due_s):
        index = sequence % buoy_count
        message = Message(fleet.get_fleet_address(index), sequence, (make_event(time.time()),))
        session_time = time.strftime("%y-%m-%d %H:%M:%S", time.gmtime())
        fields = make_rock7_post(
            encode_message(message), transmit_time=session_time, imei=f"{index:015}",
            iridium_latitude=42, iridium_longitude=-70 + index / 100,
        )  # fmt: skip
        send_request(ingest_url, urlencode(fields), FORM)
        return 1000 * (time.perf_counter() - due_s)

    start_s, futures = time.perf_counter(), []
    with ThreadPoolExecutor(16) as executor:
        for index in range(PHASE_S * POSTS_PER_S):
            due_s = start_s + index / POSTS_PER_S
            time.sleep(max(due_s - time.perf_counter(), 0))
            futures.append(executor.submit(post_detection, next(sequences), due_s))
    return [future.result() for future in futures]


def judge_in_review(url, headers):
    """Make the requests with which the review page opens a day, then give a verdict."""

    def fetch_body(path, **query):
        return send_request(f"{url}{path}?{urlencode(query)}", None, headers)[1]

    fetch_body("")
    summary = json.loads(fetch_body("review"))
    api = summary["api"]
    fetch_body(f"{api}/verdicts")
    site, day, label, *_ = next(r for r in json.loads(fetch_body(f"{api}/days"))["rows"] if r[-1])
    scope = {"site": site, "day": day, "label": label}
    index = int.from_bytes(fetch_body(f"{api}/order", by="day", **scope)[:4], "little")
    fetch_body(f"{api}/detections", id=index)
    fetch_body(f"{api}/timeline", **scope)
    send_request(
        f"{url}{api}/verdicts?since={summary['revision']}",
        json.dumps({"ids": [index], "verdict": "accepted"}),
        headers | {"Content-Type": "application/json"},
    )


def measure_pages_ms(url, headers, stop_event):
    actions = {
        "fleet page": lambda: send_request(f"{url}/", None, headers),
        "buoy page": lambda: send_request(f"{url}/buoys/1", None, headers),
        "fleet's review, to a verdict": lambda: judge_in_review(f"{url}/review/", headers),
        "buoy's review, to a verdict": lambda: judge_in_review(f"{url}/buoys/2/review/", headers),
    }
    times_ms = defaultdict(list)
    while not stop_event.is_set():
        for name, action in actions.items():
            start_s = time.perf_counter()
            action()
            times_ms[name].append(1000 * (time.perf_counter() - start_s))
    return times_ms


def read_cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_until_idle(pid):
    """On its first start, the service examines the whole year for alerts."""
    previous_s = 0
    while (cpu_s := read_cpu_s(pid)) - previous_s > 0.02:
        previous_s = cpu_s
        time.sleep(1)


def measure_browser_ms(url, cookie, pid):
    """Return the fleet page's median load time in Chromium, and the server's processor time."""
    times_ms = []
    with start_chromium(shutil.which("chromium"), shutil.which("chromedriver")) as browser:
        browser.get(f"{url}/login")
        browser.add_cookie(dict(zip(("name", "value"), cookie.split("=", 1), strict=True)))
        for _ in range(7):
            start_cpu_s = read_cpu_s(pid)
            browser.get(url)
            script = "$('.buoy') && performance.getEntriesByType('navigation')[0].loadEventEnd"
            times_ms.append((wait_until(browser, script), 1000 * (read_cpu_s(pid) - start_cpu_s)))
    return np.median(times_ms, axis=0)


def measure_service(directory, buoy_count):
    """Print the figures, and return whether they are within the limits."""
    start_s, sequences, stop_event = time.perf_counter(), count(10_000), threading.Event()
    with start_server(directory) as (process, url), ThreadPoolExecutor(1) as executor:
        print(f"  start: {time.perf_counter() - start_s:.1f} s")
        wait_until_idle(process.pid)
        login = {"name": "admin", "password": (directory / "admin.password").read_text()}
        response, _ = send_request(f"{url}/login", urlencode(login), FORM)
        headers = {"Cookie": response.getheader("Set-Cookie").partition(";")[0]}
        load_ms, cpu_ms = measure_browser_ms(url, headers["Cookie"], process.pid)
        print(f"  fleet page in Chromium: {load_ms:.0f} ms, with {cpu_ms:.0f} ms of server CPU")
        ingest_url = f"{url}/ingest/{read_token(directory)}"
        posts_ms = {"alone": measure_posts_ms(ingest_url, buoy_count, sequences)}
        pages = executor.submit(measure_pages_ms, url, headers, stop_event)
        try:
            posts_ms["with pages"] = measure_posts_ms(ingest_url, buoy_count, sequences)
        finally:
            stop_event.set()
        pages_ms, memory_mb = pages.result(), read_process_memory_mb(process.pid, "VmHWM")
    for name, times_ms in posts_ms.items():
        median_ms, p99_ms = np.percentile(times_ms, [50, 99])
        print(f"  posts {name}: median {median_ms:.0f} ms, 99th percentile {p99_ms:.0f} ms")
    for name, times_ms in pages_ms.items():
        print(f"  {name}: median {np.median(times_ms):.0f} ms, slowest {max(times_ms):.0f} ms")
    print(f"  peak memory: {memory_mb:.0f} MB. Load average: {os.getloadavg()[0]:.1f}", flush=True)
    return (
        all(np.percentile(times_ms, 99) <= MAX_POST_MS for times_ms in posts_ms.values())
        and max(load_ms, *pages_ms["fleet page"], *pages_ms["buoy page"]) <= MAX_PAGE_MS
        and memory_mb <= MAX_MEMORY_MB
    )


def main(cache_directory=None):
    results = []
    with TemporaryDirectory() as temporary_directory:
        for buoy_count in (10, 100):
            original = Path(cache_directory or temporary_directory, f"{buoy_count}-buoys")
            if not original.exists():
                build_store(original, buoy_count)
            directory = shutil.copytree(original, Path(temporary_directory, str(buoy_count)))
            with ShoreStore(directory) as store:
                query = "SELECT (SELECT count(*) FROM messages), count(*) FROM detections"
                (counts,) = query_store(store, query)
            print("{} buoys, {:,} messages, {:,} detections".format(buoy_count, *counts))
            results.append(measure_service(directory, buoy_count))
    sys.exit(not all(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
