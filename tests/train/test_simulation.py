import numpy as np
import pytest
import soundfile

import upcall
from upcall_train import evaluate, simulate


@pytest.fixture
def white(tmp_path):
    soundfile.write(tmp_path / "white.wav", np.random.default_rng(0).normal(0, 0.01, 240_000), 2000)
    return tmp_path / "white.wav"


def test_the_seed_decides_the_recordings(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert len(simulate(tmp_path / name, minutes=0.5, seed=seed)) == 2
    a, b, c = ((tmp_path / name / "simulated-0001.wav").read_bytes() for name in "abc")
    assert a == b != c


def test_calls_have_the_stated_snr_in_the_users_noise(tmp_path, white):
    calls = simulate(
        tmp_path / "out", minutes=2, noise=white, snr_db=(12, 12), confusers_per_minute=0
    )
    added = soundfile.read(tmp_path / "out" / calls[0].file)[0] - soundfile.read(white)[0]
    snrs_db = [
        10
        * np.log10(
            np.mean(added[round(x.start_s * 2000) : round(x.end_s * 2000)] ** 2)
            / (1e-4 * (x.high_hz - x.low_hz) / 1000)
        )
        for x in calls
    ]
    assert np.median(snrs_db) == pytest.approx(12, abs=1)


def test_events_measure_simulated_calls(tmp_path):
    simulate(tmp_path / "out", minutes=5, calls_per_minute=8, snr_db=(10, 10))
    [result] = evaluate(tmp_path / "out").classes.values()
    pairs = [
        (e, result.calls[i])
        for e, i in zip(result.events, result.matches, strict=True)
        if i is not None
    ]
    overlaps = [
        (min(e.end_s, x.end_s) - max(e.start_s, x.start_s))
        / (max(e.end_s, x.end_s) - min(e.start_s, x.start_s))
        for e, x in pairs
    ]
    assert result.figures["average_precision"] > 0.9
    assert np.median(overlaps) > 0.6
    assert np.median([event.snr_db for event, _ in pairs]) == pytest.approx(10, abs=3)
    assert np.median(result.call_snrs_db) == pytest.approx(10, abs=3)


def test_real_calls_can_be_embedded(tmp_path, white, simulated, cli):
    cli(
        "simulate",
        "-o",
        tmp_path / "out",
        "--minutes",
        3,
        "--calls",
        simulated,
        "--noise",
        white,
        "--snr",
        10,
        15,
    )
    figures = evaluate(tmp_path / "out").figures["upcall"]
    assert (figures["calls"], figures["hours"]) == (12, 0.05)
    assert figures["recall"] > 0.8


def test_nothing_is_overwritten(tmp_path, white):
    with pytest.raises(upcall.UpcallError, match="not empty"):
        simulate(tmp_path)
