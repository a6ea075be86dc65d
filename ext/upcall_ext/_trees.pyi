import numpy as np
from numpy.typing import NDArray

from upcall_ext.parameters import TreeTables

CONSTANTS: dict[str, int]

def predict_margins(
    tables: TreeTables, rows: NDArray[np.float32], out: NDArray[np.float32]
) -> None: ...
