import sqlite3
from contextlib import closing
from dataclasses import replace
from math import log10, nan
from pathlib import Path

import pytest

from tests.support.models import RIGHT_WHALE_MODEL
from tests.support.presence import DAY_S, judge_source, make_effort, make_event, write_source
from tests.support.tables import parse_csv
from upcall.buoy.log.reader import Log
from upcall.buoy.state import State
from upcall.errors import UpcallError
from upcall_train import compute_presence
from upcall_train.presence import periods
from upcall_train.results.tables import StreamPosition
from upcall_train.results.verdict_store import Verdict, VerdictRecord, VerdictStore

FORMAT_V1 = Path(__file__).parents[2] / "data/format_v1"


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_values(presence, *columns):
    return presence.rows.select(columns).rows()


def test_command_writes_every_day_with_its_result(cli, tmp_path):
    verdicts = {0: "aaa--", 1: "ar", 2: "rr", 4: "aa-", 5: "ur", 6: "a-"}
    events = [make_event(day, 10 * n) for day, text in verdicts.items() for n in range(len(text))]
    effort = [make_effort(day) for day in (*verdicts, 7)]
    write_source(tmp_path / "a.csv", effort, events, "".join(verdicts.values()))
    assert cli("presence", "a.csv", "a.effort.csv").stdout.splitlines() == [
        "site,start_utc,label,effort_s,detection_count,confirmed_count,result,noise_db,noise_unit",
        "north,2026-03-01T00:00:00.000Z,upcall,600.0,5,3,detected,-60.0,dBFS",
        "north,2026-03-02T00:00:00.000Z,upcall,600.0,2,1,possibly_detected,-60.0,dBFS",
        "north,2026-03-03T00:00:00.000Z,upcall,600.0,2,0,not_detected,-60.0,dBFS",
        "north,2026-03-04T00:00:00.000Z,upcall,0.0,,,not_available,,",
        "north,2026-03-05T00:00:00.000Z,upcall,600.0,3,2,unreviewed,-60.0,dBFS",
        "north,2026-03-06T00:00:00.000Z,upcall,600.0,2,0,possibly_detected,-60.0,dBFS",
        "north,2026-03-07T00:00:00.000Z,upcall,600.0,2,1,possibly_detected,-60.0,dBFS",
        "north,2026-03-08T00:00:00.000Z,upcall,600.0,0,0,not_detected,-60.0,dBFS",
    ]
    assert cli("presence", "a.csv", "--rule", "upcall=1").stdout.count(",detected") == 4


def test_same_audio_counts_once_across_sources_and_channels(tmp_path):
    effort = [make_effort(0), make_effort(0, channel=2)]
    events = [make_event(0, 5), make_event(0, 5.2, channel=2), make_event(0, 5.6)]
    first = write_source(tmp_path / "a.csv", effort, events, "aa-")
    events = [make_event(0, 5), make_event(0, 5, site="south")]
    effort = [make_effort(0, 300, 900), make_effort(0, site="south")]
    second = write_source(tmp_path / "b.csv", effort, events, "r-")
    presence = compute_presence([first, second, "a.csv"])
    assert get_values(presence, "site", "effort_s", "detection_count", "confirmed_count") == [
        ("north", 900, 2, 1),
        ("south", 600, 1, 0),
    ]


def test_relabelled_and_drawn_calls_count_for_their_class(tmp_path):
    path = write_source(tmp_path / "a.csv", [make_effort(0)], [make_event(0, 5)], "h")
    event = replace(make_event(0, 50, label="sei"), score=nan)
    position = StreamPosition("../north/0.wav", 50)
    with VerdictStore(tmp_path / "a.review/verdicts.sqlite") as store:
        record = VerdictRecord(9, Verdict.ACCEPTED, "sei", position, None, event, is_drawn=True)
        store.add_step([record])
    assert get_values(compute_presence(path), "label", "result") == [
        ("humpback", "detected"),
        ("sei", "possibly_detected"),
        ("upcall", "not_detected"),
    ]


def test_noise_is_averaged_in_power_and_in_one_unit(tmp_path):
    effort = [
        make_effort(0, 0, 900, noise_db=-60),
        make_effort(0, 7200, 7300, noise_db=-40),
        make_effort(1, noise_db=-60),
        make_effort(1, 600, 1200, noise_db=100, level_unit="dB re 1 uPa"),
    ]
    path = write_source(tmp_path / "a.csv", effort)
    mean_db = 10 * log10(0.9e-6 + 0.1e-4)
    assert get_values(compute_presence(path), "noise_db", "noise_unit") == [
        (pytest.approx(mean_db), "dBFS"),
        (pytest.approx(100), "dB re 1 uPa"),
    ]
    (tmp_path / "sites.csv").write_text("site,calibration_db\nnorth,160\n")
    assert get_values(compute_presence(path, "sites.csv"), "noise_db", "noise_unit") == [
        (pytest.approx(160 + mean_db), "dB re 1 uPa"),
        (pytest.approx(100), "dB re 1 uPa"),
    ]
    hourly = compute_presence(path, period="hour")
    assert hourly.rows["effort_s"].to_list() == [900, 0, 100, *[0] * 21, 1200]


def test_source_without_effort_never_shows_absence(tmp_path, caplog):
    events = [make_event(0, 5), make_event(2, 5)]
    presence = compute_presence(write_source(tmp_path / "a.csv", None, events, "r-"))
    assert presence.rows["result"].to_list() == ["not_available", "not_available", "unreviewed"]
    assert "has no a.effort.csv" in caplog.text


def test_source_without_utc_is_refused(tmp_path, caplog):
    effort = [make_effort(0, start_utc=None, end_utc=None)]
    with pytest.raises(UpcallError, match="UTC time"):
        compute_presence(
            write_source(tmp_path / "a.csv", effort, [make_event(0, 5, start_utc=None)])
        )
    assert "--timezone" in caplog.text


def test_redeployed_buoy_is_split_between_sites(tmp_path):
    (tmp_path / "sites.csv").write_text(
        "buoy,site,start,end\nb1,east,2026-03-01,2026-03-01 06:00\nb1,west,2026-03-01 18:00,\n"
    )
    effort = [make_effort(0, 0, DAY_S, buoy="b1", effort_s=DAY_S / 2)]
    events = [make_event(0, hour * 3600, buoy="b1") for hour in (1, 12, 20, 21)]
    paths = [write_source(tmp_path / name, effort, events) for name in ("a.csv", "b.csv")]
    assert get_values(
        compute_presence(paths, "sites.csv"), "site", "effort_s", "detection_count"
    ) == [
        ("east", 10_800, 1),
        ("west", 10_800, 2),
    ]


def test_tallied_detections_prevent_absence(tmp_path):
    path = write_source(tmp_path / "a.csv", [make_effort(day, buoy="b1") for day in range(3)])
    (tmp_path / "a.tallies.csv").write_text(
        "buoy,label,count,first_utc,last_utc\nb1,upcall,7,2026-03-01T23:00Z,2026-03-02T00:00Z\n"
    )
    results = compute_presence(path).rows["result"].to_list()
    assert results == ["unreviewed", "unreviewed", "not_detected"]


def test_detections_in_lost_messages_prevent_absence(tmp_path):
    effort = [make_effort(day, buoy="b1") for day in range(3)]
    path = write_source(tmp_path / "a.csv", effort, [make_event(0, 5, buoy="b1")], "r")
    rows = (f"b1,2026-03-0{day}T00:10Z,600,{count}\n" for day, count in ((1, 1), (2, 1), (3, 0)))
    (tmp_path / "a.heartbeats.csv").write_text(
        "buoy,time_utc,period_s,detections\n" + "".join(rows)
    )
    results = compute_presence(path).rows["result"].to_list()
    assert results == ["not_detected", "unreviewed", "not_detected"]


def test_buoy_log_agrees_with_its_export_and_replaces_heartbeats(cli, tmp_path, caplog):
    wav = FORMAT_V1 / "audio.flac"
    cli(
        "run",
        "buoy",
        "--source",
        wav,
        "--start",
        "2026-03-01T23:59:45",
        "--model",
        RIGHT_WHALE_MODEL,
    )
    days = parse_csv(cli("log", "buoy", "--presence", "daily").stdout)
    events = [detection.event for detection in Log(State(tmp_path / "buoy")).detections()]
    heartbeat = make_effort(0, DAY_S - 60, DAY_S + 60, buoy=events[0].buoy, effort_s=119)
    write_source(tmp_path / "shore.csv", [heartbeat], [replace(e, file="") for e in events])
    judge_source(tmp_path / "shore.csv", "aaa")
    presence = compute_presence(["buoy", "shore.csv"])
    assert get_values(presence, "effort_s", "detection_count") == [
        (pytest.approx(float(day["analysed_s"])), int(day["detections"])) for day in days
    ]
    assert presence.rows["confirmed_count"].sum() == 3
    with closing(sqlite3.connect(tmp_path / "buoy/log.sqlite")) as connection, connection:
        connection.execute("INSERT INTO losses (run, count) VALUES (1, 2)")
    compute_presence("buoy")
    assert "has lost detections (2)" in caplog.text


def test_version_1_shore_output_has_effort():
    presence = compute_presence(FORMAT_V1 / "expected/shore.csv")
    assert presence.rows["effort_s"].sum() > 0
    assert set(presence.rows["result"]) == {"unreviewed", "not_available"}


def test_site_name_stays_text_in_a_spreadsheet(cli, tmp_path):
    write_source(tmp_path / "a.csv", [make_effort(0, site="=1+1")])
    [row] = parse_csv(cli("presence", "a.csv").stdout)
    assert row["site"] == "'=1+1"


def test_row_limit_names_the_longest_site(tmp_path, monkeypatch):
    monkeypatch.setattr(periods, "MAX_ROWS", 5)
    with pytest.raises(UpcallError, match="north runs from 2026-03-01 to 2026-03-10"):
        compute_presence(write_source(tmp_path / "a.csv", [make_effort(0), make_effort(9)]))
