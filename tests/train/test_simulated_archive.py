from collections import Counter

import numpy as np
import pytest

from upcall_train.simulation import archive_plan as plan


@pytest.mark.parametrize("seed", range(20))
def test_every_site_has_days_with_one_two_and_many_calls_of_each_class(seed):
    rng = np.random.default_rng(seed)
    for site in plan.SITES:
        counts = Counter(
            (label, recording.start_utc.date())
            for recording in plan.plan_recordings(rng, site)
            for label, _ in recording.calls
        )
        for label in plan.LABELS:
            peak = [500] * (label == "upcall" and site.peak_day is not None)
            assert sorted(n for key, n in counts.items() if key[0] == label) == [1, 2, 5, 6, *peak]


def test_archive_refuses_options_that_do_not_apply(cli, tmp_path):
    process = cli("simulate", "--archive", "--minutes", 10, "-o", tmp_path / "a", check=False)
    assert "--archive cannot be combined with --minutes" in process.stderr
    assert not (tmp_path / "a").exists()
