from datetime import UTC, datetime

import pytest

from upcall.audio.filename_time import parse_start_time, parse_zone
from upcall.errors import UpcallError


def parse_as_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("6075.220210084905.wav", "2022-02-10 08:49:05"),
        ("67416073.201207121714.flac", "2020-12-07 12:17:14"),
        ("20191219_123300.WAV", "2019-12-19 12:33:00"),
        ("MARS_20220902_000000.wav", "2022-09-02 00:00:00"),
        ("PAM_20171108_094819_250.wav", "2017-11-08 09:48:19.250"),
        ("WAT_NC_03_170716_180000_df100.x.wav", "2017-07-16 18:00:00"),
        ("SMM03873_20220719_120000.wav", "2022-07-19 12:00:00"),
        ("NRS08-140523-001620.wav", "2014-05-23 00:16:20"),
        ("NOPP6_EST_20090328_000000.wav", "2009-03-28 00:00:00"),
        ("20000101T000000Z/site_2021-03-04_05-06-07.wav", "2021-03-04 05:06:07"),
        ("site_20210304_050607-0100.wav", "2021-03-04 05:06:07"),
        ("SanctSound_SB01_13_67403784_201205182500.flac", "2020-12-05 18:25:00"),
        ("SanctSound_CI01_05_5421_200311120000.flac", "2020-03-11 12:00:00"),
        ("bay_671129638_201205121500.wav", "2020-12-05 12:15:00"),
        ("bay_201205182500.wav", "2020-12-05 18:25:00"),
        ("2021_03_04_05_06_07_250000.wav", "2021-03-04 05:06:07.25"),
        ("site_20210304_050607_051607.wav", "2021-03-04 05:06:07"),
        ("site_20210304_050607-07.wav", "2021-03-04 05:06:07"),
        ("site_20210304T050607-001.wav", "2021-03-04 05:06:07"),
        ("20210304T050607-20210304T060607.wav", "2021-03-04 05:06:07"),
        ("20210304_050607T.WAV", "2021-03-04 05:06:07"),
        ("site_20210304_050607Zoom.wav", "2021-03-04 05:06:07"),
    ],
)
def test_timestamp_without_zone_requires_zone_argument(name, expected):
    assert parse_start_time(name) is None
    assert parse_start_time(name, UTC) == parse_as_utc(expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("5DFB6DFC.WAV", "2019-12-19 12:33:00"),
        ("AMAR613.20190604T182000Z.wav", "2019-06-04 18:20:00"),
        ("ICLISTENHF1251_20130520T003321.072Z.wav", "2013-05-20 00:33:21.072"),
        ("SwiftOne_20220719_000000_-0400.wav", "2022-07-19 04:00:00"),
        ("a_20220719T000000-0330.wav", "2022-07-19 03:30:00"),
        ("2022_07_19_03_00_00_125000+0300.wav", "2022-07-19 00:00:00.125"),
        ("2022_07_19_03_00_00_125000-0300.wav", "2022-07-19 06:00:00.125"),
        ("a_20220719_030000_125000Z.wav", "2022-07-19 03:00:00.125"),
        ("a_20220719T000000-08.wav", "2022-07-19 08:00:00"),
        ("a_20220719_120000+10_ch1.wav", "2022-07-19 02:00:00"),
        ("a_2022-07-19T12-00-00+05-45.wav", "2022-07-19 06:15:00"),
        ("a_2022-07-19 12:00:00-04:00.wav", "2022-07-19 16:00:00"),
        ("a_20220719_120000_UTC-5.wav", "2022-07-19 17:00:00"),
        ("a_20220719_120000_GMT+12.wav", "2022-07-19 00:00:00"),
        ("a_20220719T120000,5Z.wav", "2022-07-19 12:00:00.5"),
        ("a_20220719T120000.123456789Z.wav", "2022-07-19 12:00:00.123456"),
        ("2022-07-19-12-00-00-UTC.wav", "2022-07-19 12:00:00"),
        ("a_20220719_000000_UTC.wav", "2022-07-19 00:00:00"),
    ],
)
def test_zone_in_file_name_takes_precedence(name, expected):
    assert (
        parse_start_time(name)
        == parse_start_time(name, parse_zone("+09:00"))
        == parse_as_utc(expected)
    )


@pytest.mark.parametrize(
    "name",
    [
        "whale.wav",
        "67416073.wav",
        "93-001-1217.ch04.wav",
        "a_20221345_000000.wav",
        "site_201203041200.wav",
        "a_20220719T000000Z.wav_000012.345s_ch1_upcall.wav",
    ],
)
def test_name_without_valid_timestamp_gives_none(name):
    assert parse_start_time(name, UTC) is None


@pytest.mark.parametrize(
    ("zone", "hour"), [("utc", 12), ("-05:00", 17), ("UTC+2", 10), ("America/New_York", 16)]
)
def test_zone_formats_are_parsed(zone, hour):
    assert parse_start_time("20220719_120000.wav", parse_zone(zone)).hour == hour


@pytest.mark.parametrize("name", ["20221106_013000.wav", "20220313_023000.wav"])
def test_ambiguous_daylight_saving_time_gives_none(name):
    assert parse_start_time(name, parse_zone("America/New_York")) is None


@pytest.mark.parametrize("zone", ["Mars/Olympus", "", "America", "+25"])
def test_unknown_zone_is_rejected(zone):
    with pytest.raises(UpcallError, match="not a time zone"):
        parse_zone(zone)
