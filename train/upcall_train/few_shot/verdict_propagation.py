"""Extend a few verdicts to all detections, by Gaussian process classification."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special, stats

_NEWTON_ITERATIONS = 20
_PRIOR_SLOPE = 0.7  # A model is overconfident on the labels that it was fitted to.
_OFFSET_VARIANCE = 4.0
_SLOPE_VARIANCE = 0.1
_LINEAR_VARIANCE = 4.0
_LOCAL_VARIANCE = 4.0

type _Array = NDArray[np.float64]


class Propagation(NamedTuple):
    """Each detection's log odds given the verdicts, and the verdicts' log marginal likelihood."""

    margins: _Array
    log_evidence: float


def _fit_laplace(
    prior: _Array, covariance: _Array, reviewed: NDArray[np.intp], is_accepted: NDArray[np.bool_]
) -> Propagation:
    """Find the posterior mode. `covariance` has a row per detection and a column per verdict."""
    kernel, mean = covariance[reviewed], prior[reviewed]
    coefficients, identity = np.zeros(len(reviewed)), np.eye(len(reviewed))
    for _ in range(_NEWTON_ITERATIONS):
        probabilities = special.expit(mean + kernel @ coefficients)
        system = identity + (probabilities * (1 - probabilities))[:, None] * kernel
        step = linalg.solve(system, is_accepted - probabilities - coefficients)
        coefficients += step / max(np.abs(kernel @ step).max() / 2, 1)  # Damped, to converge.
    margins = prior + covariance @ coefficients
    log_likelihood = special.log_expit(np.where(is_accepted, 1, -1) * margins[reviewed]).sum()
    penalty = coefficients @ kernel @ coefficients + np.linalg.slogdet(system)[1]
    return Propagation(margins, float(log_likelihood - penalty / 2))


def propagate_verdicts(
    margins: _Array,
    rows: NDArray[np.float32],
    reviewed: NDArray[np.intp],
    is_accepted: NDArray[np.bool_],
) -> tuple[Propagation, Propagation]:
    """Return the fit that only shifts and scales `margins`, and the fit that also uses `rows`.

    `reviewed` indexes the detections with a verdict, and `is_accepted` gives those verdicts.
    """
    ranks = stats.rankdata(np.nan_to_num(rows), axis=0)
    features = stats.norm.ppf(ranks / (len(rows) + 1))
    features = (features - features.mean(axis=0)) / np.sqrt(rows.shape[1])
    products, norms = features @ features[reviewed].T, np.square(features).sum(axis=1)
    distances = norms[:, None] + norms[reviewed] - 2 * products
    calibration = _OFFSET_VARIANCE + _SLOPE_VARIANCE * np.outer(margins, margins[reviewed])
    similarity = _LINEAR_VARIANCE * products + _LOCAL_VARIANCE * np.exp(-distances)
    prior = _PRIOR_SLOPE * margins
    return (
        _fit_laplace(prior, calibration, reviewed, is_accepted),
        _fit_laplace(prior, calibration + similarity, reviewed, is_accepted),
    )
