from dataclasses import replace

import pytest

import upcall
from upcall.errors import LabelError
from upcall.events.writers import write_events
from upcall.model.archive import save_model
from upcall_train import train
from upcall_train.review import Verdict, export_labels, open_review


def review_detections(directory, audio_directory, model, labels):
    """Accept one detection under each of `labels`, and return the directory of verdicts."""
    write_events(upcall.detect(audio_directory, model), directory / "calls.csv")
    with open_review(directory / "calls.csv") as review:
        for index, label in enumerate(labels):
            review.set_verdict([index], Verdict.ACCEPTED, label)
        return export_labels(review).output_directory


@pytest.mark.parametrize("name", ["right-whale", "southern-right-whale"])
def test_builtin_that_produced_the_detections_is_the_base(tmp_path, simulated, name):
    [base] = upcall.load_model(name).classes
    [class_model] = train(review_detections(tmp_path, simulated, name, 4 * [base.label])).classes
    assert (class_model.species, class_model.profile) == (name, base.profile)


def test_model_file_that_produced_the_detections_is_the_base(tmp_path, simulated):
    model = upcall.load_model("right-whale")
    [builtin] = model.classes
    base = replace(builtin, context=None, threshold=0.42)
    save_model(replace(model, classes=(base,)), tmp_path / "site.upcall")
    verdicts = review_detections(tmp_path, simulated, tmp_path / "site.upcall", 8 * ["upcall"])
    assert train(verdicts).classes[0].threshold == 0.42


def test_relabelled_calls_are_reported(tmp_path, simulated, caplog):
    verdicts = review_detections(tmp_path, simulated, "right-whale", 6 * ["upcall"] + 3 * ["moan"])
    assert train(verdicts, base="right-whale").labels == ["upcall"]
    assert "'moan' has 3" in caplog.text
    assert caplog.text.count("simulated-0001.wav: moan") == 3


def test_relabelled_calls_are_not_merged_into_the_base_class(tmp_path, simulated):
    verdicts = review_detections(tmp_path, simulated, "right-whale", 3 * ["moan"])
    with pytest.raises(LabelError, match="moan"):
        train(verdicts, base="right-whale")


def test_only_rejections_error_names_cause_and_base_option(tmp_path, simulated):
    write_events(upcall.detect(simulated, "right-whale"), tmp_path / "calls.csv")
    with open_review(tmp_path / "calls.csv") as review:
        review.set_verdict([0, 1, 2], Verdict.REJECTED)
        verdicts = export_labels(review).output_directory
    with pytest.raises(LabelError, match=r"every label \(3\) is a rejected detection.*--base"):
        train(verdicts)
