import json
import shutil
from dataclasses import replace

import pytest

from tests.support.audio import generate_audio, write_audio
from tests.support.models import RIGHT_WHALE_MODEL, relabel_model
from upcall import UpcallError, load_model, save_model
from upcall_train import evaluate


def write_directory(directory, label, starts_s, duration_s=60, seed=0):
    write_audio(directory / "a.wav", generate_audio(duration_s, starts_s, seed=seed))
    rows = "".join(f"a.wav,{start_s},{start_s + 1},{label}\n" for start_s in starts_s)
    (directory / "labels.csv").write_text("file,start_s,end_s,label\n" + rows)
    return directory


def build_model(name, threshold):
    model = load_model(RIGHT_WHALE_MODEL)
    return replace(model, name=name, classes=(replace(model.classes[0], threshold=threshold),))


@pytest.fixture(scope="module")
def labelled_directory(tmp_path_factory):
    return write_directory(tmp_path_factory.mktemp("labelled"), "upcall", range(5, 300, 10), 300)


def test_models_of_one_class_are_compared_with_the_first(labelled_directory):
    models = [build_model("a", 0.6), build_model("b", 0.6), build_model("strict", 1.0)]
    evaluation = evaluate(labelled_directory, models)
    assert (
        evaluation.figures["upcall (a)"]
        == evaluate(labelled_directory, models[0]).figures["upcall"]
    )
    assert list(evaluation.comparisons) == ["upcall (b)", "upcall (strict)"]
    assert set(evaluation.comparisons["upcall (b)"].differences.values()) == {(0, 0, 0)}
    strict = evaluation.comparisons["upcall (strict)"]
    assert strict.baseline == "upcall (a)"
    assert strict.differences["average_precision"] == (0, 0, 0)
    recall = strict.differences["recall"]
    assert recall.low <= recall.estimate <= recall.high < -0.8


def test_too_few_blocks_give_no_interval(tmp_path):
    write_directory(tmp_path, "upcall", [10, 30])
    [comparison] = evaluate(tmp_path, [RIGHT_WHALE_MODEL] * 2).comparisons.values()
    assert comparison.differences["f1"] == (0, None, None)


def test_one_class_compares_models_with_different_labels(labelled_directory):
    models = [RIGHT_WHALE_MODEL, relabel_model(RIGHT_WHALE_MODEL, "call")]
    assert list(evaluate(labelled_directory, models).classes) == ["upcall"]
    assert list(evaluate(labelled_directory, models, one_class=True).comparisons) == ["call (call)"]


def test_command_prints_comparison(labelled_directory, tmp_path, cli):
    arguments = ["evaluate", labelled_directory]
    for name, threshold in (("old", 1.0), ("new", 0.6)):
        save_model(build_model(name, threshold), tmp_path / f"{name}.upcall")
        arguments += ["--model", tmp_path / f"{name}.upcall"]
    summary = json.loads(cli(*arguments, "--json").stdout)["upcall (new)"]
    assert (summary["model"], summary["baseline"]) == ("new", "upcall (old)")
    assert summary["differences"]["recall"] == {"estimate": 1, "low": 1, "high": 1}
    lines = [" ".join(line.split()) for line in cli(*arguments).stdout.splitlines()]
    assert lines[0] == "upcall old new difference"
    assert "recall 0.000 1.000 +1.000 (+1.000 to +1.000)" in lines


@pytest.mark.parametrize("uses_parent", [False, True])
def test_class_is_scored_on_its_own_and_call_free_directories(tmp_path, caplog, uses_parent):
    directories = [
        write_directory(tmp_path / "up", "upcall", [10, 30]),
        write_directory(tmp_path / "moan", "moan", [20], 120, seed=1),
        write_directory(tmp_path / "quiet", "", [], 240, seed=2),
    ]
    models = [RIGHT_WHALE_MODEL, relabel_model(RIGHT_WHALE_MODEL, "moan")]
    figures = evaluate(tmp_path if uses_parent else directories, models, threshold=0.6).figures
    assert [3600 * each["hours"] for each in figures.values()] == pytest.approx([300, 360])
    assert [each["f1"] for each in figures.values()] == [1, 1]
    assert f"upcall is not scored on {tmp_path / 'moan'}" in caplog.text


def test_audio_at_too_low_a_rate_is_not_effort(tmp_path, caplog):
    write_directory(tmp_path, "upcall", [10, 30])
    write_audio(tmp_path / "slow.wav", generate_audio(60, rate_hz=100), 100)
    assert evaluate(tmp_path, RIGHT_WHALE_MODEL).hours == pytest.approx(1 / 60)
    assert "slow.wav: it needs a sample rate" in caplog.text
    write_audio(tmp_path / "a.wav", generate_audio(60, rate_hz=100, seed=1), 100)
    with pytest.raises(UpcallError, match="too low"):
        evaluate(tmp_path, RIGHT_WHALE_MODEL)


def test_unlabelled_copy_of_a_recording_gives_no_false_alarms(tmp_path):
    write_directory(tmp_path, "upcall", [10, 30])
    expected = evaluate(tmp_path, RIGHT_WHALE_MODEL).figures
    shutil.copy(tmp_path / "a.wav", tmp_path / "0.wav")
    assert evaluate(tmp_path, RIGHT_WHALE_MODEL).figures == expected
