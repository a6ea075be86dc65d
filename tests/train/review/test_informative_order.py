import numpy as np
import pytest

from tests.support.review import make_event
from upcall_train.results.tables import DETECTION_SCHEMA, build_table, convert_to_row
from upcall_train.review.informative_order import order_by_information


def order_events(events):
    table = build_table(map(convert_to_row, events), DETECTION_SCHEMA)
    return order_by_information(table, np.full(len(events), 0.5)).tolist()


@pytest.mark.parametrize("count", [1, 2, 2000])
def test_order_is_permutation(count):
    scores = np.random.default_rng(0).choice([0, 0.3, 0.9, 1, np.nan], count)
    events = [make_event(index, score, track=()) for index, score in enumerate(scores)]
    assert sorted(order_events(events)) == list(range(count))


def test_uncertain_detections_precede_many_negligible_ones():
    scores = [0.001] * 500 + np.linspace(0.3, 0.8, 20).tolist()
    order = order_events([make_event(index, score) for index, score in enumerate(scores)])
    assert min(order[:5]) >= 500


def test_first_detections_cover_different_sounds():
    events = [make_event(index, 0.5) for index in range(50)]
    events += [make_event(index, 0.7, low_hz=300, high_hz=400) for index in range(50, 60)]
    assert {events[index].low_hz for index in order_events(events)[:2]} == {100, 300}
