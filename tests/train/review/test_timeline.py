from datetime import UTC, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import review as support
from upcall.events.effort_file import EffortRow, get_effort_path, write_effort
from upcall.events.writers import write_events
from upcall_train.results.tables import EFFORT_SCHEMA, build_table
from upcall_train.review.timeline import build_timeline


def test_buoy_timeline_distinguishes_gaps_from_no_detections(create_client, tmp_path):
    client, api = create_client(support.write_buoy_log(tmp_path / "state"))
    timeline = client.get(f"{api}/timeline").json
    assert (timeline["start_s"], timeline["bin_width_s"]) == (support.MIDNIGHT.timestamp(), 60)
    assert timeline["effort_s"] == [60] * 60 + [0] * 60 + [60] * 60
    assert np.flatnonzero(np.sum(timeline["counts"], axis=1)).tolist() == [1, 3, 133]
    assert client.get(f"{api}/spectrogram/0?zoom=1&columns=300").mimetype == "image/png"
    assert "no clip" in client.get(f"{api}/spectrogram/2?zoom=1&columns=300").json["error"]


def test_effort_file_counts_time_once_and_timeline_zooms(create_client, tmp_path):
    table, years = tmp_path / "d.csv", timedelta(days=3000)
    write_events([support.add_start_utc(support.make_event(5, file="a.wav"))], table)
    rows = [
        EffortRow(label, 90, file, start_utc=start, end_utc=start + timedelta(seconds=90))
        for file, start in (("a.wav", support.MIDNIGHT), ("b.wav", support.MIDNIGHT + years))
        for label in ("upcall", "fin")
    ]
    write_effort(rows, get_effort_path(table))
    client, api = create_client(table)
    assert sum(client.get(f"{api}/timeline").json["effort_s"]) == 180
    start_s = support.MIDNIGHT.timestamp()
    zoomed = client.get(f"{api}/timeline?start_s={start_s}&end_s={start_s + 180}").json
    assert zoomed["effort_s"] == [60, 30, 0]


def test_scanned_recordings_without_detections_count_as_effort(create_client, tmp_path):
    with_detection = support.write_recording(tmp_path / "20240301_000000.wav", 60, [5])
    without_detection = tmp_path / "20240301_000200.wav"
    support.write_recording(without_detection, 30, [])
    write_events(
        [support.add_start_utc(support.make_event(5, file=with_detection))], tmp_path / "d.csv"
    )
    client, api = create_client(tmp_path / "d.csv", scanned=[without_detection], zone=UTC)
    assert client.get(f"{api}/timeline").json["effort_s"] == [60, 0, 30]
    client, api = create_client(tmp_path / "d.csv", output_directory=tmp_path / "other")
    timeline = client.get(f"{api}/timeline").json
    assert timeline["effort_s"] == [60]
    assert "--scanned" in timeline["warning"]


def test_shore_effort_is_read_from_heartbeats(create_client, tmp_path):
    write_events([support.add_start_utc(support.make_event(5, buoy="b1"))], tmp_path / "shore.csv")
    heartbeats = tmp_path / "shore.heartbeats.csv"
    heartbeats.write_text("time_utc,period_s,effort_s\n2024-03-01T00:02:00.000Z,120,30\n")
    client, api = create_client(tmp_path / "shore.csv")
    assert client.get(f"{api}/timeline").json["effort_s"] == [15, 15]
    heartbeats.write_text("time_utc;period_s\n1;2\n")
    client, api = create_client(tmp_path / "shore.csv", output_directory=tmp_path / "other")
    assert "upcall shore" in client.get(f"{api}/timeline").json["warning"]


@settings(max_examples=25, deadline=None)
@given(
    st.lists(st.integers(0, 10**8), max_size=20),
    st.lists(st.tuples(st.integers(0, 10**6), st.integers(1, 10**5)), max_size=10),
)
def test_timeline_matches_reference_counts(times_s, spans):
    rows = [{"start_time_s": s, "end_time_s": s + n, "effort_s": n / 2} for s, n in spans]
    codes = np.zeros(len(times_s), np.uint8)
    timeline = build_timeline(np.array(times_s, float), codes, build_table(rows, EFFORT_SCHEMA))
    assert len(timeline.effort_s) <= 402
    assert np.sum(timeline.counts) == len(times_s)
    for index, effort_s in enumerate(timeline.effort_s):
        low, high = (timeline.start_s + timeline.bin_width_s * edge for edge in (index, index + 1))
        expected_s = sum(max(min(s + n, high) - max(s, low), 0) / 2 for s, n in spans)
        assert effort_s == pytest.approx(expected_s)
        assert timeline.counts[index][0] == sum(low <= time_s < high for time_s in times_s)
