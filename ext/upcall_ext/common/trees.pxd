# Predict with boosted trees, from validated tables or from a compiled function.

from libc.stdint cimport uintptr_t

cdef extern from "tree_predictor.h" nogil:
    enum: MAX_FEATURE_COUNT
    enum: TREE_BATCH_SIZE
    ctypedef struct Split:
        pass
    float traverse_trees(const Split *, const float *, int, int, int, float, const float *)

ctypedef float (*CompiledTrees)(const float *) noexcept nogil

cdef struct TreePredictor:
    const Split *splits
    const float *leaves
    int tree_count, depth, feature_count
    float base_margin
    CompiledTrees compiled  # NULL to use the tables.


cdef inline int init_tree_predictor(TreePredictor *predictor, tables) except -1:
    """Point `predictor` into a `parameters.TreeTables`, which the caller must keep alive."""
    cdef bytes splits = tables.splits, leaves = tables.leaves
    predictor.splits, predictor.leaves = (
        <const Split *><char *>splits, <const float *><char *>leaves
    )
    predictor.depth, predictor.feature_count = tables.depth, tables.feature_count
    predictor.tree_count = len(leaves) // 4 >> predictor.depth
    predictor.base_margin = tables.base_margin
    predictor.compiled = <CompiledTrees><uintptr_t>tables.function_address
    return 0


cdef inline float predict_margin(const TreePredictor *predictor, const float *row) noexcept nogil:
    if predictor.compiled:
        return predictor.compiled(row)
    return traverse_trees(
        predictor.splits, predictor.leaves, predictor.tree_count, predictor.depth,
        predictor.feature_count, predictor.base_margin, row,
    )
