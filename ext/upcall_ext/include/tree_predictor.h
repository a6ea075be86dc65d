/* The tree predictor, shared by the extension and the libraries that `upcall compile` generates.

   Trees are complete and stored as heaps: node n has children 2n and 2n + 1, and the root is 1.
   A split reads its feature from one of two copies of the row, in which NaN is replaced by
   -infinity or +infinity, so that missing values take their default side without a branch. */
#include <stdint.h>

#define MAX_FEATURE_COUNT 512
#define TREE_BATCH_SIZE 8

typedef struct { float threshold; uint32_t feature; } Split;

/* Return the margin (log odds) of one row. `tree_count` is a multiple of TREE_BATCH_SIZE. */
static inline __attribute__((always_inline)) float traverse_trees(
    const Split *splits, const float *leaves, int tree_count, int depth, int feature_count,
    float margin, const float *row)
{
    float imputed[2 * MAX_FEATURE_COUNT];
    for (int i = 0; i < feature_count; i++) {
        imputed[i] = row[i] == row[i] ? row[i] : -__builtin_inff();
        imputed[feature_count + i] = row[i] == row[i] ? row[i] : __builtin_inff();
    }
    const uintptr_t size = (uintptr_t)1 << depth;
    for (int first = 0; first < tree_count; first += TREE_BATCH_SIZE) {
        uintptr_t node[TREE_BATCH_SIZE] = {1, 1, 1, 1, 1, 1, 1, 1};
        _Pragma("GCC unroll 8") for (int level = 0; level < depth; level++)
            _Pragma("GCC unroll 8") for (int t = 0; t < TREE_BATCH_SIZE; t++) {
                const Split *split = splits + t * size + node[t];
                node[t] = 2 * node[t] + !(split->threshold > imputed[split->feature]);
            }
        /* Summed in XGBoost's order, so that float32 rounding matches. */
        _Pragma("GCC unroll 8") for (int t = 0; t < TREE_BATCH_SIZE; t++)
            margin += leaves[t * size + node[t] - size];
        splits += TREE_BATCH_SIZE * size;
        leaves += TREE_BATCH_SIZE * size;
    }
    return margin;
}
