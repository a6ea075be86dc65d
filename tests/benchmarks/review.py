"""Time `upcall review` in Chromium: python -m tests.benchmarks.review [DETECTIONS...]"""

import shutil
import sys
import time
from datetime import timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from tests.support import review as support
from upcall.events.effort_file import EffortRow, get_effort_path, write_effort
from upcall.events.writers import write_events
from upcall_train.review import Verdict, export_labels, open_review

DETECTIONS_PER_FILE = 100
SITE_COUNT = 10
LABELS = ("upcall", "sei", "moan")

# Each script waits for the images to be decoded, and then for an animation frame.
WAIT_SCRIPT = """
const done = arguments[arguments.length - 1];
const frame = () => new Promise(requestAnimationFrame);
const waitForRender = async (ready, selector) => {
  while (!ready() || !document.body.dataset.shown) await frame();
  await Promise.all([...document.querySelectorAll(selector)].map((image) => image.decode()));
  await frame();
  return performance.now();
};
const text = (selector) => document.querySelector(selector).textContent;
"""
KEY_PRESS_SCRIPT = (
    WAIT_SCRIPT
    + """
const [key, selector] = arguments;
const [before, startMs] = [text(selector), performance.now()];
document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
waitForRender(() => text(selector) !== before, '#large img').then((now) => done(now - startMs));
"""
)


def write_table(directory, count):
    """Write `count` detections and their effort, on hard links to one 300 s recording.

    There are SITE_COUNT sites, each with one recording every 8 hours, and three classes.
    """
    first = support.write_recording(
        directory / "first.wav", 300, np.arange(DETECTIONS_PER_FILE) * 3.0
    )
    rng, effort = np.random.default_rng(0), []

    def generate_events():
        for number in range(count // DETECTIONS_PER_FILE):
            site, offset_s = f"site-{number % SITE_COUNT}", 8 * 3600 * (number // SITE_COUNT)
            (directory / site).mkdir(exist_ok=True)
            (path := directory / site / f"{number:06}.wav").hardlink_to(first)
            start, end = (support.MIDNIGHT + timedelta(seconds=offset_s + s) for s in (0, 300))
            effort.extend(
                EffortRow(label, 300, str(path), start_utc=start, end_utc=end) for label in LABELS
            )
            for index, score in enumerate(rng.uniform(0.5, 1, DETECTIONS_PER_FILE).tolist()):
                label = LABELS[index % len(LABELS)]
                event = support.make_event(3.0 * index, score, file=str(path), label=label)
                yield support.add_start_utc(event, offset_s)

    table = directory / "calls.csv"
    write_events(generate_events(), table)
    write_effort(effort, get_effort_path(table))
    with open_review(table) as review:
        review.set_verdict(range(count // 10), Verdict.ACCEPTED)
        export_labels(review)
    return table


def measure_page(browser, table, *options):
    def time_key_press(key, selector):
        time.sleep(0.2)  # Five key presses per second exceeds a human's review rate.
        support.wait_until_shown(browser)
        return browser.execute_async_script(KEY_PRESS_SCRIPT, key, selector)

    start_s = time.perf_counter()
    with support.run_review_server(table, *options) as (process, url):
        metrics = {"command to URL, s": time.perf_counter() - start_s}
        browser.get(url)
        support.wait_until_shown(browser)
        metrics["command to first detection, s"] = time.perf_counter() - start_s
        server = psutil.Process(process.pid)
        metrics["  server CPU time, s"] = sum(server.cpu_times()[:2])
        support.wait_until_rendered(browser)
        moves_ms = [time_key_press(key, "#position") for key in ("ArrowRight", "ArrowLeft") * 10]
        metrics["move, median ms"] = median(moves_ms)
        verdicts_ms = [time_key_press("r", "#tally") for _ in range(20)]
        metrics["verdict on disk and next, median ms"] = median(verdicts_ms)
        metrics["server memory, MB"] = server.memory_info().rss / 1e6
        browser.get("about:blank")
        process.kill()  # The export on exit is not measured.
    return metrics


def main():
    counts = [int(count) for count in sys.argv[1:]] or [100_000, 1_000_000]
    columns = []
    for count in counts:
        with TemporaryDirectory() as directory:
            table = write_table(Path(directory), count)
            with support.start_chromium(
                shutil.which("chromium"), shutil.which("chromedriver")
            ) as browser:
                columns += [measure_page(browser, table, "--by-day"), measure_page(browser, table)]
    print(f"{'detections, 10 % reviewed':38}", *(f"{count:>21,}" for count in counts))
    print(" " * 38, *[f"{'by day':>10} {'by time':>10}"] * len(counts))
    for name in columns[0]:
        print(f"{name:38}", *(f"{column[name]:10.2f}" for column in columns))


if __name__ == "__main__":
    main()
