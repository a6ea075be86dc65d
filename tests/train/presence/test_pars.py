import csv
import re

import pytest

from tests.support.presence import make_effort, make_event, write_source
from tests.support.tables import parse_csv
from upcall.deployments import read_deployments
from upcall.errors import UpcallError
from upcall_train import compute_presence

METADATA = {
    "latitude": "41.5", "longitude": "70.25 W", "depth_m": "37", "timezone": "-5",
    "deployment_organization_code": "nefsc", "project_name": "SHELF",
    "deployment_platform_type_code": "bottom mounted mooring",
    "deployment_water_depth_m": "40", "recording_device_code": "ST-1",
    "recording_device_type_code": "SoundTrap", "points_of_contact": "Office <pam@example.org>",
    "project_funding": "=grant", "analysis_detector_code": "MANUAL",
}  # fmt: skip


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = [make_event(day, 100 + 10 * n) for day in (0, 1, 3) for n in range(3)]
    effort = [make_effort(day, 60, 660) for day in (0, 1, 3, 4)]
    return write_source(tmp_path / "a.csv", effort, events, "aaa" + "arr" + "a--")


def write_table(path, rows):
    with path.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture
def export(tmp_path):
    def export_rows(*rows, accepted_codes=()):
        write_table(tmp_path / "sites.csv", [{"site": "north"} | METADATA | row for row in rows])
        compute_presence("a.csv", "sites.csv", "hour").write_pars("pars", accepted_codes)
        names = ("metadata.csv", "detectiondata.csv")
        return [parse_csv((tmp_path / "pars" / name).read_text()) for name in names]

    return export_rows


def test_every_day_has_a_row_within_its_analysis(export, caplog):
    [metadata], days = export({})
    columns = ("start_datetime", "end_datetime", "effort_secs", "n_validated", "result_code")
    assert [tuple(day[f"detection_{column}"] for column in columns) for day in days] == [
        ("2026-03-01T00:01:00Z", "2026-03-02T00:00:00Z", "600", "3", "DETECTED"),
        ("2026-03-02T00:00:00Z", "2026-03-03T00:00:00Z", "600", "1", "POSSIBLY_DETECTED"),
        ("2026-03-03T00:00:00Z", "2026-03-04T00:00:00Z", "0", "", "NOT_AVAILABLE"),
        ("2026-03-04T00:00:00Z", "2026-03-05T00:00:00Z", "600", "", "NOT_AVAILABLE"),
        ("2026-03-05T00:00:00Z", "2026-03-05T00:11:00Z", "600", "", "NOT_DETECTED"),
    ]
    assert "unreviewed days are NOT_AVAILABLE (1)" in caplog.text
    expected = {
        "deployment_code": "NEFSC_20260301_NORTH", "deployment_longitude": "-70.25",
        "recording_duration_secs": "600", "recording_interval_secs": "86400",
        "recording_sample_rate_khz": "2.0", "recording_timezone": "UTC-0500",
        "deployment_platform_type_code": "BOTTOM_MOUNTED_MOORING", "project_funding": "'=grant",
    }  # fmt: skip
    assert metadata.items() >= expected.items()
    expected = {
        "deployment_code": "NEFSC_20260301_NORTH", "analysis_sound_source_codes": "RIWH",
        "analysis_start_datetime": "2026-03-01T00:01:00Z", "analysis_max_frequency_khz": "0.4",
        "analysis_end_datetime": "2026-03-05T00:11:00Z", "detection_call_type_code": "RW_UPCALL",
        "analysis_processing_code": "POST_PROCESSED", "analysis_organization_code": "NEFSC",
    }  # fmt: skip
    assert all(day.items() >= expected.items() for day in days)


def test_template_lists_all_that_is_missing_and_can_be_passed_back(cli, tmp_path):
    process = cli("presence", "a.csv", "--pars", "pars", check=False)
    template = tmp_path / "pars.deployments.csv"
    assert (process.returncode, (tmp_path / "pars").exists()) == (1, False)
    missing = re.findall(r"(\w+) is missing \(north\)", process.stderr)
    values = METADATA | {"recording_timezone": "UTC-5"}
    assert set(missing) == set(values) - {"timezone"}
    [row] = parse_csv(template.read_text())
    assert set(missing) <= set(row)
    write_table(template, [row | {column: values[column] for column in missing}])
    with pytest.raises(UpcallError, match=r"deployments-2\.csv"):
        compute_presence("a.csv").write_pars("pars")
    compute_presence("a.csv", template).write_pars("pars")
    [metadata] = parse_csv((tmp_path / "pars/metadata.csv").read_text())
    assert metadata["recording_timezone"] == "UTC-0500"
    assert len(list((tmp_path / "pars").iterdir())) == 2


def test_invalid_values_are_listed_together_and_the_template_keeps_the_table(export, tmp_path):
    row = {
        "deployment_organization_code": "NEFCS", "recording_sample_rate_khz": "48000",
        "longitude": "-165", "start": "2026-02-01", "end": "2026-04-01", "calibration": "-176",
    }  # fmt: skip
    with pytest.raises(UpcallError) as error:
        export(row)
    for text in ("NEFCS is not a PARS code: use NEFSC", "got 48000", "upcall=SOURCE:CALL_TYPE"):
        assert text in str(error.value)
    tables = (read_deployments(name) for name in ("sites.csv", "pars.deployments.csv"))
    assert next(tables).rows == next(tables).rows
    row |= {"recording_sample_rate_khz": "48", "species_codes": "upcall=NPRW:RW_UPCALL"}
    _, days = export(row, accepted_codes=["nefcs"])
    assert days[0]["detection_sound_source_code"] == "NPRW"


def test_each_deployment_of_a_site_has_its_own_rows(export):
    metadata, days = export({"start": "2026-03-01", "latitude": "-34"}, {"start": "2026-03-04"})
    codes = [row["deployment_code"] for row in metadata]
    assert [(day["deployment_code"], day["analysis_sound_source_codes"]) for day in days] == [
        *[(codes[0], "SRWH")] * 2,
        *[(codes[1], "RIWH")] * 2,
    ]


def test_another_file_is_not_replaced(export, tmp_path):
    (tmp_path / "pars").mkdir()
    (tmp_path / "pars/metadata.csv").write_text("notes\n")
    with pytest.raises(UpcallError, match=r"is not a PARS metadata\.csv"):
        export({})
