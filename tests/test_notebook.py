"""What a notebook shows of the packages and their results."""

import pytest

import upcall
import upcall_train
from tests.support.models import RIGHT_WHALE_MODEL
from upcall_train.dataset import load_dataset


@pytest.mark.parametrize("package", [upcall, upcall_train])
def test_dir_lists_the_interface(package):
    assert dir(package) == sorted(package.__all__)
    assert all(callable(getattr(package, name)) for name in dir(package))


def test_results_have_short_reprs(simulated):
    model, dataset = upcall.load_model(RIGHT_WHALE_MODEL), load_dataset(simulated)
    events, evaluation = upcall.detect(simulated, model), upcall_train.evaluate(dataset, model)
    results = [events, events[0], model, model.classes[0], dataset, dataset.recordings[0]]
    for result in [*results, evaluation, evaluation.classes["upcall"]]:
        text = repr(result).replace(str(simulated), "")
        assert text.startswith(f"<{type(result).__name__}")
        assert len(text) < 120


def test_empty_result_has_all_columns(simulated):
    events = upcall.detect(simulated, RIGHT_WHALE_MODEL)
    columns = events.to_columns()
    assert columns["score"] == [event.score for event in events]
    no_events = upcall.detect(simulated, RIGHT_WHALE_MODEL, threshold=1)
    assert no_events == []
    assert no_events.to_columns() == {name: [] for name in columns}
