from itertools import product

import pytest

from upcall.errors import UpcallError
from upcall.presence import Result, decide_result, get_min_confirmed, match_calls


def get_result(confirmed_count, unsure_count, unjudged_count, effort_s=60, min_confirmed=3):
    return decide_result(
        min_confirmed,
        effort_s=effort_s,
        confirmed_count=confirmed_count,
        unsure_count=unsure_count,
        unjudged_count=unjudged_count,
    )


def test_results_of_judged_periods():
    assert get_result(3, 0, 0) == get_result(3, 0, 0, effort_s=0) == "detected"
    assert get_result(2, 9, 0) == get_result(0, 1, 0) == "possibly_detected"
    assert get_result(0, 0, 0) == "not_detected"
    assert get_result(0, 0, 0, effort_s=0) == "not_available"


def test_period_is_unreviewed_exactly_when_verdicts_can_change_it():
    for confirmed, unsure, unjudged, *settings in product(*[range(5)] * 3, (0, 60), (1, 3)):
        outcomes = {
            get_result(confirmed + accepted, unsure + doubted, 0, *settings)
            for accepted in range(unjudged + 1)
            for doubted in range(unjudged - accepted + 1)
        }
        expected = outcomes.pop() if len(outcomes) == 1 else Result.UNREVIEWED
        assert get_result(confirmed, unsure, unjudged, *settings) == expected


def test_rules_override_defaults():
    labels = ("upcall", "humpback", "fin")
    assert [get_min_confirmed(label, {"fin": 9}) for label in labels] == [3, 1, 9]
    assert [get_min_confirmed(label, {"": 2, "fin": 9}) for label in labels] == [2, 2, 9]
    with pytest.raises(UpcallError, match="at least 1"):
        get_min_confirmed("fin", {"fin": 0})


def test_calls_match_one_to_one_across_streams():
    calls = [(0, 2, "a", 1), (0, 2, "b", 2), (1, 3, "a", 1), (1, 2, "a", 2), (1.5, 3, "a", 2)]
    assert list(match_calls([*calls, (3, 4, "a", 3)])) == [0, 1, 2, 0, 2, 5]
