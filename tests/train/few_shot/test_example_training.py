import logging
import shutil

import numpy as np
import pytest

from tests.support.audio import RATE_HZ, generate_audio, generate_sweeps, run_detector, write_audio
from upcall.errors import LabelError, UpcallError
from upcall_train import train

HELD_OUT_STARTS_S = list(range(10, 110, 10))


def detect_held_out_starts_s(model):
    events = run_detector(model, generate_sweeps(HELD_OUT_STARTS_S, 120, 10, seed=5))
    return [round(event.start_s) for event in events]


def test_model_detects_held_out_calls_at_its_threshold(example_model):
    assert detect_held_out_starts_s(example_model) == HELD_OUT_STARTS_S


def test_model_has_no_validation_figures(example_model):
    assert example_model.classes[0].validation == {}
    assert example_model.trained_on["examples"] == 1
    assert example_model.trained_on["model_labelled"] == pytest.approx(31, abs=3)


def test_labels_are_ignored_and_unreadable_recording_is_named(
    site, clip, example_model, tmp_path, caplog
):
    directory = shutil.copytree(site, tmp_path / "site")
    (directory / "labels.csv").write_text("file,start_s,end_s\na.wav,1,2\n")
    (directory / "empty.wav").touch()
    with caplog.at_level(logging.WARNING):
        assert train(directory, examples=clip, base="none").id == example_model.id
    assert "labels are ignored" in caplog.text
    assert "empty.wav" in caplog.text


def test_two_matches_are_enough_with_warning(clip, tmp_path, caplog):
    write_audio(tmp_path / "a.wav", generate_sweeps([50, 150], 200), subtype="FLOAT")
    model = train(tmp_path, examples=clip, base="none", one_class="sweep")
    assert "Only 2 similar sounds" in caplog.text
    assert model.labels == ["sweep"]
    assert detect_held_out_starts_s(model) == HELD_OUT_STARTS_S


def test_each_example_adds_its_own_call_type(clip, tmp_path):
    rising, falling = (generate_sweeps(np.arange(10, 190, 12), 200, seed=s) for s in (2, 3))
    write_audio(tmp_path / "site" / "a.wav", np.r_[rising, falling[::-1]], subtype="FLOAT")
    other = write_audio(tmp_path / "b.wav", generate_sweeps([1], 3, 15)[::-1], subtype="FLOAT")
    model = train(tmp_path / "site", examples=[clip, other], base="none")
    held_out = generate_sweeps(HELD_OUT_STARTS_S, 120, seed=5)
    assert [len(run_detector(model, x.copy())) for x in (held_out, held_out[::-1])] == [10, 10]


def test_audio_without_similar_sound_is_refused(clip, tmp_path):
    write_audio(tmp_path / "a.wav", generate_sweeps([], 200), subtype="FLOAT")
    with pytest.raises(LabelError, match=r"no sound in .* is similar to .*clip\.wav"):
        train(tmp_path, examples=clip)


@pytest.mark.parametrize(
    "options", [{"false_per_hour": 1}, {"labels": "a.csv"}, {"base": "fin"}, {"features": "paper"}]
)
def test_options_that_need_labels_are_refused(site, clip, options):
    with pytest.raises(UpcallError, match="needs labelled audio"):
        train(site, examples=clip, **options)


def test_builtin_that_detects_example_is_kept(tmp_path):
    samples = generate_audio(200, range(10, 190, 25))
    write_audio(tmp_path / "site" / "a.wav", samples)
    clip = write_audio(tmp_path / "clip.wav", samples[8 * RATE_HZ : 13 * RATE_HZ])
    assert "right-whale" in train(tmp_path / "site", examples=clip).trained_on["base"]
