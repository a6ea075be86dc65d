"""Empirical mode decomposition and its ensemble form, by PyEMD on every core."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from PyEMD import EMD

from upcall.denoising.config import Denoiser

Samples = NDArray[np.float64]


def _run_trial(
    signal: Samples, denoiser: Denoiser, noise_deviation: float, seed: tuple[int, ...]
) -> Samples:
    """Return one row per requested mode, zero if it is missing. The residual trend is excluded."""
    modes = np.zeros((denoiser.mode_counts[0], len(signal)))
    if len(signal) > 2:
        # A fixed count, as Wu and Huang advise: PyEMD's own rule sifts noise hundreds of times.
        sifter = EMD(FIXE=denoiser.sifts)
        noisy = signal + np.random.default_rng(seed).normal(0, noise_deviation, len(signal))
        sifter.emd(noisy, max_imf=len(modes))
        modes[: len(sifter.imfs)] = sifter.imfs
    return modes


def compute_empirical_modes(
    signals: dict[int, Samples], denoiser: Denoiser, jobs: int
) -> Iterator[Samples]:
    """Yield the modes of each unit-deviation signal. `signals` is keyed by block index.

    PyEMD's own ensemble holds every trial in memory, and its workers share one random state.
    Here each trial has its own seed, so the result does not depend on the number of cores.
    """
    trials, noise_deviation = (
        (denoiser.trials, denoiser.trial_noise) if denoiser.method == "eemd" else (1, 0)
    )
    tasks = (
        # A stream's first block starts before its first sample, and may have index -1.
        delayed(_run_trial)(
            signal, denoiser, noise_deviation, (denoiser.seed, index % 2**64, trial)
        )
        for index, signal in signals.items()
        for trial in range(trials)
    )
    workers = jobs if len(signals) * trials > 1 else 1
    results = Parallel(workers, return_as="generator", max_nbytes=None)(tasks)
    while (total := next(results, None)) is not None:
        yield sum(islice(results, trials - 1), total) / trials
