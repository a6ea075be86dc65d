"""The paper's four statistics of the waveform."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from upcall.errors import AudioError
from upcall_ext import kernels


def moments(samples: ArrayLike, frame: int, hop: int) -> NDArray[np.float64]:
    """Mean, deviation, skewness and excess kurtosis of each full frame, in the samples' units.

    The deviation divides by N - 1; the other two use that deviation and divide by N. A constant
    frame has deviation, skewness and kurtosis 0. A NaN affects only the frames that contain it.
    """
    values = np.asarray(samples)
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise AudioError(
            f"samples must be one channel of real numbers, not {values.dtype} {values.shape}"
        )
    for name, value, minimum in (("frame", frame, 2), ("hop", hop, 1)):
        if not isinstance(value, int | np.integer) or value < minimum:
            raise AudioError(f"{name} must be an integer of at least {minimum}, got {value!r}")
    is_kernel_dtype = values.dtype in (np.int16, np.float32)
    values = np.require(values, values.dtype if is_kernel_dtype else np.float64, ["C", "A"])
    rows = np.empty((max((len(values) - int(frame)) // int(hop) + 1, 0), 4))
    if len(rows):
        kernels.moments.compute_framed_moments(values, frame, hop, rows)
    return rows
