import numpy as np

from upcall_train.few_shot.match_selection import select_matches
from upcall_train.few_shot.model_labels import label_segments
from upcall_train.few_shot.similarity_search import Matches
from upcall_train.training.feature_matrix import mask_intervals
from upcall_train.training.segments import create_synthetic_segment


def test_doubtful_match_is_neither_call_nor_background():
    times_s = np.array([10.0, 13.0, 40.0, 70.0])  # A call, its echo, a faint call and noise.
    similarities, strengths = np.array([0.9, 0.8, 0.4, 0.1]), np.array([10.0, 5.0, 2.0, 0.5])
    matches = Matches(np.zeros(4, np.intp), times_s, similarities, strengths, 0.4, 1.0, (100, 200))
    segment = create_synthetic_segment(np.zeros(100, np.float32), 1, 0, [])
    [labelled] = label_segments([segment], select_matches(matches, 100))
    assert [call.start_s for call in labelled.calls] == [9.5]
    assert [negative.start_s for negative in labelled.negatives] == [12.5]
    assert mask_intervals(times_s, labelled.reviewed).tolist() == [True, True, False, True]
