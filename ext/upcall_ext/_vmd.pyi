import numpy as np
from numpy.typing import NDArray

PADDING: int

def iterate(
    modes: NDArray[np.float32],
    residual: NDArray[np.float32],
    frequency: NDArray[np.float32],
    centres: NDArray[np.float64],
    penalty: float,
    iterations: int,
    tolerance: float,
) -> None: ...
