"""Denoising by decomposition: split each block into modes and keep those in the calls' band."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import NDArray

from upcall.denoising.config import Denoiser
from upcall.denoising.vmd import compute_variational_modes
from upcall.util.extras import require_extra

Samples = NDArray[np.float64]


class DecompositionDenoiser:
    """Denoises each block independently, and tapers it for cross-fading."""

    def __init__(self, denoiser: Denoiser, rate_hz: float, jobs: int) -> None:
        self._denoiser, self._rate_hz, self._jobs = denoiser, rate_hz, jobs
        hop, overlap = denoiser.get_block_layout(rate_hz)
        # Cross-fade over only the middle half of the overlap, to exclude boundary artefacts.
        fade_in = (
            np.sin(np.pi / 2 * np.clip(2 * (np.arange(overlap) + 0.5) / overlap - 0.5, 0, 1)) ** 2
        )
        self._taper = np.concatenate([fade_in, np.ones(hop - overlap), 1 - fade_in])

    def denoise_blocks(self, first_index: int, blocks: list[Samples]) -> list[Samples]:
        denoised = [np.zeros(len(block)) for block in blocks]
        signals, outputs = {}, []
        for index, (block, result) in enumerate(zip(blocks, denoised, strict=True), first_index):
            valid_indices = np.flatnonzero(~np.isnan(block))
            if len(valid_indices) == 0:
                continue
            span = slice(valid_indices[0], valid_indices[-1] + 1)
            signal = np.nan_to_num(block[span] - block[valid_indices].mean())
            if deviation := signal.std():
                # PyEMD's stopping rules are absolute, so normalise to unit deviation.
                signals[index] = signal / deviation
                outputs.append((result[span], deviation))
        for (output, deviation), modes in zip(outputs, self._decompose(signals), strict=True):
            output[:] = deviation * self._sum_selected_modes(modes)
        return [block * self._taper for block in denoised]

    def flush(self) -> list[Samples]:
        return []

    def _decompose(self, signals: dict[int, Samples]) -> Iterator[Samples]:
        denoiser = self._denoiser
        if denoiser.method != "vmd":
            with require_extra("emd"):
                from upcall.denoising.emd import compute_empirical_modes

            yield from compute_empirical_modes(signals, denoiser, self._jobs)
            return
        decompose_signal = partial(
            compute_variational_modes,
            modes=denoiser.mode_counts[0],
            penalty=denoiser.penalty,
            iterations=denoiser.iterations,
        )
        if min(self._jobs, len(signals)) <= 1:
            yield from map(decompose_signal, signals.values())
        else:
            with ThreadPoolExecutor(self._jobs) as pool:
                yield from pool.map(decompose_signal, signals.values())

    def _sum_selected_modes(self, modes: Samples) -> Samples:
        """Sum the modes with most in-band energy among those that reach `min_band_fraction`.

        Without that limit, a block with no call selects a strong noise mode adjacent to the band.
        If no mode reaches it, return the one with most in-band energy.
        """
        length = modes.shape[1]
        low_hz, high_hz = self._denoiser.band_hz or (0, self._rate_hz / 2)
        first, last = (round(hz * length / self._rate_hz) for hz in (low_hz, high_hz))
        power = np.abs(np.fft.rfft(modes)) ** 2
        band_energy = power[:, first : last + 1].sum(axis=1)
        is_in_band = band_energy >= self._denoiser.min_band_fraction * power.sum(axis=1)
        ranking = np.argsort(-band_energy, kind="stable")
        candidates = ranking[is_in_band[ranking]] if is_in_band.any() else ranking[:1]
        return np.asarray(modes[candidates[: self._denoiser.mode_counts[1]]].sum(axis=0))
