from datetime import UTC, datetime, time
from pathlib import Path
from zoneinfo import ZoneInfo

import openpyxl
import pytest

from upcall.audio.filename_time import parse_zone
from upcall.audio.timeline import Run, Timeline
from upcall.errors import LabelError
from upcall_train.dataset import load_dataset
from upcall_train.labels import read_labels, segments

NAME = "r_20210405_231000.wav"
NEXT_NAME = "r_20210405_232000.wav"
HOURLY_NAMES = [f"r_20210405_{hour:02}0000.wav" for hour in range(4, 14)]


@pytest.mark.parametrize(
    "text",
    [
        "start,end\n2021-04-05 23:11:01.5,2021-04-05 23:11:03",
        "start;end\n05.04.2021 23:11:01,5;05.04.2021 23:11:03",
        "start,end\n4/5/21 11:11:01.5 PM,4/5/21 11:11:03 PM",
        "start,end\n21/04/05 23:11:01.5,21/04/05 23:11:03",
        "start,end\n05-Apr-2021 23:11:01.5,05-Apr-2021 23:11:03",
        'start,end\n"April 5, 2021 23:11:01.5","April 5, 2021 23:11:03"',
        "start,end\n20210405_231101.5,20210405_231103",
        "start,end\n20210405231101.5,20210405231103",
        "start,end\n2021-04-05T23:11:01.5Z,2021-04-05T23:11:03Z",
        "start,end\n2021-04-06T01:11:01.5+02:00,2021-04-06T01:11:03+02:00",
        "start,end\n2021-04-05T23:11:01.5-0400,2021-04-05T23:11:03-0400",
        "start,end\n2021/4/5  23:11:01.5,23:11:03",
        "start,end\n1617664261.5,1617664263",
        "start_ms,end_ms\n1617664261500,1617664263000",
        "start,end\n44291.96598958,44291.96600694",
        "start,end\n738251.96598958,738251.96600694",
        "start_utc,end_utc\n2021-04-05 23:11:01.5,2021-04-05 23:11:03",
        "Start (UTC-5),End (UTC-5)\n2021-04-05 18:11:01.5,2021-04-05 18:11:03",
        "datetime,duration\n2021-04-05 23:11:01.5,1.5",
        "date,start,end\n2021-04-05,23:11:01.5,23:11:03",
        "date,start,end\n44291,23:11:01.5,23:11:03",
        "Start date,Start time,End date,End time\n5/4/2021,23:11:01.5,5/4/2021,23:11:03",
        "Date,Time (UTC),Length\n20210405,23:11:01.5,1.5",
        "Clock time,Duration\n23:11:01.5,1.5",
        "2021-04-05 23:11:01.5,2021-04-05 23:11:03,up",
        "2021-04-05 23:11:01.5 23:11:03 up",
        f"{NAME},2021-04-05T23:11:01.5,2021-04-05T23:11:03",
    ],
)
def test_clock_time_notations(read_spans, write_recordings, text):
    write_recordings(NAME)
    assert read_spans(text) == [(NAME, 61.5, 63)]


def test_workbook_date_and_time_cells(write_recordings):
    write_recordings(NAME)
    workbook = openpyxl.Workbook()
    workbook.active.append(["Date", "Start", "End"])
    workbook.active.append([datetime(2021, 4, 5), time(23, 11, 1, 500_000), time(23, 11, 3)])
    workbook.save("log.xlsx")
    assert [(label.start_s, label.end_s) for label in read_labels("log.xlsx")] == [(61.5, 63)]


def test_span_and_recording_cross_midnight(read_spans, write_recordings):
    write_recordings(name := "r_20210405_235500.wav")
    assert read_spans("date,start,end\n2021-04-05,23:59:59,00:00:01") == [(name, 299, 301)]
    assert read_spans("clock time\n00:01:00") == [(name, 360, 360)]


def test_elapsed_times_beside_date_remain_elapsed(read_spans, write_recordings):
    write_recordings(NAME, "plain.wav")
    for name in (NAME, "plain.wav", "missing.wav"):
        text = f"file,date,start,end\n{name},2021-04-05,0:01:01.5,0:01:03"
        assert read_spans(text) == [(name, 61.5, 63)]
    text = "file,date,start\nplain.wav,2021-04-05,14:32"
    with pytest.raises(LabelError, match="--column date=none"):
        read_spans(text)
    assert read_spans(text, columns={"date": "none"}) == [("plain.wav", 872, 872)]


def test_seconds_in_range_of_day_numbers_remain_seconds(read_spans, write_recordings):
    write_recordings(NAME)
    assert read_spans("start,end\n41000.5,41002") == [("", 41000.5, 41002)]


def test_file_name_gives_start_without_audio(read_spans):
    assert read_spans(f"file,start\n{NAME},2021-04-05T23:11:00Z") == [(NAME, 60, 60)]


def test_date_order_is_required_only_if_both_fit(read_spans, write_recordings):
    write_recordings(NAME, may_name := "r_20210504_231000.wav")
    text = "time\n05/04/2021 23:11:00"
    with pytest.raises(LabelError, match="--date-order dmy or --date-order mdy"):
        read_spans(text)
    assert read_spans(text, date_order="mdy") == [(may_name, 60, 60)]
    write_recordings("r_20210420_231000.wav")
    assert read_spans(f"{text}\n20/04/2021 23:11:00")[0] == (NAME, 60, 60)


def test_zone_is_required_if_several_fit(read_spans, write_recordings):
    write_recordings(*HOURLY_NAMES)
    text = "time\n2021-04-05T12:01:00Z"
    with pytest.raises(LabelError, match=r"several time zones.*--timezone"):
        read_spans(text)
    assert read_spans(text, timezone=ZoneInfo("America/New_York")) == [(HOURLY_NAMES[4], 60, 60)]
    assert (
        read_spans(f"{text}\n2021-04-05T04:01:00Z\n2021-04-05T13:01:00Z")[0][0] == HOURLY_NAMES[8]
    )


def test_label_zone_may_differ_from_recording_zone(read_spans, write_recordings):
    write_recordings(*HOURLY_NAMES)
    options = {"timezone": UTC, "label_timezone": parse_zone("+02:00")}
    assert read_spans("time\n2021-04-05 07:01:00", **options) == [(HOURLY_NAMES[1], 60, 60)]


def test_zone_is_inferred_only_from_rows_that_name_their_recording(read_spans, write_recordings):
    write_recordings(NAME)
    assert read_spans(f"file,time\n{NAME},2021-04-06T04:11:00Z") == [(NAME, 60, 60)]
    with pytest.raises(LabelError, match=r"line 2: .* outside .*--timezone -05:00"):
        read_spans("time\n2021-04-06T04:11:00Z")


def test_rows_outside_recordings_are_skipped_only_with_known_zones(
    read_spans, write_recordings, caplog
):
    write_recordings(NAME)
    text = "time\n2021-04-05 23:11:00\n2021-04-09 23:11:00"
    with pytest.raises(LabelError, match="line 3: 2021-04-09 23:11:00 lies outside"):
        read_spans(text)
    assert read_spans(text, timezone=UTC) == [(NAME, 60, 60)]
    assert "1 of 2 rows lie outside every recording" in caplog.text
    with pytest.raises(LabelError, match="outside"):
        read_spans("time\n2021-04-09 23:11:00", timezone=UTC)


def test_simultaneous_recordings_need_file_or_site(read_spans, write_recordings):
    write_recordings(f"north/{NAME}", f"south/{NAME}")
    with pytest.raises(LabelError, match="lies in both"):
        read_spans("time\n2021-04-05 23:11:00")
    text = "site,time\nSouth,2021-04-05 23:11:00\nNorth,2021-04-05 23:12:00"
    assert read_spans(text) == [(f"south/{NAME}", 60, 60), (f"north/{NAME}", 120, 120)]


def test_call_across_recordings_counts_once_and_is_never_background(write_recordings):
    write_recordings(NAME, NEXT_NAME)
    Path("labels.csv").write_text("start,duration\n2021-04-05 23:19:57,13")
    first, second = load_dataset(".").recordings
    assert (first.calls, first.reviewed) == ([], [(0, 597)])
    assert [(call.start_s, call.end_s) for call in second.calls] == [(0, 10)]


def test_reviewed_clock_span_covers_several_recordings(write_recordings):
    write_recordings(NAME, NEXT_NAME)
    Path("labels.csv").write_text("start,duration\n2021-04-05 23:19:00,1")
    Path("reviewed.csv").write_text("start,end\n2021-04-05 23:15:00,2021-04-05 23:21:00")
    reviewed = [recording.reviewed for recording in load_dataset(".").recordings]
    assert reviewed == [[(300, 600)], [(0, 60)]]


def test_labels_may_follow_local_name_of_recording_with_utc_log(read_spans, write_recordings):
    write_recordings(name := "7001.210405231000.wav")
    Path("7001.210405231000.log.xml").write_text(
        '<ST><PROC_EVENT ID="4"><WavFileHandler SamplingStartTimeUTC="2021-04-06T03:10:00"/>'
        "</PROC_EVENT></ST>"
    )
    for cell in ("2021-04-05 23:11:00", "2021-04-06 03:11:00", "2021-04-06T03:11:00Z"):
        assert read_spans(f"time\n{cell}") == [(name, 60, 60)]


def test_gaps_within_recording_are_subtracted(read_spans, write_recordings, monkeypatch):
    write_recordings(NAME)
    timeline = Timeline(datetime(2021, 4, 5, 23, 10), (Run(0, 300, 0), Run(300, 600, 900)))
    monkeypatch.setattr(segments, "read_timeline", lambda _: timeline)
    assert read_spans("time\n2021-04-05 23:25:10") == [(NAME, 310, 310)]
    with pytest.raises(LabelError, match="outside"):
        read_spans("time\n2021-04-05 23:17:00")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time\n2021-04-05 23:11:00\nlater", "line 3: time is 'later'"),
        ("time\n2021-02-30 23:11:00", "line 2: 2021-02-30 is not a valid date"),
        ("start,end\n2021-04-05 23:11:09,2021-04-05 23:11:00", "line 2: end is 9 s before start"),
        ("time,duration\n2021-04-05 23:11,1\n2021-04-05 23:12,", "line 3: the row has no end"),
        ("date,time\n2021-04-05,23:11\n,23:12", "line 3: date is ''"),
        ("time\n2021-04-05 23:11:00Z\n2021-04-05 23:12:00", "only some labels"),
    ],
)
def test_errors_name_line_and_cause(read_spans, write_recordings, text, cause):
    write_recordings(NAME)
    with pytest.raises(LabelError, match=cause):
        read_spans(text)


def test_command_reads_table_outside_directory(cli, write_recordings):
    write_recordings(f"audio/{NAME}")
    Path("log.csv").write_text("start,duration\n04/05/21 18:11:00,2")
    options = ("--timezone", "UTC", "--label-timezone", "-05:00", "--date-order", "mdy")
    result = cli("labels", "audio", "--labels", "log.csv", *options)
    assert result.stdout.splitlines()[1:] == [f"audio/{NAME},60.0,62.0,,,call"]


def test_time_without_date_is_time_of_day_only_if_it_fits_no_other_way(
    read_spans, write_recordings
):
    write_recordings(NAME)
    assert read_spans("start,end\n23:11:01.5,23:11:03") == [(NAME, 61.5, 63)]
    assert read_spans("time\n23:12") == [(NAME, 120, 120)]
    assert read_spans("time\n2:12") == [("", 132, 132)]
    write_recordings(NAME, duration_s=1800)
    with pytest.raises(LabelError, match="time of day, or minutes and seconds"):
        read_spans("time\n23:12")
    assert read_spans("time\n23:12", columns={"date": "none"}) == [("", 1392, 1392)]
