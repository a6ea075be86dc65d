"""Smoothed spectral subtraction and the Wiener filter: a gain for each cell of a spectrogram."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcall.denoising.config import FRAMES_PER_BLOCK, Denoiser

Samples = NDArray[np.float64]

# The lower quartile of Gaussian noise's power, averaged over a block, as a fraction of its mean.
_QUARTILE_OF_NOISE = 0.74
_MIN_NORMAL = np.finfo(np.float64).tiny


class _Spectra(NamedTuple):
    cells: NDArray[np.complex128]  # A row for each frame.
    power: Samples
    valid_weight: Samples  # The weighted fraction of each frame that is not missing.


def _create_hann_window(length: int) -> Samples:
    return np.sin(np.pi * np.arange(length) / length) ** 2


def _compute_spectra(samples: Samples, window: Samples) -> _Spectra:
    """Compute the STFT of half-overlapping, mean-removed frames. NaN samples get zero weight."""
    halves = samples.reshape(-1, len(window) // 2)
    frames = np.concatenate([halves[:-1], halves[1:]], axis=1)
    missing = np.isnan(frames)
    weights = np.where(missing, 0, window)
    frames[missing] = 0
    frames *= weights
    frames -= weights * (frames.sum(axis=1) / (weights.sum(axis=1) + _MIN_NORMAL))[:, None]
    cells = np.fft.rfft(frames)
    power = cells.real**2 + cells.imag**2
    valid_weight = np.sum(weights**2, axis=1) / np.sum(window**2)
    return _Spectra(cells, power, valid_weight * power.any(axis=1))  # Exclude dropouts.


def compute_noise_spectrum(segments: Iterable[Samples], window: int) -> Samples | None:
    """Return the mean power spectrum of call-free segments, or None if they fill no frame."""
    total, valid_weight, hann = np.zeros(window // 2 + 1), 0.0, _create_hann_window(window)
    for samples in segments:
        if len(samples) >= window:
            spectra = _compute_spectra(samples[: len(samples) - len(samples) % (window // 2)], hann)
            total += spectra.power.sum(axis=0)
            valid_weight += spectra.valid_weight.sum()
    return total / valid_weight if valid_weight else None


class SpectralDenoiser:
    """Denoises each block once its lookahead blocks have been received."""

    def __init__(self, denoiser: Denoiser, rate_hz: float, noise: Samples | None) -> None:
        self._denoiser, self._noise = denoiser, noise
        self._window = window = _create_hann_window(denoiser.get_window_length(rate_hz))
        self._synthesis = window / (window**2 + np.roll(window, len(window) // 2) ** 2)
        lookback_count, self._lookahead_count = denoiser.count_context_blocks(rate_hz)
        self._missing_block = np.full(sum(denoiser.get_block_layout(rate_hz)), np.nan)
        # The previous block, the next block to denoise, and its lookahead blocks.
        self._spectra = deque(
            [_compute_spectra(self._missing_block, window)], maxlen=self._lookahead_count + 2
        )
        self._levels: deque[Samples | None] = deque(
            maxlen=lookback_count + 1 + self._lookahead_count
        )

    def denoise_blocks(self, first_index: int, blocks: list[Samples]) -> list[Samples]:
        denoised = []
        for block in blocks:
            spectra = _compute_spectra(block, self._window)
            valid_weight = spectra.valid_weight.sum()
            self._spectra.append(spectra)
            self._levels.append(spectra.power.sum(axis=0) / valid_weight if valid_weight else None)
            if len(self._spectra) == self._spectra.maxlen:
                denoised.append(
                    self._synthesise_block(self._spectra[1].cells * self._compute_gain())
                )
        return denoised

    def flush(self) -> list[Samples]:
        return self.denoise_blocks(0, [self._missing_block] * self._lookahead_count)

    def _estimate_running_noise(self) -> Samples:
        """Estimate noise from each bin's lower quartile, which is robust to frequent calls."""
        levels = [level for level in self._levels if level is not None]
        if not levels:
            return np.zeros(len(self._window) // 2 + 1)
        return np.asarray(np.sort(levels, axis=0)[len(levels) // 4] / _QUARTILE_OF_NOISE)

    def _compute_smoothed_power(self) -> Samples:
        """Return the smoothed power of the block's frames and of one more frame on each side."""
        neighbours = [self._spectra[i] for i in range(3)]
        power = np.concatenate([spectra.power for spectra in neighbours])
        valid_weight = np.concatenate([spectra.valid_weight for spectra in neighbours])
        radius = self._denoiser.smoothing_frames
        rows = [
            slice(FRAMES_PER_BLOCK + shift - 1, 2 * FRAMES_PER_BLOCK + shift + 1)
            for shift in range(-radius, radius + 1)
        ]
        frames = sum((valid_weight[row] for row in rows), np.full(1, _MIN_NORMAL))
        return np.asarray(sum(power[row] for row in rows) / frames[:, None])

    def _compute_gain(self) -> Samples:
        denoiser = self._denoiser
        noise = self._estimate_running_noise() if self._noise is None else self._noise
        power = self._compute_smoothed_power()
        if denoiser.method == "wiener":
            signal = np.maximum(power[1:-1] - noise, denoiser.floor * noise)
            return np.asarray(signal / (signal + noise + _MIN_NORMAL))
        remaining = np.maximum(power - denoiser.oversubtraction * noise, denoiser.floor * noise)
        neighbour_minimum = np.minimum(remaining[:-2], remaining[2:])
        local_minimum = np.minimum(neighbour_minimum, remaining[1:-1])
        power, remaining = power[1:-1], remaining[1:-1]
        remaining = np.where(remaining < denoiser.residue * power, local_minimum, remaining)
        return np.asarray(np.sqrt(np.minimum(remaining, power) / (power + _MIN_NORMAL)))

    def _synthesise_block(self, cells: NDArray[np.complex128]) -> Samples:
        frames = np.fft.irfft(cells) * self._synthesis
        half = len(self._window) // 2
        block = np.zeros((len(frames) + 1, half))
        block[:-1] = frames[:, :half]
        block[1:] += frames[:, half:]
        return block.ravel()
