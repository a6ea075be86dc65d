import numpy as np

from upcall_train.training.base_comparison import is_adaptation_better, is_threshold_better
from upcall_train.training.validation import SegmentScores


def draw_results(rng, separation, segment_count=24):
    """Return segments with 2 calls and 6 false alarms, whose margins differ by `separation`."""
    is_hit = 2 * [True] + 6 * [False]
    margins = rng.normal(size=(segment_count, 8)) + separation * (np.array(is_hit) - 0.5)
    return [SegmentScores((1 / (1 + np.exp(-row))).tolist(), is_hit, 2, 60) for row in margins]


def test_equally_accurate_model_is_rarely_accepted():
    rng = np.random.default_rng(0)
    trials = [(draw_results(rng, 2), draw_results(rng, 2)) for _ in range(30)]
    assert sum(is_adaptation_better(base, adapted, 0.5) for base, adapted in trials) <= 3


def test_clearly_better_model_is_accepted():
    rng = np.random.default_rng(0)
    weak, strong = draw_results(rng, 1), draw_results(rng, 4)
    assert is_adaptation_better(weak, strong, 0.5)
    assert not is_adaptation_better(strong, weak, 0.5)


def test_call_free_audio_needs_fewer_false_alarms_in_several_segments():
    false_alarm, empty = SegmentScores([0.9], [False], 0, 60), SegmentScores([], [], 0, 60)
    assert not is_adaptation_better(2 * [false_alarm] + 8 * [empty], 10 * [empty], 0.5)
    assert is_adaptation_better(8 * [false_alarm] + 2 * [empty], 10 * [empty], 0.5)


def test_threshold_changes_only_for_a_significant_gain():
    results = draw_results(np.random.default_rng(0), 4)
    assert is_threshold_better(results, 0.05, 0.55)
    assert not is_threshold_better(results, 0.54, 0.55)
