"""The settings of a review page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

import polars as pl

from upcall.deployments import Deployments
from upcall.presence import Rules


@dataclass(frozen=True)
class ReviewOptions:
    """`thresholds` only affect the orders. `scanned` and `zone` apply if no effort is recorded.

    `analyst` is the initial name on the page. `read_tallies` takes the detections and the effort,
    and returns the calls that a buoy did not send, as the function in `presence.tallies` does.
    """

    thresholds: float | Mapping[str, float] | None = None
    default_order: str = "time"
    deployments: Deployments = field(default_factory=Deployments)
    rules: Rules | None = None
    analyst: str = ""
    scanned: Sequence[Path] = ()
    zone: tzinfo | None = None
    read_tallies: Callable[[pl.DataFrame, pl.DataFrame], pl.DataFrame] | None = None
