from typing import Any

import numpy as np
from numpy.typing import NDArray

def compute_framed_moments(
    samples: NDArray[Any], frame: int, hop: int, out: NDArray[np.float64]
) -> None: ...
