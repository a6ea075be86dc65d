from itertools import groupby

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.support.audio import split_samples
from upcall_ext import kernels


@given(
    st.lists(st.tuples(st.sampled_from([0, 0.5, np.nan]), st.integers(1, 12)), max_size=20),
    st.integers(2, 10),
    st.integers(1, 50),
)
def test_flat_runs_equal_a_plain_search_in_any_chunking(parts, min_length, block_frames):
    samples = np.array([value for value, count in parts for _ in range(count)], np.float32)
    expected, position = [], 100
    for _, run in groupby(np.nan_to_num(samples, nan=9)):
        start, position = position, position + len(list(run))
        if position - start >= min_length:
            expected.append((start, position))
    finder = kernels.flat_runs.FlatRunFinder(min_length, 100)
    for block in split_samples(samples, block_frames):
        finder.feed(block)
    assert finder.finish() == expected
