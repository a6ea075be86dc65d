"""Convert an XGBoost model, through Treelite, to the flat tables of the tree predictor."""

from dataclasses import replace

import numpy as np
import treelite
import xgboost
from numpy.typing import NDArray

from upcall.model.tree_ensemble import SPLIT_DTYPE, TREE_BATCH_SIZE, TreeEnsemble

_TEST_VECTOR_COUNT = 24
_NODE_FIELDS = ("cleft", "cright", "split_index", "threshold", "default_left", "leaf_value")


def load_booster(ensemble: TreeEnsemble) -> xgboost.Booster:
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(ensemble.booster))


def lower_booster(booster: xgboost.Booster) -> TreeEnsemble:
    """Return tables of complete trees, with test vectors that XGBoost has scored."""
    model = treelite.frontend.from_xgboost(booster)
    feature_count, depth = model.num_feature, max(int(model.get_tree_depth().max()), 1)
    leaf_count = 1 << depth
    tree_count = -(-model.num_tree // TREE_BATCH_SIZE) * TREE_BATCH_SIZE
    splits = np.zeros((tree_count, leaf_count), SPLIT_DTYPE)
    leaves = np.zeros((tree_count, leaf_count), "<f4")
    for index in range(model.num_tree):
        tree = model.get_tree_accessor(index)
        nodes = list(zip(*(tree.get_field(name).tolist() for name in _NODE_FIELDS), strict=True))
        pending = [(0, 1, depth)]
        while pending:
            node_id, node_index, remaining_depth = pending.pop()
            left, right, feature, threshold, is_default_left, leaf_value = nodes[node_id]
            if left < 0:  # An early leaf fills every slot under it.
                first_leaf = (node_index << remaining_depth) - leaf_count
                leaves[index, first_leaf : first_leaf + (1 << remaining_depth)] = leaf_value
                continue
            splits[index, node_index] = threshold, feature + (not is_default_left) * feature_count
            pending.append((left, 2 * node_index, remaining_depth - 1))
            pending.append((right, 2 * node_index + 1, remaining_depth - 1))
    # XGBoost splits missing from present values at an infinite threshold. The predictor replaces
    # missing values by infinities, which only a finite threshold can separate from the rest.
    splits["threshold"] = np.nan_to_num(splits["threshold"])
    base_margin = float(np.float32(model.get_header_accessor().get_field("base_scores")[0]))
    ensemble = TreeEnsemble(
        depth=depth,
        feature_count=feature_count,
        base_margin=base_margin,
        splits=splits.tobytes(),
        leaves=leaves.tobytes(),
    )
    rows = generate_boundary_rows(ensemble, _TEST_VECTOR_COUNT)
    vectors = np.column_stack([rows, booster.inplace_predict(rows)]).astype("<f4")
    return replace(ensemble, vectors=vectors.tobytes(), booster=bytes(booster.save_raw("ubj")))


def generate_boundary_rows(ensemble: TreeEnsemble, row_count: int) -> NDArray[np.float32]:
    """Return rows whose values are split thresholds, their nearest neighbours, and NaN."""
    rng = np.random.default_rng(0)
    splits = np.frombuffer(ensemble.splits, SPLIT_DTYPE)
    rows = np.zeros((row_count, ensemble.feature_count), np.float32)
    for feature in range(ensemble.feature_count):
        thresholds = splits["threshold"][splits["feature"] % ensemble.feature_count == feature]
        thresholds = thresholds[np.abs(thresholds) < np.finfo(np.float32).max]
        if len(thresholds):
            rows[:, feature] = rng.choice(thresholds, row_count)
    directions = rows + rng.choice(np.array([-np.inf, 0, np.inf], np.float32), rows.shape)
    # Denormal numbers are left out: some processors and runtimes treat them as zero.
    rows = np.where(rows == 0, 0, np.nextafter(rows, directions))
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return rows
