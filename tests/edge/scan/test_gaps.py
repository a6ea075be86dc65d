from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

import upcall
from tests.support import recorders
from tests.support.audio import generate_audio, run_detector, write_audio
from tests.support.models import RIGHT_WHALE_MODEL

detect = partial(upcall.detect, model=RIGHT_WHALE_MODEL, threshold=0.6)
START = datetime(2019, 3, 4, 5, 6, 7)


def list_elapsed_s(events):
    return [round((e.start_utc - START.replace(tzinfo=UTC)).total_seconds()) for e in events]


@pytest.mark.usefixtures("_short_segments")
@pytest.mark.parametrize("jobs", [1, 3])
def test_each_harp_run_is_scanned_alone(jobs):
    first, second = generate_audio(150, [20, 149]), generate_audio(150, [74.5, 140], seed=1)
    raw_files = [(0, first), (900, second[:150_000]), (975, second[150_000:])]
    name = recorders.write_harp(
        "a.x.wav", [(START + timedelta(seconds=time_s), samples) for time_s, samples in raw_files]
    )
    expected = run_detector(RIGHT_WHALE_MODEL, first, threshold=0)
    expected += run_detector(RIGHT_WHALE_MODEL, second, threshold=0, start_sample=len(first))
    assert detect(name, threshold=0, jobs=jobs) == [replace(e, file=name) for e in expected]
    events = detect(name, timezone="UTC", jobs=jobs)
    assert list_elapsed_s(events) == pytest.approx([20, 149, 974.5, 1040], abs=0.5)


def test_harp_files_join_by_the_end_of_their_last_run():
    samples, later = generate_audio(40, [19.5]), START + timedelta(seconds=600)
    raw_files = [(START, generate_audio(20, seed=1)), (later, samples[:40_000])]
    recorders.write_harp("a_190304_050607.x.wav", raw_files)
    raw_files = [(later + timedelta(seconds=20), samples[40_000:])]
    recorders.write_harp("a_190304_051627.x.wav", raw_files)
    [event] = detect(".", timezone="UTC")
    assert event.end_s > 40
    assert list_elapsed_s([event]) == pytest.approx([619.5], abs=0.5)


@pytest.mark.parametrize("jobs", [1, 2])
def test_triggered_recording_gets_true_times_without_a_zone_option(jobs):
    parts = [generate_audio(8, [3]), 1250, generate_audio(4, [1], seed=1), 2500]
    parts += [generate_audio(4, [2], seed=2), 125]
    comment = "Recorded at 07:06:07 04/03/2019 (UTC+2) by AudioMoth 0123456789ABCDEF."
    events = detect(recorders.write_audiomoth("070607T.WAV", parts, comment), jobs=jobs)
    assert [round(event.start_s) for event in events] == [3, 9, 14]
    assert list_elapsed_s(events) == [3, 169, 494]


def test_soundtrap_log_overrides_the_zone_option(caplog):
    caplog.set_level("INFO")
    name = write_audio("5001.190304000607.wav", generate_audio(20, [10]))
    recorders.write_soundtrap_log(name, "2019-03-04T05:06:07")
    assert list_elapsed_s(detect(name) + detect(name, timezone="-05:00")) == [10, 10]
    assert not caplog.messages
    assert list_elapsed_s(detect(name, timezone="UTC")) == [10]
    assert "--timezone is not applied" in caplog.text


def test_suffix_that_could_be_an_offset_is_noted(caplog):
    caplog.set_level("INFO")
    name = write_audio("a_20190304_050607-0400.wav", generate_audio(20, [10]))
    assert list_elapsed_s(detect(name, timezone="UTC")) == [10]
    assert "read as an index" in caplog.text
