import numpy as np
import pytest

from upcall.errors import UpcallError
from upcall_train.evaluation.bootstrap import BlockedScores, BlockGrid, compute_bootstrap_interval
from upcall_train.evaluation.metrics import DetectionCurve


def test_interval_of_a_mean_matches_the_normal_approximation():
    values = np.random.default_rng(0).normal(3, 2, 400)
    bounds = compute_bootstrap_interval(lambda weights: weights @ values / 400, 400)
    radius = 1.96 * values.std() / 20
    assert bounds == pytest.approx((values.mean() - radius, values.mean() + radius), abs=0.02)


def test_single_block_is_rejected():
    with pytest.raises(UpcallError, match="block_count"):
        compute_bootstrap_interval(sum, 1)


def test_blocks_divide_reviewed_time_only():
    grid = BlockGrid([([(0, 10), (100, 150)], 20), ([(0, 2)], 20)])
    assert grid.find_blocks(0, [5, 109, 111, 129, 131, 200]) == [0, 0, 1, 1, 2, 2]
    assert grid.find_blocks(1, [1]) == [3]
    assert 3600 * np.array(grid.hours) == pytest.approx([20, 20, 20, 2])


def test_weighted_curve_equals_curve_of_repeated_blocks():
    rng = np.random.default_rng(0)
    scores, is_hit, blocks = rng.random(60).round(1), rng.random(60) < 0.5, rng.integers(4, size=60)
    weights = np.array([2, 0, 1, 1])
    blocked = BlockedScores(scores, is_hit, blocks, np.array([10, 20, 30, 40]), np.ones(4))
    repeats = weights[blocks]
    expected = DetectionCurve.from_scores(scores.repeat(repeats), is_hit.repeat(repeats), 90, 4)
    assert blocked.compute_curve(weights).summarize_metrics(0.5) == expected.summarize_metrics(0.5)
