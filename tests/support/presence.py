"""Write scans, shore output and verdicts for tests of presence."""

from datetime import UTC, datetime, timedelta

from upcall.events.effort_file import EffortRow, get_effort_path, write_effort
from upcall.events.event import Event
from upcall.events.writers import write_events
from upcall_train.results import Verdict, open_source
from upcall_train.results.loader import get_review_directory
from upcall_train.results.tables import convert_to_detection
from upcall_train.results.verdict_store import STORE_FILENAME, VerdictRecord, VerdictStore

START = datetime(2026, 3, 1, tzinfo=UTC)
DAY_S = 86_400


def _get_origin(day, site, buoy):
    return {"buoy": buoy} if buoy else {"file": f"{site}/{day}.wav"}


def make_effort(day, start_s=0, end_s=600, site="north", buoy="", **values):
    midnight = START + timedelta(days=day)
    defaults = {
        "label": "upcall", "effort_s": end_s - start_s, "noise_db": -60.0, "level_unit": "dBFS",
        "start_utc": midnight + timedelta(seconds=start_s), "model": "abc123", "rate_hz": 2000,
        "end_utc": midnight + timedelta(seconds=end_s), "bit_depth": 16, "channel_count": 1,
        "low_hz": 50, "high_hz": 400,
    }  # fmt: skip
    if not buoy:
        defaults |= {"start_s": start_s, "end_s": end_s, "channel": 1}
    return EffortRow(**defaults | _get_origin(day, site, buoy) | values)


def make_event(day, start_s, site="north", buoy="", **values):
    defaults = {
        "start_s": start_s, "end_s": start_s + 1, "low_hz": 100, "high_hz": 200, "score": 0.9,
        "label": "upcall", "snr_db": 10, "start_utc": START + timedelta(day, start_s),
    }  # fmt: skip
    return Event(**defaults | _get_origin(day, site, buoy) | values)


def write_source(path, effort, events=(), verdicts=""):
    """`verdicts` has a letter for each event: accepted, rejected, unsure, - or h for humpback."""
    write_events(events, path, "csv")
    if effort is not None:
        write_effort(effort, get_effort_path(path))
    if verdicts:
        judge_source(path, verdicts)
    return path


def judge_source(path, verdicts):
    by_letter = dict.fromkeys("ah", Verdict.ACCEPTED) | {"r": Verdict.REJECTED, "u": Verdict.UNSURE}
    directory = get_review_directory(path)
    directory.mkdir(exist_ok=True)
    rows = open_source(path, directory).read_detections().head(len(verdicts)).iter_rows(named=True)
    records = []
    for index, (row, letter) in enumerate(zip(rows, verdicts, strict=True)):
        if letter != "-":
            event, position = convert_to_detection(row)
            label = "humpback" if letter == "h" else event.label
            records.append(VerdictRecord(index, by_letter[letter], label, position, None, event))
    with VerdictStore(directory / STORE_FILENAME) as store:
        store.add_step(records)
