"""Add UTC times, sites and calibrations to a scan's events and effort."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from upcall.events.event import Event
from upcall.events.levels import calibrate_event
from upcall.scan.planning import RecordingInfo
from upcall.scan.start_times import log_start_time_notes

if TYPE_CHECKING:
    from upcall.deployments import Deployments

type DeploymentsSource = str | os.PathLike[str] | Deployments | None


class Annotator:
    """A deployment's time zone overrides `zone`. Unless `dated`, nothing gets a UTC time."""

    def __init__(self, zone: tzinfo | None, deployments: DeploymentsSource, dated: bool) -> None:
        if isinstance(deployments, str | os.PathLike):
            from upcall.deployments import read_deployments

            deployments = read_deployments(Path(deployments))
        self._default_zone, self._deployments, self._dated = zone, deployments, dated
        self._sources: dict[str, tuple[RecordingInfo, tzinfo | None]] = {}

    def add_sources(self, sources: Sequence[RecordingInfo]) -> list[RecordingInfo]:
        """Choose each recording's zone, and return the recordings with their `hour_phase_s`."""
        sources_by_zone, results = defaultdict(list), []
        for source in sources:
            zone = self._choose_zone(source)
            # Without a zone the clock time serves, so giving one later keeps a checkpoint valid.
            start = source.timeline.compute_utc(0.0, zone) or source.timeline.start
            if start and (phase_s := 60 * start.minute + start.second + start.microsecond / 1e6):
                source = source._replace(hour_phase_s=phase_s)
            self._sources[source.file] = source, zone
            sources_by_zone[zone].append(source)
            results.append(source)
        for zone, group in sources_by_zone.items() if self._dated else ():
            log_start_time_notes(group, zone)
        return results

    def _choose_zone(self, source: RecordingInfo) -> tzinfo | None:
        if self._deployments is None:
            return self._default_zone
        start = source.timeline.start
        approximate_time = start and start.replace(tzinfo=start.tzinfo or UTC)
        return (
            self._deployments.find(file=source.path).timezone
            or self._deployments.find(file=source.path, time=approximate_time).timezone
            or self._default_zone
        )

    def find_metadata(
        self, file: str, offset_s: float
    ) -> tuple[datetime | None, str, float | None]:
        """Return the UTC time, the site and the calibration at an offset in a recording."""
        source, zone = self._sources[file]
        time = source.timeline.compute_utc(offset_s, zone) if self._dated else None
        if self._deployments is None:
            return time, "", None
        deployment = self._deployments.find(file=source.path, time=time)
        return time, deployment.site, deployment.calibration_db

    def annotate_event(self, event: Event) -> Event:
        start_utc, site, calibration_db = self.find_metadata(event.file, event.start_s)
        event = calibrate_event(event, calibration_db)
        return replace(event, start_utc=start_utc, site=site) if start_utc or site else event
