"""Convert samples to the two types that the kernels take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from upcall.errors import AudioError


def convert_samples(samples: ArrayLike) -> NDArray[Any]:
    """Return one channel as int16, or as float32 with a full scale of 1."""
    values = np.asarray(samples)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1 or values.dtype.kind not in "if":
        raise AudioError(
            f"samples must be one channel of floats or signed integers, not {values.dtype} "
            f"{values.shape}: give each channel its own Detector"
        )
    if values.dtype == np.int64:
        # A list of Python integers states no width, and no recorder has 64 bits. The scale is
        # that of 16-bit audio, and the shape features do not depend on it.
        return np.asarray(values / 2**15, np.float32)
    if values.dtype.kind == "i" and values.dtype != np.int16:
        return np.asarray(values / -float(np.iinfo(values.dtype).min), np.float32)
    return np.require(values, np.int16 if values.dtype == np.int16 else np.float32, "A")


def convert_to_float(samples: NDArray[Any]) -> NDArray[np.float32]:
    """Return a float32 copy of int16 or float32 samples, with a full scale of 1."""
    return np.asarray(samples * np.float32(2**-15 if samples.dtype == np.int16 else 1))
