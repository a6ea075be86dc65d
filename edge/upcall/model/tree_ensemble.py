"""Boosted trees as flat tables. `upcall_ext/include/tree_predictor.h` describes their layout."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from upcall.errors import ModelError
from upcall.util.validation import check_range
from upcall_ext import kernels
from upcall_ext.parameters import TreeTables

SPLIT_DTYPE = np.dtype([("threshold", "<f4"), ("feature", "<u4")])
TREE_BATCH_SIZE = kernels.trees.CONSTANTS["tree_batch_size"]
MAX_FEATURE_COUNT = kernels.trees.CONSTANTS["max_feature_count"]
MAX_DEPTH = 10
MAX_LEAF_VALUE = 1e3
TOLERANCE = 1e-5


def compute_sigmoid(margins: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(0.5 + 0.5 * np.tanh(np.asarray(margins, np.float64) / 2))


class NativeFunction(NamedTuple):
    library: bytes
    symbol: str


@dataclass(frozen=True, kw_only=True)
class TreeEnsemble:
    """Validated on construction, because the kernel does not check its tables."""

    depth: int
    feature_count: int
    base_margin: float
    splits: bytes = field(repr=False)
    leaves: bytes = field(repr=False)
    # Rows of float32 features, each followed by the probability that XGBoost gave it.
    vectors: bytes = field(default=b"", repr=False)
    booster: bytes = field(default=b"", repr=False)  # The XGBoost model, as UBJSON.
    native: NativeFunction | None = field(default=None, repr=False)  # Replaces the tables.

    def __post_init__(self) -> None:
        for name, maximum in (("depth", MAX_DEPTH), ("feature_count", MAX_FEATURE_COUNT)):
            check_range(
                name, getattr(self, name), 1, maximum, is_integer=True, error_type=ModelError
            )
        batch_bytes = (SPLIT_DTYPE.itemsize * TREE_BATCH_SIZE) << self.depth
        split_bytes, leaf_bytes = len(self.splits), len(self.leaves)
        if not split_bytes or split_bytes % batch_bytes or split_bytes != 2 * leaf_bytes:
            raise ModelError(
                f"the split table's length must be a multiple of {batch_bytes} bytes and twice "
                f"the leaf table's, got {split_bytes} and {leaf_bytes}"
            )
        max_index = int(np.frombuffer(self.splits, SPLIT_DTYPE)["feature"].max())
        if max_index >= 2 * self.feature_count:
            raise ModelError(
                f"split feature index must be below {2 * self.feature_count}, got {max_index}"
            )
        for value in (float(np.abs(np.frombuffer(self.leaves, "<f4")).max()), self.base_margin):
            check_range("leaf value", value, -MAX_LEAF_VALUE, MAX_LEAF_VALUE, error_type=ModelError)

    @property
    def tree_count(self) -> int:
        return len(self.leaves) // 4 >> self.depth

    def get_tables(self) -> TreeTables:
        """Return what the kernel needs, loading the native function if there is one."""
        address = 0
        if self.native:
            from upcall.model.native_library import get_function_address

            address = get_function_address(*self.native)
        return TreeTables(
            self.splits, self.leaves, self.depth, self.feature_count, self.base_margin, address
        )

    def predict_margins(self, rows: ArrayLike) -> NDArray[np.float32]:
        """Return the log odds of feature rows. Columns past `feature_count` are ignored."""
        matrix = np.ascontiguousarray(rows, np.float32)
        if matrix.ndim != 2 or matrix.shape[1] < self.feature_count:
            raise ModelError(f"rows need {self.feature_count} columns, got shape {matrix.shape}")
        margins = np.empty(len(matrix), np.float32)
        kernels.trees.predict_margins(self.get_tables(), matrix, margins)
        return margins

    def check_test_vectors(self) -> None:
        """Raise ModelError unless the test vectors get the probabilities that XGBoost gave."""
        vectors = np.frombuffer(self.vectors, "<f4").reshape(-1, self.feature_count + 1)
        errors = np.abs(compute_sigmoid(self.predict_margins(vectors)) - vectors[:, -1])
        if not (len(errors) and errors.max() <= TOLERANCE):
            backend = "native library" if self.native else "tree tables"
            raise ModelError(f"the {backend} failed on the test vectors")
