"""Variational mode decomposition: scaling and FFTs around the kernel."""

import numpy as np
from numpy.typing import NDArray

from upcall_ext import kernels

_kernel = kernels.vmd
_TARGET_NORM = 1e10  # The spectrum is scaled to this norm, so that its squares fit in float32.


def compute_variational_modes(
    samples: NDArray[np.float64],
    modes: int = 5,
    penalty: float = 2000.0,
    iterations: int = 300,
    tolerance: float = 1e-7,
) -> NDArray[np.float64]:
    """Decompose finite samples into narrow-band modes, one per row.

    Centres start evenly spread, and noise is left out of the modes (the authors' tau = 0).
    It stops early when an iteration changes the modes by under `tolerance` of the signal's energy.
    """
    length = len(samples)
    left_padding = length // 2
    spectrum = np.fft.rfft(np.pad(samples, (left_padding, length - left_padding), "symmetric"))[
        :length
    ]
    magnitude = np.abs(spectrum)
    norm = np.sqrt(np.sum(magnitude**2))
    if norm == 0:
        return np.zeros((modes, length))

    bin_count = length + -length % _kernel.PADDING
    # The floor lies far below float32's precision, and prevents slow denormal arithmetic.
    residual = np.zeros(bin_count, np.float32)
    residual[:length] = scaled = np.maximum(magnitude * (_TARGET_NORM / norm), 1e-3)
    mode_magnitudes = np.zeros((modes, bin_count), np.float32)
    frequency = (np.arange(bin_count) / (2 * length)).astype(np.float32)
    centres = np.arange(modes) / (2 * modes)
    _kernel.iterate(
        mode_magnitudes,
        residual,
        frequency,
        centres,
        penalty,
        iterations,
        tolerance * _TARGET_NORM**2,
    )

    spectra = mode_magnitudes[:, :length] * (spectrum / scaled)
    # The authors' code fills the Nyquist bin with its neighbour.
    spectra = np.concatenate([spectra, spectra[:, -1:]], axis=1)
    return np.fft.irfft(spectra)[:, left_padding : left_padding + length]
