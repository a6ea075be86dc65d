"""Denoise a complete recording with any number of channels, block by block."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from tqdm import tqdm

from upcall.denoising.config import Denoiser
from upcall.denoising.spectral import compute_noise_spectrum
from upcall.denoising.stream import DenoisingStream
from upcall.errors import AudioError
from upcall.util.parallel import count_cores

Spans = Iterable[tuple[float, float]]
Reader = Callable[[int, int], NDArray[Any]]  # From start and stop to (frames, channels).

NOISE_S = 300.0  # The paper measures the noise in the first five minutes without calls.
_CALL_MARGIN_S = 0.25  # Excluded from the noise on each side of a label, for reverberation.
_READ_SAMPLES = 1 << 17
_MAX_CHANNELS = 64

_logger = logging.getLogger(__name__)


def _find_call_free_ranges(calls: Spans, frames: int, rate_hz: float) -> Iterator[tuple[int, int]]:
    """Yield sample ranges of at most `_READ_SAMPLES` for the first `NOISE_S` without calls."""
    position, remaining_count = 0, round(NOISE_S * rate_hz)
    for start_s, end_s in [*sorted(calls), (math.inf, math.inf)]:
        start, end = (
            round(min(s * rate_hz, frames))
            for s in (start_s - _CALL_MARGIN_S, end_s + _CALL_MARGIN_S)
        )
        stop = min(start, position + remaining_count)
        for first in range(position, stop, _READ_SAMPLES):
            yield first, min(first + _READ_SAMPLES, stop)
        remaining_count -= max(stop - position, 0)
        position = max(position, end)


def iterate_denoised_blocks(
    read: Reader,
    shape: tuple[int, int],
    rate_hz: float,
    denoiser: Denoiser,
    calls: Spans | None = None,
    jobs: int | None = None,
    progress: bool = False,
) -> Iterator[NDArray[np.float32]]:
    """Yield consecutive (frames, channels) output blocks for audio of the given `shape`."""
    frames, channels = shape
    jobs = jobs or count_cores()
    noise_spectra: list[NDArray[np.float64] | None] = [None] * channels
    if calls is not None and denoiser.is_spectral and rate_hz > 0:
        noise_ranges = list(_find_call_free_ranges(calls, frames, rate_hz))
        for channel in range(channels):
            segments = (read(*span)[:, channel].astype(np.float64) for span in noise_ranges)
            noise_spectra[channel] = compute_noise_spectrum(
                segments, denoiser.get_window_length(rate_hz)
            )
        if all(noise is None for noise in noise_spectra):
            _logger.warning("There is no sound between the calls: using a running noise estimate.")
    streams = [
        DenoisingStream(denoiser, rate_hz, noise=noise, jobs=jobs) for noise in noise_spectra
    ]

    # Large enough to use every core, and small enough for frequent progress updates.
    hop = denoiser.get_block_layout(rate_hz)[0]
    step = {"eemd": hop, "emd": 4 * jobs * hop}.get(denoiser.method, max(_READ_SAMPLES, jobs * hop))
    with tqdm(
        desc=denoiser.method,
        total=frames,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
        disable=not progress,
    ) as bar:
        for start in range(0, frames, step):
            block = read(start, min(start + step, frames))
            yield np.stack([s.feed(x) for s, x in zip(streams, block.T, strict=True)], axis=1)
            bar.update(len(block))
        yield np.stack([stream.finish() for stream in streams], axis=1)


def denoise(
    samples: ArrayLike,
    rate_hz: float,
    method: str | Denoiser,
    *,
    calls: Spans | None = None,
    jobs: int | None = None,
    progress: bool = False,
    **parameters: Any,
) -> NDArray[np.float32]:
    """Denoise (frames,) or (frames, channels) samples. The result has their shape and scale.

    `calls` are the (start_s, end_s) of all calls, if known: noise is then measured between them.
    `parameters` are fields of `Denoiser`, such as `band_hz` and `seed`.
    """
    denoiser = replace(Denoiser(method) if isinstance(method, str) else method, **parameters)
    samples = np.asarray(samples)
    columns = samples[:, None] if samples.ndim == 1 else samples
    if columns.ndim != 2 or not 0 < columns.shape[1] <= _MAX_CHANNELS:
        raise AudioError(
            f"the samples have shape {samples.shape}: give (frames,) or (frames, channels), "
            f"with at most {_MAX_CHANNELS} channels"
        )
    result, offset = np.empty(columns.shape, np.float32), 0
    for block in iterate_denoised_blocks(
        lambda start, stop: columns[start:stop],
        (len(columns), columns.shape[1]),
        rate_hz,
        denoiser,
        calls,
        jobs,
        progress,
    ):
        result[offset : offset + len(block)] = block
        offset += len(block)
    return result.reshape(samples.shape)
