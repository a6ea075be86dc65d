import datetime
import logging

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from upcall.errors import LabelError
from upcall.tables import cells
from upcall_train.labels import (
    Label,
    LabelOptions,
    read_labels,
    write_labels,
    write_reviewed,
)

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


@pytest.fixture
def parse_text(tmp_path, caplog):
    caplog.set_level(logging.INFO)

    def read_text(text, usual_call_s=None, **options):
        (path := tmp_path / "table.txt").write_bytes(text.encode())
        return read_labels(path, LabelOptions(**options), usual_call_s)

    return read_text


def get_spans(labels):
    return [(label.start_s, label.end_s) for label in labels]


@given(
    separator=st.sampled_from([",", ";", "\t", "|", "   "]),
    decimal_separator=st.sampled_from(".,"),
    case=st.sampled_from([str, str.upper, str.title]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    title=st.sampled_from(["", "Survey of 2021, leg 2", "sep=;", "Time"]),
    order=st.permutations(range(6)),
)
def test_labels_are_independent_of_table_dialect(
    tmp_path_factory, separator, decimal_separator, case, encoding, line_end, title, order
):
    header = [case(name) for name in ("file", "start_s", "end_s", "low_hz", "high_hz", "label")]
    expected = [
        Label("bahía 1.wav", 1.125, 2.5, 80, 200.5, "Südkaper"),
        Label("b.wav", 1200, 1201.75, 0, 1500, "up call"),
    ]
    rows = [header]
    for label in expected:
        numbers = [
            f"{n:g}".replace(".", decimal_separator)
            for n in (label.start_s, label.end_s, label.low_hz, label.high_hz)
        ]
        rows.append(
            [label.file, *(f'"{n}"' if separator in n else n for n in numbers), label.label]
        )
    lines = [title, *(separator.join(row[index] for index in order) for row in rows)]
    path = tmp_path_factory.mktemp("table") / "labels.csv"
    path.write_bytes(line_end.join(lines).encode(encoding))
    assert read_labels(path) == expected


@pytest.mark.parametrize(
    "text",
    [
        "onset,offset\n61.5,63",
        "offset,duration\n61.5,1.5",
        "StartTime;Duration (s)\n61,5;1,5",
        "start (ms),end (ms)\n61500,63000",
        "start,end\nms,ms\n61500,63000",
        "Start (min),Length\n1.025,1.5",
        "tmin tmax\n61.5 63",
        "begin_time,end_time\n0:01:01.5,1:03",
        "start,end\n61.5 s,63 s",
        "start,end,duration\n61.5,,1.5",
        "start,end\n61.5,63\nstart,end\n,\n",
        "61.5\t63.000000\t",
        "61,5 63",
        "61.5, 63",
        "Checked twice\n\n61.5\t63",
    ],
)
def test_span_notations(parse_text, text):
    assert get_spans(parse_text(text)) == [pytest.approx((61.5, 63))]


def test_unicode_labels_are_preserved(parse_text):
    names = ["鯨の歌", "Sië Nîlä-Voçbüté", "🐋"]
    assert [parse_text(f"start,label\n1,{name}")[0].label for name in names] == names


def test_raven_views_merge_with_band_from_spectrogram(parse_text):
    rows = ["1\tWaveform 1\t2\t1\t2\t0\t1000\tup\t", "1\tSpectrogram 1\t2\t1\t2\t50\t200"]
    assert parse_text("\n".join([f"{RAVEN}\tWhale", *rows])) == [Label("", 1, 2, 50, 200, "up", 2)]


def test_raven_times_use_file_offset(parse_text):
    text = f"{RAVEN}\tBegin File\tFile Offset (s)\n7\tSpectrogram 1\t1\t603\t604.5\t5\t9\tb.wav\t3"
    assert parse_text(text) == [Label("b.wav", 3, 4.5, 5, 9, "call", 1)]
    assert get_spans(parse_text("Begin File\tFile Offset (s)\tDelta Time (s)\na.wav\t3\t2")) == [
        (3, 5)
    ]


def test_possibly_cumulative_raven_times_are_rejected(parse_text):
    rows = ["1\tS\t1\t3\t4\t5\t9\ta.wav", "2\tS\t1\t603\t604\t5\t9\tb.wav"]
    text = "\n".join([f"{RAVEN}\tBegin File", *rows])
    with pytest.raises(LabelError, match="File Offset"):
        parse_text(text)
    assert get_spans(parse_text(text, columns={"start": "Begin Time (s)"})) == [(3, 4), (603, 604)]


def test_unmatched_quote_does_not_merge_rows(parse_text):
    rows = [f"{n}\t{n}.5\t{name}" for n, name in enumerate(['"odd', "b", 'c"', "d"])]
    assert len(parse_text("\n".join(rows))) == 4
    assert len(parse_text('start,end,notes\n1,2,"two\nlines"\n3,4,')) == 2


def test_audacity(parse_text):
    text = "1.0\t2.0\tup call\n\\\t50.0\t200.0\n3.0\t3.0\t7\n\\\t-1.0\t-1.0\n4.0\t5.0\n"
    assert parse_text(text) == [
        Label("", 1, 2, 50, 200, "up call"),
        Label("", 3, 3, label="7"),
        Label("", 4, 5),
    ]


def test_headerless_tables(parse_text):
    assert parse_text("  8.64  9.19  16.2  26.7  3.4e+01  8.8\r") == [
        Label("", 8.64, 9.19, 16.2, 26.7)
    ]
    assert parse_text("a.wav,1,2,up") == [Label("a.wav", 1, 2, label="up")]
    assert parse_text("1.5 2.5 up call") == [Label("", 1.5, 2.5, label="up call")]
    assert parse_text("") == parse_text(RAVEN) == []


def test_point_labels(parse_text):
    assert (
        get_spans(parse_text("time\n5\n9.5"))
        == get_spans(parse_text("5\n9.5"))
        == [(5, 5), (9.5, 9.5)]
    )
    assert get_spans(parse_text("time\n0.2\n5", call_s=2)) == [(0, 1.2), (4, 6)]
    assert get_spans(parse_text("start\n5", usual_call_s=2)) == [(5, 7)]
    assert get_spans(parse_text("1\t5\n10\t10", usual_call_s=2)) == [(1, 5), (8, 12)]


def test_blank_labels_are_kept_and_counted(parse_text, caplog):
    text = "start,end,label\n1,2,\n3,4,Noise\n5,6"
    assert [label.label for label in parse_text(text)] == ["call", "noise", "call"]
    assert "2 calls have no label" in caplog.text
    assert parse_text(text, unnamed="fin")[0].label == "fin"


def test_zero_is_noise_only_in_binary_label_column(parse_text):
    assert [label.label for label in parse_text("time,label\n1,1\n2,0")] == ["call", "noise"]
    assert [label.label for label in parse_text("time,label\n1,2\n2,0")] == ["2", "0"]


def test_skipped_rows_are_logged(parse_text, caplog):
    assert len(parse_text("file,start,end\n# checked\na.wav,1,2\nb.wav,,\nTotal,1,2")) == 1
    assert "3 rows have no call and are skipped: line 2, 4, 5" in caplog.text


@pytest.mark.parametrize(
    ("text", "remedy", "options", "span"),
    [
        ('start,end\n950,"1,020"', "--decimal", {"decimal": "."}, (950, 1020)),
        ("start;end\n1;1.020", "--decimal", {"decimal": "."}, (1, 1.02)),
        ("12,5", "--column duration=2", {"columns": {"duration": "2"}}, (12, 17)),
        ("12,5", "--decimal comma", {"decimal": ","}, (12.5, 12.5)),
        ("von,bis\n1,2", "--column start", {"columns": {"start": "von", "end": "BIS"}}, (1, 2)),
        ("start,start\n1,2", "--column start=NUMBER", {"columns": {"start": "2"}}, (2, 2)),
        ("1,5,6\n2,7,8\n3,9,10", "--column start", {"columns": {"start": "2", "end": "3"}}, (5, 6)),
        ("time,channel\n1,0", "channel=none", {"columns": {"channel": "none"}}, (1, 1)),
    ],
)
def test_option_named_in_error_resolves_ambiguity(parse_text, text, remedy, options, span):
    with pytest.raises(LabelError, match=remedy):
        parse_text(text)
    assert get_spans(parse_text(text, **options))[0] == span


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("start,end\n1,2\nsoon,4", "line 3: start is 'soon'"),
        ("start,end\n1,2\n3,", "line 3: the row has no end"),
        ("start,end\n,2", "line 2: the row has no start"),
        ("start,end\n1,inf", "line 2: end is 'inf'"),
        ("start,end\n-1,2", "start must be at least 0 s, got -1 s"),
        ("start,end\n1,5,2,5", "4 cells and the header has 2"),
        ("start,end\n1,2\n3;4", "line 3"),
        ("1.5\t2.x\n3\t4\n5\t6", "line 1: end is '2.x'"),
        ("time\n2024-03-01 12:00:00", "clock times, and no recording"),
        ("start,low,high\n1,200,50", r"low \(200 Hz\) is above high \(50 Hz\)"),
        ("file,time\na.wav,1\n,2", "line 3: no recording is named"),
        ("just some words", "no time column"),
        ("RIFF\0\0\0\0WAVE", "not a text table"),
        ("PK\x03\x04 cut off", "not a readable .xlsx"),
    ],
)
def test_errors_name_file_and_cause(parse_text, text, cause):
    with pytest.raises(LabelError, match=rf"table\.txt: .*{cause}"):
        parse_text(text)


@given(st.text('0123456789.,;\t \n"\\:-#', max_size=40), st.sampled_from(["", "start,end\n"]))
def test_arbitrary_text_gives_valid_labels_or_label_error(tmp_path_factory, body, header):
    (path := tmp_path_factory.mktemp("any") / "a.txt").write_text(header + body)
    try:
        labels = read_labels(path)
    except LabelError as error:
        labels = []
        assert str(error).startswith(str(path))  # noqa: PT017
    assert all(0 <= label.start_s <= label.end_s for label in labels)


def test_file_above_size_limit_is_rejected(parse_text, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 10)
    with pytest.raises(LabelError, match="split it"):
        parse_text("start,end\n1,2\n")


def test_workbooks(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "labels.xlsx"
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet("Calls")
    for row in (["Leg 2"], [], [None, "Start", "End"], [None, 1.234, datetime.time(0, 1, 2)]):
        sheet.append(row)
    workbook.save(path)
    assert get_spans(read_labels(path)) == [(1.234, 62)]
    workbook.copy_worksheet(sheet).title = "Old"
    workbook.save(path)
    with pytest.raises(LabelError, match="Calls, Old with --sheet"):
        read_labels(path)
    assert get_spans(read_labels(path, LabelOptions(sheet="old"))) == [(1.234, 62)]


def test_written_labels_round_trip(tmp_path):
    labels = [Label("a,b.wav", 1.125, 2.125, 5, 9, '=A1&"x"', 2), Label("c.wav", 3, 4)]
    write_labels(labels, path := tmp_path / "labels.csv")
    assert "'=A1" in path.read_text()
    assert read_labels(path) == labels
    write_reviewed([Label("a.wav", 1, 2, channel=1)], path, with_channel=True)
    assert path.read_text() == "file,start_s,end_s,channel\na.wav,1,2,1\n"


def test_the_command_prints_csv_and_counts(tmp_path, cli):
    (tmp_path / "Night.WAV").touch()
    (path := tmp_path / "night.Table.1.selections.txt").write_text("von\tbis\n1,5\t2\n")
    result = cli("labels", path, "--column", "start=von", "--column", "end=bis", "--unnamed", "fin")
    assert result.stdout == "file,start_s,end_s,low_hz,high_hz,label\nNight.WAV,1.5,2.0,,,fin\n"
    assert "calls: 1 (fin 1)" in result.stderr
    failure = cli("labels", path, check=False)
    assert (failure.returncode, failure.stdout, failure.stderr.count("\n")) == (1, "", 1)
