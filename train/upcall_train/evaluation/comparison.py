"""Compare two models of one class, with a paired bootstrap interval for each difference."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from upcall_train.evaluation.bootstrap import compute_bootstrap_interval
from upcall_train.evaluation.scoring import ClassResult

CONFIDENCE = 0.95
# With fewer blocks, a percentile interval is much too narrow.
MIN_BLOCK_COUNT = 8
_CALL_METRICS = ("precision", "recall", "f1", "average_precision", "best_f1")


class Difference(NamedTuple):
    """A model's metric minus the baseline's. The bounds are None if there is too little data."""

    estimate: float
    low: float | None
    high: float | None

    def format_interval(self) -> str:
        interval = "no interval" if self.low is None else f"{self.low:+.3f} to {self.high:+.3f}"
        return f"{self.estimate:+.3f} ({interval})"

    def __repr__(self) -> str:
        return f"<Difference {self.format_interval()}>"


@dataclass(frozen=True, repr=False)
class Comparison:
    """`differences` is by metric. `baseline` is a key of `Evaluation.classes`."""

    baseline: str
    differences: dict[str, Difference]

    def __repr__(self) -> str:
        metric = "average_precision" if "f1" in self.differences else "false_per_hour"
        difference = self.differences[metric].format_interval()
        return f"<Comparison with {self.baseline}: {metric} {difference}>"


def compute_differences(result: ClassResult, baseline: ClassResult) -> dict[str, Difference]:
    """Both results must be of the same channels and calls, so that their blocks coincide."""
    metrics = [*(_CALL_METRICS if result.calls else ()), "false_per_hour"]

    def subtract_metrics(block_weights: NDArray[np.int64]) -> list[float]:
        first, second = (
            each.blocked_scores.compute_curve(block_weights).summarize_metrics(each.model.threshold)
            for each in (result, baseline)
        )
        return [first[metric] - second[metric] for metric in metrics]

    differences = {
        metric: Difference(result.figures[metric] - baseline.figures[metric], None, None)
        for metric in metrics
    }
    call_counts = result.blocked_scores.call_counts
    if len(call_counts) >= MIN_BLOCK_COUNT:
        bounds = compute_bootstrap_interval(subtract_metrics, len(call_counts), CONFIDENCE)
        for metric, low, high in zip(metrics, *bounds, strict=True):
            if metric not in _CALL_METRICS or np.count_nonzero(call_counts) >= MIN_BLOCK_COUNT:
                differences[metric] = Difference(
                    differences[metric].estimate, float(low), float(high)
                )
    return differences
