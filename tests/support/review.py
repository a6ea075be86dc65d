"""Test support for reviews: synthetic recordings, a server process and a browser."""

import io
import os
import subprocess
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import soundfile
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.audio import RATE_HZ, generate_sweeps, write_audio
from tests.support.processes import UPCALL
from upcall.buoy.log.records import Clip, Detection, Effort, GapReason, Run, Timestamp
from upcall.buoy.log.writer import LogWriter
from upcall.buoy.state import State
from upcall.events.event import Event

MIDNIGHT = datetime(2024, 3, 1, tzinfo=UTC)
TRACK = tuple(np.linspace(100.0, 200.0, 8).tolist())


def make_event(start_s, score=0.9, **changes):
    return replace(Event(start_s, start_s + 1, 100, 200, "upcall", score, 12.0, TRACK), **changes)


def add_start_utc(detection, offset_s=0):
    return replace(detection, start_utc=MIDNIGHT + timedelta(seconds=offset_s + detection.start_s))


def generate_loud_sweeps(duration_s, starts_s, rate_hz=RATE_HZ):
    return 20 * generate_sweeps(starts_s, duration_s, snr_db=21, rate_hz=rate_hz)


def write_recording(path, duration_s, starts_s, rate_hz=RATE_HZ):
    return write_audio(path, generate_loud_sweeps(duration_s, starts_s, rate_hz), rate_hz)


def write_buoy_log(state_directory):
    """Write a 3 h log whose second hour is a gap. The last of its 3 detections has no clip."""
    midnight_s = MIDNIGHT.timestamp()
    records = []
    for start_s, channel in ((100, 1), (200, 2), (8000, 1)):
        flac, samples = io.BytesIO(), 20 * generate_sweeps([1.5], 4, snr_db=21, seed=start_s)
        soundfile.write(flac, samples, RATE_HZ, format="FLAC")
        clip = Clip(flac.getvalue(), start_s - 1.5) if start_s < 8000 else None
        at = Timestamp(midnight_s + start_s)
        records.append(Detection(at, make_event(start_s, channel=channel), clip=clip))
    for hour, gap in enumerate((None, GapReason.NO_DEVICE, None)):
        records.append(Effort(Timestamp(midnight_s + 3600 * hour), 3600, gap))
    with LogWriter(State(state_directory), Run(source="test", buoy="b1")) as writer:
        writer.write(records)
    return state_directory


@contextmanager
def run_review_server(source, *options):
    """Yield the process of `upcall review` and its URL."""
    command = [*UPCALL, "review", source, "--port", 0, *options]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            yield process, url
        finally:
            process.terminate()


def start_chromium(browser_path, driver_path, width=1440, height=900):
    options = webdriver.ChromeOptions()
    options.binary_location = browser_path
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync disable-dev-shm-usage mute-audio"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    browser = webdriver.Chrome(options, webdriver.ChromeService(driver_path))
    set_viewport(browser, width, height)
    return browser


def set_viewport(browser, width, height, is_mobile=False):
    size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": is_mobile}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)


def wait_until(browser, expression):
    """Wait until the JavaScript `expression` is truthy, and return its value."""
    script = f"const $ = (s) => document.querySelector(s); return {expression}"
    wait = WebDriverWait(browser, 60, poll_frequency=0.05)
    return wait.until(lambda _: browser.execute_script(script), expression)


def wait_until_rendered(browser):
    wait_until(browser, "$('.tile') && $('#timeline-note').textContent")
    wait_until(browser, "[...document.images].every((image) => image.complete)")


def wait_until_shown(browser):
    """Wait until the page accepts a verdict, and return the selected detection's id."""
    return int(wait_until(browser, "document.body.dataset.shown"))


def press_keys(browser, *keys):
    webdriver.ActionChains(browser, duration=0).send_keys(*keys).perform()


def press_verdict_keys(browser, keys):
    """Press each key once its detection is visible, since the page ignores an earlier press."""
    for key in keys:
        wait_until_shown(browser)
        press_keys(browser, key)
