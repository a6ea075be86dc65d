"""Run the commands of docs/walkthrough.md, with the review done in Chromium."""

import csv
import re
import shlex
from collections import Counter
from pathlib import Path

from tests.support.processes import ROOT
from tests.support.review import press_keys, run_review_server, start_chromium, wait_until
from upcall_train.evaluation.matching import TOLERANCE_S

PAGE = (ROOT / "docs" / "walkthrough.md").read_text("utf-8")
PEAK_DAY = "bank", "2026-03-18", "upcall"
SOURCE_CODES = {"RIWH": "upcall", "SEWH": "sei", "FIWH": "fin"}
# The details of the next unreviewed detection once it is visible, or "finished".
NEXT_DETECTION = """$('#status').textContent.includes('No other day') ? 'finished' :
    document.body.dataset.shown && $('#verdict').textContent === 'unreviewed' && {
        label: $('#label').textContent,
        ...Object.fromEntries([...document.querySelectorAll('#details dt')].map(
            (term) => [term.textContent, term.nextSibling.title])),
    }"""


def list_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def index_by_day(rows):
    return {(row["site"], row["start_utc"][:10], row["label"]): row for row in rows}


def pop_matching_call(calls, details):
    """Remove and return the labelled call under the displayed detection, or return None."""
    file, start_s = details["File"].removesuffix(" s").rsplit(", ", 1)
    middle_s = float(start_s) + float(details["Call"].split()[0]) / 2
    for call in calls:
        if (
            file.endswith(call["file"])
            and call["label"] == details["label"]
            and float(call["start_s"]) - TOLERANCE_S < middle_s < float(call["end_s"]) + TOLERANCE_S
        ):
            calls.remove(call)
            return call
    return None


def review_by_day(browser, url):
    """Judge what the page presents by the simulator's labels. Return each day and key pressed."""
    calls, verdicts = read_rows("archive/labels.csv"), []
    browser.get(url)
    while (details := wait_until(browser, NEXT_DETECTION)) != "finished":
        shown_id = browser.execute_script("return document.body.dataset.shown")
        key = "a" if pop_matching_call(calls, details) else "r"
        verdicts.append(((details["Site"].split()[0], details["UTC"][:10], details["label"]), key))
        press_keys(browser, key)
        wait_until(
            browser,
            f"document.body.dataset.shown !== '{shown_id}'"
            " || $('#status').textContent.includes('No other day')",
        )
    return verdicts


def test_walkthrough_reproduces_true_daily_presence(tmp_path, monkeypatch, cli, require_dependency):
    programs = require_dependency("chromium"), require_dependency("chromedriver")
    monkeypatch.chdir(tmp_path)
    for line in "".join(list_code_blocks("sh")).replace("\\\n", "").splitlines():
        program, command, *arguments = shlex.split(line)
        assert program == "upcall"
        if command != "review":
            cli(command, *arguments)
            continue
        with run_review_server(*arguments) as (_, url), start_chromium(*programs, 900, 600) as tab:
            verdicts = review_by_day(tab, url)
    for block in list_code_blocks("python"):
        exec(block, {})

    truth = index_by_day(read_rows("archive/truth.csv"))
    presence = index_by_day(read_rows("presence.csv"))
    expected_results = {day: row["result"] for day, row in truth.items()}
    assert Counter(expected_results.values()) == {
        "detected": 19, "possibly_detected": 18, "not_detected": 212, "not_available": 21,
    }  # fmt: skip
    assert {day: row["result"] for day, row in presence.items()} == expected_results
    assert all(float(presence[day]["effort_s"]) == float(truth[day]["effort_s"]) for day in truth)

    assert truth[PEAK_DAY]["call_count"] == "500"
    assert int(presence[PEAK_DAY]["detection_count"]) > 400
    assert [key for day, key in verdicts if day == PEAK_DAY] == ["a"] * 3
    assert "r" in {key for _, key in verdicts}

    sites = {row["deployment_code"]: row["site_code"] for row in read_rows("pars/metadata.csv")}
    submitted_rows = read_rows("pars/detectiondata.csv")
    assert len(submitted_rows) == len(truth)
    assert {
        (
            sites[row["deployment_code"]].lower(),
            row["detection_start_datetime"][:10],
            SOURCE_CODES[row["analysis_sound_source_codes"]],
        ): row["detection_result_code"].lower()
        for row in submitted_rows
    } == expected_results

    assert Path("report.html").read_text("utf-8").count("Save SVG") == 1 + 3 * len(sites)
    assert Path("calendar.pdf").read_bytes().startswith(b"%PDF")
