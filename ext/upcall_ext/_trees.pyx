"""Predict the margins of feature rows with boosted trees."""

from upcall_ext.common.trees cimport (
    MAX_FEATURE_COUNT, TREE_BATCH_SIZE, TreePredictor, init_tree_predictor, predict_margin,
)

CONSTANTS = {"max_feature_count": MAX_FEATURE_COUNT, "tree_batch_size": TREE_BATCH_SIZE}


def predict_margins(tables, const float[:, ::1] rows, float[::1] out):
    cdef TreePredictor predictor
    cdef Py_ssize_t i
    init_tree_predictor(&predictor, tables)
    with nogil:
        for i in range(rows.shape[0]):
            out[i] = predict_margin(&predictor, &rows[i, 0])
