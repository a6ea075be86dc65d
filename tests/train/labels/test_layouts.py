from pathlib import Path

import pytest

from upcall.errors import LabelError
from upcall_train.labels import Label
from upcall_train.labels.layouts import LAYOUTS

NAME = "GULF3_20210405_231000.wav"
START, END = "2021-04-05 23:11:01.500", "2021-04-05 23:11:03.000"
RAVEN = "Selection\tView\tBegin Time (s)\tEnd Time (s)"
LFDCS = "Duration,Min freq,Max freq,Mahalanobis distance"
EXAMPLES = {
    "Raven": (
        f"{RAVEN}\tBegin File\tBeg File Samp (samples)\n1\tS\t661.5\t663\t{NAME}\t1230",
        Label(NAME, 61.5, 63),
    ),
    "APLOSE, BioDCASE": (
        "annotator,annotation,start_frequency,end_frequency,start_datetime,end_datetime\n"
        f"kim,bmd,6,9,{START}+00:00,{END}+00:00",
        Label(NAME, 61.5, 63, 6, 9, "bmd"),
    ),
    "PAMGuard": (
        "UID,UTC,UTCMilliseconds,PCTime,ChannelBitmap,Duration,f1,f2,Label\n"
        "7,2021-04-05 23:11:01,500,2022-01-01 00:00:00,4,1.5,6,9,fin",
        Label(NAME, 61.5, 63, 6, 9, "fin", 3),
    ),
    "Triton": (
        "Input file,Species Code,Start time,End time\n"
        "D:\\gulf.ltsa,Bp,4/5/2021 23:11:01.5,4/5/2021 23:11:03.0",
        Label(NAME, 61.5, 63, label="Bp"),
    ),
    "LFDCS": (
        f"Library: gulf\n\nCall type,start time,start fractional second,{LFDCS}\n"
        "1,04/05/21 23:11:01,0.5,1.5,6,9,2.2",
        Label(NAME, 61.5, 63, 6, 9, "1"),
    ),
    "PAMlab": (
        "fieldkey:\tSoundfile\tChannel\tStart date and time (UTC)\tLeft time (sec)\t"
        "Right time (sec)\tTop freq (Hz)\tBottom freq (Hz)\tSpecies\t\n"
        f"an:\t{NAME}\t1\t2021-04-05 23:10:00\t61.5\t63\t9\t6\tFW\t5\t7",
        Label(NAME, 61.5, 63, 6, 9, "FW", 2),
    ),
    "warbleR": (
        f'"sound.files","selec","start","end","bottom.freq","top.freq"\n{NAME},1,61.5,63,0.006,0.008',
        Label(NAME, 61.5, 63, 6, 8),
    ),
    "Kaleidoscope": (
        "IN FILE,CHANNEL,OFFSET,DURATION,DATE,TIME,MANUAL ID\n"
        f"{NAME},0,61.5,1.5,2021-04-05,23:11:01,up",
        Label(NAME, 61.5, 63, label="up", channel=1),
    ),
    "DCLDE 2015": (f"GULF,3,Bp,{START},{END},40Hz", Label(NAME, 61.5, 63, label="Bp")),
    "Sonic Visualiser": ("61.5,20,1.5,up", Label("", 61.5, 63, label="up")),
}


@pytest.mark.parametrize("name", [layout.name for layout in LAYOUTS])
def test_layout_is_read_and_documented(read_text, write_recordings, name):
    write_recordings(NAME)
    text, expected = EXAMPLES[name]
    assert read_text(text) == [expected]
    assert f"| {name} |" in (Path(__file__).parents[3] / "docs/labels.md").read_text()


def test_raven_sequence_without_files_uses_clock_time(read_spans, write_recordings):
    write_recordings("GULF3_20210405_230000.wav", NAME)
    text = f"{RAVEN}\tBegin Date\tBegin Clock Time\n1\tS\t661.5\t663\t2021/4/5\t23:11:01.5"
    assert read_spans(text) == [(NAME, 61.5, 63)]


def test_raven_samples_need_audio_only_after_first_file(read_spans):
    header = f"{RAVEN}\tBegin File\tBeg File Samp (samples)\tEnd File Samp (samples)\n"
    assert read_spans(f"{header}1\tS\t5\t6\ta.wav\t5000\t6000") == [("a.wav", 5, 6)]
    with pytest.raises(LabelError, match=r"sample rate of b\.wav"):
        read_spans(f"{header}1\tS\t65\t66\tb.wav\t5000\t6000")


def test_raven_measurement_is_not_end_time(read_spans):
    text = "Begin File\tFile Offset (s)\tDelta Time (s)\tMax Time (s)\na.wav\t3\t2\t603.5"
    assert read_spans(text) == [("a.wav", 3, 5)]


@pytest.mark.parametrize(
    "text",
    [
        "1,90,2,up\n5,95.5,1.5,up\n9,80,1,up",
        "1,0,2,up\n5,0,1.5,up\n9,0,1,up",
        "1,3,2,up\n5,6.5,1.5,up\n9,10,1,up",
        "1,3,0.9,up\n5,6.5,0.4,up\n9,10,0.7,up",
    ],
)
def test_three_numbers_and_label(read_text, text):
    expected = [Label("", *span, label="up") for span in ((1, 3), (5, 6.5), (9, 10))]
    assert read_text(text) == expected


def test_single_region_may_be_ambiguous(read_spans):
    with pytest.raises(LabelError, match="--column duration=3"):
        read_spans("1,90,2,up")
    assert read_spans("1,90,2,up", columns={"start": "1", "duration": "3"}) == [("", 1, 3)]


@pytest.mark.parametrize(
    "text",
    [
        "time,low,high\n1,0.05,0.2",
        "time,start_freq,end_freq\n1,200,50",
        f"sound.files,start,bottom.freq,top.freq\n{NAME},1,50,200",
    ],
)
def test_band_unit_and_order_follow_values(read_text, write_recordings, text):
    write_recordings(NAME, duration_s=2, rate_hz=1000)
    assert [(label.low_hz, label.high_hz) for label in read_text(text)] == [(50, 200)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"start": 1, "end": 2}', "JSON format"),
        ('\ufeff[\n {"start": 1,\n "end": 2}]', "JSON format"),
        ('<?xml version="1.0"?>\n<a start="1"/>', "XML format"),
        ('File type = "ooTextFile"\nxmin = 0', "TextGrid format"),
        ("SQLite format 3\0", "SQLite format"),
        ("Calls are listed from start to end", "no rows follow"),
        ("1,2\n3,4\nstart,end", "no rows follow"),
        ("file,start,at\na.wav,,5", "no row has a time"),
    ],
)
def test_content_never_reads_as_no_calls(read_text, text, cause):
    with pytest.raises(LabelError, match=cause):
        read_text(text)
