import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from upcall import Event
from upcall_train.evaluation.matching import label_events, match_events
from upcall_train.evaluation.metrics import DetectionCurve, mask_positive_frames
from upcall_train.labels import Label
from upcall_train.training.threshold import choose_threshold


def make_event(start_s, end_s, score=0.9, file="a"):
    return Event(start_s, end_s, 100, 200, "call", score, 10, file=file)


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        (make_event(11, 12), 0),
        (make_event(11, 12.1), None),
        (make_event(9, 10), 0),
        (make_event(8, 13), 0),
        (make_event(7.9, 13.1), None),
        (make_event(10, 11, file="b"), None),
    ],
)
def test_event_matches_call_within_time_tolerance(candidate, expected):
    assert match_events([candidate], [Label("a", 10, 11)]) == [expected]


def test_highest_scoring_event_matches_nearest_call():
    calls = [Label("a", 10, 11), Label("a", 11.2, 12)]
    events = [make_event(10.8, 11.8, 0.5), make_event(10.8, 11.8, 0.7), make_event(10.8, 11.8, 0.6)]
    assert match_events(events, calls) == [None, 1, 0]


def test_events_outside_reviewed_audio_do_not_count():
    events = [make_event(1, 2), make_event(5, 6), make_event(20, 21)]
    assert label_events(events, [Label("a", 20, 21)], [(4, 7), (20, 21)], False) == [
        (events[1], None),
        (events[2], 0),
    ]


def test_metrics_match_known_values():
    curve = DetectionCurve.from_scores(
        [0.9, 0.8, 0.8, 0.1], [True, False, True, False], call_count=4, hours=0.5
    )
    assert curve.average_precision == pytest.approx((1 + 2 / 3) / 4)
    assert curve.get_metrics_at(0.8) == pytest.approx(
        {"precision": 2 / 3, "recall": 0.5, "f1": 4 / 7, "false_per_hour": 2}
    )
    assert curve.get_metrics_at(0.95)["f1"] == 0


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=40))
def test_areas_match_scikit_learn(rows):
    scores, is_hit = zip(*rows, (5, True), (5, False), strict=True)
    curve = DetectionCurve.from_scores(scores, is_hit, sum(is_hit), 1)
    assert curve.roc_area == pytest.approx(metrics.roc_auc_score(is_hit, scores))
    assert curve.average_precision == pytest.approx(metrics.average_precision_score(is_hit, scores))


@pytest.mark.parametrize(
    ("span", "frames"), [((1.1, 1.3), [1, 2]), ((1.4, 3.4), [2, 3, 4, 5]), ((0.9, 1.5), [1, 2])]
)
def test_frame_is_positive_at_half_overlap(span, frames):
    assert np.flatnonzero(mask_positive_frames([Label("a", *span)], 6)).tolist() == frames


def test_threshold_is_midway_between_classes_or_meets_false_alarm_rate():
    curve = DetectionCurve.from_scores(
        [0.99, 0.98, 0.02, 0.01], [True, True, False, False], 2, hours=1
    )
    assert choose_threshold(curve, None) == pytest.approx(0.5, abs=0.1)
    assert curve.get_metrics_at(choose_threshold(curve, 1))["false_per_hour"] == 1
    assert choose_threshold(curve, 0) == pytest.approx(0.5)
