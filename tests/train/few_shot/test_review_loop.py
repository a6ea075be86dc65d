import json
from urllib.request import urlopen

import numpy as np
import pytest

from tests.support.audio import generate_sweeps, run_detector, write_audio
from tests.support.review import run_review_server
from upcall.errors import LabelError
from upcall.model.archive import load_model, save_model
from upcall_train import train
from upcall_train.review import Verdict, export_labels, open_review

LONG_STARTS_S = np.arange(10, 590, 20)
SHORT_STARTS_S = LONG_STARTS_S + 10


def generate_two_sweep_types(seed):
    """Return 1 s sweeps, which are calls, and 0.7 s sweeps, which resemble them."""
    return generate_sweeps(LONG_STARTS_S, 600, 14, seed=seed) + generate_sweeps(
        SHORT_STARTS_S, 600, 16, length_s=0.7, seed=seed + 1
    )


def is_call(event):
    return bool(np.abs(LONG_STARTS_S - event.start_s).min() < 1)


def test_training_on_verdicts_removes_rejected_sound_type(cli, clip, tmp_path):
    site, table = tmp_path / "site", tmp_path / "calls.csv"
    first, second = tmp_path / "first.upcall", tmp_path / "second.upcall"
    write_audio(site / "a.wav", generate_two_sweep_types(0), subtype="FLOAT")
    process = cli("train", site, "--example", clip, "--base", "none", "-o", first)
    assert "precision" not in process.stdout
    assert "out of fold" not in process.stderr
    cli("detect", site, "--model", first, "--threshold", 0.05, "-o", table)
    with open_review(table) as review:
        for index, event in enumerate(review.list_events()[:24]):
            review.set_verdict([index], Verdict.ACCEPTED if is_call(event) else Verdict.REJECTED)
        export_labels(review)
    cli("train", tmp_path / "calls.review", "-o", second)

    before, after = (run_detector(path, generate_two_sweep_types(7)) for path in (first, second))
    assert load_model(second).trained_on["base"] == load_model(first).id
    assert load_model(second).classes[0].validation == {}
    assert sum(not is_call(event) for event in before) >= 15
    assert sum(not is_call(event) for event in after) <= 3
    assert sum(map(is_call, after)) >= 26


@pytest.fixture
def table(cli, site, example_model, tmp_path):
    save_model(example_model, tmp_path / "first.upcall")
    cli("detect", site, "--model", tmp_path / "first.upcall", "-o", tmp_path / "calls.csv")
    return tmp_path / "calls.csv"


def test_review_starts_in_informative_order(table):
    with run_review_server(table) as (_, url), urlopen(f"{url.rstrip('/')}/review") as response:
        assert json.load(response)["default_order"] == "informative"


def test_verdicts_without_accepted_call_are_refused(table, example_model):
    with open_review(table) as review:
        review.set_verdict([0, 1, 2], Verdict.REJECTED)
        directory = export_labels(review).output_directory
    with pytest.raises(LabelError, match="no detection was accepted"):
        train(directory, base=example_model)
