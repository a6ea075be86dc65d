"""Run detection on recordings, from one file to an archive."""

import os
from collections.abc import Iterable, Mapping
from datetime import tzinfo

from upcall.audio import Paths
from upcall.events.effort_file import EffortRow
from upcall.events.event_list import EventList
from upcall.model.archive import ModelSources
from upcall.model.catalog import DEFAULT_MODEL
from upcall.scan.annotation import DeploymentsSource
from upcall.scan.scan import Scan

__all__ = ["Scan", "detect"]


def detect(
    paths: Paths,
    model: ModelSources = DEFAULT_MODEL,
    threshold: float | Mapping[str, float] | None = None,
    jobs: int | None = None,
    channel: int | Iterable[int] | None = None,
    timezone: str | tzinfo | None = None,
    scheduler: str | None = None,
    clips: str | os.PathLike[str] | None = None,
    deployments: DeploymentsSource = None,
) -> EventList:
    """Return the calls in files and directories, as `upcall detect` reports them.

    The list's `effort` holds the rows of the effort file.
    A file that cannot be read is logged as a warning, and raises `AudioError` only if no file
    can be. `Scan` yields the events one by one and lists such files.
    """
    effort: list[EffortRow] = []
    options = threshold, jobs, channel, timezone, scheduler, clips
    with Scan(paths, model, *options, deployments=deployments) as scan:
        events = EventList(scan.events(on_effort=effort.extend))
    events.effort = effort
    return events
