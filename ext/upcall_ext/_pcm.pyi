from collections.abc import Buffer

import numpy as np
from numpy.typing import NDArray

def convert_int24(data: Buffer, out: NDArray[np.float32]) -> None: ...
