"""Split a stream into overlapping blocks, denoise them, and overlap-add the results."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from upcall.denoising.config import SLOW_METHODS, Denoiser
from upcall.denoising.decomposition import DecompositionDenoiser
from upcall.denoising.spectral import SpectralDenoiser
from upcall.errors import AudioError
from upcall.util.parallel import count_cores

_BATCH_SAMPLES = 1 << 18  # Samples per batch. Bounds the memory used by one `feed` call.


class DenoisingStream:
    """Returns one denoised sample per input sample, delayed by at most the denoiser's latency.

    Blocks are aligned to the absolute sample index, so any chunking gives the same result.
    `noise` is a measured power spectrum that replaces the running estimate.
    By default EMD and EEMD use every core, and the other methods one.
    """

    def __init__(
        self,
        denoiser: Denoiser,
        rate_hz: float,
        start_sample: int = 0,
        *,
        noise: NDArray[np.float64] | None = None,
        jobs: int | None = None,
    ) -> None:
        if not 0 < rate_hz < math.inf:
            raise AudioError(f"the sample rate is {rate_hz:g} Hz: it must be above 0")
        if denoiser.band_hz and denoiser.band_hz[0] >= rate_hz / 2:
            raise AudioError(
                f"the band starts at {denoiser.band_hz[0]:g} Hz, but audio sampled at "
                f"{rate_hz:g} Hz ends at {rate_hz / 2:g} Hz: give a lower band"
            )
        self._denoiser, self._rate_hz, self._noise = denoiser, rate_hz, noise
        self._jobs = jobs or (count_cores() if denoiser.method in SLOW_METHODS else 1)
        self._hop, self._overlap = denoiser.get_block_layout(rate_hz)
        self.reset(start_sample)

    def reset(self, start_sample: int = 0) -> None:
        """Discard all state. The next sample fed has the absolute index `start_sample`."""
        self._block_denoiser = (
            SpectralDenoiser(self._denoiser, self._rate_hz, self._noise)
            if self._denoiser.is_spectral
            else DecompositionDenoiser(self._denoiser, self._rate_hz, self._jobs)
        )
        self._block_index = (start_sample - self._overlap) // self._hop  # Of the next block.
        # What lies outside the stream is treated as missing, like any NaN within it.
        self._start_padding = start_sample - self._block_index * self._hop
        self._pending = np.full(self._start_padding, np.nan)
        self._missing = np.zeros(0, bool)  # One for each sample that is fed and not yet returned.
        self._tail = np.zeros(self._overlap)

    def feed(self, samples: ArrayLike) -> NDArray[np.float32]:
        """Return the samples that are ready. They are NaN where the input was not finite."""
        samples = np.asarray(samples)
        if samples.ndim != 1:
            raise AudioError(f"feed one channel at a time, not an array of shape {samples.shape}")
        ready = [np.zeros(0, np.float32)]
        for start in range(0, len(samples), _BATCH_SAMPLES):
            batch = samples[start : start + _BATCH_SAMPLES].astype(np.float64)
            missing = ~np.isfinite(batch)
            batch[missing] = np.nan
            self._missing = np.concatenate([self._missing, missing])
            ready.append(self._overlap_add(self._denoise_samples(batch)))
        return np.concatenate(ready)

    def finish(self) -> NDArray[np.float32]:
        """Return the remaining samples. Call `reset` before feeding more."""
        end_padding = np.full(-len(self._pending) % self._hop + self._overlap, np.nan)
        return self._overlap_add(self._denoise_samples(end_padding) + self._block_denoiser.flush())

    def _denoise_samples(self, samples: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        pending, length = np.concatenate([self._pending, samples]), self._hop + self._overlap
        blocks = [pending[i : i + length] for i in range(0, len(pending) - length + 1, self._hop)]
        first, self._block_index = self._block_index, self._block_index + len(blocks)
        self._pending = pending[len(blocks) * self._hop :]
        # Subtracting the maximum, unlike the mean, makes a constant block exactly zero.
        blocks = [block - np.fmax.reduce(block) for block in blocks]
        return self._block_denoiser.denoise_blocks(first, blocks) if blocks else []

    def _overlap_add(self, blocks: list[NDArray[np.float64]]) -> NDArray[np.float32]:
        joined = np.empty((len(blocks), self._hop), np.float32)
        for row, block in zip(joined, blocks, strict=True):
            block[: self._overlap] += self._tail
            row[:], self._tail = block[: self._hop], block[self._hop :]
        ready = joined.ravel()[self._start_padding :][: len(self._missing)]
        self._start_padding = max(self._start_padding - joined.size, 0)
        ready[self._missing[: len(ready)]] = np.nan
        self._missing = self._missing[len(ready) :]
        return ready
