import sys
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest

from upcall.deployments import Deployments, read_deployments
from upcall.errors import TableError, UpcallError


@pytest.fixture
def read_text(tmp_path):
    def read_table(text, encoding="utf-8"):
        (tmp_path / "sites.csv").write_text(text, encoding)
        return read_deployments(tmp_path / "sites.csv")

    return read_table


def test_default_site_is_the_directory_or_buoy():
    assert Deployments().find(file="archive/north/a.wav").site == "north"
    assert Deployments().find(file="archive/north/a.wav", buoy="b1", time=0).site == "b1"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_european_spreadsheet(read_text, encoding):
    [row] = read_text(
        "Mouillages 2026;;\n\nSTATION;Folder;Lat.;Long (°W);Depth (ft);TZ;Cal (dB re 1 µPa);Notes\n"
        "Île;D:\\Data\\ile;41°30,6'N;70,25;100;-3,5;-176,5;a, b\n;;;\n",
        encoding,
    )
    assert (row.site, row.calibration_db, row.line) == ("Île", 176.5, 4)
    assert (row.latitude, row.longitude, row.depth_m) == pytest.approx((41.51, -70.25, 30.48))
    assert row.timezone.utcoffset(None) == timedelta(hours=-3.5)


@pytest.mark.parametrize(
    "cell", ["-70.51", "\u221270.510", "W70.51", "70 30.6 W", "70°30'36\"W", "-70:30:36", "289.49"]
)
def test_longitude_spellings(read_text, cell):
    [row] = read_text(f"site\tlon\na\t{cell}\n")
    assert row.longitude == pytest.approx(-70.51)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("end-to-end", "160"),
        ("sensitivity,gain,peak volts", "-160,20,10"),
        ("Sensitivity (dB re 1V/uPa),Gain (dB),Vpp", "160,20 dB,20"),
    ],
)
def test_calibration_forms(read_text, header, cells):
    assert read_text(f"site,{header}\na,{cells}\n").rows[0].calibration_db == pytest.approx(160)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,lat\na,1", "no header"),
        ("site,lat\na,70 W\nb,91", r"(?s)line 2: lat is '70 W'.*line 3: .*at most 90"),
        ("site,lat\na,41,5", "3 cells"),
        ("site,lat,Lat (deg)\na,1,2", "both give latitude"),
        ("site,sensitivity\na,-170", "needs peak_volts"),
        ("site,calibration\na,-1.8", "got 1.8"),
        ("site,start\na,01/02/2026", "YYYY-MM-DD"),
        ("site,start,end\na,2026-03-02,2026-03-01", "later than start"),
        ("site,timezone\na,Mars", "not a time zone"),
        ('site,depth\na,"1,200"', "thousands"),
    ],
)
def test_errors_name_the_cause(read_text, text, message):
    with pytest.raises(TableError, match=message):
        read_text(text)


def test_unit_row_and_scientific_format(read_text):
    [row] = read_text("site,lat,depth\n,deg,ft\n# A comment, with a comma\n#1,4.15E+01,100\n")
    assert (row.site, row.latitude, row.depth_m) == ("#1", 41.5, pytest.approx(30.48))


def test_own_name_takes_precedence_over_synonym(read_text, caplog):
    caplog.set_level("INFO", "upcall")
    [row] = read_text("Location,Site,site_code\nOff the cape,North,N01\n")
    assert (row.site, row.pars) == ("North", {"site_code": "N01"})
    assert "not used: Location" in caplog.text


def test_most_specific_directory_matches(read_text):
    table = read_text(
        "site,directory\nall,archive\nA,archive/a/\nB,E:\\Data\\B\\wav\nC,E:\\Data\\c\nD,\n"
    )
    files = ("archive/x", "archive/A/2026", "mnt/b/wav", "mnt/c/wav", "mnt/d", "mnt/aa")
    sites = [table.find(file=f"/{directory}/1.wav").site for directory in files]
    assert sites == ["all", "A", "B", "C", "D", "aa"]


def test_recorder_and_buoy_may_share_a_site(read_text):
    table = read_text("site,directory,buoy\neast,east,\neast,,east\n")
    assert (table.find(file="east/1.wav").line, table.find(buoy="east").line) == (2, 3)


def test_ambiguous_directory_is_refused(read_text):
    with pytest.raises(TableError, match="lines 2 and 3 both match"):
        read_text("site,directory\nA,wav\nB,wav\n").find(file="wav/1.wav")


def test_dates_choose_among_deployments(read_text):
    table = read_text(
        "buoy,site,deployed,recovered,timezone\n"
        "b1,east,02/03/2026,15/03/2026,UTC\nB1,west,15/03/2026 12:00,20/03/2026,UTC\n"
    )
    times = [
        datetime(2026, 3, day, hour, tzinfo=UTC) for day, hour in ((15, 11), (15, 12), (20, 23))
    ]
    assert [table.find(buoy="b1", time=time).site for time in times] == ["east", "west", "west"]
    assert not table.find(buoy="b1", time=datetime(2026, 3, 21, tzinfo=UTC)).is_deployed
    assert (table.find(buoy="b1").site, table.find(buoy="b1").timezone) == ("", UTC)


def test_workbook_needs_its_extra(tmp_path, monkeypatch):
    workbook, path = openpyxl.Workbook(), tmp_path / "sites.xlsx"
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in (
        ["Site"],
        ["Site", "Start", "Depth", "UTC offset"],
        [7, datetime(2026, 3, 1), 1.234, 2],
    ):
        sheet.append(row)
    workbook.save(path)
    [row] = read_deployments(path)
    assert (row.site, row.depth_m, str(row.timezone)) == ("7", 1.234, "UTC+02:00")
    assert row.start_s == datetime(2026, 3, 1, tzinfo=UTC).timestamp()
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(UpcallError, match=r"\[train\]"):
        read_deployments(path)


@pytest.mark.parametrize(("unit", "expected_m"), [("m", 100), ("ft", 30.48)])
def test_unit_row_below_a_name_with_a_unit(read_text, unit, expected_m):
    [row] = read_text(f"site,depth_m\n,{unit}\nNorth,100\n")
    assert row.depth_m == pytest.approx(expected_m)
